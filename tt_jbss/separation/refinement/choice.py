"""Refine the first stage's unmixing, by the equations that the data supports.

The likelihood is the more precise, but sensor noise biases it. The cross-dataset equations hold
with or without noise. Where there are signs of noise both are solved, and the answer with the
smaller expected error is kept.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.backend import Array, adjoint
from ..algebra import apart, invert, polar
from ..cumulants.moments import power
from ..data.signals import Signals
from .cross_fit import block_steps, cross_equations
from .likelihood import likelihood_equations, noise_scores
from .newton import Equations, Fit, newton, normalize
from .scores import fit_weights

SUSPICION, PROOF = 2.0, 3.5  # standard errors, as a root mean square over a dataset
# Where noise buries a direction of a dataset, the steps never settle.
CROSS_PATIENCE, LAST_PATIENCE = 6, 2
PRECISE = 0.01  # a standard error of the leaks that needs no further support
MAX_CROSS_ERROR = 0.2  # beyond this, the cross-dataset equations do not determine the sources


def refine(
    signals: Signals, excerpt: Signals, mixing: Array, n_iter_max: int, tol: float
) -> tuple[Fit, str]:
    """Iterate on the `excerpt`, which is cheap, and take only the last steps on all `signals`."""
    solve = partial(newton, n_iter_max=n_iter_max, tol=tol)

    def finish(fit: Fit, equations_at: Callable[[Signals], Equations]) -> Fit:
        if excerpt.n_samples == signals.n_samples:
            return fit
        last = solve(signals, fit.unmixing, equations_at, patience=LAST_PATIENCE)
        return last._replace(n_iter=fit.n_iter + last.n_iter)

    adaptive = _AdaptiveEquations()
    likely = solve(excerpt, adjoint(polar(mixing)), adaptive)
    sources = excerpt.project(likely.unmixing)
    sign = max(_off_zero(noise_scores(sources, adaptive.weights)), _off_zero(block_steps(sources)))
    if sign > SUSPICION:
        cross = solve(excerpt, invert(mixing), cross_equations, patience=CROSS_PATIENCE)
        cross = finish(cross, cross_equations)
        # An error that is scaled down from an excerpt is less sure, so a weak sign needs more.
        margin = 4 if sign < PROOF and excerpt.n_samples < signals.n_samples else 1.25
        if _is_better(cross.unmixing, likely.unmixing, excerpt, signals.n_samples, margin):
            return cross, "cross-dataset"
    return finish(likely, partial(likelihood_equations, weights=adaptive.weights)), "likelihood"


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
    return float(np.sqrt((power(blocks.mean(axis=0)) / variance).mean(axis=1).max()))


def _is_better(
    cross: Array, likely: Array, excerpt: Signals, n_samples: int, margin: float
) -> bool:
    """Whether the likelihood's bias outweighs the variance of the cross-dataset fit.

    Their squared distance is that variance plus the squared bias. The distance must be `margin`
    standard errors.
    """
    if np.linalg.cond(cross).max() > 1e6:
        return False
    sources, others = (
        excerpt.project(normalize(excerpt, cross)),
        ~np.eye(cross.shape[1], dtype=bool),
    )
    steps = block_steps(sources)
    error = np.sqrt(steps.var(axis=0) / len(steps) * excerpt.n_samples / n_samples).mean()
    distance = abs(likely @ np.linalg.inv(cross))[:, others].mean()

    # Sensor noise correlates different sources within a dataset, and not between datasets. The less
    # precise the fit, the more plainly it must show that, or the model itself may be what is wrong.
    leftover = power(sources.covariance).transpose(0, 2, 1, 3)[..., others].mean(axis=2)
    inside = np.sqrt(leftover.diagonal().mean())
    between = np.sqrt(leftover[apart(len(cross), len(leftover))].mean())
    is_noise = inside * PRECISE > between * error
    return bool(is_noise and error < min(distance / margin, MAX_CROSS_ERROR))
