"""Directions of a whole recording, and over time, by the method that suits the array and signal."""

from typing import Any, NamedTuple

import numpy as np

from ..core import backend
from ..core.backend import Array, Tensor, to_backend
from ..core.checks import check_count, check_number
from ..subspace import MinorSubspaceTracker
from ..subspace.covariance import to_double
from . import narrowband, wideband
from .arrays import Geometry, check_sources
from .snapshots import check_complex, check_signals, observe
from .spectra import root_directions, spectral_peaks

SPEECH_BAND = (1000.0, 3500.0)
SPEED_OF_SOUND = 343.0


class Track(NamedTuple):
    """Directions over time."""

    times: Tensor
    """(steps,): the samples seen so far, or the seconds if a sample rate was given."""
    directions: Tensor
    """(steps, sources) degrees, sorted within each step."""


def find_directions(
    signals: Tensor,
    array: Any,
    n_sources: int | None = None,
    *,
    sample_rate: float | None = None,
    band: tuple[float, float] = SPEECH_BAND,
    speed: float = SPEED_OF_SOUND,
) -> Tensor:
    """The directions of the sources, in sorted degrees.

    Snapshots on an evenly spaced line get root-MUSIC, and on any other array the refined peaks of
    the MUSIC spectrum. Coherent sources are noticed, and get spatial smoothing or maximum
    likelihood. Audio gets the votes of a tracker in each frequency bin.

    Parameters
    ----------
    signals : (sensors, samples) tensor
        Complex snapshots, or real audio if `sample_rate` is given. With `n_sources`, the
        (sensors, sensors) covariance of snapshots will do.
    array : (sensors, 2) or (sensors, 3) positions
        In wavelengths for snapshots, and in metres for audio.
    n_sources : int, optional
        Without it they are counted: by MDL for snapshots, and as the clear peaks for audio.
    sample_rate : float, optional
        In hertz.
    band : (low, high)
        For audio, the frequencies that vote, in hertz.
    speed : float
        For audio, the speed of the waves in metres per second.

    Returns
    -------
    (sources,) tensor
        Counter-clockwise from +x: -90 to 90 for `linear_array`, 0 to 360 for a planar array.

    Examples
    --------
    >>> from tt_jbss.doa import linear_array, simulate
    >>> array = linear_array(8)
    >>> find_directions(simulate(array, [12, 19, 27], random_state=0), array).round()
    array([12., 19., 27.])
    """
    geometry = Geometry.of(array)
    if n_sources is not None:
        n_sources = check_sources(n_sources, geometry.n_sensors)
    if sample_rate is None:
        seen = observe(signals, geometry.n_sensors)
        return to_backend(narrowband.estimate(seen, geometry, n_sources), seen.like)
    signals = check_signals(signals, geometry.n_sensors, "signals")
    votes = _votes(signals, geometry, sample_rate, band, speed)
    angles = wideband.elect(wideband.tally(votes.angles, votes.weights), geometry, n_sources)
    if len(angles) < (n_sources or 0):
        raise ValueError(
            f"n_sources is {n_sources}, but signals comes from only {len(angles)} directions: "
            f"{angles.round(1)}. Pass fewer, or leave n_sources out."
        )
    return to_backend(angles, signals)


def track_directions(
    signals: Tensor,
    array: Any,
    n_sources: int,
    *,
    forgetting: float | None = None,
    hop: int | None = None,
    sample_rate: float | None = None,
    band: tuple[float, float] = SPEECH_BAND,
    speed: float = SPEED_OF_SOUND,
) -> Track:
    """The directions after every `hop` samples. Other arguments are those of `find_directions`.

    Where fewer than `n_sources` peaks show, as when two sources cross, directions are repeated.

    Parameters
    ----------
    forgetting : float, optional
        Per sample. Without it, the memory is 100 snapshots, or half a second of audio.
    hop : int, optional
        Without it, 10 snapshots, or a tenth of a second of audio.

    Examples
    --------
    >>> from tt_jbss.doa import linear_array, simulate
    >>> array, path = linear_array(8), np.linspace(0, 20, 2000)
    >>> snapshots = simulate(array, [path], 2000, random_state=0)
    >>> times, directions = track_directions(snapshots, array, 1)
    >>> directions.shape, directions[-1].round()
    ((200, 1), array([19.]))
    """
    geometry = Geometry.of(array)
    n_sources = check_sources(n_sources, geometry.n_sensors)
    signals = check_signals(signals, geometry.n_sensors, "signals")
    rate = None if sample_rate is None else check_number(sample_rate, "sample_rate", low=10)
    if forgetting is None:
        forgetting = 0.99 if rate is None else 1 - 2 / rate
    length = signals.shape[1]
    if hop is None:
        hop = min(10 if rate is None else round(rate / 10), length)
    if check_count(hop, "hop") > length:
        raise ValueError(f"hop is {hop}, but there are {length} samples. Pass a smaller hop.")
    ends = np.arange(hop, length + 1, hop)

    if rate is None:
        check_complex(signals)
        tracker = MinorSubspaceTracker(geometry.n_sensors - n_sources, forgetting=forgetting)
        locate = spectral_peaks if geometry.spacing is None else root_directions
        steps = [locate(noise, geometry) for noise in to_double(tracker.track(signals, hop=hop))]
    else:
        forgetting = check_number(forgetting, "forgetting", high=1)
        votes = _votes(signals, geometry, rate, band, speed)
        steps = _elections(votes, ends, forgetting, geometry, n_sources)
    times = to_backend(ends if rate is None else ends / rate, signals)
    return Track(times, to_backend(_filled(steps, n_sources), signals))


def _votes(
    signals: Tensor, geometry: Geometry, sample_rate: float, band: Any, speed: float
) -> wideband.Votes:
    if backend.is_complex(signals):
        raise ValueError("signals is complex, but audio is real. For snapshots, omit sample_rate.")
    if np.shape(band) != (2,):
        raise ValueError(f"band is {band!r}. Pass (low, high), in hertz.")
    return wideband.cast_votes(
        backend.detach(signals),
        geometry,
        check_number(sample_rate, "sample_rate", low=10),
        (check_number(band[0], "band[0]"), check_number(band[1], "band[1]")),
        check_number(speed, "speed", low=1e-3),
    )


def _elections(
    votes: wideband.Votes, ends: Array, forgetting: float, geometry: Geometry, n_sources: int
) -> list[Array]:
    """The winners at each of `ends`, among the votes cast until then, weighted by their age."""
    counts, steps, start, last = np.zeros(360), [], 0, 0
    for end, stop in zip(ends, np.searchsorted(votes.samples, ends, side="right"), strict=True):
        if stop > start:
            weights = votes.weights[start:stop] * forgetting ** (end - votes.samples[start:stop])
            counts *= forgetting ** (end - last)
            counts += wideband.tally(votes.angles[start:stop], weights)
            start, last = stop, end
        steps.append(wideband.elect(counts, geometry, n_sources))
    return steps


def _filled(steps: list[Array], n_sources: int) -> Array:
    """A full table. Steps that found nothing take the directions of the next that did."""
    found = np.flatnonzero([len(angles) for angles in steps])
    if found.size == 0:
        raise ValueError("signals shows no direction at any step. Is it silent?")
    nearest = found[np.minimum(np.searchsorted(found, np.arange(len(steps))), len(found) - 1)]
    return np.sort([np.resize(steps[step], n_sources) for step in nearest], axis=1)
