"""The choice of estimator for snapshots, by the misfit of its answer (see `fitting`).

MUSIC comes first, and is enough if its directions clearly fit. Otherwise receivers that sample at
different times are brought in step (see `timing`). If the directions still fit badly, the sources
may be coherent, and maximum likelihood takes over. If those fit badly too, or one of them carries a
distortion of a stronger signal, the receivers are mismatched (see `mismatch`).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from ..core.backend import Array
from ..core.checks import warn
from ..core.errors import InputWarning
from .arrays import Geometry
from .counting import count
from .fitting import SignalSubspace
from .likelihood import maximize_likelihood
from .mismatch import are_plane_waves, are_sources, supported_directions
from .smoothing import smooth
from .snapshots import Observation
from .spectra import noise_basis, root_directions, spectral_peaks
from .timing import in_step

POOR_MISFIT = 10.0
"""A misfit this many times that of noise alone means that the directions miss something."""

HIDDEN_SOURCE_CONFIDENCE = 0.999
"""Of the F test for hidden sources. Without it, errors of calibration often pass for some."""

MOST_HIDDEN_SOURCES = 5
"""The most sources that are sought beyond the rank of the signal. Each costs a full search."""

ALIASING_SPACING = 0.5001
"""In wavelengths: from here on, directions have aliases. One half, rounded up, has none."""


class Counted(NamedTuple):
    """The dimensions that MDL counts in some snapshots, and the directions that MUSIC gives."""

    seen: Observation
    subspace: SignalSubspace
    angles: Array
    fits: bool
    """Whether each source has a dimension and a direction, and those explain the subspace."""

    @classmethod
    def of(cls, seen: Observation, geometry: Geometry, n_sources: int | None) -> "Counted":
        rank, seen = count(seen)
        n_sources = n_sources or rank
        subspace, angles = SignalSubspace.of(seen, rank), _music(seen, geometry, n_sources)
        is_resolved = len(angles) == n_sources and n_sources <= rank
        return cls(seen, subspace, angles, is_resolved and _fits(subspace, geometry, angles))


def estimate(seen: Observation, geometry: Geometry, n_sources: int | None) -> Array:
    """Sorted directions of `n_sources` sources, or of as many as the data show."""
    return _nearest_broadside(geometry, _directions(seen, geometry, n_sources))


def _directions(seen: Observation, geometry: Geometry, n_sources: int | None) -> Array:
    can_count = seen.n_snapshots is not None and seen.n_snapshots >= geometry.n_sensors
    if n_sources is not None and not can_count:
        return _likeliest(seen, geometry, n_sources)
    counted = Counted.of(seen, geometry, n_sources)
    if counted.subspace.rank > 1:
        if counted.fits and are_plane_waves(counted.subspace, geometry, counted.angles):
            return counted.angles
        counted = _without_delays(counted, seen, geometry, n_sources)
    if n_sources is None:
        return _true_sources(counted, geometry)
    if counted.fits:
        return counted.angles
    return _likeliest(counted.seen, geometry, n_sources)


def _without_delays(
    counted: Counted, seen: Observation, geometry: Geometry, n_sources: int | None
) -> Counted:
    """The count with the receivers in step, if their delays account for some of its dimensions."""
    aligned = in_step(seen, geometry)
    if aligned is None:
        return counted
    recounted = Counted.of(aligned, geometry, n_sources)
    if 0 < recounted.subspace.rank < counted.subspace.rank:
        return recounted
    return counted


def _true_sources(counted: Counted, geometry: Geometry) -> Array:
    """The directions, with those that coherence hides and without those that mismatch adds."""
    seen, subspace, angles, fits = counted
    if not fits:
        angles = _with_hidden_sources(seen, subspace, geometry)
        fits = _fits(subspace, geometry, angles)
    if subspace.rank <= 1 or (fits and are_sources(seen, subspace, geometry, angles)):
        return angles
    return supported_directions(seen, subspace, geometry, angles)


def _fits(subspace: SignalSubspace, geometry: Geometry, angles: Array) -> bool:
    return subspace.misfit(geometry, angles).size < POOR_MISFIT


def _music(seen: Observation, geometry: Geometry, n_sources: int, n_subarrays: int = 1) -> Array:
    """Root-MUSIC with spatial smoothing on an even line, and the peaks of MUSIC on other arrays."""
    if geometry.spacing is None:
        return spectral_peaks(noise_basis(seen.covariance, n_sources, seen.eps), geometry)
    smoothed = smooth(seen.covariance, n_subarrays)
    return root_directions(noise_basis(smoothed, n_sources, seen.eps), geometry)


def _likeliest(seen: Observation, geometry: Geometry, n_sources: int) -> Array:
    """Maximum likelihood, from MUSIC's answer with as much spatial smoothing as the line allows."""
    n = geometry.n_sensors
    start = _music(seen, geometry, n_sources, n_subarrays=min(n - n_sources, n // 2))
    return maximize_likelihood(seen.covariance, geometry, n_sources, start)


def _with_hidden_sources(seen: Observation, subspace: SignalSubspace, geometry: Geometry) -> Array:
    """The likeliest directions, which may outnumber the dimensions: coherent sources share one.

    A poorly calibrated array fits badly too, but more sources mend that only a little. So they must
    cut the misfit by more than chance could, by an F test.
    """
    rank = subspace.rank
    angles = _likeliest(seen, geometry, rank)
    misfit = subspace.misfit(geometry, angles)
    most = min(rank + MOST_HIDDEN_SOURCES, subspace.most_identifiable)
    for n_sources in range(rank + 1, most + 1):
        if misfit.size < POOR_MISFIT:
            break
        more = _likeliest(seen, geometry, n_sources)
        new_misfit = subspace.misfit(geometry, more)
        freedoms = (subspace.freedom_of_calibration(len(own)) for own in (angles, more))
        by_chance = fdtri(*freedoms, HIDDEN_SOURCE_CONFIDENCE)
        if misfit.size > new_misfit.size * max(POOR_MISFIT, by_chance):
            angles, misfit = more, new_misfit
    return angles


def _nearest_broadside(geometry: Geometry, angles: Array) -> Array:
    """The `angles`, or on a widely spaced line their aliases that lie nearest to broadside."""
    if geometry.spacing is None or abs(geometry.spacing) < ALIASING_SPACING:
        return angles
    assert geometry.broadside is not None
    period = 1 / abs(geometry.spacing)
    sines = np.sin(np.radians(angles - geometry.broadside))
    sines = (sines + period / 2) % period - period / 2
    if np.any(period - abs(sines) <= 1):
        message = (
            f"The sensors are {abs(geometry.spacing):.3g} wavelengths apart, above 0.5, so other "
            "directions fit equally well. These are the ones nearest broadside."
        )
        warn(InputWarning(message))
    return np.sort(geometry.broadside + np.degrees(np.arcsin(sines)))
