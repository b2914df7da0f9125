"""Variational Bayes for missing entries, where plain least squares would run off.

Each row of each factor has a Gaussian posterior, and each column a Gaussian prior whose variance
is learnt, as is that of the noise (automatic relevance determination). With E the expected squared
error on the n observed entries, a sweep lowers the free energy

    (n / T) log E + Σ_columns I_n log (expected squared norm) - Σ_rows log det (covariance).

Without noise the covariances and the priors' pull vanish, so an exact fit stays exact. The
temperature T falls with the share of missing entries, so that a full mask gives least squares.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY
from ..factors import Factors, select
from ..operands.masked import Masked, pack, pairs
from .sweep import damped, damping
from .updates import Objective, fixed, least_squares, times

FULL_STRENGTH = 0.5
"""From this share of missing entries, the temperature is `heat`."""

FITTED = 0.2
"""A start that leaves less than this share of the squared norm shows the level of the noise."""

FIRST_DAMPING = 0.05
"""Until that is known, this share of the mean row's normal matrix holds the sparse rows."""


class Posterior(NamedTuple):
    """What a sweep carries on, besides the means."""

    squares: Array
    """(models,): E."""
    covariances: Array
    """(models, R (R + 1) / 2, sum I_n), laid out as `pairs`."""


def first_posterior(operand: Masked, factors: Factors) -> Posterior | None:
    """The noise that a lone start leaves, if it is a fit already."""
    count, rank, _ = factors[0].shape
    squares = operand.squared_error(select(factors, 0)) if count == 1 else math.inf
    if not squares < FITTED * operand.squared_norm:
        return None
    covariances = np.zeros((1, rank * (rank + 1) // 2, sum(operand.shape)))
    return Posterior(np.array([squares]), covariances)


def variational_sweep(
    operand: Masked, factors: Factors, objective: Objective, before: Posterior | None, heat: float
) -> tuple[Factors, Posterior, Array]:
    """The new means and posterior, and the factor by which the free energy exceeds that of E."""
    factors, (count, rank, _) = list(factors), factors[0].shape
    updates = objective.updates or [least_squares] * len(factors)
    evidence = operand.observed / (heat * min(1, operand.hidden / FULL_STRENGTH) ** 2)
    noise = np.full((count, 1, 1), operand.eps * operand.squared_norm / evidence + TINY)
    moments, sizes = pairs(np.concatenate(factors, axis=2)), np.array(operand.shape)
    if before is not None:
        noise += before.squares[:, None, None] / evidence
        moments += before.covariances
    starts, identity = np.cumsum(sizes) - sizes, np.eye(rank)
    spans = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    on_diagonal = pack(identity[None])[:, 0] == 1

    def pulls() -> Array:
        """(models, R, N): the noise's variance over that of each column's prior."""
        norms = np.add.reduceat(abs(moments[:, on_diagonal]), starts, axis=2)
        return noise * sizes / (norms + TINY)

    pull, spreads, hessians = pulls(), np.zeros_like(moments), []
    normals = operand.expected_normals([moments[..., span] for span in spans])
    equations = zip(updates, spans, normals, operand.mttkrps(factors), strict=True)
    for n, (update, span, normal, mttkrp) in enumerate(equations):
        if update is fixed:
            continue
        gradient = mttkrp - times(normal, factors[n]) - pull[..., n, None] * factors[n]
        hessian = damped(normal, *damping(rank, operand.eps))
        if before is None:
            hessian += FIRST_DAMPING * hessian.mean(axis=1, keepdims=True)
        hessian += pull[:, None, None, :, n] * identity
        inverse = np.linalg.inv(hessian)
        if update is least_squares:
            factors[n] = factors[n] + times(inverse, gradient)
        else:
            factors[n] = objective.updated(n, factors[n], gradient, hessian)
        spreads[..., span] = spread = pack(inverse) * noise
        moments[..., span] = pairs(factors[n]) + spread
        hessians.append(hessian)

    priors = (sizes * np.log(pulls()))[..., objective.free_modes(len(factors))].sum(axis=(1, 2))
    penalty = np.linalg.slogdet(np.concatenate(hessians, axis=1)).logabsdet.sum(axis=1) - priors
    twice = 2 - on_diagonal  # each pair off the diagonal stands for two
    expected = np.vecdot(moments[..., span], pack(normal)).real @ twice
    squares = operand.squared_norm + expected - 2 * np.vecdot(factors[-1], mttkrp).sum(axis=1).real
    excess = np.exp(np.minimum(penalty / evidence, -math.log(TINY)))
    return factors, Posterior(squares, spreads), excess
