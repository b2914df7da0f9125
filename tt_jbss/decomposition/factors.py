"""CP models as this package holds them: *transposed* factors with a leading batch axis.

Each is (models, R, I_n), so that many models cost the same number of calls as one.
"""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ..core.backend import Array, Tensor
from ..core.linalg import TINY, squared_norms

Factors: TypeAlias = list[Tensor]
"""One (models, R, I_n) array per mode. The weights are absorbed."""


def unit(x: Array) -> Array:
    """`x` with unit norm along the last axis; zero stays zero."""
    return x / np.sqrt(squared_norms(x) + TINY)[..., None]


def gram(factor: Tensor) -> Tensor:
    """The inner products of rows: (..., R, I) to (..., R, R)."""
    return factor.conj() @ factor.mT


def normal_matrices(factors: Factors) -> Iterator[Tensor]:
    """For each mode in turn, the product of the others' Gram matrices as they are by then."""
    later = [gram(factors[-1])]
    for factor in factors[-2:0:-1]:
        later.append(later[-1] * gram(factor))
    yield later.pop()
    earlier = gram(factors[0])
    for n in range(1, len(factors) - 1):
        yield earlier * later.pop()
        earlier = earlier * gram(factors[n])
    yield earlier


def split_rank_one(rows: Array, shape: Sequence[int]) -> Factors:
    """Undo a Khatri-Rao product: fit a rank-1 tensor of `shape` to each row. Its norm goes last."""
    batch, factors = rows.shape[:-1], []
    for size in shape[:-1]:
        matrices = rows.reshape(math.prod(batch), size, -1)
        longest = matrices[np.arange(len(matrices)), squared_norms(matrices).argmax(axis=1)]
        vectors = unit(np.vecdot(longest[:, None], matrices))
        rows = vectors.conj()[:, None] @ matrices
        factors.append(vectors.reshape(*batch, size))
    return [*factors, rows.reshape(*batch, shape[-1])]


def random_factors(
    shape: Sequence[int], rank: int, count: int, dtype: np.dtype, rng: np.random.Generator
) -> Factors:
    """`count` models whose vectors point in uniformly random directions."""
    parts = 2 if dtype.kind == "c" else 1
    return [unit(rng.standard_normal((count, rank, parts * size)).view(dtype)) for size in shape]


def pad(factors: Factors, rank: int, rng: np.random.Generator) -> Factors:
    """Bring models up to `rank` with random components of weight zero."""
    count, present, _ = factors[0].shape
    if present == rank:
        return factors
    shape = [factor.shape[-1] for factor in factors]
    extra = random_factors(shape, rank - present, count, factors[0].dtype, rng)
    extra[0][:] = 0  # the first mode, since a sweep starts by solving for it
    return [np.concatenate(pair, axis=1) for pair in zip(factors, extra, strict=True)]


def stack(models: Sequence[Factors]) -> Factors:
    """Join batches of models of one rank."""
    return [np.concatenate(same_mode) for same_mode in zip(*models, strict=True)]


def select(factors: Factors, models: Array | slice | int) -> Factors:
    """Some models of a batch. An int gives one without the batch axis."""
    return [factor[models] for factor in factors]


def replaced(model: Factors, components: Array, seeds: Factors) -> Factors:
    """A copy of one model for each rank-1 seed, which takes the place of one of `components`."""
    copies = [factor.repeat(len(components), axis=0) for factor in model]
    for factor, seed in zip(copies, seeds, strict=True):
        factor[np.arange(len(components)), components] = seed[:, 0]
    return copies
