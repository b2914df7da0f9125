"""The Poisson deviance of counts, lowered by expectation-maximization (EM).

The expectation step shares each count among the components, as in probabilistic latent semantic
analysis (Hofmann, 1999). That one pass over the non-zeros serves all modes. Each factor in turn
then becomes its share of the counts over its exposure.
"""

from dataclasses import dataclass

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY
from ..factors import Factors, select, stack
from ..operands.counts import Counts
from ..solvers.objective import Loss, Objective, Swept

MAX_GROWTH = 3
"""The largest factor by which the momentum raises an unknown. One near zero would overshoot."""


@dataclass(frozen=True)
class Poisson(Loss):
    """A sweep's value is the deviance before it, and so a bound on that after it."""

    floor: float = 1e-14
    """The least entry of a column, beside its mean. EM cannot raise an entry from zero."""

    def extrapolated(self, point: Array, previous: Array, momentum: Array) -> Array:
        """The step is repeated as a ratio, which keeps the rates positive."""
        ratios = np.minimum((point + TINY) / (previous + TINY), MAX_GROWTH)
        return point * ratios**momentum

    def sweep(
        self, operand: Counts, factors: Factors, objective: Objective, memory: tuple[Array, ...]
    ) -> Swept:
        shares, deviances = [], []
        for index in range(len(factors[0])):
            model = select(factors, index)
            allotted, logs = operand.allotted(model)
            shares.append([x[None] for x in allotted])
            deviances.append(operand.deviance(logs, operand.sum_of_rates(model)))
        counts, factors = stack(shares), list(factors)
        for mode, exposure in zip(operand.order, operand.exposures(factors), strict=True):
            if mode in objective.moving:
                factors[mode] = self.positive(counts[mode] / (exposure + TINY))
        return Swept(objective.balanced(factors), np.array(deviances))

    def positive(self, factor: Array) -> Array:
        """A non-negative factor with its smallest entries raised to the floor."""
        return np.maximum(factor, self.floor * factor.mean(axis=2, keepdims=True))
