"""One sweep of alternating least squares: lower an `Objective` over each factor in turn."""

import math
from collections.abc import Iterable
from functools import cache, reduce
from operator import mul

import numpy as np

from ...core.backend import Array, Tensor, compiled
from ...core.linalg import EPS, TINY, squared_norms
from ..factors import Factors, gram, normal_matrices
from ..operands import kernels
from ..operands.base import Operand
from ..operands.dense import Dense
from .updates import PLAIN, Objective, times

DAMPING = 1e-13
"""Damps each step, relative to the diagonal, so that dependent components leave it finite."""


def sweep(operand: Operand, factors: Factors, objective: Objective) -> tuple[Factors, Array, Array]:
    """The new factors; for each model Y, <X, Y>; and the inner products of its components."""
    factors, dampers = list(factors), damping(factors[0].shape[1], operand.eps)
    # Normal equations in single precision would stall where components are nearly parallel.
    is_plain = objective == PLAIN and operand.eps == EPS
    if is_plain and type(operand) is Dense and operand.keeps_remote(factors):
        *factors, mttkrp = operand.run(_remote_sweep, [*factors, *dampers])
        normal = reduce(mul, map(gram, factors[:-1]))
    else:
        equations = zip(operand.normals(factors), operand.mttkrps(factors), strict=True)
        normal, mttkrp = _update(factors, equations, objective, *dampers)
    last = factors[-1]
    if normal.ndim == 3:
        overlaps = normal * gram(last)
    else:
        overlaps = np.sum(last.mT.conj()[..., None] * normal * last.mT[..., None, :], axis=1)
    return factors, np.vecdot(last, mttkrp).sum(1).real, overlaps


def _update(
    factors: Factors,
    equations: Iterable[tuple[Tensor, Tensor]],
    objective: Objective,
    loading: Tensor,
    floor: Tensor,
) -> tuple[Tensor, Tensor]:
    """Replace each of `factors` by its normal matrix and MTTKRP, and return the last of those."""
    for n, (normal, mttkrp) in enumerate(equations):
        # Solving for the change leaves the damping without effect on the fixed point.
        gradient, hessian = mttkrp - times(normal, factors[n]), damped(normal, loading, floor)
        if objective.ridge:
            gradient = gradient - objective.ridge * factors[n]
            hessian = hessian + objective.ridge * np.eye(len(loading))
        factors[n] = objective.updated(n, factors[n], gradient, hessian)
    return normal, mttkrp


@compiled
def _remote_sweep(x: Tensor, scale: float, arrays: list[Tensor], *, split: int) -> list[Tensor]:
    """A plain sweep that never waits for the host: the new factors, and the last MTTKRP."""
    *factors, loading, floor = arrays
    mttkrps = (mttkrp / scale for mttkrp in kernels.mttkrps(x, factors, split))
    equations = zip(normal_matrices(factors), mttkrps, strict=True)
    _, mttkrp = _update(factors, equations, PLAIN, loading, floor)
    return [*factors, mttkrp]


def balanced(factors: Factors, modes: list[int]) -> tuple[Factors, Array]:
    """The same models with the least Σ ‖A_n‖² over `modes`, and that sum."""
    squares = {n: squared_norms(factors[n]) + TINY for n in modes}
    mean = math.prod(square ** (1 / len(modes)) for square in squares.values())
    scaled = [
        factor * (mean / squares[n])[..., None] ** 0.5 if n in squares else factor
        for n, factor in enumerate(factors)
    ]
    return scaled, len(modes) * np.sum(mean, axis=1)


def damped(normal: Array, loading: Array, floor: Array) -> Array:
    """A normal matrix with a heavier diagonal. By row, the largest sets it: others may be empty."""
    if normal.ndim == 3:
        return normal * loading + floor
    return normal + (normal.real.max(axis=1, keepdims=True) * (loading - 1) + floor)


@cache
def damping(rank: int, eps: float) -> tuple[Array, Array]:
    """What to multiply a normal matrix by, and what to add to it."""
    return 1 + max(DAMPING, eps) * np.eye(rank), TINY * np.eye(rank)
