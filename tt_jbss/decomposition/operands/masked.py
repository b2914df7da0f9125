"""A tensor with missing entries, fitted exactly rather than by imputation.

Each row of a factor has its own normal matrix: a sum of products of pairs of components over the
observed entries. So a second dimension tree, on the mask, gives them all.
"""

import math
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from ...core.backend import Array, Tensor, is_complex, to_host
from ...core.linalg import squared_norms
from ..factors import Factors
from .dense import Dense


class Masked(Dense):
    """A `Dense` operand whose squared errors count by `mask`: booleans, or weights."""

    def __init__(self, tensor: Tensor, order: tuple[int, ...], split: int, *, mask: Tensor) -> None:
        super().__init__(tensor, order, split, mask=mask)
        self.weights = Dense(mask, order, split, scale=1.0, precision=self.precision)
        count = int((mask > 0).sum()) if self.weighted else round(self.weights.squared_norm)
        self.observed, self.hidden = count, 1 - count / math.prod(self.shape)

    @cached_property
    def empty_slices(self) -> list[Array]:
        """For each mode, the indices at which no entry is observed."""
        ones = [np.ones((1, 1, size)) for size in self.shape]
        return [np.flatnonzero(sums == 0) for sums in self.weights.mttkrps(ones)]

    def work(self, rank: int) -> int:
        return rank**2 * (math.prod(self.shape) + 4 * rank * sum(self.shape))

    def normals(self, factors: Factors) -> Iterator[Tensor]:
        moments = [pairs(factor) for factor in factors]
        for n, normal in enumerate(self.expected_normals(moments)):
            yield normal
            moments[n] = pairs(factors[n])

    def expected_normals(self, moments: Factors) -> Iterator[Tensor]:
        """`normals`, from the second moments of the rows of each factor, laid out as `pairs`."""
        return map(unpack, self.weights.mttkrps(moments))

    def overlaps(self, model: Factors) -> Array:
        left, right = self.halves([pairs(factor[None])[0].conj() for factor in model])
        return unpack((self.weights.contract(right, 0) * left).sum(axis=1)[None, :, None])[0, 0]

    @cached_property
    def density(self) -> float:  # type: ignore[override]
        """The mean weight over the largest: without weights, the share that is observed."""
        return float(self.mask.mean() / self.mask.max()) if self.weighted else 1 - self.hidden

    def zero_filled(self) -> Dense:
        """The operand with zeros that count, scaled so that its mean is the whole tensor."""
        scale = self.scale * (float(self.mask.mean()) if self.weighted else self.density)
        return Dense(self.tensor, None, self.split, mask=self.mask, scale=scale)

    def distance(self, left: Array, right: Array) -> float:
        if self.weighted or self._whole is None:
            return super().distance(left, right)
        return float(squared_norms(self._residual(left.T @ right).ravel()))

    def completed(self, model: Factors, step: float = 1.0) -> tuple[Dense, float] | None:
        """One model plus `step` times its weighted residual, and that residual's squared norm.

        A step of 1 fills in the missing entries from the model. None if it is read in chunks.
        """
        if self._whole is None:
            return None
        left, right = self.halves(model)
        residual = self._residual(guess := left.T @ right)
        guess += residual if step == 1 else step * residual
        filled = Dense(guess.reshape(self.shape), None, self.split, scale=1.0)
        return filled, float(squared_norms(residual.ravel()))

    def _residual(self, guess: Array) -> Array:
        """Weighted by the mask over its largest value."""
        mask = to_host(self.mask).reshape(self.sides)
        residual = np.divide(to_host(self._whole).reshape(self.sides), self.scale, dtype=self.dtype)
        if self.weighted:
            return (residual - guess * mask) / mask.max()
        residual -= guess
        residual *= mask
        return residual


def pairs(factor: Tensor) -> Tensor:
    """The products of each pair r <= s of components: (models, R (R + 1) / 2, I_n)."""
    first, second, _ = _triangle(factor.shape[1])
    return factor.take(first, axis=1) * factor.take(second, axis=1).conj()


def pack(matrices: Tensor) -> Tensor:
    """The inverse of `unpack`."""
    first, second, _ = _triangle(matrices.shape[-1])
    return matrices[..., first, second].mT


def unpack(sums: Tensor) -> Tensor:
    """The Hermitian matrices, (models, I_n, R, R), with upper triangles laid out as `pairs`."""
    place = _triangle(math.isqrt(2 * sums.shape[1]))[2]
    matrices = sums.mT[..., place]
    if not is_complex(sums):
        return matrices
    return np.triu(matrices) + np.tril(matrices.conj(), k=-1)


@cache
def _triangle(rank: int) -> tuple[Array, Array, Array]:
    """The pairs r <= s of components, and the place of each (r, s) in that list."""
    first, second = np.triu_indices(rank)
    place = np.empty((rank, rank), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place
