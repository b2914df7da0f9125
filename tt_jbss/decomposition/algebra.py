"""Small algebra on the host, in double precision.

Inside this package a CP model is a list of *transposed* factors with a leading batch axis,
(models, R, I_n), so that many candidate models cost the same number of NumPy calls as one.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ..core import linalg
from ..core.backend import Array

Factors: TypeAlias = list[Array]
"""One (models, R, I_n) array per mode. The weights are absorbed."""

EPS = float(np.finfo(np.float64).eps)
TINY = 1e-100
"""Keeps divisions finite. Tensors are rescaled to a norm near 1, so it is far below rounding."""


def energy(x: Array) -> Array:
    """Squared norms along the last axis."""
    return np.vecdot(x, x).real


def unit(x: Array) -> Array:
    """`x` with unit norm along the last axis; zero stays zero."""
    return x / np.sqrt(energy(x) + TINY)[..., None]


def gram(factor: Array) -> Array:
    """The inner products of rows: (..., R, I) to (..., R, R)."""
    return factor.conj() @ factor.mT


def khatri_rao(factors: Sequence[Array]) -> Array:
    """The Kronecker product of each row: several (..., R, I_n) to (..., R, prod I_n)."""
    return linalg.khatri_rao(factors, axis=-1)


def split_rank_one(rows: Array, shape: Sequence[int]) -> Factors:
    """Undo `khatri_rao`: fit a rank-1 tensor of `shape` to each row. Its norm goes last."""
    batch, factors = rows.shape[:-1], []
    for size in shape[:-1]:
        matrices = rows.reshape(math.prod(batch), size, -1)
        longest = matrices[np.arange(len(matrices)), energy(matrices).argmax(axis=1)]
        vectors = unit(np.vecdot(longest[:, None], matrices))
        rows = vectors.conj()[:, None] @ matrices
        factors.append(vectors.reshape(*batch, size))
    return [*factors, rows.reshape(*batch, shape[-1])]


def triangle(matrix: Array) -> Array:
    """The R of a QR decomposition: a small matrix with the same inner products of columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def dominant(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """The leading left singular vectors, as `count` columns at most, and their singular values.

    Each has its largest entry positive. Left to LAPACK, the signs could hang on rounding.
    """
    vectors, values = _dominant(matrix, count)
    return linalg.signed(vectors), values


def _dominant(matrix: Array, count: int | None) -> tuple[Array, Array]:
    m, n = matrix.shape
    count = min(m, n, count or m)
    if min(m, n) > 4 * (count + 8):
        # Subspace iteration. Any fixed start serves, and keeps this a pure function.
        basis = np.linalg.qr(matrix @ (np.random.default_rng(0).random((n, count + 8)) - 0.5)).Q
        for _ in range(2):
            basis = np.linalg.qr(matrix @ (basis.conj().T @ matrix).conj().T).Q
        vectors, values = _dominant(basis.conj().T @ matrix, count)
        return basis @ vectors, values
    if m <= n:
        squares, vectors = np.linalg.eigh(matrix @ matrix.conj().T)
        # The Gram matrix is several times cheaper, but blurs directions below 1e-6 of the first.
        if squares[-count] > 1e-6 * squares[-1] or squares[0] > 1e-12 * squares[-1]:
            return vectors[:, : -count - 1 : -1], np.sqrt(squares[: -count - 1 : -1])
        matrix = triangle(matrix.T).T
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors[:, :count], values[:count]


def numerical_rank(values: Array, eps: float) -> int:
    """How many of the descending singular `values` stand above rounding; at least 1."""
    return max(1, int(np.count_nonzero(values > 16 * eps * values[0])))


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


def select(factors: Factors, models: Array | slice) -> Factors:
    """Some models of a batch."""
    return [factor[models] for factor in factors]
