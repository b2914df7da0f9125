"""The search for the best fit: the algebraic start; then restarts and deflation, by need."""

import math

import numpy as np

from ..factors import Factors, select, stack
from ..operands.base import Operand
from ..operands.dense import Dense
from ..operands.masked import Masked
from ..solvers.als import ALS
from ..solvers.stopping import settled
from ..solvers.updates import PLAIN, Objective, fixed, least_squares
from .algebraic import algebraic_start, feasible, papers_start, svd_start
from .bounds import SMALL_ROOM, is_conclusive, is_costly, is_low_rank, usefulness
from .deflation import recover_missed
from .restarts import SMALL, TINY_TENSOR, best_restart
from .sampling import WORTH_SAMPLING, fit_by_sample

TRIAL, DUEL, ARRIVAL = settled(6, 1e-3), settled(2, 0), settled(4, 1e-4)
"""What a lone start gets before it is judged; one of two; and one that comes from a stand-in."""

UNAIDED, ON_BLOCK = settled(1000, 1e-6), settled(20, 1e-5)
"""What a fit gets if no refinement follows; and on a block, where sweeps cost next to nothing."""

HEAD_START = 0.9
"""An algebraic start that fits no better than this, beside the other, is soon overtaken."""

NO_FIT = 0.9
"""A start that leaves more than this share of the squared norm has the wrong scale or signs."""

HOST_COST = 4
"""Work on a noisy tensor leaves its backend only if a sketch on the host saves this much."""

HALF_COMPLETE = 0.55
"""From this density of a mask, a costly search fills in what is missing. It diverges below 0.5."""

IMPUTATIONS, IMPUTATION_GAIN = 60, 2e-3
"""The most rounds of filling in and refitting, and the share of the squares that each must gain."""


def search(
    operand: Operand, rank: int, rng: np.random.Generator, objective: Objective = PLAIN
) -> ALS:
    """One model in the basin of the best fit that could be found, ready for refinement."""
    if isinstance(operand, Masked):
        fit = _search_by_imputation(operand, rank, rng, objective)
    elif objective == PLAIN:
        fit = _search_by_sample(operand, rank, rng)
    else:  # restarts are likely, and the sketch that they need serves the first fit too
        fit, _ = None, operand.sketch(rank, rng, wide=True)
    return fit or _improved(first_fit(operand, rank, rng, objective), operand, rng)


def first_fit(operand: Operand, rank: int, rng: np.random.Generator, objective: Objective) -> ALS:
    """The algebraic start after a few sweeps, on the sketch if that is cheaper."""
    sketch = operand.sketch(rank, rng)
    start = algebraic_start(sketch, rank, rng) or svd_start(sketch, rank, rng)
    if isinstance(operand, Masked):
        start[0] = start[0] / (1 - operand.hidden)  # the zeros in the sketch shrink it
    elif math.prod(operand.shape) > SMALL and _is_cheaper(sketch, operand, rank):
        operand = sketch
    if is_costly(operand, rank) and not (operand.hidden or is_low_rank(sketch, rank)):
        # No restarts will follow, and far from low rank the singular vectors are the better start.
        both = ALS(operand, stack([start, svd_start(sketch, rank, rng)])).run(DUEL)
        start = select(both.factors, np.array([int(both.losses[0] > HEAD_START * both.losses[1])]))
    if objective.updates:  # signs are easier to tell after a free fit
        start = feasible(ALS(operand, start).run(DUEL).factors, objective)
    return ALS(operand, start, objective).run(TRIAL)


def prepared(operand: Operand, start: Factors, objective: Objective) -> Factors:
    """A start that meets `objective`. One that is no fit yet first gets two unconstrained sweeps.

    Those forget its scale and signs. Bounds, a ridge or priors would instead push components to
    zero, and gaps would let them run off.
    """
    start = feasible(start, objective)
    if objective == PLAIN and not operand.hidden:
        return start
    if operand.squared_error(select(start, 0)) <= NO_FIT * operand.squared_norm:
        return start
    if isinstance(operand, Masked) and operand.hidden:
        operand = operand.zero_filled()
    free = Objective(tuple(u if u is fixed else least_squares for u in objective.updates))
    return feasible(ALS(operand, start, free).run(DUEL).factors, objective)


