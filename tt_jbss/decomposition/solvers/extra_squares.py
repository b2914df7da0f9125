"""The extra sum of squares of each component, as in regression: what it adds to the others."""

from collections.abc import Collection
from functools import reduce

from ...core.backend import Tensor, after, namespace
from ...core.linalg import abs_squared
from ..factors import Factors
from ..operands.base import BatchedOperand
from .sweep import damped, damping_for


def extra_squares(operand: BatchedOperand, factors: Factors, modes: Collection[int]) -> Tensor:
    """(models, R): the squared error that dropping each component would add to a fit.

    The factor among `modes` that can best make up for it is solved for anew. A pure function.
    """
    xp, damping, rises = namespace(factors[0]), damping_for(operand, factors), []
    inverse = None
    for mode, normal in zip(operand.order, operand.normals(factors), strict=True):
        if mode in modes:
            inverse = xp.linalg.inv(after(inverse, damped(normal, *damping)))
            variances = abs(xp.linalg.diagonal(inverse))
            variances = variances.reshape(len(normal), -1, normal.shape[-1])
            rises.append(xp.sum(abs_squared(factors[mode].mT) / variances, axis=1))
    return reduce(xp.minimum, rises)
