"""Pure functions that run where the large tensor is: on its device, or on a Dask worker.

Each sees a tensor, or a chunk of one, as the matrix whose rows are its first `split` modes.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...core import backend
from ...core.backend import Tensor, compiled, namespace
from ...core.linalg import khatri_rao, squared_norms


@compiled
def product(x: Tensor, weights: Tensor, *, split: int, side: int) -> Tensor:
    """Every large product goes through here. BLAS is fastest with the thin matrix on the left."""
    matrix = _matrix(x, split)
    if backend.is_compiled(x) and not side:  # XLA would copy the tensor to transpose it
        return backend.fenced(matrix @ backend.fenced(weights.mT)).mT
    return weights @ (matrix if side else matrix.mT)


def mttkrps(x: Tensor, factors: list[Tensor], split: int) -> Iterator[Tensor]:
    """As `Operand.mttkrps`, with the whole dimension tree beside the tensor."""
    halves = slice(None, split), slice(split, None)
    for side, half in enumerate(halves):
        partial = _half_product(x, factors[halves[1 - side]], split=split, side=side)
        for mode in range(len(factors[half])):
            yield _mttkrp(partial, factors[half], mode=mode)


@compiled
def _half_product(x: Tensor, factors: list[Tensor], *, split: int, side: int) -> Tensor:
    """The product with the Khatri-Rao matrix of the other side's factors, which is formed here."""
    weights = khatri_rao(factors, -1).conj()
    rows = product(x, weights.reshape(-1, weights.shape[2]), split=split, side=side)
    return rows.reshape(*weights.shape[:2], -1)


@compiled
def _mttkrp(partial: Tensor, factors: list[Tensor], *, mode: int) -> Tensor:
    """That of one mode, from the `_half_product` and the factors of its side."""
    batch = partial.shape[:2]
    if before := factors[:mode]:
        vectors = khatri_rao(before, -1).conj()[..., None, :]
        partial = vectors @ partial.reshape(*batch, vectors.shape[3], -1)
    if after := factors[mode + 1 :]:
        vectors = khatri_rao(after, -1).conj()[..., None, :]
        partial = vectors @ partial.reshape(*batch, -1, vectors.shape[3]).mT
    return partial.reshape(*batch, -1)


@compiled
def lines(x: Tensor, indices: Tensor, *, split: int, side: int) -> Tensor:
    matrix = _matrix(x, split)
    return (matrix.mT if side else matrix)[indices]


@compiled
def row_norms(x: Tensor, *, split: int) -> Tensor:
    """Squared norms by row: one long sum in single precision would lose most of its digits."""
    if isinstance(x, np.ndarray):
        return squared_norms(_matrix(x, split))
    # The others would make a copy of the tensor for `vecdot`, as NumPy would for this.
    return namespace(x).linalg.vector_norm(x, axis=tuple(range(split, x.ndim))) ** 2


def clean(x: Tensor, mask: Tensor | None, dtype: np.dtype, power: float = 1) -> Tensor:
    """`x` in the working type, zero where it is missing, and times this `power` of any weights."""
    x = backend.astype(x, dtype)
    if mask is None:
        return x
    if backend.dtype_of(mask).kind == "b":
        return namespace(x).where(mask, x, 0)
    return namespace(x).where(mask > 0, x, 0) * backend.astype(mask, np.finfo(dtype).dtype) ** power


def chunk_product(x: Tensor, mask: Tensor | None, split: int, weights: Tensor, side: int) -> Tensor:
    return product(clean(x, mask, backend.dtype_of(weights)), weights, split=split, side=side)


def chunk_norms(x: Tensor, mask: Tensor | None, split: int, dtype: np.dtype) -> Tensor:
    return row_norms(clean(x, mask, dtype, 0.5), split=split)


def chunk_distances(
    x: Tensor, mask: Tensor | None, split: int, left: Tensor, right: Tensor, scale: float
) -> Tensor:
    dtype = backend.dtype_of(left)
    difference = namespace(x).reshape((left * scale).mT @ right, x.shape)
    difference -= clean(x, mask, dtype, 0)
    difference /= scale
    return chunk_norms(difference, mask, split, dtype)


def _matrix(x: Tensor, split: int) -> Tensor:
    return namespace(x).reshape(x, (math.prod(x.shape[:split]), -1))
