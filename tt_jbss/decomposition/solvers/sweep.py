"""One sweep of alternating least squares: minimize ‖X - [[A_1, ..., A_N]]‖² over each A_n in turn.

It is a pure function of its factors, in their own namespace.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...core.backend import Array, Tensor, namespace, to_backend
from ...core.linalg import TINY
from ..factors import Factors, gram
from ..operands.base import Operand
from .updates import Update, times

DAMPING = 1e-13
"""Damps each step, relative to the diagonal, so that dependent components leave it finite."""


def sweep(
    operand: Operand, factors: Factors, updates: Sequence[Update]
) -> tuple[Factors, Tensor, Tensor]:
    """The new factors; for each model Y, <X, Y>; and the inner products of its components."""
    xp, factors = namespace(factors[0]), list(factors)
    loading, floor = _damping(factors[0].shape[1], operand.eps)
    loading, floor = to_backend(loading, factors[0]), to_backend(floor, factors[0])
    equations = zip(updates, operand.normals(factors), operand.mttkrps(factors), strict=True)
    for n, (update, normal, mttkrp) in enumerate(equations):
        # Solving for the change leaves the damping without effect on the fixed point.
        gradient = mttkrp - times(normal, factors[n])
        if normal.ndim == 3:
            hessian = normal * loading + floor
        else:  # the largest row sets the damping, since others may have too few entries
            hessian = normal + (xp.max(normal.real, axis=1, keepdims=True) * (loading - 1) + floor)
        factors[n] = update(factors[n], gradient, hessian)
    last = factors[-1]
    if normal.ndim == 3:
        overlaps = normal * gram(last)
    else:
        overlaps = xp.sum(last.mT.conj()[..., None] * normal * last.mT[..., None, :], axis=1)
    return factors, xp.vecdot(last, mttkrp).sum(1).real, overlaps


@cache
def _damping(rank: int, eps: float) -> tuple[Array, Array]:
    """What to multiply a normal matrix by, and what to add to it."""
    return 1 + max(DAMPING, eps) * np.eye(rank), TINY * np.eye(rank)
