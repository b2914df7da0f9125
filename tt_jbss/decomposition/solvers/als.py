"""The one ALS driver: sweeps with Nesterov's momentum, on a batch of models at once."""

import itertools
from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

import numpy as np

from ...core.backend import Array
from ...core.linalg import EPS, TINY
from ..factors import Factors, select
from ..operands.base import Operand
from ..operands.masked import Masked
from .newton import MAX_UNKNOWNS, newton_step
from .sweep import sweep
from .updates import Update, least_squares

PLAIN_SWEEPS = 5
"""Most fits have settled by now, without the cost of a Gauss-Newton step."""

FIRST_DAMPING, AFTER_SUCCESS, AFTER_FAILURE = 1e-2, 0.2, 30
"""Levenberg-Marquardt's damping, and what it is multiplied by after each step."""

TIE = 1e-11
"""A sweep that raises the error by less is accepted, so that the backends keep in step."""

SAME_MINIMUM = 1e-6
"""Models whose errors are this close have met."""

Stop: TypeAlias = Callable[["ALS", int], bool]
"""Asked before each sweep, with the number done in this run. It may also drop models."""


class ALS:
    """Models on their way down to a fit of `operand`, by one of `updates` for each mode.

    Each sweep starts from a point beyond the last one, along the last step, which carries ALS
    through its swamps; a lone, small model takes a Gauss-Newton step instead. A sweep that raises
    the error is dropped, and the momentum with it.

    Attributes
    ----------
    errors : (models,) array
        Relative errors; infinite before the first sweep.
    change : (models,) array
        How far the last sweep moved each error, or would have.
    """

    def __init__(self, operand: Operand, start: Factors, updates: Sequence[Update] = ()) -> None:
        self.operand, self.updates = operand, updates or [least_squares] * len(start)
        edges = [0, *itertools.accumulate(operand.shape)]
        self._spans = [slice(a, b) for a, b in itertools.pairwise(edges)]
        self._point = np.concatenate(start, axis=2, dtype=operand.dtype)
        self._last, self._n_sweeps, self._damping = self._point, 0, FIRST_DAMPING
        self._streak = np.zeros(len(self._point))
        self.errors = self.change = self._streak + np.inf

    @property
    def factors(self) -> Factors:
        return [self._point[..., span] for span in self._spans]

    @property
    def model(self) -> Factors:
        """The first model, (R, I_n) a mode."""
        return [self._point[0, :, span] for span in self._spans]

    @property
    def exact(self) -> bool:
        """Whether some model is as exact as the data."""
        return min(self.errors) <= self.operand.exact

    def run(self, stop: Stop) -> Self:
        """Sweep until `stop` says so."""
        first = self._n_sweeps
        while not stop(self, self._n_sweeps - first):
            self._step()
        return self

    def keep(self, models: Array) -> None:
        """Go on with these models only."""
        self._point, self._last = self._point[models], self._last[models]
        self._streak = self._streak[models]
        self.errors, self.change = self.errors[models], self.change[models]

    def leaders(self, count: int) -> Array:
        """The best `count` models, leaving out those that have met a better one."""
        ranking = self.errors.argsort()
        errors = self.errors[ranking]
        return ranking[np.diff(errors, prepend=-np.inf) > SAME_MINIMUM * errors][:count]

    def best(self) -> Self:
        """Go on with the best model only."""
        if len(self.errors) > 1:
            self.keep(self.errors.argmin(axis=0, keepdims=True))
        return self

    def _step(self) -> None:
        ahead = self._look_ahead()
        factors, inner, overlaps = sweep(
            self.operand, [ahead[..., span] for span in self._spans], self.updates
        )
        trial, errors = np.concatenate(factors, axis=2), self._errors(factors, inner, overlaps)
        self.change = abs(self.errors - errors)
        self._streak += 1
        if not all(better := errors <= self.errors * (1 + TIE)):
            worse = ~better
            trial[worse] = self._point[worse]
            self._streak[worse] = 1
        self._last, self._point, self.errors = self._point, trial, np.fmin(errors, self.errors)
        self._n_sweeps += 1

    def _look_ahead(self) -> Array:
        """The point from which the next sweep starts."""
        if self._n_sweeps < 3:  # no momentum yet
            return self._point
        small = self._point.size <= MAX_UNKNOWNS and not isinstance(self.operand, Masked)
        if small and len(self._point) == 1 and self._n_sweeps >= PLAIN_SWEEPS:
            self._damping *= AFTER_SUCCESS if self._streak[0] > 1 else AFTER_FAILURE
            self._damping = min(max(self._damping, 1e-12), 1e6)
            return self._point + newton_step(self.operand, self.factors, self._damping)
        ahead = self._point - self._last
        ahead *= (np.maximum(self._streak - 2, 0) / self._streak)[:, None, None]
        ahead += self._point
        return ahead

    def _errors(self, factors: Factors, inner: Array, overlaps: Array) -> Array:
        """From ‖X‖² - 2 <X, Y> + ‖Y‖², unless that is mostly rounding."""
        operand, terms = self.operand, overlaps.reshape(len(inner), -1).real
        squares, largest = operand.squared_norm + (terms.sum(axis=1) - 2 * inner), terms.max(axis=1)
        rounding = 1e3 * (operand.eps * operand.squared_norm + EPS * largest)
        for n in (squares < rounding).nonzero()[0]:
            squares[n] = operand.squared_error(select(factors, n))
        # Huge components that cancel would not survive being rounded for the user.
        return np.sqrt((squares + operand.resolution**2 * largest) / (operand.squared_norm + TINY))
