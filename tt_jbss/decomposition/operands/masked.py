"""A tensor with missing or weighted entries, fitted exactly rather than by imputation.

Each row of a factor has its own normal matrix: a sum of products of pairs of components over the
observed entries. So a second dimension tree, on the mask, gives them all.
"""

import math
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, compiled, kernel_argument, namespace, to_host
from ...core.chunks import Box
from ..factors import Factors, Model, Modes
from .base import BatchedOperand
from .chunked import Chunked, row_norms
from .dense import Dense
from .reading import read


class Masked(BatchedOperand):
    """`tensor` over `scale`, whose squared errors count by `mask`: booleans, or weights.

    The axes of both are the user's modes in `order`.
    """

    has_entries = has_mask = True

    def __init__(
        self, tensor: Tensor, order: Modes, split: int, *, scale: float, mask: Tensor
    ) -> None:
        self.weighted_entries = read(tensor, order, split, scale=scale, mask=mask)
        precision = self.weighted_entries.precision
        self.weights = read(mask, order, split, scale=1.0, precision=precision)
        self.entries = Chunked(tensor, order, split, scale=scale, mask=mask, precision=precision)
        super().__init__(self.entries.shape, order, precision)
        self.eps, self.squared_norm = self.entries.eps, self.entries.squared_norm
        self.is_weighted = backend.dtype_of(mask).kind != "b"
        self.observed = mask > 0 if self.is_weighted else mask
        self.n_observed = int(namespace(mask).count_nonzero(self.observed))
        self.density = self.n_observed / math.prod(self.shape)
        """The share of the entries that are observed."""
        self.mean_weight = float(mask.mean()) if self.is_weighted else self.density

    def work(self, rank: int) -> int:
        return rank**2 * (math.prod(self.shape) + 4 * rank * sum(self.shape))

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        return self.weighted_entries.mttkrps(factors)

    def normals(self, factors: Factors) -> Iterator[Array]:
        return weighted_normals(self.weights, factors)

    def expected_normals(self, moments: Factors) -> Iterator[Array]:
        """`normals`, from the second moments of the rows of each factor, laid out as `pairs`."""
        return map(unpack, self.weights.mttkrps(moments))

    def squared_error(self, model: Model) -> float:
        return self.entries.squared_error(model)

    def excerpt(self, box: Box = ()) -> tuple[Array, Array]:
        return self.entries.excerpt(box)

    def without_mask(self) -> Chunked:
        return self._zero_filled

    def completed(self, model: Model) -> Dense | None:
        return self.filled(model)[0] if self.can_be_filled else None

    def slice_counts(self) -> dict[int, Array]:
        return self._slice_counts

    @cached_property
    def _slice_counts(self) -> dict[int, Array]:
        seen = self.weights
        if self.is_weighted:
            split, precision = self.entries.split, self.entries.precision
            seen = read(self.observed, self.order, split, scale=1.0, precision=precision)
        sums = seen.mttkrps([np.ones((1, 1, size)) for size in self.shape])
        return {mode: x[0, 0].real.round() for mode, x in zip(self.order, sums, strict=True)}

    @cached_property
    def _zero_filled(self) -> Chunked:
        known = self.weighted_entries
        return self._alike(known.tensor, known.mask, known.scale * self.mean_weight)

    def unweighted(self) -> Any:
        """The same observed entries, all with one weight."""
        entries = self.entries
        if self.density == 1:
            return self._alike(entries.tensor, None, entries.scale)
        plain = Masked(
            entries.tensor, self.order, entries.split, scale=entries.scale, mask=self.observed
        )
        plain.resolution = self.resolution
        return plain

    @property
    def can_be_filled(self) -> bool:
        """Whether it is small enough for the copy that `filled` makes."""
        return self.weighted_entries.has_cheap_lines

    def filled(self, model: Model) -> tuple[Dense, float]:
        """A model plus its weighted residual over the mean weight, and the residual's squares.

        This is an over-relaxed step of expectation-maximization.
        """
        known, split = self.weighted_entries, self.entries.split
        left, right = (kernel_argument(half, known.tensor) for half in known.unfold(model))
        tensor, squares = _filled(
            known.tensor,
            self.weights.tensor,
            left,
            right,
            known.scale,
            self.mean_weight,
            split=split,
        )
        operand = Dense(tensor, self.order, split)
        operand.resolution = self.resolution
        return operand, float(to_host(squares).sum(dtype=float))

    def _alike(self, tensor: Tensor, mask: Tensor | None, scale: float) -> Chunked:
        operand = read(tensor, self.order, self.entries.split, scale=scale, mask=mask)
        operand.resolution = self.resolution
        return operand


@compiled
def _filled(
    known: Tensor,
    mask: Tensor,
    left: Tensor,
    right: Tensor,
    scale: float,
    mean_weight: float,
    *,
    split: int,
) -> tuple[Tensor, Tensor]:
    guess = (left.mT @ right).reshape(known.shape)
    residual = known / scale
    residual -= guess * mask
    squares = row_norms(residual, split=split)
    residual /= mean_weight
    guess += residual
    return guess, squares


def weighted_normals(weights: BatchedOperand, factors: Factors) -> Iterator[Array]:
    """`BatchedOperand.normals` for entries with these `weights`."""
    moments = [pairs(factor) for factor in factors]
    for mode, sums in zip(weights.order, weights.mttkrps(moments), strict=True):
        yield unpack(sums)
        moments[mode] = pairs(factors[mode])


def pairs(factor: Array) -> Array:
    """The products of each pair r <= s of components: (models, R (R + 1) / 2, I_n)."""
    first, second, _ = _triangle(factor.shape[1])
    return factor.take(first, axis=1) * factor.take(second, axis=1).conj()


def pack(matrices: Array) -> Array:
    """The inverse of `unpack`."""
    first, second, _ = _triangle(matrices.shape[-1])
    return matrices[..., first, second].mT


def unpack(sums: Array) -> Array:
    """The Hermitian matrices, (models, I_n, R, R), with upper triangles laid out as `pairs`."""
    place = _triangle(math.isqrt(2 * sums.shape[1]))[2]
    matrices = sums.mT[..., place]
    if not backend.is_complex(sums):
        return matrices
    return np.triu(matrices) + np.tril(matrices.conj(), k=-1)


@cache
def _triangle(rank: int) -> tuple[Array, Array, Array]:
    """The pairs r <= s of components, and the place of each (r, s) in that list."""
    first, second = np.triu_indices(rank)
    place = np.empty((rank, rank), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place
