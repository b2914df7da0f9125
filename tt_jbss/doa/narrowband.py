"""The choice of estimator for snapshots: MUSIC if its answer fits the data, else likelihood.

The fit is that of weighted subspace fitting: the part of the signal subspace, weighted by how well
each direction of it is known, that lies outside the span of the responses.
"""

import numpy as np
from scipy.special import fdtri

from ..core.backend import Array
from ..core.checks import warn
from ..core.errors import InputWarning
from .arrays import Geometry
from .counting import count
from .likelihood import explained, maximize_likelihood
from .smoothing import smooth
from .snapshots import Observation
from .spectra import noise_basis, root_directions, spectral_peaks

POOR_FIT = 10.0
"""A misfit this many times that of noise alone means that the directions miss something."""
CONFIDENCE = 0.999
"""Of the F test for hidden sources. Without it, errors of calibration often pass for some."""
MAX_HIDDEN = 5
"""The most sources that are sought beyond the rank of the signal. Each costs a full search."""
LEAST_NOISE = 1e-8
"""The share of the power that counts as noise in data with none, so that rounding is no misfit."""
HALF_WAVE = 0.5001
"""The spacing from which directions have aliases. Half a wavelength, rounded up, has none."""


def estimate(seen: Observation, geometry: Geometry, n_sources: int | None) -> Array:
    """Sorted directions of `n_sources` sources, or of as many as the data show."""
    n = geometry.n_sensors
    rank, seen = count(seen) if n_sources is None or (seen.n_snapshots or 0) >= n else (0, seen)
    wanted = rank if n_sources is None else n_sources
    angles = _music(seen, geometry, wanted)
    resolved = rank >= wanted == len(angles)
    if wanted and not (resolved and _misfit(seen, geometry, rank, angles)[0] < POOR_FIT):
        angles = _coherent(seen, geometry, wanted)
        if n_sources is None:
            angles = _add_hidden(seen, geometry, rank, angles)
    return _nearest_broadside(geometry, angles)


def _nearest_broadside(geometry: Geometry, angles: Array) -> Array:
    """Beyond half a wavelength of spacing, several directions give the same snapshots."""
    if geometry.spacing is None or geometry.broadside is None or abs(geometry.spacing) < HALF_WAVE:
        return angles
    period = 1 / abs(geometry.spacing)
    sines = (np.sin(np.radians(angles - geometry.broadside)) + period / 2) % period - period / 2
    if np.any(period - abs(sines) <= 1):
        message = (
            f"The sensors are {abs(geometry.spacing):.3g} wavelengths apart, above 0.5, so other "
            "directions fit equally well. These are the ones nearest broadside."
        )
        warn(InputWarning(message))
    return np.sort(geometry.broadside + np.degrees(np.arcsin(sines)))


def _music(seen: Observation, geometry: Geometry, n_sources: int, n_subarrays: int = 1) -> Array:
    if geometry.spacing is None:
        return spectral_peaks(noise_basis(seen.covariance, n_sources, seen.eps), geometry)
    smoothed = smooth(seen.covariance, n_subarrays)
    return root_directions(noise_basis(smoothed, n_sources, seen.eps), geometry)


def _coherent(seen: Observation, geometry: Geometry, n_sources: int) -> Array:
    """Maximum likelihood, from MUSIC's answer with as much spatial smoothing as the line allows."""
    n = geometry.n_sensors
    start = _music(seen, geometry, n_sources, n_subarrays=min(n - n_sources, n // 2))
    return maximize_likelihood(seen.covariance, geometry, n_sources, start)


def _add_hidden(seen: Observation, geometry: Geometry, rank: int, angles: Array) -> Array:
    """Coherent sources share one dimension, so MDL counts them as one. Look for the others.

    A poorly calibrated array fits badly too, but more sources mend that only a little. So they must
    cut the misfit by more than chance could, by an F test.
    """
    misfit, freedom = _misfit(seen, geometry, rank, angles)
    most = min(rank + MAX_HIDDEN, (geometry.n_sensors + rank) // 2, geometry.n_sensors - 2)
    for n_sources in range(rank + 1, most + 1):
        if misfit < POOR_FIT:
            break
        more = _coherent(seen, geometry, n_sources)
        new_misfit, new_freedom = _misfit(seen, geometry, rank, more)
        if misfit > new_misfit * max(POOR_FIT, fdtri(freedom, new_freedom, CONFIDENCE)):
            angles, misfit, freedom = more, new_misfit, new_freedom
    return angles


def _misfit(seen: Observation, geometry: Geometry, rank: int, angles: Array) -> tuple[float, int]:
    """How far the signal subspace lies from the responses to `angles`, and its degrees of freedom.

    It is scaled so that noise alone gives about 1.
    """
    assert seen.n_snapshots is not None
    values, vectors = np.linalg.eigh(seen.covariance / np.trace(seen.covariance).real)
    noise, signal = max(values[:-rank].mean(), LEAST_NOISE), vectors[:, -rank:]
    weights = np.maximum(values[-rank:] - noise, 0) ** 2 / values[-rank:]
    outside = weights.sum() - explained((signal * weights) @ signal.conj().T, geometry, angles)
    freedom = max(2 * rank * (geometry.n_sensors - len(angles)) - len(angles), 1)
    return 2 * seen.n_snapshots * outside / noise / freedom, freedom
