"""Tell delayed and echoing mixtures from instantaneous ones, by a short excerpt.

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

CHANNELS, RUNS, FRAMES = 3, 8, 64
"""The most that is read: so many frames, in runs that are spread over the recording."""

SHORTEST, LONGEST = 256, 1024
"""The samples in a frame. Less than two of the shortest for each run is too little to judge."""

SIGNIFICANT = 6.0
"""Standard errors. Instantaneous mixtures stay below 4."""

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


def is_convolutive(datasets: Sequence[Tensor]) -> bool:
    """Whether (channels, samples) `datasets` of one length hold sound with delays or echoes.

    Delays between datasets do no harm, so the channels of one dataset are compared, unless all
    datasets have a single channel.
    """
    widest = max(datasets, key=len)
    if backend.is_complex(widest) or widest.shape[1] < 2 * RUNS * SHORTEST:
        return False
    groups = [widest] if len(widest) > 1 else datasets[:CHANNELS]
    frames = np.concatenate([_frames(x) for x in groups])
    if len(frames) < 2 or not frames.any() or not np.isfinite(frames).all():
        return False
    window = np.hanning(frames.shape[-1]).astype(np.float32)
    spectra = scipy.fft.rfft(frames * window)[..., 1:]
    powers = spectra.real**2 + spectra.imag**2
    return _has_phase(spectra, powers) and _is_sound(powers.sum(axis=0))


def _frames(x: Tensor) -> Array:
    """(channels, frames, samples) on the host: centred, and at most 1 in size."""
    length = x.shape[1]
    size = min(max(SHORTEST, 2 ** int(np.log2(length / FRAMES))), LONGEST)
    run = size * (min(FRAMES, length // size) // RUNS)
    rows = slice(None, None, max((len(x) - 1) // (CHANNELS - 1), 1))
    starts = np.linspace(0, length - run, RUNS).astype(int).tolist()
    runs = backend.namespace(x).concat([x[rows, t : t + run][:CHANNELS] for t in starts], axis=1)
    frames = backend.to_host(backend.astype(runs, backend.float_dtype(x)))
    frames = frames.reshape(len(frames), -1, size)
    with np.errstate(invalid="ignore", over="ignore"):
        frames = frames - frames.mean(axis=-1, keepdims=True)
        peaks = abs(frames).max(axis=(1, 2), keepdims=True)
        return (frames / np.where(peaks > 0, peaks, 1)).astype(np.float32)


def _has_phase(spectra: Array, powers: Array) -> bool:
    """Whether the imaginary parts of the cross-spectra keep their signs, and are not tiny."""
    floor = 0.3 * powers.mean(axis=1, keepdims=True)  # quiet frames are mostly noise
    leakage = 1e-6 * powers.mean(axis=2, keepdims=True) + 1e-12
    units = spectra * (1 / np.sqrt(powers + floor + leakage))
    cross = np.concatenate([units[k + 1 :] * units[k].conj() for k in range(len(units) - 1)])
    sums, chance = cross.sum(axis=1), (cross.imag**2).sum(axis=1)
    scores = np.minimum(sums.imag**2 / (chance + 1e-12), MOST_PER_BIN)[chance > 1e-12] - 1
    significant = scores.sum() > SIGNIFICANT * np.sqrt(2 * scores.size)
    return bool(
        significant and (sums.imag**2 - chance).sum() > IMAGINARY * np.vdot(sums, sums).real
    )


def _is_sound(powers: Array) -> bool:
    """Whether (frames, bins) `powers` lack the steady, falling spectrum of biosignals."""
    spectrum = powers.mean(axis=0)
    if spectrum[:2].mean() < DRIFT * np.median(spectrum):
        return True
    quiet, loud = np.quantile(powers.reshape(len(powers), BANDS, -1).sum(axis=2), [0.25, 0.75], 0)
    return bool(np.sum(loud > SYLLABLES * quiet + STOP_BAND * loud.max()) > 1)
