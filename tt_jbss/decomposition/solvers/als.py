"""Alternating least squares with momentum, on a batch of models at once."""

import itertools

import numpy as np

from ...core.backend import Array
from ..algebra import TINY, Factors
from ..operands.targets import Masked, Target
from .newton import MAX_UNKNOWNS, newton_step

PLAIN_SWEEPS = 5
"""Most fits have settled by now, without the cost of a Gauss-Newton step."""


class Descent:
    """Models on their way down to a fit of `target`.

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

    def __init__(self, target: Target, start: Factors) -> None:
        self.target = target
        edges = [0, *itertools.accumulate(target.shape)]
        self._spans = [slice(a, b) for a, b in itertools.pairwise(edges)]
        self._point = np.concatenate(start, axis=2, dtype=target.dtype)
        self._last, self._n_sweeps, self._damping = self._point, 0, 1e-2
        self._streak = np.zeros(len(self._point))
        self.errors = self.change = self._streak + np.inf

    @property
    def factors(self) -> Factors:
        return [self._point[..., span] for span in self._spans]

    @property
    def exact(self) -> bool:
        """Whether some model is as exact as the data."""
        return min(self.errors) <= self.target.exact

    def sweep(self) -> None:
        trial = self._look_ahead()
        squares = self.target.sweep([trial[..., span] for span in self._spans])
        errors = np.sqrt(squares / (self.target.energy + TINY))
        self.change = abs(self.errors - errors)
        self._streak += 1
        # A tie is accepted, so that rounding does not decide, and the backends keep in step.
        if not all(better := errors <= self.errors * (1 + 1e-11)):
            worse = ~better
            trial[worse] = self._point[worse]
            self._streak[worse] = 1
        self._last, self._point, self.errors = self._point, trial, np.fmin(errors, self.errors)
        self._n_sweeps += 1

    def _look_ahead(self) -> Array:
        """The point from which the next sweep starts."""
        small = self._point.size <= MAX_UNKNOWNS and not isinstance(self.target, Masked)
        if small and len(self._point) == 1 and self._n_sweeps >= PLAIN_SWEEPS:
            self._damping *= 0.2 if self._streak[0] > 1 else 30
            self._damping = min(max(self._damping, 1e-12), 1e6)
            return self._point + newton_step(self.target, self.factors, self._damping)
        ahead = self._point - self._last
        ahead *= (np.maximum(self._streak - 2, 0) / (self._streak + TINY))[:, None, None]
        ahead += self._point
        return ahead

    def keep(self, models: Array) -> None:
        """Go on with these models only."""
        self._point, self._last = self._point[models], self._last[models]
        self._streak = self._streak[models]
        self.errors, self.change = self.errors[models], self.change[models]

    def leaders(self, count: int) -> Array:
        """The best `count` models, leaving out those that have met a better one."""
        ranking = self.errors.argsort()
        errors = self.errors[ranking]
        return ranking[np.diff(errors, prepend=-np.inf) > 1e-6 * errors][:count]

    def best(self) -> "Descent":
        """Go on with the best model only."""
        if len(self.errors) > 1:
            self.keep(self.errors.argmin(axis=0, keepdims=True))
        return self

    def run(self, n_sweeps: int, rtol: float) -> "Descent":
        """Sweep until every error moves by less than `rtol` of itself; then keep the best model."""
        for _ in range(n_sweeps):
            self.sweep()
            if self.exact or all(self.change <= rtol * self.errors):
                break
        return self.best()
