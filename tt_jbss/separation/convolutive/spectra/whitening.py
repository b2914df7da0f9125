"""Whiten each frequency bin, and find how much of it is steady noise.

In a frame that holds only noise, the likelihood is highest when one output takes all the speech
and the others take none. So each band of each frame is weighted by the presence of sound.
"""

from typing import NamedTuple

import numpy as np

from ....core.backend import Array, Tensor, adjoint, to_backend, to_host
from ....core.linalg import abs_squared
from .moments import BAND, LOADING, ROUNDING, packed_outer, pooled, smoothed

MOST_COMPONENTS = 8
"""A step costs the fourth power of the components, and further ones hold little."""

NOISE_BAND = 32
"""The bins over which a frame's noise is measured: so many that steady noise varies little."""

LOW, MIDDLE = 0.1, 0.4
"""Two quantiles of that measure, both low enough to lie mostly in the pauses of speech."""

QUIET, STEADY = 0.7, 0.72
"""For steady noise, the low quantile over the mean, and over the middle one."""

AUDIBLE = 10.0
"""A band that has this many times the noise's power gets half the weight of a loud one."""


class Bins(NamedTuple):
    """The principal components of each bin, strongest first and of unit variance."""

    components: Tensor
    """(bins, components, frames)."""
    presence: Tensor
    """(bands, frames), from 0 to 1."""
    whitening: Array
    """(bins, components, microphones)."""
    dewhitening: Array
    """(bins, microphones, components)."""
    noise: Array
    """(bins, components): the share of each that is noise."""
    spacing: float
    """The hertz between bins."""

    @property
    def size(self) -> int:
        """The number of components."""
        return self.noise.shape[1]

    def leading(self, n: int, hertz: float = np.inf) -> "Bins":
        """The first `n` components, of the bins below so many `hertz`."""
        stop = NOISE_BAND * int(min(len(self.noise), hertz / self.spacing) // NOISE_BAND or 1)
        return Bins(
            self.components[:stop, :n],
            self.presence[: stop // BAND],
            self.whitening[:stop, :n],
            self.dewhitening[:stop, :, :n],
            self.noise[:stop, :n],
            self.spacing,
        )

    def products(self) -> Tensor:
        """(bins, components², frames): each frame's packed outer product."""
        return packed_outer(self.components)

    def image_powers(self, filters: Array) -> Array:
        """(bins, outputs): the power at the microphones of a unit of each filter's output."""
        return abs_squared(self.dewhitening @ np.linalg.inv(filters)).sum(axis=1)

    def powers(self) -> Array:
        """(bins,): the power at all microphones."""
        return abs_squared(self.dewhitening).sum(axis=(1, 2))

    def reliability(self) -> Array:
        """(bins,): 1 in bins far above the noise, and 0 in those that hold nothing else."""
        return (1 - self.noise[:, 0]) ** 2


def whiten(spectra: Tensor, spacing: float) -> Bins:
    """PCA of each bin of (bins, microphones, frames) `spectra`."""
    covariances = to_host(spectra @ adjoint(spectra)).astype(complex) / spectra.shape[-1]
    powers, axes = (x[..., ::-1][..., :MOST_COMPONENTS] for x in np.linalg.eigh(covariances))
    powers = np.maximum(powers, ROUNDING * powers[:, :1] + ROUNDING**2 * powers.mean())
    whitening = adjoint(axes / np.sqrt(powers)[:, None])
    components = to_backend(whitening, spectra) @ spectra
    weakest = abs_squared(components[:, -1]) * to_backend(powers[:, -1:], spectra)
    noise = np.minimum(_noise_floor(to_host(pooled(weakest, NOISE_BAND)))[:, None] / powers, 1)
    levels = smoothed(pooled(abs_squared(components[:, 0]), BAND))
    audible = to_backend(AUDIBLE * pooled(noise[:, :1], BAND) + LOADING, levels)
    presence = levels**2 / (levels**2 + audible**2) + LOADING
    return Bins(components, presence, whitening, axes * np.sqrt(powers)[:, None], noise, spacing)


def _noise_floor(powers: Array) -> Array:
    """(bins,): the power of noise, taken as equal and independent at the microphones.

    The weakest component also holds reverberation, which comes and goes. The less steady its quiet
    frames are, the less of them counts as noise.
    """
    low, middle = np.quantile(powers, [LOW, MIDDLE], axis=1).astype(float)
    steadiness = np.minimum(low / (STEADY * middle + np.finfo(float).tiny), 1)
    return np.repeat(low / QUIET * steadiness**3, NOISE_BAND)
