"""The one ALS driver: sweeps with Nesterov's momentum, on a batch of models at once."""

import itertools
import math
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np

from ...core.backend import Array
from ...core.linalg import EPS, TINY
from ..factors import Factors, select
from ..operands.base import CANCELLATION, Operand
from ..operands.masked import Masked
from .newton import MAX_UNKNOWNS, newton_step
from .sweep import balanced, sweep
from .updates import PLAIN, Objective
from .variational import Posterior, first_posterior, variational_sweep

PLAIN_SWEEPS = 5
"""Most fits have settled by now, without the cost of a Gauss-Newton step."""

FIRST_DAMPING, AFTER_SUCCESS, AFTER_FAILURE = 1e-2, 0.2, 30
"""Levenberg-Marquardt's damping, and what it is multiplied by after each step."""

LEAST_DAMPING, MOST_DAMPING = 1e-12, 1e6
"""Its bounds, from which a few steps bring it back into use."""

NOISELESS, ROUNDED = 1e-10, 30
"""A relative squared error this small, or so many times eps, leaves nothing to regularize."""

TIE = 1e-11
"""A sweep that raises the loss by less is accepted, so that the backends keep in step."""

SAME_MINIMUM = 1e-6
"""Models whose losses are this close have met."""

Stop: TypeAlias = Callable[["ALS", int], bool]
"""Asked before each sweep, with the number done in this run. It may also drop models."""


class ALS:
    """Models on their way down to a fit of `operand`, under `objective`.

    Each sweep starts from a point beyond the last one, along the last step, which carries ALS
    through its swamps; a lone, small model takes a Gauss-Newton step instead. A sweep that raises
    the loss is dropped, and the momentum with it. Missing entries with no ridge make the sweeps
    variational.

    Attributes
    ----------
    losses : (models,) array
        The root of the objective over the tensor's norm, which without a penalty is the relative
        error. Infinite before the first sweep.
    change : (models,) array
        How far the last sweep moved each loss, or would have.
    """

    def __init__(self, operand: Operand, start: Factors, objective: Objective = PLAIN) -> None:
        self.operand, self.objective, self.rank = operand, objective, start[0].shape[1]
        edges = [0, *itertools.accumulate(operand.shape)]
        self._spans = [slice(a, b) for a, b in itertools.pairwise(edges)]
        self._point = np.concatenate(start, axis=2, dtype=operand.dtype)
        self._last, self._n_sweeps, self._damping = self._point, 0, FIRST_DAMPING
        self._streak = np.zeros(len(self._point))
        self._variational = bool(operand.hidden and not objective.ridge)
        self._heat = 1.0
        self._posterior: Posterior | None = None
        self.losses = self.change = self._streak + np.inf
        self.within_noise = False
        """Whether further sweeps are known to gain far less than the fit takes from the noise."""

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
        return min(self.losses.tolist()) <= self.operand.exact

    @property
    def is_coasting(self) -> bool:
        """Whether the first model has such momentum that its loss may stand still as that turns."""
        return bool(self._streak[0] > PLAIN_SWEEPS)

    def error(self) -> float:
        """The relative error of the first model. With a penalty, that takes a pass."""
        if self._n_sweeps and not (self.objective.ridge or self.operand.hidden):
            return float(self.losses[0])
        squares = self.operand.squared_error(self.model)
        return math.sqrt(squares / (self.operand.squared_norm + TINY))

    def run(self, stop: Stop) -> Self:
        """Sweep until `stop` says so."""
        first = self._n_sweeps
        while not stop(self, self._n_sweeps - first):
            self._step()
        return self

    def reheat(self, heat: float) -> None:
        """Go on at another temperature, if the sweeps are variational."""
        if self._variational and not self.exact:
            self._heat, self._last = heat, self._point
            self.losses = self.change = self.losses + np.inf

    def keep(self, models: Array) -> None:
        """Go on with these models only."""
        self._point, self._last = self._point[models], self._last[models]
        self._streak = self._streak[models]
        if self._posterior is not None:
            self._posterior = Posterior(*(part[models] for part in self._posterior))
        self.losses, self.change = self.losses[models], self.change[models]

    def leaders(self) -> Array:
        """The models from the best on, leaving out those that have met a better one."""
        ranking = self.losses.argsort()
        losses = self.losses[ranking]
        return ranking[np.diff(losses, prepend=-np.inf) > SAME_MINIMUM * losses]

    def best(self) -> Self:
        """Go on with the best model only."""
        if len(self.losses) > 1:
            self.keep(self.losses.argmin(axis=0, keepdims=True))
        return self

    def _step(self) -> None:
        ahead, posterior = self._look_ahead(), self._posterior
        factors, squares = self._sweep([ahead[..., span] for span in self._spans])
        trial = np.concatenate(factors, axis=2)
        losses = np.sqrt(squares / (self.operand.squared_norm + TINY))
        self.change = abs(self.losses - losses)
        self._streak += 1
        if not all((better := losses <= self.losses * (1 + TIE)).tolist()):
            worse = ~better
            trial[worse], losses[worse] = self._point[worse], self.losses[worse]
            self._streak[worse] = 1
            without_momentum = (ahead == self._point).all(axis=(1, 2))
            self.change[worse & without_momentum] = 0  # only rounding is left
            for new, old in zip(self._posterior or (), posterior or (), strict=False):
                new[worse] = old[worse]
        self._last, self._point, self._n_sweeps = self._point, trial, self._n_sweeps + 1
        self.losses = np.fmin(losses, self.losses)

    def _sweep(self, factors: Factors) -> tuple[Factors, Array]:
        """The factors after a sweep, and the objective there."""
        operand, objective = self.operand, self.objective
        if isinstance(operand, Masked) and self._variational:
            before = self._posterior or first_posterior(operand, factors)
            found, posterior, excess = variational_sweep(
                operand, factors, objective, before, self._heat
            )
            least = max(NOISELESS, ROUNDED * operand.eps) * operand.squared_norm
            if posterior.squares.min() > least:
                self._posterior = posterior
                return found, posterior.squares * excess
            self._variational, self._posterior, factors = False, None, found
        factors, inner, overlaps = sweep(operand, factors, objective)
        terms = overlaps.reshape(len(inner), -1).real
        squares = operand.squared_norm + (terms.sum(axis=1) - 2 * inner)
        largest = terms.max(axis=1)
        rounding = CANCELLATION * (operand.eps * operand.squared_norm + EPS * largest)
        for n in (squares < rounding).nonzero()[0].tolist():  # lost in the difference above
            squares[n] = operand.squared_error(select(factors, n))
        squares += operand.resolution**2 * largest  # huge terms that cancel would be rounded
        if objective.ridge:
            factors, norms = balanced(factors, objective.free_modes(len(factors)))
            squares += objective.ridge * norms
        return factors, squares

    def _look_ahead(self) -> Array:
        """The point from which the next sweep starts. The sweep restores any constraint."""
        if self._n_sweeps < 2:  # no momentum yet
            return self._point
        plain = self.objective == PLAIN and not isinstance(self.operand, Masked)
        lone = len(self._point) == 1 and self._n_sweeps >= PLAIN_SWEEPS
        if plain and lone and self._point.size <= MAX_UNKNOWNS:
            self._damping *= AFTER_SUCCESS if self._streak[0] > 1 else AFTER_FAILURE
            self._damping = min(max(self._damping, LEAST_DAMPING), MOST_DAMPING)
            return self._point + newton_step(self.operand, self.factors, self._damping)
        ahead = self._point - self._last
        ahead *= (1 - 1 / self._streak)[:, None, None]
        ahead += self._point
        return ahead
