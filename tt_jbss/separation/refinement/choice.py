"""Refine the first stage's unmixing, by the equations that the data supports.

The likelihood is the more precise, but sensor noise biases it. The cross-dataset equations hold
with or without noise. Where there are signs of noise they are solved on each half of the time, and
a source takes their answer if one half predicts the other better than the likelihood does.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...core.backend import Array, adjoint
from ...core.linalg import abs_squared, peak_signs
from ..algebra import invert, polar, within
from ..data.signals import Signals
from ..subspace.folds import halves
from .cross_fit import BLOCK, block_steps, cross_equations
from .likelihood import likelihood_equations, noise_scores
from .newton import Equations, Fit, newton
from .scores import fit_weights

SUSPICION, PROOF = 2.0, 3.5  # standard errors of the test for noise, as a root mean square
CROSS_PATIENCE, LAST_PATIENCE = 6, 2  # where noise buries a direction, the steps never settle
HALF_STEPS = 2  # enough for a fit that the data does not determine to wander off
# The likelihood loses at this squared distance from the cross-dataset fit, in that fit's variances.
BIAS, DOUBTFUL_BIAS = 1.5, 10
MAX_CROSS_ERROR = 0.2  # beyond this, the cross-dataset equations do not determine a source


def refine(
    signals: Signals, excerpt: Signals, mixing: Array, n_iter_max: int, tol: float
) -> tuple[Fit, str]:
    """Iterate on the `excerpt`, which is cheap, and take only the last steps on all `signals`."""
    solve, adaptive = partial(newton, n_iter_max=n_iter_max, tol=tol), _AdaptiveEquations()
    likely, share = (
        solve(excerpt, adjoint(polar(mixing)), adaptive),
        excerpt.n_samples / signals.n_samples,
    )

    learnt = partial(likelihood_equations, weights=adaptive.weights)

    def finished(fit: Fit, equations_at: Callable[[Signals], Equations]) -> Fit:
        if share == 1:
            return fit
        last = solve(signals, fit.unmixing, equations_at, patience=LAST_PATIENCE)
        return last._replace(n_iter=fit.n_iter + last.n_iter)

    sources = excerpt.project(likely.unmixing)
    sign = max(_off_zero(noise_scores(sources, adaptive.weights)), _off_zero(block_steps(sources)))
    if sign < SUSPICION:
        return finished(likely, learnt), "likelihood"

    cross = solve(excerpt, invert(mixing), cross_equations, patience=CROSS_PATIENCE)
    cross = finished(cross, cross_equations)
    unmixing = _matched(excerpt, cross.unmixing, likely.unmixing)
    # The fit of the whole is a standard error from that of a half: one step, if that is small.
    first, second = (
        newton(half, unmixing, cross_equations, 1 if share < 1 else HALF_STEPS, tol).unmixing
        for half in halves(signals, BLOCK)
    )
    variance = _squared_leaks(first, second, unmixing) / 4
    needed = np.where(variance < MAX_CROSS_ERROR**2, variance, np.inf)
    needed *= BIAS if sign > PROOF else DOUBTFUL_BIAS
    # A bias that even the excerpt shows needs no further passes of the likelihood.
    if not (wins := _squared_leaks(likely.unmixing, unmixing, unmixing) * share > needed).all():
        likely = finished(likely, learnt)
        wins = _squared_leaks(likely.unmixing, unmixing, unmixing) > needed
    fit, method = (cross, "cross-dataset") if wins.mean() >= 0.5 else (likely, "likelihood")
    unmixing = np.where(wins[:, None], unmixing, likely.unmixing)
    return fit._replace(unmixing=unmixing, curvature=likely.curvature), method


class _AdaptiveEquations:
    """The likelihood's equations, with the scores fitted anew at steps 1, 3, 7, 15 and so on."""

    n_calls = 0

    def __call__(self, sources: Signals) -> Equations:
        self.n_calls += 1
        if (self.n_calls + 1).bit_count() == 1:
            self.weights = fit_weights(sources)
        return likelihood_equations(sources, self.weights)


def _off_zero(blocks: Array) -> float:
    """How far the means of (blocks, M, ...) values are from 0 in the worst dataset."""
    variance = blocks.var(axis=0) / len(blocks) + 1e-20
    return float(np.sqrt((abs_squared(blocks.mean(axis=0)) / variance).mean(axis=1).max()))


def _matched(signals: Signals, unmixing: Array, reference: Array) -> Array:
    """`unmixing` with the order and the signs of the sources of `reference`."""
    correlations = reference @ within(signals.covariance)[: len(unmixing)] @ adjoint(unmixing)
    rows, order = linear_sum_assignment(abs(correlations).sum(axis=0), maximize=True)
    return unmixing[:, order] * peak_signs(correlations[:, None, rows, order]).mT


def _squared_leaks(first: Array, second: Array, reference: Array) -> Array:
    """(R,): how much two estimates of each source differ in what they hold of the others."""
    leaks = abs_squared((first - second) @ invert(reference))
    n = len(leaks[0])
    return (leaks * (1 - np.eye(n))).sum(axis=2).mean(axis=0) / (n - 1)