def whole_of(operand: Operand, rank: int, rng: np.random.Generator) -> Operand:
    """A sketch that leaves nothing out is the tensor, which need never be read again."""
    sketch = operand.sketch(rank, rng)
    if sketch.tail or isinstance(operand, Masked) or math.prod(operand.shape) <= SMALL:
        return operand
    return sketch if _is_cheaper(sketch, operand, rank) else operand


def _is_cheaper(sketch: Operand, operand: Operand, rank: int) -> bool:
    host_cost = HOST_COST if operand.is_remote and sketch.tail else 1
    return sketch.work(rank) * host_cost < operand.work(rank)


def unrefined(operand: Operand, rank: int, rng: np.random.Generator) -> ALS:
    """The paper's stages and no more, unless the shape rules them out or they explain nothing."""
    sketch = operand.sketch(rank, rng)
    if (start := papers_start(sketch, rank, rng)) is not None:
        model = select(start, 0)
        rounding = sketch.resolution * abs(sketch.overlaps(model)).max()  # of terms that cancel
        if sketch.squared_error(model) + rounding <= sketch.squared_norm:
            return ALS(whole_of(operand, rank, rng), start)
    return search(operand, rank, rng).run(UNAIDED)


def _improved(fit: ALS, operand: Operand, rng: np.random.Generator) -> ALS:
    """A first fit, or a better one if it leaves room, on the whole of `operand`."""
    start, whole = fit.factors, whole_of(operand, fit.rank, rng)
    if doubtful := not (fit.exact or is_conclusive(fit, operand.sketch(fit.rank, rng))):
        fit, start = best_restart(fit, operand, rng)
    if fit.operand is not whole:
        fit = ALS(whole, start, fit.objective).run(ARRIVAL)
    if not isinstance(operand, Dense) or math.prod(operand.shape) <= TINY_TENSOR or fit.exact:
        return fit
    if fit.objective.updates and not is_costly(whole, fit.rank):
        doubtful = False  # those restarts have redrawn the weak components already
    return recover_missed(fit, operand, doubtful, rng)


def _search_by_sample(operand: Operand, rank: int, rng: np.random.Generator) -> ALS | None:
    """The fit of a large noisy tensor, if a block of it is conclusive and has missed nothing."""

    def solve(block: Dense) -> ALS | None:
        fit = first_fit(block, rank, rng, PLAIN)
        if fit.exact or not is_conclusive(fit, block.sketch(rank, rng), may_miss=0):
            return None
        return ALS(block, fit.factors).run(ON_BLOCK)

    if type(operand) is not Dense or math.prod(operand.shape) < WORTH_SAMPLING:
        return None
    if not (found := operand.is_noisy(rank, rng) and fit_by_sample(operand, rank, solve)):
        return None
    fit, room = found
    return fit if room < SMALL_ROOM * usefulness(fit).min() else None


def _search_by_imputation(
    masked: Masked, rank: int, rng: np.random.Generator, objective: Objective
) -> ALS | None:
    """The search on a copy with few gaps filled in, whose sweeps cost a fraction of exact ones."""
    if masked.density < HALF_COMPLETE or not is_costly(masked, rank):
        return None
    if not (
        found := masked.completed([np.zeros((1, n)) for n in masked.shape], 1 / masked.density)
    ):
        return None
    fit = _imputed(masked, first_fit(found[0], rank, rng, objective).factors, objective)
    if not fit.exact and (better := _improved(fit, fit.operand, rng)) is not fit:
        fit = _imputed(masked, better.factors, objective)
    return ALS(masked, fit.factors, objective)


def _imputed(masked: Masked, start: Factors, objective: Objective) -> ALS:
    """Over-relaxed expectation-maximization: the residual is scaled up for what is missing."""
    before = math.inf
    for _ in range(IMPUTATIONS):
        found = masked.completed(select(start, 0), 1 / masked.density)
        assert found is not None
        fit = ALS(found[0], start, objective).run(settled(1, 0))
        if fit.exact or found[1] > (1 - IMPUTATION_GAIN) * before:
            break
        start, before = fit.factors, found[1]
    return fit
