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
from ...core.linalg import TINY, squared_norms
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
    variances: Array
    """(models, N, R): the sum of the variances in each column."""
    covariances: Array
    """(models, R (R + 1) / 2, sum I_n), laid out as `pairs`."""


def first_posterior(operand: Masked, factors: Factors) -> Posterior | None:
    """The noise that a lone start leaves, if it is a fit already."""
    count, rank, _ = factors[0].shape
    squares = operand.squared_error(select(factors, 0)) if count == 1 else math.inf
    if not squares < FITTED * operand.squared_norm:
        return None
    covariances = np.zeros((1, rank * (rank + 1) // 2, sum(operand.shape)))
    return Posterior(np.array([squares]), np.zeros((1, len(factors), rank)), covariances)


def variational_sweep(
    operand: Masked, factors: Factors, objective: Objective, before: Posterior | None, heat: float
) -> tuple[Factors, Posterior, Array]:
    """The new means and posterior, and the factor by which the free energy exceeds that of E."""
    factors, (count, rank, _) = list(factors), factors[0].shape
    updates = objective.updates or [least_squares] * len(factors)
    evidence = operand.observed / (heat * min(1, operand.hidden / FULL_STRENGTH) ** 2)
    moments, variances = [pairs(f) for f in factors], np.zeros((count, len(factors), rank))
    noise = np.full((count, 1), operand.eps * operand.squared_norm / evidence + TINY)
    if before is not None:
        noise, variances = noise + before.squares[:, None] / evidence, before.variances.copy()
        edges = np.cumsum(operand.shape)
        moments = [
            m + before.covariances[..., e - m.shape[2] : e]
            for m, e in zip(moments, edges, strict=True)
        ]

    spreads, penalty, identity = [], np.zeros(count), np.eye(rank)
    equations = zip(
        updates, operand.expected_normals(moments), operand.mttkrps(factors), strict=True
    )
    for n, (update, normal, mttkrp) in enumerate(equations):
        size, gradient = operand.shape[n], mttkrp - times(normal, factors[n])
        if update is fixed:
            spreads.append(np.zeros_like(moments[n]))
            continue
        hessian = damped(normal, *damping(rank, operand.eps))
        if before is None:
            hessian += FIRST_DAMPING * hessian.mean(axis=1, keepdims=True)
        pull = noise * size / (squared_norms(factors[n]) + variances[:, n] + TINY)
        hessian += pull[:, None, None] * identity
        gradient -= pull[..., None] * factors[n]
        inverse = np.linalg.inv(hessian)
        if update is least_squares:
            factors[n] = factors[n] + times(inverse, gradient)
        else:
            factors[n] = objective.updated(n, factors[n], gradient, hessian)
        spreads.append(pack(inverse) * noise[..., None])
        moments[n] = pairs(factors[n]) + spreads[n]
        variances[:, n] = noise * abs(inverse.diagonal(0, 2, 3)).sum(axis=1)
        columns = np.log((squared_norms(factors[n]) + variances[:, n] + TINY) / (size * noise))
        penalty += size * columns.sum(axis=1) + np.linalg.slogdet(hessian).logabsdet.sum(axis=1)

    twice = pack((2 - identity)[None, None])  # each pair off the diagonal stands for two
    expected = (np.vecdot(moments[-1], pack(normal)).real * twice[..., 0]).sum(axis=1)
    squares = operand.squared_norm + expected - 2 * np.vecdot(factors[-1], mttkrp).sum(axis=1).real
    excess = np.exp(np.minimum(penalty / evidence, -math.log(TINY)))
    return factors, Posterior(squares, variances, np.concatenate(spreads, axis=2)), excess
