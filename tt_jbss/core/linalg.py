"""Linear algebra that several packages use, on stacks of matrices of any backend."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import backend
from .backend import Array, Tensor, namespace

TIE = 1e-5
"""Entries this close in relative size are equal but for rounding, even in single precision."""

EPS = float(np.finfo(np.float64).eps)
TINY = 1e-100
"""Keeps divisions finite, and is far below the rounding of data whose norm is near 1."""

OVERSAMPLING, HALF_STEPS = 8, 6
"""The spare vectors and the products with which `leading_vectors` iterates on a large matrix."""

ROUNDING = 16
"""Times the resolution: how far rounding lifts a zero singular value, relative to the first."""

RESOLVED = 1e-6
"""A Gram matrix is cheap, but blurs singular values below this share of the first."""


def abs_squared(x: Tensor) -> Tensor:
    """|x|², without a root."""
    return (x * x.conj()).real if backend.is_complex(x) else x * x


def khatri_rao(factors: Sequence[Tensor], axis: int = -2) -> Tensor:
    """The Kronecker product of matching columns, (..., I_n, R) to (..., prod I_n, R).

    With ``axis=-1`` it is that of matching rows.
    """
    product = factors[-1]
    for factor in factors[-2::-1]:  # from the right, so that the inner loop is the long one
        if axis == -1:
            outer = factor[..., None] * product[..., None, :]
            product = outer.reshape(*outer.shape[:-2], -1)
        else:
            outer = factor[..., None, :] * product[..., None, :, :]
            product = outer.reshape(*outer.shape[:-3], -1, outer.shape[-1])
    return product


def peak_signs(columns: Tensor) -> Tensor:
    """(..., 1, R): the sign, or phase, of each column's largest entry; of a tie, the first."""
    xp, sizes = namespace(columns), abs(columns)
    if type(columns) is np.ndarray and columns.ndim == 2:  # the same in a third of the time
        rows = (sizes >= (1 - TIE) * np.maximum.reduce(sizes)).argmax(0)
        peaks = columns.take(rows, axis=0).diagonal()[None]
        if columns.dtype.kind == "f":
            return np.copysign(1, peaks)
    else:
        tallest = sizes >= (1 - TIE) * xp.max(sizes, axis=-2, keepdims=True)
        rows = xp.argmax(backend.astype(tallest, np.uint8), axis=-2, keepdims=True)
        peaks = xp.take_along_axis(columns, rows, axis=-2)
    peaks = peaks + (peaks == 0)
    return peaks / abs(peaks)


def signed(columns: Tensor) -> Tensor:
    """Each column with its largest entry positive. LAPACK's signs can hang on rounding."""
    return columns / peak_signs(columns)


def squared_norms(x: Tensor) -> Tensor:
    """Squared norms along the last axis."""
    return namespace(x).vecdot(x, x).real


def numerical_rank(values: Array, eps: float) -> int:
    """How many of the descending singular `values` stand above rounding; at least 1."""
    floor = ROUNDING * eps * values[0]
    return len(values) if values[-1] > floor else max(1, int(np.count_nonzero(values > floor)))


def triangle(matrix: Array) -> Array:
    """The R of a QR decomposition: a small matrix with the same inner products of columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def leading_vectors(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """Up to `count` leading left singular vectors, `signed`, and their values. On the host."""
    vectors, values = _leading_vectors(matrix, count)
    return signed(vectors), values


def _leading_vectors(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    m, n = matrix.shape
    count = min(m, n, count or m)
    if min(m, n) > 4 * (count + OVERSAMPLING):
        start = np.random.default_rng(0).random((count + OVERSAMPLING, n)) - 0.5  # any one serves
        steps = subspace_iteration(lambda rows, side: rows @ (matrix.T, matrix)[side], start, 1)
        ((turn, rows), _), values = next(itertools.islice(steps, HALF_STEPS - 1, None))
        return (turn[:count] @ rows).T, values[:count]
    if m <= n:
        squares, vectors = np.linalg.eigh(matrix @ matrix.conj().T)
        if squares[-count] > RESOLVED * squares[-1] or squares[0] > RESOLVED**2 * squares[-1]:
            return vectors[:, : -count - 1 : -1], np.sqrt(squares[: -count - 1 : -1])
        matrix = triangle(matrix.T).T
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors[:, :count], values[:count]


class Triplets(NamedTuple):
    """A truncated SVD whose vectors are ``turn @ rows``, which is costly and often not needed."""

    sides: Sequence[tuple[Array, Array]]
    """The turn and the rows of side 0, the left one, and of side 1."""
    values: Array

    def vectors(self) -> tuple[Array, Array]:
        """As rows. Those of the shorter side are `signed`."""
        step = 1 if self.sides[0][1].shape[1] <= self.sides[1][1].shape[1] else -1
        (turn, rows), (other_turn, other_rows) = self.sides[::step]
        signs = peak_signs((short := turn @ rows).T).T
        left, right = (short / signs, (other_turn * signs) @ other_rows)[::step]
        return left, right


def product_svd(basis: Array, image: Array, side: int, eps: float = EPS) -> Triplets:
    """The SVD of a matrix that is known as orthonormal rows `basis` on `side` and their `image`.

    Singular values that are only rounding of size `eps` are left out.
    """
    rotation, values = _leading_vectors(image)
    keep = numerical_rank(values, eps)
    rotation, values = rotation[:, :keep], values[:keep]
    sides = (rotation.T, basis), ((rotation / (values + TINY)).conj().T, image)
    return Triplets(sides[::-1] if side else sides, values)


def subspace_iteration(
    product: Callable[[Array, int], Array], basis: Array, side: int, eps: float = EPS
) -> Iterator[Triplets]:
    """Ever better truncated SVDs of a matrix M: one a product.

    ``product(rows, 0)`` is ``rows @ M.T``, and ``product(rows, 1)`` is ``rows @ M``.
    """
    found = product_svd(basis, product(basis.conj(), 1 - side), side, eps)
    while True:
        yield found
        side = 1 - side
        (turn, rows), (_, other) = found.sides[side], found.sides[1 - side]
        if rows.shape[1] <= other.shape[1]:
            basis = turn @ rows
            found = product_svd(basis, product(basis.conj(), 1 - side), side, eps)
            continue
        # Long rows are turned after their product, which is short.
        found = product_svd(turn, turn.conj() @ product(rows.conj(), 1 - side), side, eps)
        sides = [(a @ b, rows) if n == side else (a, b) for n, (a, b) in enumerate(found.sides)]
        found = Triplets(sides, found.values)
