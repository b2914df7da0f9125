"""Spare components: an exact fit found by ALS may spread over more of them than it needs."""

import math

import numpy as np

from ...core.linalg import RESOLVED
from ..factors import gram
from ..operands.base import Operand
from ..solvers.als import ALS
from ..solvers.stopping import settled
from .bounds import usefulness
from .search import search

NEARLY = 1e3
"""With spare components, a fit stalls up to this many times above the error that is exact."""

TO_EXACT = settled(200, 1e-3)
"""A fit on its way to an exact one moves by far more than this."""


def shed_spare(fit: ALS, operand: Operand, rng: np.random.Generator) -> ALS:
    """An exact fit again, with as few components as can be found."""
    while fit.rank > 1:
        shown, widest = _unfolding_rank(fit)
        if shown >= fit.rank:  # no model has a lower rank than one of its unfoldings
            break
        trial = (
            search(operand, shown, rng, fit.objective) if shown < widest else without_weakest(fit)
        )
        if trial.run(TO_EXACT).losses[0] > max(fit.losses[0], operand.exact):
            break
        fit = trial
    return fit


def without_weakest(fit: ALS) -> ALS:
    """A start of one rank less."""
    others = np.sort(usefulness(fit).argsort()[1:])
    return ALS(fit.operand, [factor[:, others] for factor in fit.factors], fit.objective)


def _unfolding_rank(fit: ALS) -> tuple[int, int]:
    """The highest rank among the unfoldings of a model, and the highest that its shape allows."""
    grams, shape = np.array([gram(factor) for factor in fit.model]), fit.operand.shape
    rows, columns = np.cumprod(grams[:-1], axis=0), np.cumprod(grams[:0:-1], axis=0)[::-1]
    squares = abs(np.linalg.eigvals(rows @ columns.mT))
    shown = (squares > RESOLVED**2 * squares.max()).sum(axis=1).max()
    widest = max(min(math.prod(shape[:n]), math.prod(shape[n:])) for n in range(1, len(shape)))
    return max(int(shown), 1), widest
