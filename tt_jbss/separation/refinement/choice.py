"""Refine the first stage's unmixing, by the equations that the data supports.

The likelihood is the more precise, but sensor noise biases it. The cross-dataset equations hold
with or without noise. Where there are signs of noise they are solved on each half of the time, and
a source takes their answer if one half predicts the other better than the likelihood does.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.backend import Array, adjoint
from ...core.linalg import abs_squared, peak_signs
from ...metrics import matching
from ..algebra import apart, invert, polar, within
from ..data.signals import Signals
from ..subspace.folds import halves
from .cross_fit import block_steps, cross_equations
from .likelihood import likelihood_equations, noise_scores
from .newton import AdaptiveEquations, Equations, NewtonFit, newton, normalize
from .scores import fit_weights

NOISE_SUSPECTED = 2.0  # standard errors of the test for noise, as a root mean square
NOISE_PROVEN = 3.5  # the same
CROSS_PATIENCE = 6  # steps that gain nothing: where noise buries a direction, none settle
LAST_PATIENCE = 2  # the same, on all samples
HALF_STEPS = 2  # enough for a fit that the data does not determine to wander off
# The likelihood loses if it predicts a half this much worse than the other half does. Below 1 is
# fair, since the whole is more precise than a half; a weak sign of noise asks for far more.
LOSING_RATIO = 0.625  # where noise is proven
DOUBTFUL_LOSING_RATIO = 2.75  # where it is only suspected
AGREEING_LEAK = 0.1  # within which two fits agree
DISAGREEING_RATIO = 3  # by which a third is farther off
SHORTEST_HALF = 64  # samples; fewer are too few for a fit that is to judge others
PRECISE_LEAK = 0.01  # a standard error of the leaks that needs no further support
MAX_CROSS_ERROR = 0.2  # beyond this, the cross-dataset equations do not determine a source
ROUNDING_VARIANCE = 1e-20  # a variance below this is rounding, whose mean is no sign of noise


def refine(
    signals: Signals, excerpt: Signals, mixing: Array, n_iter_max: int, tol: float
) -> tuple[NewtonFit, str]:
    """Iterate on the `excerpt`, which is cheap, and take only the last steps on all `signals`."""
    solve = partial(newton, n_iter_max=n_iter_max, tol=tol)
    adaptive = AdaptiveEquations(fit_weights, likelihood_equations)
    likely = solve(excerpt, adjoint(polar(mixing)), adaptive)
    share = excerpt.n_samples / signals.n_samples

    def learnt(sources: Signals) -> Equations:
        return likelihood_equations(sources, adaptive.weights)

    def finished(fit: NewtonFit, equations_at: Callable[[Signals], Equations]) -> NewtonFit:
        if share == 1:
            return fit
        last = solve(signals, fit.unmixing, equations_at, patience=LAST_PATIENCE)
        return last._replace(n_iter=fit.n_iter + last.n_iter)

    sources = excerpt.project(likely.unmixing)
    sign = max(_off_zero(noise_scores(sources, adaptive.weights)), _off_zero(block_steps(sources)))
    parts = halves(signals) if sign > NOISE_SUSPECTED else []
    if min((half.n_samples for half in parts), default=0) < SHORTEST_HALF:
        return finished(likely, learnt), "likelihood"

    cross = solve(excerpt, invert(mixing), cross_equations, patience=CROSS_PATIENCE)
    if likely.change and not cross.change:  # it is lost, as after a start with two equal columns
        adaptive = AdaptiveEquations(fit_weights, likelihood_equations)
        likely = solve(excerpt, cross.unmixing, adaptive)
    cross = finished(cross, cross_equations)
    unmixing = _matched(excerpt, cross.unmixing, likely.unmixing)
    # The fit of the whole is a standard error from that of a half: one step, if that is small.
    n_steps = 1 if share < 1 else HALF_STEPS
    fits = [newton(half, unmixing, cross_equations, n_steps, tol).unmixing for half in parts]
    apart_by = _squared_leaks(fits[0], fits[1], unmixing)
    errors = np.sqrt(apart_by) / 2
    is_credible = (errors < MAX_CROSS_ERROR) & _looks_like_noise(excerpt.project(unmixing), errors)
    if sign > NOISE_PROVEN:
        bar = LOSING_RATIO * apart_by
    else:
        bar = DOUBTFUL_LOSING_RATIO * apart_by.clip(apart_by.mean())
    bar = np.where(is_credible, bar, np.inf)

    def miss(fit: NewtonFit) -> Array:
        return np.mean([_squared_leaks(fit.unmixing, half, unmixing) for half in fits], axis=0)

    # A bias that even the excerpt shows needs no further passes of the likelihood.
    wins = miss(likely) * share > bar
    if not wins.all():
        likely = finished(likely, learnt)
        wins = miss(likely) > bar
    # Halves cannot judge what happens once, but the first stage is unbiased too.
    if sign > NOISE_PROVEN:
        start = _matched(excerpt, normalize(excerpt, invert(mixing)), unmixing)
        near, far = (_squared_leaks(w, start, unmixing) for w in (unmixing, likely.unmixing))
        is_outvoted = (near < AGREEING_LEAK**2) & (far > near * DISAGREEING_RATIO**2)
        wins |= (errors > MAX_CROSS_ERROR) & is_outvoted
    fit, method = (cross, "cross-dataset") if wins.mean() >= 0.5 else (likely, "likelihood")
    unmixing = np.where(wins[:, None], unmixing, likely.unmixing)
    return fit._replace(unmixing=unmixing, curvature=likely.curvature), method


def _off_zero(blocks: Array) -> float:
    """How far the means of (blocks, M, ...) values are from 0 in the worst dataset."""
    variance = blocks.var(axis=0) / len(blocks) + ROUNDING_VARIANCE
    return float(np.sqrt((abs_squared(blocks.mean(axis=0)) / variance).mean(axis=1).max()))


def _looks_like_noise(sources: Signals, errors: Array) -> Array:
    """Sensor noise correlates different sources within a dataset, and not between datasets.

    The larger a source's error, the more plainly that must show, or the model may be what is wrong.
    """
    others = ~np.eye(len(errors), dtype=bool)
    leftover = abs_squared(sources.covariance).transpose(0, 2, 1, 3)[..., others].mean(axis=2)
    inside, between = leftover.diagonal(), leftover[apart(len(sources.arrays), len(leftover))]
    return np.sqrt(inside.mean()) * PRECISE_LEAK > np.sqrt(between.mean()) * errors


def _matched(signals: Signals, unmixing: Array, reference: Array) -> Array:
    """`unmixing` with the order and the signs of the sources of `reference`."""
    correlations = reference @ within(signals.covariance)[: len(unmixing)] @ adjoint(unmixing)
    rows, order = matching(abs(correlations).sum(axis=0))
    return unmixing[:, order] * peak_signs(correlations[:, None, rows, order]).mT


def _squared_leaks(first: Array, second: Array, reference: Array) -> Array:
    """(R,): how much two estimates of each source differ in what they hold of the others."""
    leaks = abs_squared((first - second) @ invert(reference))
    n = len(leaks[0])
    return (leaks * (1 - np.eye(n))).sum(axis=2).mean(axis=0) / (n - 1)
