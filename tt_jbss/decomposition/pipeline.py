"""TT-CPD from end to end: the rank, a start through the train, restarts if needed, refinement."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor

from ..core.backend import Tensor, quiet_host
from ..core.checks import Seed, as_generator, check_count
from ..core.errors import Complaint, ConvergenceWarning, InputTypeError, refusal
from ..core.tracing import is_followed
from .diagnosis import degeneracy, empty_slices, vanished
from .factors import Factors, pad, random_factors
from .gradients import differentiable
from .inputs import as_objective, as_operand, check_input
from .models import from_cp, to_cp
from .operands.base import Operand
from .operands.masked import Masked
from .rank.selection import Selection
from .solvers.als import ALS
from .solvers.stopping import Refinement, Tolerance
from .solvers.updates import PLAIN, Objective, fixed
from .starts.algebraic import feasible, svd_start, wide_groups
from .starts.grouping import describe
from .starts.restarts import NEARLY_COMPLETE
from .starts.search import first_fit, prepared, search, unrefined, whole_of
from .starts.spare import NEARLY, shed_spare

FINAL_HEAT = 1.4
"""The temperature of a masked fit after its search, in which it would drown weak components.

Real residuals are correlated, so the entries hold less evidence than their number says.
"""


class Result(NamedTuple):
    """A finished decomposition, and what is needed to report on it."""

    cp: CPTensor
    operand: Operand
    errors: list[float]
    """If they were asked for: one for each sweep, or without any that of the result."""
    n_iter: int
    selection: Selection | None
    complaints: list[Complaint]

    def warn(self) -> None:
        """Raise the complaints as warnings, at the caller of the public function."""
        for complaint in self.complaints:
            warnings.warn(complaint, stacklevel=3)  # type: ignore[call-overload]


@quiet_host()
def decompose(
    tensor: Any,
    rank: Any,
    *,
    refine: bool = True,
    n_iter_max: int = 1000,
    tol: Tolerance = "auto",
    init: Any = "tt",
    mask: Tensor | None = None,
    non_negative: Any = False,
    l2_reg: float = 0.0,
    fixed_modes: Any = None,
    n_starts: int | str = "auto",
    random_state: Seed = None,
    callback: Callable[..., Any] | None = None,
    verbose: bool = False,
    return_errors: bool = False,
    min_order: int = 3,
    ranked: bool = True,
) -> Result:
    """The work behind `tt_cpd`, whose arguments these are. It returns its warnings unraised."""
    source, (tensor, mask) = tensor, check_input(tensor, mask, min_order=min_order)
    rng, stop, selection = as_generator(random_state), Refinement(n_iter_max, tol), None
    if callback is not None and not callable(callback):
        problem = f"is {callback!r}. Pass a function of (cp, error)."
        raise refusal("callback", problem, InputTypeError)
    if isinstance(rank, str):
        if rank != "auto":
            raise refusal("rank", f"is {rank!r}. Pass an int >= 1, or 'auto'.")
        selection = Selection(partial(as_operand, tensor, mask), rng)
        rank = selection.rank
    operand = as_operand(tensor, mask, rank := check_count(rank, "rank"))
    objective = as_objective(operand, non_negative, fixed_modes, l2_reg)
    searched, ranked = isinstance(init, str) and init == "tt", ranked and not objective.modes(fixed)
    if verbose:
        groups = wide_groups(operand.sketch(rank, rng), rank)
        print(f"Plan for rank {rank}: {describe(operand, groups)}.")

    def result(factors: Factors) -> CPTensor:
        if isinstance(operand, Masked):  # nothing else would move these rows from their start
            factors = [factor.copy() for factor in factors]
            for n in objective.free_modes(len(factors)):
                factors[n][..., operand.empty_slices[n]] = 0
        return to_cp(
            operand, feasible(pad(factors, rank, rng), objective), objective, ranked=ranked
        )

    def report(fit: ALS) -> bool:
        errors.append(fit.error())
        if bar is not None:
            bar.set_postfix_str(f"error {errors[-1]:.6g}", refresh=False)
            bar.update()
        return callback is not None and callback(result(fit.factors), errors[-1]) is True

    errors: list[float] = []
    if return_errors or verbose or callback:
        stop.report = report
    if refine:
        with _progress_bar(verbose) as bar:
            fit = _start(operand, rank, init, objective, n_starts, stop, rng).run(stop)
    elif searched and mask is None and objective == PLAIN and n_starts == "auto":
        fit = unrefined(operand, rank, rng)
    else:
        options = "mask, init, n_starts and the constraints"
        raise refusal("refine", f"is False, but {options} act only on the refinement.")
    if searched and fit.losses[0] <= NEARLY * operand.exact:
        plain = mask is None and objective == PLAIN  # then an algebraic start leaves none spare
        if not (plain and wide_groups(operand.sketch(rank, rng), rank)):
            fit = shed_spare(fit, operand, rng)

    complaints: list[Complaint] = [*(selection.complaints if selection else ())]
    complaints += empty_slices(operand) + degeneracy(operand, fit.model, ranked=ranked)
    complaints += vanished(operand, fit.model, objective) if n_iter_max else []
    if stop.exhausted:
        message = (
            f"ALS stopped at n_iter_max={n_iter_max} with a relative error of {fit.error():.6g}, "
            f"which its last sweep changed by {fit.change[0]:.3g} (tol={tol!r}). "
            "Raise $argument or tol, or try a lower rank."
        )
        complaints.append(ConvergenceWarning(message, argument="n_iter_max"))
    if return_errors and not errors:
        errors.append(fit.error())
    cp = result(fit.factors)
    if is_followed(source := source[0] if isinstance(source, TTTensor) else source):
        obstacle = _obstacle(tensor, fit, refine and bool(stop.losses) and not stop.exhausted)
        cp = differentiable(cp, source, operand, objective, obstacle)
    return Result(cp, operand, errors, len(stop.losses), selection, complaints)


def _start(
    operand: Operand,
    rank: int,
    init: Any,
    objective: Objective,
    n_starts: int | str,
    stop: Refinement,
    rng: np.random.Generator,
) -> ALS:
    """The fit from `init`; of several starts, the one that ends best."""

    def guess(kept: Factors) -> Factors:
        start = random_factors(operand.shape, rank, 1, operand.dtype, rng)
        start = [factor * bool(operand.squared_norm) for factor in start]
        for n in objective.modes(fixed):
            start[n] = kept[n]
        return prepared(operand, start, objective)

    count = 0 if n_starts == "auto" else check_count(n_starts, "n_starts")
    if isinstance(init, (CPTensor, tuple, list)) and len(init) == 2:
        start = from_cp(operand, init, rank, objective, rng)
        if stop.n_iter_max:
            start = prepared(operand, start, objective)
        fit = ALS(operand, feasible(start, objective), objective)
    elif not (isinstance(init, str) and init in ("tt", "svd", "random")):
        raise refusal("init", f"is {init!r}. Pass 'tt', 'svd', 'random' or a CPTensor.")
    elif objective.modes(fixed):
        raise refusal("fixed_modes", "needs the factors to keep. Pass them as init, a CPTensor.")
    elif init == "random":
        fit = ALS(operand, guess([]), objective)
    elif init == "svd":
        start = svd_start(sketch := operand.sketch(rank, rng), rank, rng)
        start = [factor * bool(sketch.squared_norm) for factor in start]
        fit = ALS(operand, prepared(operand, start, objective), objective)
    elif count == 1:
        start = first_fit(operand, rank, rng, objective).factors
        fit = ALS(whole_of(operand, rank, rng), start, objective)
    else:
        fit = search(operand, rank, rng, objective)
        if operand.hidden > 1 - NEARLY_COMPLETE and count == 0:
            fit.reheat(FINAL_HEAT)
    if count > 1:
        fit.run(Refinement(stop.n_iter_max, stop.tol))
    for _ in range(count - 1):
        if fit.exact:
            break
        other = ALS(fit.operand, guess(fit.factors), objective)
        other.run(Refinement(stop.n_iter_max, stop.tol))
        fit = other if other.losses[0] < fit.losses[0] else fit
    return fit


def _obstacle(tensor: Any, fit: ALS, converged: bool) -> str | None:
    """Why a fit is not the stationary point of a real objective that `gradients` needs."""
    if isinstance(tensor, TTTensor) or fit.operand.dtype.kind == "c":
        return "that needs a real, dense tensor"
    if fit.operand.hidden and not (fit.objective.ridge or fit.exact):
        return "with missing entries it regularizes itself. Pass l2_reg instead"
    return None if converged else "it has not converged. Refine it, with a higher n_iter_max"


def _progress_bar(shown: bool) -> Any:
    if not shown:
        return nullcontext()
    from tqdm import tqdm

    return tqdm(desc="ALS", unit="sweep")
