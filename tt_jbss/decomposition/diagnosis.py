"""What a finished fit should warn of: slices that it cannot know, no fit at all, degeneracy."""

import numpy as np

from ..core.backend import Array
from ..core.errors import InputWarning
from ..core.linalg import TINY
from .factors import Factors
from .operands.base import Operand
from .operands.masked import Masked
from .solvers.updates import PLAIN, Objective

CANCELLED = 0.05
"""Components cancel if their sum keeps less than this share of their squared norms.

For a pair of equal weight, that is a congruence below -0.95.
"""

OPPOSED = -0.3
"""No group of up to four cancels unless some pair has a congruence below this."""

NAMED = 8
"""The most indices that a message lists."""

MEMBER = 0.2
"""A component belongs to a cancelling group from this share of the largest part in it."""


class DegeneracyWarning(InputWarning):
    """Components grow and cancel each other: the tensor may have no best fit at this rank.

    Examples
    --------
    This tensor has rank 3, but models of rank 2 come ever closer to it as their weights grow.

    >>> import warnings
    >>> from tt_jbss import tt_cpd
    >>> tensor = np.array([[[0.0, 1.0], [1.0, 0.0]], [[1.0, 0.0], [0.0, 0.0]]])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     cp = tt_cpd(tensor, 2, random_state=0)
    >>> DegeneracyWarning in [warning.category for warning in caught]
    True
    """


def empty_slices(operand: Operand) -> list[InputWarning]:
    """A warning for each mode with indices at which the mask hides everything."""
    if not isinstance(operand, Masked):
        return []
    return [
        InputWarning(
            f"$argument hides every entry at index {_listed(indices)} of mode {mode}, so the data "
            "say nothing of those rows of its factor. Drop these slices from the tensor.",
            argument="mask",
        )
        for mode, indices in zip(operand.order, operand.empty_slices, strict=True)
        if len(indices)
    ]


def vanished(operand: Operand, model: Factors, objective: Objective) -> list[InputWarning]:
    """A warning if constraints or priors leave a model of zeros for a tensor that is not."""
    if objective == PLAIN and not operand.hidden:
        return []
    if not abs(Operand.overlaps(operand, model)).max() < operand.exact**2 * operand.squared_norm:
        return []
    if objective.ridge:
        message = "The model is zero. Lower $argument, whose effect depends on the tensor's units."
        return [InputWarning(message, argument="l2_reg")]
    message = "The model is zero: nothing in $argument fits the constraints. Check its sign."
    if operand.hidden:
        message = (
            "The model is zero: no component that is allowed stands out from the noise in the "
            "observed entries of $argument. Check its sign, or fit it anyway with a small ridge."
        )
    return [InputWarning(message, argument="tensor")]


def degeneracy(operand: Operand, model: Factors, *, ranked: bool) -> list[InputWarning]:
    """A warning if some components of one model cancel each other."""
    if len(model[0]) == 1:
        return []
    overlaps = Operand.overlaps(operand, model).real  # on all entries, observed or not
    weights = np.sqrt(overlaps.diagonal() + TINY)
    congruence = overlaps / weights / weights[:, None]
    if congruence.min() > OPPOSED:
        return []
    values, vectors = np.linalg.eigh(congruence)
    for vector in abs(vectors.T[values < CANCELLED]):
        group = np.flatnonzero(vector > MEMBER * vector.max())
        squares = (weights[group] ** 2).sum()
        left = overlaps[np.ix_(group, group)].sum() / squares
        if left < CANCELLED and squares > operand.exact * operand.squared_norm:
            names = np.sort(np.argsort(np.argsort(-weights))[group]) if ranked else group
            message = (
                f"Components {_listed(names)} diverge and cancel each other: their sum keeps "
                f"{100 * left:.2g}% of their squared norms. The fit holds, but they mean nothing "
                "on their own. Lower $argument, or add non-negativity or a ridge."
            )
            return [DegeneracyWarning(message, argument="rank")]
    return []


def _listed(indices: Array) -> str:
    more = f" and {len(indices) - NAMED} more" if len(indices) > NAMED else ""
    return ", ".join(map(str, indices[:NAMED])) + more
