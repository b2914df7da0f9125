"""Randomized SVD of a large unfolding, from as few thin products as the data allow.

A matrix of exactly low rank is rebuilt from a few of its rows and columns (a skeleton
decomposition). Any other gets a random range finder and subspace iteration.
"""

import math
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import TYPE_CHECKING

import numpy as np

from ...core.backend import Array
from ...core.checks import check_memory
from ...core.linalg import (
    ROUNDING,
    TINY,
    Triplets,
    numerical_rank,
    product_svd,
    squared_norms,
    subspace_iteration,
)
from ..factors import gram
from .base import CANCELLATION, Unfolded

if TYPE_CHECKING:
    from .dense import Dense

SPARE = 3
"""Directions beyond the rank. They show whether the tensor is clean, and keep weak components."""

MAX_PRODUCTS = 24
"""Only a spectrum without a gap takes so many, and there the last directions matter little."""

SKELETON_ERROR = 64
"""Times the resolution: the relative error that rounding may leave in a skeleton decomposition."""

WHOLE_WORK = 2**13
"""Up to this many multiplications, the whole SVD costs less than the calls of a power step."""


class Sketch(Unfolded):
    """``vectors[0].T @ diag(values) @ vectors[1]``, which stands in for the operand `source`."""

    def __init__(self, source: Unfolded, svd: Triplets) -> None:
        self.shape, self.split, self.dtype = source.shape, source.split, source.dtype
        self.vectors, self.values, self.resolution = svd.vectors(), svd.values, source.resolution
        self.squared_norm = float(svd.values @ svd.values)

    @property
    def exact_rank(self) -> int | None:
        """The rank of the unfolding, if rounding and not the shape limits it."""
        return None if self.tail or len(self.values) == min(self.sides) else len(self.values)

    def beyond(self, rank: int) -> float:
        """The squared error of the best matrix of this `rank`: no CP model can do better."""
        return self.tail + float(squared_norms(self.values[rank:]))

    def blocks(self, modes: Sequence[int], width: int | None = None) -> list[Array]:
        """A train of two blocks, (1, I, ..., k) and (k, I, ..., 1), with the norm in the first.

        `modes` is any order that keeps each side together. `width` caps k.
        """
        halves = self.shape[: self.split], self.shape[self.split :]
        near = int(modes[0] >= self.split)
        first, last = (
            self.vectors[side][:width].reshape(-1, *halves[side]) for side in (near, 1 - near)
        )
        axes = [1 + n - self.split * (n >= self.split) for n in modes]
        first = first.transpose(*axes[: first.ndim - 1], 0) * self.values[:width]
        return [first[None], last.transpose(0, *axes[first.ndim - 1 :])[..., None]]

    def centred(self) -> list[Array]:
        """Blocks (r, I, ..., r'), each of which is the tensor with its other modes rotated."""
        left, right = self.blocks(range(len(self.shape)))
        return [left, (right.T * self.values).T]

    def work(self, rank: int) -> int:
        return 2 * rank * (len(self.values) * sum(self.sides) + 2 * rank * sum(self.shape))

    def contract(self, weights: Array, side: int) -> Array:
        return (weights @ self.vectors[1 - side].T * self.values) @ self.vectors[side]

    def distance(self, left: Array, right: Array) -> float:
        """The parts within and outside the basis of the short side."""
        (basis, other), short, long = self.vectors, left, right
        if left.shape[1] > right.shape[1]:
            (other, basis), short, long = self.vectors, right, left
        within = short @ basis.conj().T
        difference = (within / (self.values + TINY)).T @ long
        difference -= other
        outside = (gram(short - within @ basis) * gram(long)).sum().real
        return float(squared_norms(difference) @ self.values**2 + abs(outside))


def sampled_svd(dense: "Dense", rank: int, rng: np.random.Generator) -> Sketch | None:
    """The whole SVD from a few lines and one read; None unless the rank is about `rank` at most."""
    if not dense.has_cheap_lines:
        return None
    n, short, width = _plan(dense, rank)
    basis = _row_space(dense.lines(rng.integers(n, size=2 * width), 1 - short), dense.resolution)
    if not 0 < len(basis) < width:
        return None
    # The lines may have missed something. A single probe would show it.
    probe = _probes(1, n, rng)
    probe = (probe + np.copysign(n**-0.5, probe)) / 2  # a weight near 0 would hide its line
    product, found = dense.probe(probe, short), _skeleton(dense, basis, short)
    misfit = squared_norms(product - found.contract(probe, short))[0]
    rounding = (SKELETON_ERROR * dense.resolution) ** 2 * found.squared_norm / n
    return found if misfit <= rounding else None


