"""Tell convolutive mixtures from instantaneous ones, by the imaginary coherency of an excerpt.

Independent sources under a real mixing matrix have real cross-spectra, whatever their number and
whatever noise is added. A delay or an echo gives them an imaginary part that persists from frame
to frame. The heart's moving dipole and an EEG amplifier that samples its channels in turn do so
too, and no model of a room helps there. So the signal must also look like sound.
"""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from ...core import backend
from ...core.backend import Array, Tensor
from ..algebra import NEGLIGIBLE
from .spectra.recording import COPY, HISS_LEVEL
from .spectra.stft import samples

CHANNELS, RUNS, FRAMES = 3, 8, 64
"""The most that is compared: so many frames, in runs that are spread over the recording."""

SHORTEST, LONGEST = 256, 1024
"""The samples in a frame: short enough to give many frames, and long enough to hold a delay."""

LEAST_SAMPLES = 2 * RUNS * SHORTEST
"""Fewer are too few to judge."""

PROBE = 512
"""The samples by which the channels are chosen."""

SIGNIFICANT = 6.0
"""Standard errors. Instantaneous mixtures stay below 4."""

DECISIVE = 16.0
"""The standard errors of the real parts above which an echo would show. Among some hundreds of
short and noisy rooms, those that were missed lay below."""

QUIET, LEAKAGE = 0.3, 1e-6
"""Below that share of a bin's mean power lies mostly noise; below this of a frame's, leakage."""

MOST_PER_BIN = 9.0
"""The cap on a bin's squared score, so that mains hum cannot decide alone."""

IMAGINARY = 0.02
"""The least share of the squared cross-spectra in their imaginary part that harms a fit."""

DRIFT = 10.0
"""Biosignals have over this many times their median power next to 0 Hz. Sound has little there."""

SYLLABLES = 8.0
"""Or it has rumble there. Speech still shows: in some bands its quartiles differ this much."""

BANDS, STOP_BAND = 16, 1e-3
"""A band with less than that share of the loudest one's power holds only leakage."""


def is_convolutive(datasets: Sequence[Tensor]) -> bool | None:
    """Whether (channels, samples) `datasets` of one length hold sound with delays or echoes.

    Delays between datasets do no harm, so the channels of one dataset are compared, unless it has
    a single live one. The answer is None if those are too short, or share too little, to tell.
    """
    widest = max(datasets, key=len)
    if backend.is_complex(widest) or widest.shape[1] < LEAST_SAMPLES:
        return None
    if len(frames := _frames(widest)) == 1:
        frames = np.stack([_frames(x)[0] for x in datasets[:CHANNELS]])
    if len(frames) < 2 or not frames.any() or not np.isfinite(frames).all():
        return None
    window = np.hanning(frames.shape[-1]).astype(np.float32)
    spectra = scipy.fft.rfft(frames * window)[..., 1:]
    powers = spectra.real**2 + spectra.imag**2
    return _has_phase(spectra, powers) and _is_sound(powers.sum(axis=0))


def _frames(x: Tensor) -> Array:
    """(channels, frames, samples) of a few live channels: centred, and at most 1 in size."""
    length = x.shape[1]
    size = min(max(SHORTEST, 2 ** int(np.log2(length / FRAMES))), LONGEST)
    run = size * (min(FRAMES, length // size) // RUNS)
    starts = np.linspace(0, length - run, RUNS).astype(int).tolist()
    runs = [backend.to_host(samples(x, slice(t, t + run))) for t in starts]
    with np.errstate(invalid="ignore", over="ignore"):
        rows = _live(np.hstack([own[:, :: RUNS * run // PROBE] for own in runs]))
        rows = rows[:: max((len(rows) - 1) // (CHANNELS - 1), 1)][:CHANNELS]
        frames = np.hstack([own[rows] for own in runs]).reshape(len(rows), -1, size)
        frames = frames - frames.mean(axis=-1, keepdims=True)
        peaks = abs(frames).max(axis=(1, 2), keepdims=True)
        return (frames / np.where(peaks > 0, peaks, 1)).astype(np.float32)


def _live(probe: Array) -> Array:
    """The channels that neither copy an earlier one nor lie far below the loudest two."""
    probe = probe - probe.mean(axis=1, keepdims=True, dtype=float)
    gram = probe @ probe.T
    powers = gram.diagonal()
    copies = np.triu(gram**2 > (1 - COPY) * np.outer(powers, powers), 1).any(axis=0)
    powers = np.where(copies, 0, powers)
    live = powers > HISS_LEVEL * np.sort(powers)[-2:][0]
    return np.flatnonzero(live) if live.any() else np.zeros(1, int)


def _has_phase(spectra: Array, powers: Array) -> bool | None:
    """Whether the imaginary parts of the cross-spectra keep their signs, and are not tiny."""
    floor = QUIET * powers.mean(axis=1, keepdims=True)
    leakage = LEAKAGE * powers.mean(axis=2, keepdims=True) + NEGLIGIBLE
    units = spectra * (1 / np.sqrt(powers + floor + leakage))
    cross = np.concatenate([units[k + 1 :] * units[k].conj() for k in range(len(units) - 1)])
    score, excess = _persistence(cross.imag)
    if score > SIGNIFICANT:
        return bool(excess > IMAGINARY * np.linalg.norm(cross.sum(axis=1)) ** 2)
    return False if _persistence(cross.real)[0] > DECISIVE else None


def _persistence(parts: Array) -> tuple[float, float]:
    """By how much the squared sums over frames of (pairs, frames, bins) `parts` top those of
    random signs: in standard errors, and in all."""
    squares, chance = parts.sum(axis=1) ** 2, (parts**2).sum(axis=1)
    scores = np.minimum(squares / (chance + NEGLIGIBLE), MOST_PER_BIN)[chance > NEGLIGIBLE] - 1
    return scores.sum() / np.sqrt(2 * max(scores.size, 1)), (squares - chance).sum()


def _is_sound(powers: Array) -> bool:
    """Whether (frames, bins) `powers` lack the steady, falling spectrum of biosignals."""
    spectrum = powers.mean(axis=0)
    if spectrum[:2].mean() < DRIFT * np.median(spectrum):
        return True
    quiet, loud = np.quantile(powers.reshape(len(powers), BANDS, -1).sum(axis=2), [0.25, 0.75], 0)
    return bool(np.sum(loud > SYLLABLES * quiet + STOP_BAND * loud.max()) > 1)
