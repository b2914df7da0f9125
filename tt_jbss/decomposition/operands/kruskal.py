"""A CP model as an operand. Its products with other models need only inner products of factors."""

import math
from collections.abc import Iterator

from ...core.backend import Array
from ..factors import Factors
from .base import Operand


class Kruskal(Operand):
    """The tensor of one model, (R, I_n) a mode."""

    def __init__(self, model: Factors) -> None:
        self.model, self.dtype = model, model[0].dtype
        self.shape = tuple(factor.shape[1] for factor in model)

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        cross = self._cross(factors)
        for n, own in enumerate(self.model):
            yield math.prod(cross[:n] + cross[n + 1 :]) @ own
            cross[n] = factors[n].conj() @ own.T

    def squared_error(self, model: Factors) -> float:
        """Right only to the rounding of the two squared norms."""
        terms = self.overlaps(self.model).sum() + self.overlaps(model).sum()
        return float((terms - 2 * math.prod(self._cross(model)).sum()).real)

    def _cross(self, factors: Factors) -> Factors:
        return [factor.conj() @ own.T for factor, own in zip(factors, self.model, strict=True)]
