"""CP models as the engine holds them: transposed factors with a leading batch axis.

Each factor is (models, R, I_n), so that many models cost the same number of calls as one. The
factors are in the order of the user's modes, and the weights are absorbed in them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import mul
from typing import TypeAlias

import numpy as np

from ..core.backend import Array, Tensor, namespace
from ..core.linalg import squared_norms, tiny_for

Factors: TypeAlias = list[Tensor]
"""A batch of models: one (models, R, I_n) array for each mode."""

Model: TypeAlias = list[Tensor]
"""One model: an (R, I_n) array for each mode."""

Modes: TypeAlias = tuple[int, ...]


def norms(x: Tensor) -> Tensor:
    """The norms along the last axis, which is kept. None is quite zero, so that they can divide."""
    return (squared_norms(x)[..., None] + tiny_for(x)) ** 0.5


def unit(x: Tensor) -> Tensor:
    """`x` with unit norm along the last axis; zero stays zero."""
    return x / norms(x)


def gram(factor: Tensor) -> Tensor:
    """The inner products of rows: (..., R, I) to (..., R, R)."""
    return factor.conj() @ factor.mT


def overlaps(model: Model) -> Array:
    """The inner products of the components of a model, as tensors."""
    return reduce(mul, map(gram, model))


def times(matrix: Tensor, factor: Tensor) -> Tensor:
    """A matrix applied to a factor. It is (models, R, R), or (models, I_n, R, R) if by index."""
    if matrix.ndim == 3:
        return matrix @ factor
    return (matrix @ factor.mT[..., None])[..., 0].mT


def leave_one_out(term: Callable[[int], Tensor], order: Modes) -> Iterator[Tensor]:
    """For each mode in `order`, the product of ``term(mode)`` over the others, as it is by then."""
    later = [term(order[-1])]
    for mode in order[-2:0:-1]:
        later.append(later[-1] * term(mode))
    yield later.pop()
    earlier = term(order[0])
    for mode in order[1:-1]:
        yield earlier * later.pop()
        earlier = earlier * term(mode)
    yield earlier


def count_unknowns(shape: Sequence[int], rank: int) -> int:
    """The free parameters of a model: its entries, less the scales that its factors can trade.

    The two factors of a matrix can trade any mixture of the components.
    """
    long = [size for size in shape if size > 1]
    if len(long) == 2:
        held = min(rank, *long)
        return held * (sum(long) - held)
    return rank * (sum(shape) - len(shape) + 1)


def highest_rank(shape: Sequence[int]) -> int:
    """A rank that suffices for every tensor of this shape: a component for each longest fibre."""
    return math.prod(shape) // max(shape)


def split_rank_one(rows: Tensor, shape: Sequence[int]) -> Factors:
    """Undo a Khatri-Rao product: fit a rank-1 tensor of `shape` to each row. Its norm goes last."""
    xp, batch, factors = namespace(rows), rows.shape[:-1], []
    for size in shape[:-1]:
        matrices = rows.reshape(*batch, size, -1)
        longest = xp.argmax(squared_norms(matrices), axis=-1)[..., None, None]
        guess = xp.take_along_axis(matrices, longest, axis=-2)
        vectors = unit(unit(guess).conj() @ matrices.mT)
        rows = (vectors.conj() @ matrices)[..., 0, :]
        factors.append(vectors[..., 0, :])
    return [*factors, rows]


def random_factors(
    shape: Sequence[int], rank: int, count: int, dtype: np.dtype, rng: np.random.Generator
) -> Factors:
    """`count` models on the host in double precision, whose vectors point anywhere."""
    parts = 2 if dtype.kind == "c" else 1
    double = np.promote_types(dtype, np.float64)
    return [unit(rng.standard_normal((count, rank, parts * size)).view(double)) for size in shape]


def positive_factors(
    shape: Sequence[int], rank: int, count: int, rng: np.random.Generator
) -> Factors:
    """`count` models on the host with unit vectors of random positive entries."""
    return [unit(rng.random((count, rank, size))) for size in shape]


def pad(factors: Factors, rank: int, first: int, rng: np.random.Generator) -> Factors:
    """Bring models up to `rank` with random components that are zero in the mode `first`.

    A sweep that starts with that mode gives them their weights.
    """
    count, present, _ = factors[0].shape
    if present == rank:
        return factors
    shape = [factor.shape[-1] for factor in factors]
    extra = random_factors(shape, rank - present, count, factors[0].dtype, rng)
    extra[first][:] = 0
    return joined(factors, extra)


def joined(factors: Factors, others: Factors) -> Factors:
    """Models on the host with the components of both."""
    return [np.concatenate(pair, axis=1) for pair in zip(factors, others, strict=True)]


def stack(batches: Sequence[Factors]) -> Factors:
    """One batch on the host from several of one rank."""
    return [np.concatenate(same_mode) for same_mode in zip(*batches, strict=True)]


def select(factors: Factors, models: int | slice | Array) -> Factors:
    """Some models of a batch; for a single index, a `Model`."""
    return [factor[models] for factor in factors]


def without_component(factors: Factors, index: int | np.integer) -> Factors:
    """Models on the host, less one of their components."""
    return [np.delete(factor, index, axis=1) for factor in factors]
