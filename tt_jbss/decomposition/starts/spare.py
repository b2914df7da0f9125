"""Spare components: an exact fit found by ALS may spread over more of them than it needs."""

import numpy as np

from ..factors import gram, unit
from ..solvers.als import ALS
from ..solvers.stopping import settled
from .bounds import usefulness

DEPENDENT = 1e-8
"""Vectors whose matrix of cosines has an eigenvalue below this are dependent."""


def shed_spare(fit: ALS) -> ALS:
    """Drop the least useful component for as long as the fit can become exact again."""
    while fit.rank > 1 and not _is_minimal(fit):
        if not (trial := without_weakest(fit).run(settled(200, 1e-3))).exact:
            break
        fit = trial
    return fit


def without_weakest(fit: ALS) -> ALS:
    """A start of one rank less."""
    others = np.sort(usefulness(fit).argsort()[1:])
    return ALS(fit.operand, [factor[:, others] for factor in fit.factors], fit.objective)


def _is_minimal(fit: ALS) -> bool:
    """Whether some unfolding of the model has its full rank, so that no component can go."""
    if usefulness(fit).min() < (10 * fit.operand.exact) ** 2 * fit.operand.squared_norm:
        return False
    cosines = np.array([gram(unit(factor)) for factor in fit.model])
    rows, columns = np.cumprod(cosines[:-1], axis=0), np.cumprod(cosines[:0:-1], axis=0)[::-1]
    return bool(np.linalg.eigvalsh([rows, columns])[..., 0].min(axis=0).max() > DEPENDENT)
