"""The base of operands whose distance to a model can only be found from their products."""

import numpy as np

from ...core.linalg import EPS
from ..factors import Model, times
from .base import BatchedOperand


class Implicit(BatchedOperand):
    """An operand that is too large to be subtracted from.

    Its errors are differences of squared norms, which halves their digits.
    """

    resolution = EPS**0.5

    def squared_error(self, model: Model) -> float:
        return max(self.difference_of_norms(model), 0.0)

    def difference_of_norms(self, model: Model) -> float:
        """‖X‖² + ‖M‖² - 2 Re <X, M>, which rounding can make negative."""
        factors = [factor[None] for factor in model]
        normal, mttkrp = next(self.equations(factors))
        first = factors[self.order[0]]
        return self.squared_norm + float(np.vdot(first, times(normal, first) - 2 * mttkrp).real)
