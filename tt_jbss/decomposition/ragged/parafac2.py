"""`parafac2`, with TensorLy's signature and result."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from tensorly import check_random_state
from tensorly.parafac2_tensor import Parafac2Tensor

from ...core.backend import Tensor, quiet_host, to_backend
from ...core.boundary import without_gradient
from ...core.checks import Seed, as_generator, check_count, check_number, warn
from ...core.errors import InputWarning
from ..factors import Factors
from ..models import canonical
from ..options import signed_constraints
from ..progress import progress, search_progress
from ..search.starts import feasible
from ..solvers.als import ALS
from ..solvers.objective import Objective
from ..solvers.stopping import Stop
from .inputs import check_slices, check_start, entries_of
from .losses import SliceSquares
from .search import N_STARTS, search_slices
from .slices import Slices

FILLING_SWEEPS = 50
"""Those of the first fit under a mask, which only gives the missing entries for the search."""


@without_gradient
@quiet_host()
def parafac2(
    tensor_slices: Any,
    rank: int,
    n_iter_max: int = 2000,
    init: Any = "random",
    svd: Any = "truncated_svd",
    normalize_factors: bool = False,
    tol: float | None = 1e-8,
    nn_modes: Collection[int] | Literal["all"] | None = None,
    random_state: Seed = None,
    verbose: int = False,
    return_errors: bool = False,
    n_iter_parafac: int = 5,
    linesearch: bool = True,
    mask: Any = None,
) -> Any:
    """PARAFAC2 of slices of unequal length, behind the signature of TensorLy's `parafac2`.

    It minimizes Σ ‖X_k - P_k B diag(a_k) Cᵀ‖² over A, B, C and projections P_k with orthonormal
    columns. So each slice has profiles P_k B of its own, with the same inner products in all.

    Parameters
    ----------
    tensor_slices : list of real matrices, or a tensor of order 3
        With one number of columns, and at least `rank` rows each.
    rank : int
    n_iter_max : int
        The most sweeps, in each stage of the search and after it. Reaching it is silent.
    init : "random", "svd", Parafac2Tensor or CPTensor
        "svd" starts from the leading singular vectors. "random" lets rotations of them compete.
    normalize_factors : bool
        False gives weights of 1, with the scale in A.
    tol : float or None
        Stop when a sweep changes the relative error by less than this.
    nn_modes : collection of modes or "all", optional
        Which of A, B and C may hold no negative entry. For B, that does not carry over to P_k B.
    random_state : int, Generator or RandomState, optional
    verbose : bool
        Show a progress bar.
    return_errors : bool
    linesearch : bool
        Whether the sweeps have momentum, which takes the place of TensorLy's line search.
    mask : list of matrices, or a tensor, optional
        1 where an entry was observed, and 0 where it is missing. Those may be NaN.
    svd, n_iter_parafac
        These tune TensorLy's solver and not the model, and have no effect.

    Returns
    -------
    model : Parafac2Tensor
        On the backend and in the precision of the slices.
    errors : list of float
        If `return_errors`: the relative error at the start, after the search, and after each
        sweep of refinement. A model as `init` has only the last kind.

    Examples
    --------
    >>> from tensorly.random import random_parafac2
    >>> from tt_jbss import parafac2
    >>> truth = random_parafac2([(20 + k, 12) for k in range(10)], 2, random_state=0)
    >>> slices = [truth.to_tensor()[k, : 20 + k] for k in range(10)]
    >>> model, errors = parafac2(slices, 2, random_state=0, return_errors=True)
    >>> model.projections[9].shape, errors[-1] < 1e-4
    ((29, 2), True)
    """
    rank, n_iter_max = check_count(rank, "rank"), check_count(n_iter_max, "n_iter_max", minimum=0)
    stop = Stop(n_iter_max, tol=check_number(tol or 0, "tol"))
    rng = as_generator(check_random_state(None) if random_state is None else random_state)
    matrices, observed, like = check_slices(tensor_slices, mask, rank)
    slices = Slices(matrices, rank)
    scale = slices.normalize(observed)
    complete = _objective(nn_modes, SliceSquares(bool(linesearch)))
    loss = SliceSquares(bool(linesearch), observed)
    objective = replace(complete, loss=loss)

    errors: list[float] = []
    if isinstance(init, str) and init in ("random", "svd"):
        n_starts = N_STARTS if init == "random" else 1
        with search_progress(bool(verbose)):
            if observed is not None:  # the search needs every entry, so a first fit fills the gaps
                start, *_ = search_slices(slices.shortened(), complete, 1, stop, rng)
                first = ALS(slices, start, objective).run(Stop(min(FILLING_SWEEPS, n_iter_max)))
                slices.rows = loss.filled(slices, first.state.memory).rows
            shortened = slices.shortened()
            start, *errors = search_slices(shortened, complete, n_starts, stop, rng)
    else:
        start, shortened = check_start(init, slices.shape, scale), slices.shortened()
        known = entries_of(init, start, slices.lengths)
        if observed is not None and known is not None:
            slices.rows[~observed] = known[~observed]
        start = feasible(start, objective)
    fit = ALS(shortened if observed is None else slices, start, objective)
    with progress(bool(verbose)) as show:
        for _ in range(n_iter_max):
            fit.step()
            errors.append(fit.loss)
            show(fit.loss)
            if stop.tol and (fit.is_exact or _last_change(fit, errors) < stop.tol):
                break

    filled = loss.filled(slices, fit.state.memory)
    model = _presented(filled, fit.factors, objective, scale, like, normalize_factors)
    return (model, errors) if return_errors else model


def _objective(nn_modes: Any, loss: SliceSquares) -> Objective:
    if nn_modes is None or isinstance(nn_modes, str) and nn_modes == "all":
        nn_modes = nn_modes is not None
    constraints = signed_constraints(nn_modes, 3, np.dtype(float), name="nn_modes")
    if not constraints[1].allows_all:
        message = (
            "$argument keeps B non-negative, but not the profiles P_k B of the slices, since the "
            "projections have signs. Leave mode 1 out."
        )
        warn(InputWarning(message, argument="nn_modes"))
    return Objective(loss, tuple(constraints))


def _last_change(fit: ALS, errors: list[float]) -> float:
    """How far the last sweep moved the error. The first is compared with the search's result."""
    if fit.n_sweeps == 1 and len(errors) > 1:
        return abs(errors[-2] - errors[-1])
    return float(fit.state.change[0])


def _presented(
    slices: Slices,
    factors: Factors,
    objective: Objective,
    scale: float,
    like: Tensor,
    has_weights: bool,
) -> Parafac2Tensor:
    """A lone model in `canonical` form, in the user's units and on the user's backend."""
    weights, columns = canonical([x[0] for x in factors], objective, ranked=True)
    projections = slices.projections([(columns[0] * weights).T, columns[1].T, columns[2].T])
    weights = weights * scale
    if not has_weights:
        columns[0], weights = columns[0] * weights, np.ones_like(weights)
    return Parafac2Tensor(
        (
            to_backend(weights, like),
            [to_backend(np.ascontiguousarray(x), like) for x in columns],
            [to_backend(x, like) for x in projections],
        )
    )
