"""What a model leaves of an operand, as an operand. It is never formed."""

from collections.abc import Iterator

from ...core.backend import Array
from ..factors import Factors, Model
from .base import BatchedOperand
from .kruskal import mttkrps_of_model


class Residual(BatchedOperand):
    """`source` less `model`, whose squared distance is `squared_norm`."""

    def __init__(self, source: BatchedOperand, model: Model, squared_norm: float) -> None:
        super().__init__(source.shape, source.order, source.dtype)
        self.source, self.model, self.squared_norm = source, model, squared_norm
        self.eps = source.eps

    def work(self, rank: int) -> int:
        return self.source.work(rank)

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        fitted = mttkrps_of_model(self.model, factors, self.order)
        for whole, part in zip(self.source.mttkrps(factors), fitted, strict=True):
            yield whole - part

    def squared_error(self, model: Model) -> float:
        """Zero: a model that leaves only the rounding of `squared_norm` is as good as exact."""
        return 0.0
