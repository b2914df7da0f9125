"""Starting points for ALS: the algebraic one from a train, and the usual ones."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.backend import Array
from ..algebra import TINY, Factors, dominant, energy, random_factors, select, split_rank_one
from ..stages.cores import N_PENCILS, fit_core, match, pencil_starts
from ..stages.sketch import Sketch
from ..stages.train import Truncation
from .grouping import Group


def from_cores(cores: Sequence[Array], rank: int, rng: np.random.Generator) -> Factors:
    """Ji & Liu's conversion of a train: CP-ALS of each inner core, then alignment (eq. 16-19)."""
    inner = [fit_core(cores[1], rank, rng)]
    for core in cores[2:-1]:
        inner.append(match(inner[-1], fit_core(core, rank, rng)))
    first, last = cores[0][0] @ inner[0].incoming, cores[-1][..., 0].T @ inner[-1].outgoing
    return [factor.T[None] for factor in (first, *(core.factor for core in inner), last)]


def from_one_core(
    cores: Sequence[Array], rank: int, count: int, rng: np.random.Generator
) -> Factors:
    """The same for a train of three, with no ALS: the best `count` starts of several more."""
    starts, errors = pencil_starts(cores[1], rank, count + N_PENCILS, rng)
    incoming, factor, outgoing = select(starts, errors.argsort()[:count])
    return [incoming @ cores[0][0].T, factor, outgoing @ cores[2][..., 0]]


def ungroup(merged: Factors, groups: Sequence[Group], shape: Sequence[int]) -> Factors:
    """Split the factor of each group of modes into one for each. The first takes the weights."""
    weights, by_mode = np.ones(()), dict[int, Array]()
    for group, factor in zip(groups, merged, strict=True):
        *parts, weighted = split_rank_one(factor, [shape[n] for n in group])
        norms = np.sqrt(energy(weighted) + TINY)[..., None]
        by_mode.update(zip(group, [*parts, weighted / norms], strict=True))
        weights = weights * norms
    return [by_mode[0] * weights, *(by_mode[n] for n in range(1, len(shape)))]


def grouped_train(sketch: Sketch, groups: Sequence[Group], rank: int) -> list[Array]:
    """TT-SVD of a sketch over three groups of modes, the last of which is one of its sides."""
    end, middle, whole = groups
    far, near = sketch.vectors if 0 in whole else sketch.vectors[::-1]
    modes = sorted(end + middle)
    block = (near[:rank].T * sketch.values[:rank]).reshape(*(sketch.shape[n] for n in modes), -1)
    block = block.transpose(*(modes.index(n) for n in end + middle), -1)
    sizes = [math.prod(sketch.shape[n] for n in group) for group in (end, middle)]
    return [*Truncation([rank]).cut(block.reshape(1, *sizes, -1)), far[:rank, :, None]]


def from_singular_vectors(blocks: Sequence[Array], rank: int, rng: np.random.Generator) -> Factors:
    """The start that `parafac` takes: each mode's leading singular vectors.

    Each (r, I, ..., r') block is the tensor with all other modes rotated into r and r'.
    """
    factors = []
    for block in blocks:
        for axis in range(1, block.ndim - 1):
            size = block.shape[axis]
            vectors = dominant(np.moveaxis(block, axis, 0).reshape(size, -1), rank)[0].T[None]
            guesses = random_factors([size], rank - vectors.shape[1], 1, block.dtype, rng)
            factors.append(np.concatenate([vectors, *guesses], axis=1))
    return factors
