"""Stopping rules for `ALS.run`: a tolerance, successive halving, and the user's own."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ...core.checks import check_count, check_number
from ...core.errors import ConvergenceWarning, InputTypeError
from .als import ALS, Stop

Tolerance: TypeAlias = float | Literal["auto"] | None

AUTO_TOL = 1e-8
"""That of TensorLy's `parafac`."""

WINDOW, IMPATIENCE, MOST_DEMANDED = 10, 3e-6, 2e-3
"""With ``tol="auto"``, the last `WINDOW` of k sweeps must gain `IMPATIENCE` k² of the error."""

HORIZON = 30
"""A model is dropped if this many sweeps at its present pace would not make it the best."""


def settled(most: int, rtol: float) -> Stop:
    """After `most` sweeps, or once every error moves by less than `rtol` of itself."""
    return lambda fit, n: n > 0 and (n >= most or fit.exact or all(fit.change <= rtol * fit.errors))


def halving(places: Mapping[int, int]) -> Stop:
    """Successive halving: after n sweeps, at most ``places[n]`` models stay."""

    def stop(fit: ALS, n: int) -> bool:
        if n in places:
            ranking = fit.leaders(places[n])
            reach = (fit.errors - HORIZON * fit.change)[ranking]
            reach[0] = -1
            fit.keep(ranking[reach < 0.9999 * fit.errors[ranking[0]]])
        return fit.exact or n >= max(places) or (n > 0 and len(fit.errors) == 1)

    return stop


@dataclass
class Refinement:
    """The rule that the arguments of `tt_cpd` give. It records the errors, and reports them."""

    n_iter_max: int
    tol: Tolerance
    callback: Callable[..., Any] | None
    verbose: bool
    errors: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_count(self.n_iter_max, "n_iter_max", minimum=0)
        if self.tol is not None and self.tol != "auto":
            check_number(self.tol, "tol")
        if self.callback is not None and not callable(self.callback):
            message = f"$argument is {self.callback!r}. Pass a function of (cp, error)."
            raise InputTypeError(message, argument="callback")

    def rule(self, to_cp: Callable[[ALS], Any], bar: Any) -> Stop:
        def stop(fit: ALS, n: int) -> bool:
            if not self.n_iter_max or not (n or self._has_settled(fit)):  # as a search may have
                return not self.n_iter_max
            self.errors.append(float(fit.errors[0]))
            if bar is not None:
                bar.set_postfix_str(f"error {self.errors[-1]:.6g}", refresh=False)
                bar.update()
            told = self.callback is not None and self.callback(to_cp(fit), self.errors[-1]) is True
            if told or self._has_settled(fit):
                return True
            if n == self.n_iter_max and self.tol:
                message = (
                    f"ALS stopped at n_iter_max={n} with a relative error of {self.errors[-1]:.6g}"
                    f", which its last sweep changed by {fit.change[0]:.3g} (tol={self.tol!r}). "
                    "Raise $argument or tol, or try a lower rank."
                )
                warnings.warn(ConvergenceWarning(message, argument="n_iter_max"), stacklevel=6)
            return n == self.n_iter_max

        return stop

    def _has_settled(self, fit: ALS) -> bool:
        if not self.tol:
            return False
        error, errors = float(fit.errors[0]), self.errors
        # An error on its way to zero moves by less than any tolerance long before it arrives.
        tol = min(AUTO_TOL if self.tol == "auto" else float(self.tol), 1e-3 * error)
        if fit.exact or fit.change[0] <= tol + fit.operand.eps / 2:
            return True
        if self.tol != "auto" or len(errors) <= WINDOW:
            return False
        demanded = min(IMPATIENCE * len(errors) ** 2, MOST_DEMANDED)
        return errors[-1 - WINDOW] - error < demanded * error
