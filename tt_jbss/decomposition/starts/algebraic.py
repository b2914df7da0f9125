"""Starts from a sketch: Ji & Liu's stages over groups of modes, and the usual singular vectors."""

from collections.abc import Sequence

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY, leading_vectors, squared_norms
from ..factors import Factors, pad, random_factors, split_rank_one
from ..operands.sketch import Sketch
from ..operands.train import Train
from ..solvers.updates import Objective, least_squares, non_negative
from ..stages.conversion import convert
from ..stages.cores import fit_core, solve_core
from ..stages.svd import grouped_svd
from .compound import compound_groups, compound_start
from .grouping import Group, chain_groups, three_groups

WIDE = 8
"""Merged modes of at least this size, and twice the rank, give cores that resist noise."""


def needed_rank(sketch: Sketch | Train, rank: int) -> int:
    """Bonds narrower than the shape allows show that fewer components are needed."""
    return min(rank, sketch.exact_rank or rank)


def wide_groups(sketch: Sketch | Train, rank: int) -> tuple[Group, ...]:
    """The default's grouping: few cores, and wide ones. Empty if none holds the rank."""
    rank = needed_rank(sketch, rank)
    if isinstance(sketch, Sketch):
        return three_groups(sketch.shape, sketch.split, rank)
    return chain_groups(sketch.shape, rank, max(2 * rank, WIDE))


def papers_start(sketch: Sketch | Train, rank: int, rng: np.random.Generator) -> Factors | None:
    """The stages, with modes merged only where they must be; None if no grouping serves."""
    needed = needed_rank(sketch, rank)
    if not (groups := chain_groups(sketch.shape, needed) or wide_groups(sketch, rank)):
        return None
    return _by_core_als(sketch, groups, rank, rng)


def algebraic_start(
    sketch: Sketch | Train, rank: int, rng: np.random.Generator, count: int = 1
) -> Factors | None:
    """Up to `count` starts from the stages on `wide_groups`; None if no grouping serves."""
    needed, modes = needed_rank(sketch, rank), tuple(range(len(sketch.shape)))
    if isinstance(sketch, Sketch) and (needed == 1 or len(modes) == 2):  # the SVD is the answer
        left, right = (vectors[None, :needed] for vectors in sketch.vectors)
        sides = [sketch.values[:needed, None] * left, right]
        halves = modes[: sketch.split], modes[sketch.split :]
        return pad(_ungroup(sides, halves, sketch.shape), rank, rng)
    if not (groups := wide_groups(sketch, rank)):
        if not (isinstance(sketch, Sketch) and (groups := compound_groups(sketch, needed))):
            return None
        sides = compound_start(sketch, groups, needed, rng)
        return pad(_ungroup(sides, (groups[0] + groups[1], groups[2]), sketch.shape), rank, rng)
    if isinstance(sketch, Train):
        return (
            _by_core_als(sketch, groups, rank, rng)
            if count == 1
            else papers_start(sketch, rank, rng)
        )
    near, far = sketch.blocks(sum(groups, ()), needed)  # the last bond is the sketch's own
    train = grouped_svd([near], [len(group) for group in groups[:2]], [needed])[0]
    train.append(far.reshape(len(far), -1, 1))
    found = convert(train, lambda core: solve_core(core, needed, count, rng)).factors
    return pad(_ungroup([factor.mT for factor in found], groups, sketch.shape), rank, rng)


def svd_start(sketch: Sketch | Train, rank: int, rng: np.random.Generator) -> Factors:
    """The start that `parafac` takes: each mode's leading singular vectors."""
    factors = []
    for block in sketch.centred():
        for axis in range(1, block.ndim - 1):
            size = block.shape[axis]
            vectors = leading_vectors(np.moveaxis(block, axis, 0).reshape(size, -1), rank)[0].T
            guesses = random_factors([size], rank - len(vectors), 1, block.dtype, rng)
            factors.append(np.concatenate([vectors[None], *guesses], axis=1))
    return factors


def feasible(models: Factors, objective: Objective) -> Factors:
    """Starts that meet `objective`: signs move to a free mode, and magnitudes replace the rest."""
    if not (modes := objective.modes(non_negative)):
        return models
    models, flips = list(models), np.ones(())
    for n in modes:
        flips = flips * np.where((models[n] * abs(models[n])).sum(axis=2, keepdims=True) < 0, -1, 1)
        models[n] = abs(models[n])
    for n in objective.modes(least_squares)[:1]:
        models[n] = models[n] * flips
    return models


def _by_core_als(
    sketch: Sketch | Train, groups: Sequence[Group], rank: int, rng: np.random.Generator
) -> Factors:
    needed = needed_rank(sketch, rank)
    blocks, counts = sketch.blocks(sum(groups, ())), [len(group) for group in groups]
    train, _ = grouped_svd(blocks, counts, [needed] * (len(groups) - 1), sketch.resolution)
    found = convert(train, lambda core: fit_core(core, needed, rng)).factors
    return pad(_ungroup([factor.T[None] for factor in found], groups, sketch.shape), rank, rng)


def _ungroup(merged: Factors, groups: Sequence[Group], shape: Sequence[int]) -> Factors:
    """Split the factor of each group of modes into one for each. The first takes the weights."""
    weights, by_mode = np.ones(()), dict[int, Array]()
    for group, factor in zip(groups, merged, strict=True):
        *parts, weighted = split_rank_one(factor, [shape[n] for n in group])
        norms = np.sqrt(squared_norms(weighted) + TINY)[..., None]
        by_mode.update(zip(group, [*parts, weighted / norms], strict=True))
        weights = weights * norms
    return [by_mode[0] * weights, *(by_mode[n] for n in range(1, len(shape)))]
