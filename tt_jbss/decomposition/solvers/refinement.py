"""The last stage: ALS on the tensor itself, with what the user sees of it."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tensorly.cp_tensor import CPTensor

from ...core.checks import check_count, check_number
from ...core.errors import ConvergenceWarning
from ..boundary import Frame
from .als import Descent

Tolerance: TypeAlias = float | Literal["auto"] | None
Callback: TypeAlias = Callable[[CPTensor, float], Any]

AUTO_TOL = 1e-8
WINDOW = 10
IMPATIENCE, MOST_DEMANDED = 3e-6, 2e-3
"""With ``tol="auto"``, the last `WINDOW` of k sweeps must gain `IMPATIENCE` k² of the error."""


@dataclass
class Refinement:
    """When to stop, and whom to tell. The arguments are those of `tt_cpd`."""

    n_iter_max: int
    tol: Tolerance
    callback: Callback | None
    verbose: bool

    def __post_init__(self) -> None:
        check_count(self.n_iter_max, "n_iter_max", minimum=0)
        if self.tol is not None and self.tol != "auto":
            check_number(self.tol, "tol")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback is {self.callback!r}. Pass a function of (cp, error).")

    def run(self, fit: Descent, frame: Frame) -> list[float]:
        """Improve `fit` in place. Returns the relative error after each sweep."""
        errors: list[float] = []
        with self._progress_bar() as bar:
            for n in range(self.n_iter_max):
                if n or not self._has_settled(fit, errors):  # the search may have finished the job
                    fit.sweep()
                errors.append(float(fit.errors[0]))
                if bar is not None:
                    bar.set_postfix_str(f"error {errors[-1]:.6g}", refresh=False)
                    bar.update()
                if self.callback and self.callback(frame.to_cp(fit.factors), errors[-1]) is True:
                    return errors
                if self._has_settled(fit, errors):
                    return errors
        if self.tol and errors:
            warnings.warn(
                f"ALS stopped at n_iter_max={self.n_iter_max} with a relative error of "
                f"{errors[-1]:.6g}, which its last sweep changed by {fit.change[0]:.3g} "
                f"(tol={self.tol!r}). Raise n_iter_max or tol, or try a lower rank.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return errors

    def _has_settled(self, fit: Descent, errors: list[float]) -> bool:
        if not self.tol:
            return False
        error, change, rounding = float(fit.errors[0]), float(fit.change[0]), fit.target.eps / 2
        # An error on its way to zero moves by less than any tolerance long before it arrives.
        tol = min(AUTO_TOL if self.tol == "auto" else float(self.tol), 1e-3 * error)
        if fit.exact or change <= tol + rounding:
            return True
        if self.tol != "auto" or len(errors) <= WINDOW:
            return False
        return errors[-1 - WINDOW] - error < error * min(
            IMPATIENCE * len(errors) ** 2, MOST_DEMANDED
        )

    def _progress_bar(self) -> Any:
        if not self.verbose:
            return nullcontext()
        from tqdm import tqdm

        return tqdm(desc="ALS", unit="sweep")
