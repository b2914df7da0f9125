"""The patches of a spectrogram that are likely to hold the direct sound of one source.

Speech is sparse: one frequency over two frames seldom holds two talkers. And at an onset, the
direct sound has arrived but its echoes have not (the precedence effect). So each *segment* of about
64 ms keeps its sharpest onsets, and then its loudest steady sounds, at whatever frequency they lie.
Of each it keeps only the phases (the phase transform), so the microphones' gains do not matter.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from .manifold import Manifold

SEGMENT = 8
"""Half-overlapping frames in a segment: shorter than a syllable, so mostly one talker's."""
HISTORY = 4
"""The frames before a patch against which its onset is measured."""
ECHO_DECAY = 0.7
"""The share of a frame's power that is expected to ring on in the next."""
KEPT = 24
"""Patches in a segment. The search costs in proportion to them."""
ONSET, PAIR_ONSET = 3.0, 4.0
"""The rise in power that noise seldom reaches. The sum over only two microphones swings more."""
SHARP = 6.0
"""The further rise that earns an onset its full score."""
AUDIBLE = 1e-5
"""Onsets this far below the loudest patch of their segment may be its spectral leakage."""
STEADY = 0.01
"""The score of the best steady patch, against 1 for an onset: in a room it is mostly echo."""
LOUD = 0.03
"""A steady sound this far below the loudest in its segment may be noise, and scores half."""
PURE = 0.01
"""The impurity at which a steady patch is as likely to hold two sources as one."""
INFORMATIVE = 1.4
"""The spread of phase over the array, in radians, below which a frequency says less and less."""
GOLDEN = (5**0.5 - 1) / 2
"""Patches are drawn partly by lot, or a broad onset would be known only by its top few bins, whose
aliases do not cancel. The lots are multiples of this, which spread evenly."""
QUIET = 1e-15
"""A floor under the power, relative to the loudest sample, whose square single precision holds."""
TINY = 1e-30
"""The least divisor in single precision, so that silence gives 0 and not NaN."""
LEAST_SCORE = 1e-20
"""Added so that the lots part the scores that are 0: a partition is slow on ties."""


class Patches(NamedTuple):
    """The patches of some segments. Each field is (segments, KEPT), unless it says otherwise."""

    bins: Array
    wavenumbers: Array
    """In radians per metre, at the patch's own frequency, which lies between those of the bins."""
    phasors: Array
    """(segments, microphones, KEPT), of unit modulus."""
    impurities: Array
    """The share of the power that one wave cannot explain; roughly, the variance of the phases."""
    weights: Array

    def joined(self) -> "Patches":
        """All as one segment."""
        return Patches(*(x.swapaxes(0, -2).reshape(1, *x.shape[1:-1], -1) for x in self))


def preference(manifold: Manifold, wavenumbers: Array) -> Array:
    """How much each frequency can tell: little if phases hardly differ, or outrun the grid."""
    spread = (wavenumbers * manifold.radius) ** 2
    unresolved = (wavenumbers / manifold.resolved) ** 4
    return (spread / (spread + INFORMATIVE**2) / np.maximum(unresolved, 1)).astype(np.float32)


def select(spectra: Array, band: slice, spacing: float, preferred: Array, floor: float) -> Patches:
    """The best patches of (microphones, HISTORY + segments · SEGMENT + 1, bins) `spectra`.

    Amplitudes below `floor` are rounding, and have no phase.
    """
    power = np.square(abs(spectra)).sum(axis=0)
    peaks = _peaks(power[HISTORY:-1] + power[HISTORY + 1 :], band)
    power = power[:, band] + np.float32(QUIET)
    products = spectra[:, HISTORY:-1].conj()
    products *= spectra[:, HISTORY + 1 :]
    cross, first, second = products.sum(axis=0), power[HISTORY:-1], power[HISTORY + 1 :]
    # Of two equally loud frames, the second eigenvalue's share is about a quarter of 1 - coherence.
    impurity = abs(1 - abs(cross)[:, band] ** 2 / (first * second)) * 0.25
    scores = _scores(power, impurity, peaks, preferred, ONSET if len(spectra) > 2 else PAIR_ONSET)
    kept = min(KEPT, scores.shape[1])
    drawn = (scores + LEAST_SCORE) * _lots(scores.shape[1])
    best = drawn.argpartition(-kept)[:, -kept:]
    best += scores.shape[1] * np.arange(len(scores))[:, None]
    frames, columns = np.divmod(best, len(preferred))

    # The principal vector of two frames, in closed form.
    bins, first, second = columns + band.start, first.take(best), second.take(best)
    cross, excess = cross[frames, bins], (first - second) / 2
    rows, n_bins = spectra.reshape(len(spectra), -1), spectra.shape[2]
    places = (frames + HISTORY) * n_bins + bins
    vectors = rows.take(places, axis=1) * (excess + np.hypot(excess, abs(cross)))
    vectors += rows.take(places + n_bins, axis=1) * cross.conj()
    vectors *= (first > len(spectra) * floor**2) / np.maximum(abs(vectors), np.float32(TINY))
    # Over half a frame, the centre of bin b turns by bπ. What is left is the offset from it.
    offsets = np.angle(np.where(bins % 2, -cross, cross)) / np.pi
    return Patches(
        bins,
        (spacing * (bins + offsets)).astype(np.float32),
        vectors.swapaxes(0, 1),
        impurity.take(best),
        np.sqrt(scores.take(best)),  # so that no few patches rule
    )


@functools.lru_cache(maxsize=4)
def _lots(count: int) -> Array:
    return (np.arange(1, count + 1) * GOLDEN % 1).astype(np.float32) ** 2


def _peaks(level: Array, band: slice) -> Array:
    """The spectral peaks within `band`. The skirt of a sound outside it is none."""
    below, own, above = (level[:, band.start + k : band.stop + k] for k in (-1, 0, 1))
    return own >= np.maximum(below, above)


def _scores(power: Array, impurity: Array, peaks: Array, preferred: Array, rise: float) -> Array:
    """(segments, SEGMENT · bins): how far each patch can be trusted."""
    echo = power[: -HISTORY - 1]
    for age in range(1, HISTORY):
        echo = np.maximum(ECHO_DECAY * echo, power[age : age - HISTORY - 1])
    level = (power[HISTORY:-1] + power[HISTORY + 1 :]) * 0.5
    onset = (level / echo - rise).clip(0, SHARP) * (preferred / SHARP)
    # A steady sound counts once, at its spectral peak, and not in each bin that it leaks into.
    steady = (STEADY**0.5 * PURE / (PURE + impurity)) ** 2 * peaks
    onset, steady, level, useful = (
        x.reshape(-1, SEGMENT * len(preferred)) for x in (onset, steady, level, level * preferred)
    )
    onset *= level / (level + AUDIBLE * level.max(axis=1, keepdims=True))
    return onset + steady * useful / (useful + LOUD * useful.max(axis=1, keepdims=True))
