"""A CP model as an operand. Its products with other models need only inner products of factors."""

import math
from collections.abc import Iterator

import numpy as np

from ...core.backend import Array
from ...core.linalg import khatri_rao
from ..factors import Factors
from .base import Operand


class Kruskal(Operand):
    """The tensor of one model, (R, I_n) a mode."""

    def __init__(self, model: Factors) -> None:
        self.model, self.dtype = model, model[0].dtype
        self.shape = tuple(factor.shape[1] for factor in model)

    def contract(self, weights: Array, side: int, split: int) -> Array:
        """As `Unfolded.contract`, with no Khatri-Rao matrix as long as a side."""
        halves, ones = (self.model[:split], self.model[split:]), np.ones((len(self.model[0]), 1))
        (*kept, last_kept), (*summed, last_summed) = halves[side], halves[1 - side]
        partial = weights.reshape(len(weights), -1, last_summed.shape[1]) @ last_summed.T
        loads = (partial * khatri_rao([ones, *summed], -1).T).sum(axis=1, keepdims=True)
        return (loads * khatri_rao([ones, *kept], -1).T @ last_kept).reshape(len(weights), -1)

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        cross = self._cross(factors)
        for n, own in enumerate(self.model):
            yield math.prod(cross[:n] + cross[n + 1 :]) @ own
            cross[n] = factors[n].conj() @ own.T

    def squared_error(self, model: Factors) -> float:
        """Right only to the rounding of the two squared norms."""
        terms = self.overlaps(self.model).sum() + self.overlaps(model).sum()
        return float((terms - 2 * np.prod(self._cross(model), axis=0).sum()).real)

    def _cross(self, factors: Factors) -> Factors:
        return [factor.conj() @ own.T for factor, own in zip(factors, self.model, strict=True)]
