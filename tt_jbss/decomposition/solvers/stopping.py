"""Stopping rules for `ALS.run`: a tolerance, successive halving, and the user's own."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ...core.checks import check_count, check_number
from ..operands.base import COSTLY
from .als import ALS, Stop
from .updates import non_negative

Tolerance: TypeAlias = float | Literal["auto"] | None

AUTO_TOL = 1e-8
"""That of TensorLy's `parafac`."""

WINDOW, IMPATIENCE, MOST_DEMANDED = 10, 3e-6, 2e-3
"""With ``tol="auto"``, the last `WINDOW` of k sweeps must gain `IMPATIENCE` k² of the error."""

WORTHWHILE, MOST_TAKEN = 0.03, 0.25
"""Costly sweeps must also gain this much of the share that the unknowns would take from noise.

That share is capped: a model with nearly as many unknowns as entries would stop at once.
"""

NON_NEGATIVE_PACE = 1e-4
"""What a costly sweep must gain under non-negativity, where no swamp lies behind a slow pace."""

FORESIGHT = 5
"""Models are ranked as after so many sweeps at their pace: a new minimum takes longer to reach."""

HORIZON = 30
"""A model is dropped if this many sweeps at its present pace would not make it the best."""

VANISHING = 1e-3
"""A loss that still moves by this share of itself is on its way to zero, whatever `tol` says."""


def settled(most: int, rtol: float) -> Stop:
    """After `most` sweeps, or once every loss moves by less than `rtol` of itself."""
    return lambda fit, n: n > 0 and (n >= most or fit.exact or all(fit.change <= rtol * fit.losses))


def halving(places: Mapping[int, int]) -> Stop:
    """Successive halving: after n sweeps, at most ``places[n]`` models stay."""

    def stop(fit: ALS, n: int) -> bool:
        if n in places:
            ranking = fit.leaders()
            losses, pace = fit.losses[ranking], fit.change[ranking]
            pace[0] = math.inf  # the best always stays
            promising = (losses - FORESIGHT * pace).argsort()[: places[n]]
            hopeful = losses - HORIZON * pace < losses[0]
            fit.keep(ranking[promising[hopeful[promising]]])
        return fit.exact or n >= max(places) or (n > 0 and len(fit.losses) == 1)

    return stop


@dataclass
class Refinement:
    """The rule that `n_iter_max` and `tol` give. It tells `report` of each sweep."""

    n_iter_max: int
    tol: Tolerance
    report: Callable[[ALS], bool] = lambda fit: False
    """Returns True to stop."""
    losses: list[float] = field(default_factory=list)
    exhausted: bool = False
    """Whether it stopped at `n_iter_max`, short of `tol`."""
    _still: bool = False

    def __post_init__(self) -> None:
        check_count(self.n_iter_max, "n_iter_max", minimum=0)
        if self.tol is not None and self.tol != "auto":
            check_number(self.tol, "tol")

    def __call__(self, fit: ALS, n: int) -> bool:
        if not self.n_iter_max or not (n or self._has_settled(fit)):  # as a search may have
            return not self.n_iter_max
        self.losses.append(float(fit.losses[0]))
        if self.report(fit) or self._has_settled(fit):
            return True
        self.exhausted = n == self.n_iter_max and bool(self.tol)
        return n == self.n_iter_max

    def _has_settled(self, fit: ALS) -> bool:
        if not self.tol:
            return False
        operand, loss, losses = fit.operand, float(fit.losses[0]), self.losses
        tol = min(AUTO_TOL if self.tol == "auto" else float(self.tol), VANISHING * loss)
        was_still, self._still = self._still, fit.change[0] <= tol + operand.eps / 2
        if fit.exact or (self._still and (was_still or self.tol == "auto" or not fit.is_coasting)):
            return True
        if self.tol != "auto":
            return False
        worthwhile = pace = 0.0
        if operand.work(fit.rank) > COSTLY:
            share = min(fit.rank * sum(operand.shape) / math.prod(operand.shape), MOST_TAKEN)
            worthwhile = WORTHWHILE * share
            pace = (
                NON_NEGATIVE_PACE if fit.objective.modes(non_negative) else worthwhile / WINDOW**2
            )
        if fit.within_noise or fit.change[0] < pace * loss:
            return True
        demanded = max(min(IMPATIENCE * len(losses) ** 2, MOST_DEMANDED), worthwhile)
        return len(losses) > WINDOW and losses[-1 - WINDOW] - loss < demanded * loss
