"""Receivers that sample at slightly different times, and the snapshots they would give if in step.

A delay turns the phase by more the further a frequency lies from the middle of the band. So one
wide signal fills several dimensions, and passes for several sources. A delay changes neither the
power of the noise nor the volume of the data, so the likeliest delays τ minimize

    log det Σ y(ω) y(ω)ᴴ,  where yₖ(ω) = exp(iωτₖ) xₖ(ω),

summed over the frequencies ω of the snapshots x.

Sources that differ in both frequency and direction can mimic delays. But those would lie on a plane
over the array, as a wave's do, and would not show within each half of the band.
"""

import numpy as np
import scipy.fft
from scipy.linalg import orth
from scipy.special import betainc

from ..core.backend import Array, adjoint
from ..core.linalg import TINY
from .arrays import SHAPE_TOLERANCE, Geometry
from .fitting import LEAST_NOISE_SHARE
from .snapshots import Observation

LEAST_SNAPSHOTS_PER_SENSOR = 8
"""With fewer, half of the band has no covariance to speak of."""

BLENDED_BINS = 3
"""On either side of the Nyquist frequency, the bins that a sine window blends with the other."""

INDEPENDENT_SHARE = 2 / 3
"""Under a sine window, snapshots tell as much as this share of them would without it."""

MOST_STEPS = 50

SETTLED_GAIN = 0.1
"""The steps end when one promises less than this gain in log-likelihood."""

PLANE_SIGNIFICANCE = 0.001
"""Delays lie on a plane if independent ones would come so near to one only this often."""


def in_step(seen: Observation, geometry: Geometry) -> Observation | None:
    """What the snapshots would be without delays between the receivers; None if they show none."""
    snapshots = seen.snapshots()
    length = snapshots.shape[1]
    if length < LEAST_SNAPSHOTS_PER_SENSOR * geometry.n_sensors:
        return None
    spectra, frequencies = _spectra(snapshots)
    description_length = (geometry.n_sensors - 1) * np.log(length) / 2
    delays, aligned = _likeliest_delays(spectra, frequencies, description_length)
    for half in (frequencies < 0, frequencies >= 0):
        gain = half.sum() * (_log_volume(spectra[:, half]) - _log_volume(aligned[:, half]))
        if gain < description_length:
            return None
    if _lie_on_a_plane(delays, geometry):
        return None
    n_independent = round(INDEPENDENT_SHARE * length)
    return Observation(_covariance(aligned), n_independent, seen.like, _in_time(aligned))


def _spectra(snapshots: Array) -> tuple[Array, Array]:
    """The (sensors, frequencies) spectra at unit power, and the frequencies in radians a sample.

    A sine window hides the ends, to which a delay brings unknown samples. Frequencies count from
    the middle of the signal's band, so that delays leave its mean phases as they are.
    """
    length = snapshots.shape[1]
    window = np.sin(np.pi * (np.arange(length) + 0.5) / length)
    inner = scipy.fft.fftshift(np.arange(length))[BLENDED_BINS:-BLENDED_BINS]
    spectra = scipy.fft.fft(snapshots * window)[:, inner]
    spectra *= length**0.5 / (np.linalg.norm(spectra) + TINY)
    frequencies = 2 * np.pi * scipy.fft.fftfreq(length)[inner]
    powers = np.linalg.norm(spectra, axis=0) ** 2
    return spectra, frequencies - powers @ frequencies / length


def _in_time(spectra: Array) -> Array:
    """The snapshots of `spectra`, still under the window."""
    whole_band = np.pad(spectra, [(0, 0), (BLENDED_BINS, BLENDED_BINS)])
    return scipy.fft.ifft(scipy.fft.ifftshift(whole_band, axes=1))


def _likeliest_delays(spectra: Array, frequencies: Array, least_gain: float) -> tuple[Array, Array]:
    """The delays in samples, by Gauss-Newton steps, and the `spectra` without them.

    They stay 0 unless the first step promises `least_gain` in log-likelihood.
    """
    delays = np.zeros(len(spectra))
    for _ in range(MOST_STEPS):
        inverse = np.linalg.inv(_covariance(spectra))
        slopes = 1j * frequencies * spectra
        gradient = 2 * np.vecdot(inverse @ spectra, slopes).real
        hessian = 2 * (inverse * (slopes @ adjoint(slopes)).T).real
        step = -np.linalg.lstsq(hessian, gradient)[0]
        if -gradient @ step / 2 < least_gain:
            break
        least_gain = SETTLED_GAIN
        delays += step
        spectra = spectra * np.exp(1j * np.outer(step, frequencies))
    return delays, spectra


def _lie_on_a_plane(delays: Array, geometry: Geometry) -> bool:
    """Whether `delays` are linear in the positions. On the fewest sensors they always are.

    The share of independent delays that a plane leaves over follows a beta distribution.
    """
    planes = orth(geometry.positions - geometry.positions.mean(axis=0), SHAPE_TOLERANCE)
    n_axes = planes.shape[1]
    n_left = geometry.n_sensors - 1 - n_axes
    if n_left == 0:
        return True
    centred = delays - delays.mean()
    left_over = centred - planes @ (centred @ planes)
    share = left_over @ left_over / (centred @ centred)
    return bool(betainc(n_left / 2, n_axes / 2, share) < PLANE_SIGNIFICANCE)


def _log_volume(spectra: Array) -> float:
    return float(np.linalg.slogdet(_covariance(spectra)).logabsdet)


def _covariance(spectra: Array) -> Array:
    ridge = LEAST_NOISE_SHARE * np.eye(len(spectra))
    return spectra @ adjoint(spectra) / max(spectra.shape[1], 1) + ridge