def randomized_svd(
    dense: "Dense",
    rank: int,
    rng: np.random.Generator,
    *,
    patience: float = 1.0,
    leading: int = 0,
    whole: bool = False,
) -> Sketch:
    """The leading `rank` singular triplets, and a few more.

    One product shows whether the matrix has no more than those. If so, a few lines give the rest.
    If not, power steps follow, until a product gains less than a singular value of the noise would
    hold, divided by `patience`. If `leading` is given, only the gain of so many triplets counts.
    With `whole`, a matrix of more than this `rank` gets all its triplets instead.
    """
    if sampled := sampled_svd(dense, rank, rng):
        return sampled
    (n, short, width), m, eps = _plan(dense, rank), min(dense.sides), dense.resolution
    if width < m:
        basis = _row_space(dense.probe(_probes(width, n, rng), short), eps)
        if len(basis) < width and not (whole and len(basis) > rank):
            return _skeleton(dense, basis if len(basis) else np.eye(1, m), short)
    if width == m or whole:
        return Sketch(dense, product_svd(np.eye(m), dense.probe(np.eye(m), 1 - short), short, eps))

    steps, rank = subspace_iteration(dense.contract, basis, short, eps), leading or rank
    for (_, before), svd in pairwise(islice(steps, MAX_PRODUCTS)):
        captured = float(squared_norms(svd.values[:rank]))
        noise = max(dense.squared_norm - captured, 0.0) * (m + n) / (m * n)
        rounding = ROUNDING * dense.eps * captured
        if captured - squared_norms(before[:rank]) <= noise / patience + rounding:
            break
    found = Sketch(dense, svd)
    found.tail = dense.squared_norm - found.squared_norm
    if found.tail < CANCELLATION * dense.eps * dense.squared_norm:
        found.tail = dense.distance(found.vectors[0] * svd.values[:, None], found.vectors[1])
    return found


def _plan(dense: "Dense", rank: int) -> tuple[int, int, int]:
    """The length of the long side, which side is the short one, and the width of the sketch."""
    m, n = sorted(dense.sides)
    width = m if m * m * n <= WHOLE_WORK else min(4 * math.ceil((rank + SPARE) / 4), m)  # for BLAS
    check_memory(width * n * dense.dtype.itemsize, "The sketch", "Ask for a lower rank.")
    return n, int(dense.sides[1] < dense.sides[0]), width


def _skeleton(dense: "Dense", basis: Array, side: int) -> Sketch:
    """The SVD of a matrix whose `side` is spanned by `basis`, from as many of its lines."""
    pivots = _pivots(basis)
    image = np.linalg.inv(basis[:, pivots].T) @ dense.lines(pivots, side)
    return Sketch(dense, product_svd(basis, image, side, dense.resolution))


def _row_space(rows: Array, eps: float) -> Array:
    """Orthonormal rows that span `rows`, to rounding; none if those are zero or not finite."""
    if not 0 < (peak := abs(rows).max()) < np.inf:
        return rows[:0]
    basis, values, _ = np.linalg.svd(rows.T / peak, full_matrices=False)
    return basis.T[: numerical_rank(values, eps)]


def _pivots(basis: Array) -> Array:
    """Columns of `basis` that are far from dependent, by elimination with partial pivoting.

    SciPy could do this, but its BLAS threads would have to wait for NumPy's.
    """
    rows, pivots = basis, [abs(basis[0]).argmax()]
    while len(rows) > 1:
        row, rest, pivot = rows[0], rows[1:], pivots[-1]
        rows = rest - rest[:, pivot, None] * (row / row[pivot])
        pivots.append(abs(rows[0]).argmax())
    return np.array(pivots)


def _probes(count: int, length: int, rng: np.random.Generator) -> Array:
    """Random rows of about unit norm. Uniform numbers are far cheaper than normal ones."""
    rows = rng.random((count, length))
    rows -= 0.5
    rows *= math.sqrt(12 / length)
    return rows
