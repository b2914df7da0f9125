"""Huber's (1964) loss, lowered by iteratively reweighted least squares (IRLS).

A residual r costs r² up to the threshold δ, and 2 δ |r| - δ² beyond. So an outlier pulls no harder
than an entry at the threshold. Least squares with the weights min(1, δ / |r|) bounds this loss from
above, and a sweep of that is a sweep of this.
"""

from dataclasses import dataclass

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY
from ..factors import Factors, Model, select
from ..operands.base import BatchedOperand
from ..operands.dense import Dense
from ..operands.kruskal import formed
from ..operands.masked import weighted_normals
from ..solvers.objective import Loss, Objective, Swept
from ..solvers.sweep import sweep

THRESHOLD_DEVIATIONS = 1.345
"""Huber's choice, which keeps 95% of the efficiency of least squares in Gaussian noise."""

MEDIAN_DEVIATIONS = 0.6745
"""The median magnitude of Gaussian noise."""


@dataclass(frozen=True)
class Huber(Loss):
    """For a lone model of a dense operand on the host, whose modes are in their own order.

    A sweep's value is the loss before it, and so a bound on that after it.
    """

    threshold: float

    def sweep(
        self,
        operand: BatchedOperand,
        factors: Factors,
        objective: Objective,
        memory: tuple[Array, ...],
    ) -> Swept:
        entries, weights = operand.excerpt()
        sizes = abs(entries - formed(select(factors, 0)))
        reweighted = self.threshold / np.maximum(sizes, self.threshold)
        clipped = sizes * reweighted
        if operand.has_mask:
            reweighted *= weights
        values = np.array([np.vdot(reweighted * sizes, 2 * sizes - clipped)])
        if objective.ridges:
            values += objective.penalty(factors)

        factors = list(factors)
        normals = weighted_normals(Dense.of(reweighted), factors)
        mttkrps = Dense.of(reweighted * entries).mttkrps(factors)
        sweep(operand, factors, zip(normals, mttkrps, strict=True), objective)
        if objective.ridges:
            factors = objective.balanced(factors)
        return Swept(factors, values)

    def squared_error(self, operand: BatchedOperand, model: Model) -> float:
        """That of the residuals clipped at the threshold."""
        entries, weights = operand.excerpt()
        clipped = np.minimum(abs(entries - formed(model)), self.threshold)
        return float(np.vdot(weights * clipped, clipped))


def threshold_for(sizes: Array, n_unknowns: int = 0) -> float:
    """The threshold from the median of the absolute residuals, less the smallest `n_unknowns`.

    A fit can make so many of them zero.
    """
    if not len(sizes):
        return TINY
    middle = min((len(sizes) + n_unknowns) // 2, len(sizes) - 1)
    deviation = float(np.partition(sizes, middle)[middle]) / MEDIAN_DEVIATIONS
    return THRESHOLD_DEVIATIONS * deviation + TINY
