"""Independent component analysis (ICA) by non-Gaussianity and by lagged covariances.

It solves the estimating equations of maximum likelihood, E[ψ_i y_j*] = 0 for i ≠ j, where the score
of a source y is a sum of curves and of its own neighbouring samples:

    ψ(t) = Σ_k a_k y(t) / (|y(t)|² + width_k) + Σ_τ c_τ (y(t + τ) + y(t - τ)) / 2

The curves alone give the quasi-likelihood ICA of Pham and Garat (1997), and the lags alone their
method for correlated sources, a weighted SOBI. Each source's weights are fitted by score matching
(Hyvärinen, 2005).

Real sources of one spectrum are seldom uncorrelated at all lags, which would blur a sparse one such
as a blink. So the curves go first, and the lags then part the sources that look Gaussian.
"""

import numpy as np

from ...core.backend import Array, Tensor, adjoint, compiled, is_complex, namespace
from ...core.linalg import abs_squared
from ..algebra import polar
from ..data.signals import Signals
from ..refinement.newton import AdaptiveEquations, Equations, NewtonFit, newton

LAGS = (0, 1, 2, 4, 8, 16)
"""Samples. They double, so that a few cover both fast and slow sources."""

NO_LAGS = (0,)

WIDTHS = (2.0, 0.2)
"""Of the curves, in variances: one for the tails of a density, and one for its peak."""

WHITE_NOISE = 0.1
"""The variance that the model adds to a source, so that an emptied band gets no great weight."""

GAUSSIAN_INFORMATION = 1.1
"""A source with less Fisher information looks Gaussian. A Gaussian has 1, and a Laplacian 2."""

PATIENCE = 8
"""Pairs that the data do not determine never settle, so steps end once so many were no shorter."""

NEAR = 5
"""Standard errors. Longer steps are on their way to a solution, and try no patience."""

N_START_STEPS = 8
"""Of FastICA, which converges cubically."""


def independent_components(white: Signals, n_iter_max: int, tol: float) -> NewtonFit:
    """The (1, R, R) unmixing of one white recording."""
    excerpt = white.excerpt()
    fit = _solved(white, excerpt, _by_kurtosis(excerpt), NO_LAGS, n_iter_max, tol)
    _, information = _matched_scores(excerpt.project(fit.unmixing), NO_LAGS)
    gaussian = np.flatnonzero(information < GAUSSIAN_INFORMATION)
    if len(gaussian) < 2:
        return fit
    spectral = by_spectra(white.project(fit.unmixing[:, gaussian]), n_iter_max, tol)
    fit.unmixing[:, gaussian] = spectral.unmixing @ fit.unmixing[:, gaussian]
    fit.curvature[np.ix_(gaussian, gaussian)] = spectral.curvature
    return fit._replace(n_iter=fit.n_iter + spectral.n_iter, change=spectral.change)


def by_spectra(sources: Signals, n_iter_max: int, tol: float) -> NewtonFit:
    """The (1, R, R) unmixing of one dataset's nearly white `sources`, with the lags.

    It starts from the eigenvectors of their summed lagged covariances, as AMUSE does.
    """
    excerpt = sources.excerpt()
    start = adjoint(np.linalg.eigh(_lagged_covariances(excerpt, LAGS).sum(axis=0))[1])
    return _solved(sources, excerpt, start[None], LAGS, n_iter_max, tol)


def _by_kurtosis(white: Signals) -> Array:
    """A (1, R, R) start by FastICA on the kurtosis (Hyvärinen, 1999), which has no false optima.

    A learnt score has: the sum of two binary sources looks like a source with three values.
    """
    (x,) = white.read_single()
    rotation = np.eye(len(x), dtype=x.dtype)
    for _ in range(N_START_STEPS):
        y = rotation @ x
        cubes = abs_squared(y) * y
        rotation = polar(cubes @ adjoint(x) / x.shape[1] - (1 + _bend(y)) * rotation)
    return rotation[None] * np.float64(1)


