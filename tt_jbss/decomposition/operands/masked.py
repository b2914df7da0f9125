"""A tensor with missing entries, fitted exactly rather than by imputation.

Each row of a factor has its own normal matrix: a sum of products of pairs of components over the
observed entries. So a second dimension tree, on the mask, gives them all.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from ...core.backend import Array, Tensor, is_complex, namespace, to_host
from ...core.chunks import CHUNK
from ..factors import Factors
from .base import dimension_tree
from .dense import Dense


class Masked(Dense):
    """A `Dense` operand whose errors count only where `mask` is True."""

    penalty = 0.0
    """The weight of every entry as a zero. It holds a poor start where there are no entries."""

    def __init__(self, tensor: Tensor, order: tuple[int, ...], split: int, *, mask: Tensor) -> None:
        super().__init__(tensor, order, split, mask=mask)
        self.weights = Dense(mask, order, split, scale=1.0, precision=self.precision)
        self.hidden = 1 - self.weights.squared_norm / math.prod(self.shape)

    def normals(self, factors: Factors) -> Iterator[Tensor]:
        def contract(weights: Array, side: int) -> Array:
            return self.weights.contract(weights, side) + self.penalty * weights.sum(1)[:, None]

        moments = [pairs(factor) for factor in factors]
        for n, sums in enumerate(dimension_tree(contract, moments, self.split)):
            yield unpack(sums)
            moments[n] = pairs(factors[n])

    def overlaps(self, model: Factors) -> Array:
        left, right = self.halves([pairs(factor[None])[0].conj() for factor in model])
        return unpack((self.weights.contract(right, 0) * left).sum(axis=1)[None, :, None])[0, 0]

    def completed(self, model: Factors) -> Dense | None:
        """A copy with the missing entries taken from one model; None if too large to copy."""
        if math.prod(self.shape) > CHUNK:
            return None
        left, right = self.halves(model)
        guess = (left.T * self.scale @ right).reshape(self.shape)
        filled = np.where(to_host(self.mask), to_host(self.tensor), guess)
        return Dense(filled, None, self.split, scale=self.scale)


def pairs(factor: Tensor) -> Tensor:
    """The products of each pair r <= s of components: (models, R (R + 1) / 2, I_n)."""
    (first, second, _), take = _triangle(factor.shape[1]), namespace(factor).take
    return take(factor, first, axis=1) * take(factor, second, axis=1).conj()


def unpack(sums: Tensor) -> Tensor:
    """The Hermitian matrices, (models, I_n, R, R), with upper triangles laid out as `pairs`."""
    place = _triangle(math.isqrt(2 * sums.shape[1]))[2]
    matrices = sums.mT[..., place]
    if not is_complex(sums):
        return matrices
    return namespace(sums).triu(matrices) + namespace(sums).tril(matrices.conj(), k=-1)


@cache
def _triangle(rank: int) -> tuple[Array, Array, Array]:
    """The pairs r <= s of components, and the place of each (r, s) in that list."""
    first, second = np.triu_indices(rank)
    place = np.empty((rank, rank), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place
