"""Gradients with respect to the tensor: of TT-SVD by perturbation, and of a CP fit implicitly.

At a converged fit the objective's gradient g(θ, X) is zero, so dθ = H⁻¹ MTTKRP(dX), with H the
Hessian. The backward pass solves one system with H, and needs no history of the search.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from tensorly.cp_tensor import CPTensor

from ..core import backend
from ..core.backend import Array, Tensor, adjoint, compiled, detach, namespace, to_backend
from ..core.boundary import with_pullback
from ..core.errors import InputError
from ..core.linalg import TINY, signed, squared_norms
from ..core.tracing import ORDERS
from .factors import Factors
from .models import from_cp
from .operands.dense import Dense
from .solvers.sweep import balanced
from .solvers.updates import Objective, least_squares, non_negative, times

CG_STEPS, CG_ACCEPTED = 1000, 2e-3
"""A system that conjugate gradients leave with a larger relative residual has no solution."""

SETTLED = 0.01
"""A fit has not converged if one more sweep would move its factors by more than this share."""

TIED = 10
"""Times the resolution: singular values that are closer than this count as equal."""

CG_TOL = 1e-6
"""The relative residual at which conjugate gradients stop: far below what a gradient needs."""


@compiled
def traceable_tt_svd(tensor: Tensor, *, ranks: tuple[int, ...]) -> list[Tensor]:
    """The exact TT-SVD as a pure function with fixed shapes, in the tensor's own namespace."""
    cores, rest = [], tensor.reshape(1, -1)
    for size, rank in zip(tensor.shape, ranks, strict=False):
        matrix = rest.reshape(rest.shape[0] * size, -1)
        basis = _leading_vectors(matrix, rank)
        cores.append(basis.reshape(rest.shape[0], size, -1))
        rest = adjoint(basis) @ matrix
    return [*cores, rest[..., None]]


def _leading_vectors(matrix: Tensor, rank: int) -> Tensor:
    """Left singular vectors, plus a zero whose derivatives are theirs by perturbation theory.

    The frameworks' own rule divides by the gaps between singular values. Here a gap within
    rounding counts as no coupling, so gradients stay finite where values repeat or vanish.
    """
    xp = namespace(matrix)
    vectors, values, right = xp.linalg.svd(detach(matrix), full_matrices=False)
    largest, eps = values[0] + (values[0] == 0), float(xp.finfo(values.dtype).eps)
    leading, values, matrix = vectors[:, :rank], values / largest, matrix / largest

    def inverse(others: Tensor) -> Tensor:
        gaps = values[:rank] ** 2 - others**2
        return gaps / (gaps**2 + (TIED * eps * (values[:rank] + others) + eps**1.5) ** 2)

    basis, change = leading, matrix - detach(matrix)
    for _ in range(ORDERS):
        # The change of MMᴴ, applied to the basis. No term is larger than its singular values.
        image = change @ (adjoint(matrix) @ basis)
        mirrored = values[:, None] * (right @ (adjoint(change) @ basis))
        growth = xp.linalg.diagonal(adjoint(leading) @ image + mirrored[:rank])
        image = image - (basis - leading) * growth
        within = adjoint(vectors) @ image
        outside = (image - vectors @ within) * inverse(0 * values[:rank])
        basis = leading + vectors @ ((within + mirrored) * inverse(values[:, None])) + outside
    gram = adjoint(basis) @ basis
    return signed(basis - basis @ (gram - detach(gram)) / 2)


def differentiable(
    cp: CPTensor, source: Any, dense: Any, objective: Objective, obstacle: str | None
) -> CPTensor:
    """A fit that knows its gradient with respect to `source`, or else the `obstacle` to one."""

    def pullback(cotangents: list[Array]) -> Tensor:
        if obstacle:
            raise _no_gradient(obstacle)
        return _pull_back(dense, cp, objective, cotangents)

    weights, *factors = with_pullback(source, [cp.weights, *cp.factors], pullback)
    return CPTensor((weights, factors))