def _solved(
    signals: Signals,
    excerpt: Signals,
    start: Array,
    lags: tuple[int, ...],
    n_iter_max: int,
    tol: float,
) -> NewtonFit:
    """Only the last steps read all the `signals`."""
    lagged = _lagged_covariances(excerpt, lags)

    def of_excerpt(sources: Signals, weights: Array) -> Equations:
        unmixing = sources.projection
        assert unmixing is not None
        return _equations(sources, weights, unmixing @ lagged @ adjoint(unmixing))

    equations = AdaptiveEquations(lambda sources: _matched_scores(sources, lags)[0], of_excerpt)
    fit = newton(excerpt, start, equations, n_iter_max, tol, PATIENCE, NEAR)
    if excerpt.n_samples == signals.n_samples:
        return fit

    def of_all(sources: Signals) -> Equations:
        return _equations(sources, equations.weights, _lagged_covariances(sources, lags))

    last = newton(signals, fit.unmixing, of_all, n_iter_max, tol, patience=1)
    return last._replace(n_iter=fit.n_iter + last.n_iter)


def _equations(sources: Signals, weights: Array, lagged: Array) -> Equations:
    """E[ψ_i y_j*] and its derivatives, for scores that are scaled to E[ψ_i y_i*] = 1."""
    curves, taps = np.split(weights, [len(WIDTHS)], axis=1)
    gradient, slopes = sources.average(_curve_sums, curves.T[..., None])
    gradient = gradient + np.einsum("il,lij->ij", taps, lagged)
    slopes = slopes + taps @ np.einsum("ljj->lj", lagged).real
    scale = gradient.diagonal().real[:, None]
    own = (slopes / scale)[..., None, None]
    return Equations((gradient / scale)[None], own, np.ones_like(own))


def _matched_scores(sources: Signals, lags: tuple[int, ...]) -> tuple[Array, Array]:
    """The (R, curves + lags) weights that minimize E[|ψ|² - 2 dψ/dy], and their E[dψ/dy]."""
    is_now = np.equal(lags, 0)
    weights, information = [], []
    for y in sources.read_single()[0]:
        squares = abs_squared(y)
        gains = 1 / (squares + np.array(WIDTHS, np.float32)[:, None])
        slopes = gains * (1 - _bend(y) * squares * gains)
        divergence = np.append(slopes.mean(axis=1), is_now)
        neighbours = [(np.roll(y, lag) + np.roll(y, -lag)) / 2 for lag in lags]
        terms = np.vstack([gains * y, neighbours])
        gram = (terms @ adjoint(terms)).real / len(y)
        noise_gains = np.append(slopes.var(axis=1), ~is_now / 2)
        own = np.linalg.solve(gram + WHITE_NOISE * np.diag(noise_gains), divergence)
        weights.append(own)
        information.append(own @ divergence)
    return np.array(weights), np.array(information)


def _bend(y: Tensor) -> int:
    """y d|y|²/dy over |y|². A complex signal is varied with its conjugate held still."""
    return 1 if is_complex(y) else 2


def _lagged_covariances(signals: Signals, lags: tuple[int, ...]) -> Array:
    """(lags, rows, rows), made Hermitian. The first lag is 0."""
    lagged = [signals.average(_lagged_sums, lag=lag)[0] for lag in lags[1:]]
    products = np.array([signals.covariance[0, :, 0], *lagged])
    return (products + adjoint(products)) / 2


@compiled
def _lagged_sums(x: Tensor, *, lag: int) -> tuple[Tensor]:
    return (x[0, :, lag:] @ adjoint(x[0, :, :-lag]),)


@compiled
def _curve_sums(x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Sums of ψ_i y_j* and of dψ_i/dy_i |y_j|², for curves with these (curves, R, 1) weights."""
    xp = namespace(x)
    y = xp.astype(x[0], xp.complex64 if is_complex(x) else xp.float32)  # twice as fast, and enough
    weights = xp.astype(xp.real(weights), xp.float32)
    squares = abs_squared(y)
    wide, narrow = (1 / (squares + width) for width in WIDTHS)
    tails, peak = weights[0] * wide, weights[1] * narrow
    gain = tails + peak
    slope = gain - _bend(y) * squares * (tails * wide + peak * narrow)
    return (gain * y) @ adjoint(y), slope @ squares.mT
