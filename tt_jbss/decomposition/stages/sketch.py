"""A truncated SVD of a large unfolding, from as few thin products as the data allow."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.backend import Array
from ...core.checks import check_memory
from ..algebra import EPS, TINY, dominant, energy, gram, numerical_rank
from ..operands.unfolding import Unfolding

SPARE = 3
"""Directions beyond the rank. They show whether the tensor is clean, and keep weak components."""

MAX_POWER_STEPS = 12

WHOLE_WORK = 2**13
"""Up to this many multiplications, the whole SVD costs less than the calls of a power step."""


@dataclass
class Sketch:
    """``sides[0].T @ diag(values) @ sides[1]``, which stands in for an `Unfolding`."""

    vectors: tuple[Array, Array]
    """Orthonormal rows: (k, rows) and (k, columns)."""
    values: Array
    tail: float
    """The squared norm of what was left out: 0 if the sketch is the tensor, to rounding."""
    shape: tuple[int, ...]
    split: int
    precision: np.dtype
    """That of the tensor. The sketch itself is held in double precision."""

    eps = EPS

    @classmethod
    def of_matrix(cls, matrix: Array, shape: tuple[int, ...], split: int) -> "Sketch":
        """The whole SVD of a small matrix."""
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        return cls((left.T, right), values, 0.0, shape, split, matrix.dtype)

    def in_order(self, order: tuple[int, ...]) -> "Sketch":
        """The sketch with the user's order of modes, if the tensor was read backwards."""
        if order[0] == 0:
            return self
        halves = self.shape[: self.split], self.shape[self.split :]
        right, left = (
            v.T.reshape(*half, -1).T.reshape(v.shape)
            for v, half in zip(self.vectors, halves, strict=True)
        )
        split = len(self.shape) - self.split
        return replace(self, vectors=(left, right), shape=self.shape[::-1], split=split)

    @property
    def dtype(self) -> np.dtype:
        return self.vectors[0].dtype

    @property
    def energy(self) -> float:
        return float(self.values @ self.values)

    def beyond(self, rank: int) -> float:
        """The squared error of the best matrix of this `rank`: no CP model can do better."""
        return self.tail + float(energy(self.values[rank:]))

    def contract(self, weights: Array, side: int) -> Array:
        return (weights @ self.vectors[1 - side].T * self.values) @ self.vectors[side]

    def residual(self, left: Array, right: Array) -> float:
        """As `Unfolding.residual`: the parts within and outside the basis of the short side."""
        (basis, other), short, long = self.vectors, left, right
        if left.shape[1] > right.shape[1]:
            (other, basis), short, long = self.vectors, right, left
        within = short @ basis.conj().T
        difference = (within / (self.values + TINY)).T @ long
        difference -= other
        outside = (gram(short - within @ basis) * gram(long)).sum().real
        return float(energy(difference) @ self.values**2 + abs(outside))


def sketch(
    unfolding: Unfolding, rank: int, rng: np.random.Generator, *, patience: float = 1.0
) -> Sketch:
    """The leading `rank` + `SPARE` singular triplets, rounded up to a multiple of 4 for BLAS.

    A few lines of the matrix, or else one product, show whether it has lower rank than that. If so,
    a few lines the other way give the rest. If not, power steps follow, until one gains less than a
    singular value of the noise would hold, divided by `patience`.
    """
    short = int(unfolding.sides[1] < unfolding.sides[0])
    m, n = sorted(unfolding.sides)
    width = m if m * m * n <= WHOLE_WORK else min(4 * math.ceil((rank + SPARE) / 4), m)
    rounding = float(np.finfo(unfolding.precision).eps)
    check_memory(width * n * unfolding.dtype.itemsize, "The sketch", "Ask for a lower rank.")

    def finish(basis: Array, coefficients: Array, tail: float) -> Sketch:
        rotation, values = dominant(coefficients)
        keep = numerical_rank(values, rounding)
        rotation, values = rotation[:, :keep], values[:keep]
        pair = (basis @ rotation).T, (rotation / (values + TINY)).conj().T @ coefficients
        vectors = (pair[1], pair[0]) if short else pair
        return Sketch(vectors, values, tail, unfolding.shape, unfolding.split, unfolding.precision)

    def through_lines(basis: Array) -> Sketch:
        pivots = _pivots(basis)
        return finish(basis, np.linalg.inv(basis[pivots]) @ unfolding.lines(pivots, short), 0.0)

    if width == m:
        return finish(np.eye(m), unfolding.calibrate(np.eye(m), 1 - short), 0.0)
    if unfolding.has_cheap_lines:
        sample = unfolding.lines(rng.integers(n, size=2 * width), 1 - short)
        if (basis := _narrow_basis(sample, width, rounding)) is not None:
            # The lines may have missed something. A single probe, which is one read, would show it.
            probe = probes(1, n, rng)
            probe = (probe + np.copysign(n**-0.5, probe)) / 2  # a weight near 0 would hide its line
            product, result = unfolding.calibrate(probe, short), through_lines(basis)
            misfit = energy(product - result.contract(probe, short))[0]
            if misfit <= (64 * rounding) ** 2 * result.energy / n:
                return result
    product = unfolding.calibrate(probes(width, n, rng), short)
    basis, values, _ = np.linalg.svd(product.T, full_matrices=False)
    if (found := numerical_rank(values, rounding)) < width:
        return through_lines(basis[:, :found])

    for _ in range(MAX_POWER_STEPS):
        result = finish(basis, unfolding.contract(basis.conj().T, 1 - short), 0.0)
        product = unfolding.contract(result.vectors[1 - short].conj(), short)
        basis, values, rotation = np.linalg.svd(product.T, full_matrices=False)
        captured = float(energy(values[:rank]))
        gain = captured - float(energy(result.values[:rank]))
        noise = max(unfolding.energy - captured, 0.0) * (m + n) / (m * n)
        if gain <= noise / patience + 16 * unfolding.eps * captured:
            break
    pair = basis.T, rotation @ result.vectors[1 - short]
    left, right = pair[::-1] if short else pair
    tail = unfolding.energy - float(energy(values))
    if tail < 1e3 * unfolding.eps * unfolding.energy:
        tail = unfolding.residual(left * values[:, None], right)
    return Sketch(
        (left, right), values, tail, unfolding.shape, unfolding.split, unfolding.precision
    )


def _narrow_basis(lines: Array, width: int, rounding: float) -> Array | None:
    """Orthonormal columns that span the `lines`, if fewer than `width` do."""
    peaks = abs(lines).max(axis=1)
    if not (np.isfinite(peaks).all() and peaks.any()):
        return None
    basis, values, _ = np.linalg.svd(lines.T / peaks.max(), full_matrices=False)
    found = numerical_rank(values, rounding)
    return basis[:, :found] if found < width else None


def _pivots(basis: Array) -> Array:
    """Rows of `basis` that are far from dependent, by elimination with partial pivoting.

    SciPy could do this, but its BLAS threads would have to wait for NumPy's.
    """
    columns, pivots = basis.T.copy(), []
    for k, column in enumerate(columns):
        pivots.append(pivot := abs(column).argmax())
        columns[k + 1 :] -= np.outer(columns[k + 1 :, pivot] / column[pivot], column)
    return np.array(pivots)


def probes(count: int, length: int, rng: np.random.Generator) -> Array:
    """Random rows of about unit norm. Uniform numbers are far cheaper than normal ones."""
    rows = rng.random((count, length))
    rows -= 0.5
    rows *= math.sqrt(12 / length)
    return rows