def _pull_back(dense: Dense, cp: CPTensor, objective: Objective, cotangents: list[Array]) -> Tensor:
    if not backend.to_host(cp.weights).any():
        raise _no_gradient("the model is zero")
    free = objective.free_modes(len(dense.shape))
    model, _ = balanced(from_cp(dense, cp, cp.rank, objective, np.random.default_rng(0)), free)
    norms = [np.sqrt(squared_norms(factor) + TINY)[..., None] for factor in model]
    weights = math.prod(norms[n] for n in free)
    alive = weights > dense.exact * np.max(weights)

    # From the weights and unit columns back to the factors. Entries at a bound do not move.
    pulls, moving = [], []
    for n, (factor, norm) in enumerate(zip(model, norms, strict=True)):
        unit, given = factor / norm, cotangents[1 + dense.order[n]].T
        along = cotangents[0][:, None] * weights * dense.scale - np.vecdot(unit, given)[..., None]
        pulls.append((given + along * unit) / norm)
        bound = (factor == 0) & (n in objective.modes(non_negative))
        moving.append(~bound & alive & (n in free))

    def allowed(step: Factors) -> Factors:
        """Without the entries that do not move, and without trades of scale between factors.

        Those change no model. Short of exact convergence their curvature is tiny, of either sign.
        """
        step = [part * mask for part, mask in zip(step, moving, strict=True)]
        growth = {n: np.vecdot(model[n], step[n])[..., None] / norms[n] for n in free}
        mean = sum(growth.values()) / len(free)
        for n in free:
            step[n] -= (growth[n] - mean) * model[n] / norms[n]
        return step

    steps = _solve_hessian(dense, model, objective.ridge, pulls, allowed)

    # Each mode's step with the other modes' factors: N R rank-1 terms in all.
    terms = [
        np.concatenate([steps[n][0] if m == n else factor[0] for m in free])
        for n, factor in enumerate(model)
    ]
    left, right = dense.halves(terms)
    result = to_backend(left.T / dense.scale, dense.like) @ to_backend(right, dense.like)
    result = result.reshape(dense.shape)
    if dense.mask is not None:
        mask = (
            dense.mask if backend.owner(dense.mask) != "numpy" else to_backend(dense.mask, result)
        )
        result = result * mask
    result = namespace(result).permute_dims(result, tuple(np.argsort(dense.order).tolist()))
    return namespace(result).astype(result, dense.like.dtype)


def _solve_hessian(
    dense: Dense,
    model: Factors,
    ridge: float,
    right_side: Factors,
    allowed: Callable[[Factors], Factors],
) -> Factors:
    """H⁻¹ `right_side` among the `allowed` steps, with a sweep's blocks as the preconditioner."""
    split = partial(np.split, indices_or_sections=np.cumsum(dense.shape)[:-1], axis=2)
    point, rank = np.concatenate(model, axis=2), model[0].shape[1]
    blocks = [
        normal + (ridge + dense.eps**0.5 * abs(normal).max() + TINY) * np.eye(rank)
        for normal in dense.normals(model)
    ]

    def projected(flat: Array) -> Array:
        return np.concatenate(allowed(split(flat.reshape(point.shape))), axis=2)

    def slopes(points: Array) -> Array:
        factors = split(points)
        equations = zip(factors, dense.normals(factors), dense.mttkrps(factors), strict=True)
        return np.concatenate([times(n, f) + ridge * f - m for f, n, m in equations], 2)

    def product(flat: Array) -> Array:
        """By central differences of g, a polynomial: one sweep's products on two models."""
        step = projected(flat)
        size = dense.eps ** (1 / 3) * abs(point).max() / (abs(step).max() + TINY)
        ahead, behind = slopes(np.concatenate([point + size * step, point - size * step]))
        return projected((ahead - behind) / (2 * size)).ravel()

    def precondition(flat: Array) -> Array:
        parts = zip(split(projected(flat)), blocks, strict=True)
        solved = [least_squares(0 * part, part, block) for part, block in parts]
        return projected(np.concatenate(solved, axis=2)).ravel()

    if np.linalg.norm(precondition(slopes(point))) > SETTLED * np.linalg.norm(point):
        raise _no_gradient("it was stopped before it converged. Lower tol, or let it run on")
    target, shape = projected(np.concatenate(right_side, axis=2)).ravel(), (point.size,) * 2
    hessian, inverse = (LinearOperator(shape, f, dtype=float) for f in (product, precondition))
    rtol = max(CG_TOL, dense.eps**0.5)
    solution, _ = cg(hessian, target, rtol=rtol, maxiter=CG_STEPS, M=inverse)
    if not np.linalg.norm(product(solution) - target) <= CG_ACCEPTED * np.linalg.norm(target):
        raise _no_gradient("its components are not unique. Lower the rank, or add l2_reg")
    return split(solution.reshape(point.shape))


def _no_gradient(reason: str) -> InputError:
    return InputError(f"This CP fit of $argument has no gradient: {reason}.", argument="tensor")
