"""Least squares for `Slices`: with missing entries, and without momentum."""

from dataclasses import dataclass

import numpy as np

from ...core.backend import Array
from ..factors import Factors
from ..losses.squares import SQUARES
from ..solvers.objective import Loss, Objective, Swept
from .slices import Slices


@dataclass(frozen=True, eq=False)
class SliceSquares(Loss):
    """The squared error on the `observed` rows' entries, or on all.

    Missing ones are filled in from the model before each sweep, which is expectation-maximization.
    The memory holds them.
    """

    has_momentum: bool
    observed: Array | None = None

    def extrapolated(self, point: Array, previous: Array, momentum: Array) -> Array:
        return super().extrapolated(point, previous, momentum * self.has_momentum)

    def sweep(
        self, operand: Slices, factors: Factors, objective: Objective, memory: tuple[Array, ...]
    ) -> Swept:
        if self.observed is None:
            return SQUARES.sweep(operand, factors, objective)
        filled = self.filled(operand, memory)
        factors = SQUARES.sweep(filled, factors, objective).factors
        fitted = filled.fitted(factors)
        misfits = (operand.rows - fitted)[self.observed]
        return Swept(factors, np.array([misfits @ misfits]), (fitted[~self.observed][None],))

    def filled(self, operand: Slices, memory: tuple[Array, ...]) -> Slices:
        """The slices with the missing entries that a lone model has in its memory."""
        if self.observed is None or not memory:
            return operand
        rows = operand.rows.copy()
        rows[~self.observed] = memory[0][0]
        return operand.with_rows(rows)
