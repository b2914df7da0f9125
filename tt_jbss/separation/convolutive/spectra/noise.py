"""The spatial covariance of steady noise, from one place or from all around.

The quietest frames of each band hold the noise, and what is left of the talkers' echoes. The axes
that diagonalize their covariance together with that of all frames tell the two apart: along an
axis of noise the quiet frames are equally loud, while an echo keeps fading.
"""

import numpy as np

from ....core.backend import Array, Tensor, adjoint, to_backend, to_host
from ...algebra import inverse_cholesky
from .moments import BAND, LOADING, ROUNDING, covariances, loaded, powers_after, smoothed

NOISE_BAND = 32
"""The bins over which a frame's level is measured: so many that steady noise varies little."""

QUIETEST_SHARE = 0.25
"""Of the frames. Their covariance gives the axes."""

LOW_QUANTILES = 0.05, 0.25
"""Of the level along an axis. Both lie mostly in the pauses of speech."""

STEADY_RATIO = 0.77
"""Of those two, for Gaussian noise."""

STEADINESS_POWER = 3
"""An axis with half that ratio keeps an eighth of its power as noise."""

SHARPENING_STEPS = 3

NOISE_ONLY_LEVEL = 2.3
NOISE_ONLY_STEEPNESS = 6
"""A band with that many times the noise's power has half the weight of a quiet one, and the
weight then falls as this power of the level."""

MOST_GROWTH = 1.3
"""Of the power of the noise, over that from the short window."""

PRIOR_FRAMES = 2
"""What the estimate from a short window counts for, among the frames of a long one."""


def steady_noise(spectra: Tensor) -> Array:
    """(bins, M, M), of (bins, M, frames) `spectra` of a short window."""
    colouring = np.linalg.cholesky(loaded(covariances(spectra), 10 * ROUNDING))
    whitening = np.linalg.inv(colouring)
    levels = to_host(powers_after(whitening, spectra, NOISE_BAND)).mean(axis=1)
    # Frames that were muted, or filled with zeros, say nothing about the noise.
    is_recorded = np.median(levels, axis=0) >= ROUNDING * np.median(levels, axis=0).mean()
    quiet = np.quantile(levels[:, is_recorded], QUIETEST_SHARE, axis=1, keepdims=True)
    weights = np.repeat(is_recorded & (levels <= quiet), NOISE_BAND, axis=0).astype(np.float32)
    in_pauses = covariances(spectra, to_backend(weights, spectra))
    shares, axes = np.linalg.eigh(whitening @ in_pauses @ adjoint(whitening))
    shares = np.clip(shares, ROUNDING**2, 1)

    unmixing = adjoint(axes) / np.sqrt(shares)[..., None] @ whitening
    levels = to_host(powers_after(unmixing, spectra, NOISE_BAND))[..., is_recorded]
    low, middle = np.quantile(levels, LOW_QUANTILES, axis=-1)
    steadiness = np.minimum(low / (STEADY_RATIO * middle + ROUNDING**2), 1)
    shares *= np.repeat(steadiness**STEADINESS_POWER, NOISE_BAND, axis=0)
    mixing = colouring @ axes
    return (mixing * shares[:, None]) @ adjoint(mixing)


def sharpened(prior: Array, spectra: Tensor) -> Array:
    """The noise of a longer window, from the bands of its `spectra` that hold nothing else.

    The `prior` is that of a short window, which blurs the echoes of a noise from one place.
    """
    noise = prior
    for _ in range(SHARPENING_STEPS):
        whitening = inverse_cholesky(loaded(noise, LOADING))
        levels = smoothed(to_host(powers_after(whitening, spectra, BAND)).mean(axis=1, dtype=float))
        weights = 1 / (1 + (levels / NOISE_ONLY_LEVEL) ** NOISE_ONLY_STEEPNESS)
        weights = np.repeat(weights * (levels > LOADING), BAND, axis=0)
        frames = weights.sum(axis=1)[:, None, None]
        measured = covariances(spectra, to_backend(weights, spectra))
        noise = (frames * measured + PRIOR_FRAMES * prior) / (frames + PRIOR_FRAMES)
        # The noise changes its shape, and not its power. Otherwise quiet speech would creep in.
        noise *= np.minimum(MOST_GROWTH * _band_powers(prior) / _band_powers(noise), 1)
    return noise


def _band_powers(matrices: Array) -> Array:
    """(bins, 1, 1): the power of each bin's band."""
    powers = np.einsum("fii->f", matrices).real.reshape(-1, NOISE_BAND).sum(axis=1)
    return np.repeat(powers + ROUNDING**4, NOISE_BAND)[:, None, None]
