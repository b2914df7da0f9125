"""How each microphone hears the room, relative to the first, in each second of a recording.

The *signature* of a microphone is its complex coherence with the first, in each frequency bin. A
device that changes its delay by τ multiplies that by exp(-iωτ), whoever speaks. But so does the
direct sound of a new talker. The pattern of the echoes, though, is repeated only by a source at the
same place.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from ..core.backend import Array, to_host
from ..core.chunks import spans
from . import stft
from .recording import Levels, MeasuredAudio

FRAME_SECONDS = 0.256
"""Long enough to hold the early echoes, and the delay that a lost stretch causes."""

SEGMENT_FRAMES = 8
"""The half-overlapping frames that give one signature. A talker seldom changes within them."""

SHORT_SECONDS = 10.0
"""A shorter recording gets segments of half the length, so that there are enough to compare."""

HIGHEST_HERTZ = 4000.0
"""Speech has little power above."""

SAMPLES_AT_ONCE = 2**18
"""Over all channels. Their spectra stay in the cache."""

DIRECT_SECONDS = 0.003
"""What arrives within this of the strongest delay is direct sound, as a head or a case bends it."""

LEAST_POWER = 1e-12
"""Added to the power of a bin of a channel at unit variance, so that silence gives 0, not NaN."""

MOST_SEGMENTS_PAIRED = 32
"""On either side of a time. More are thinned out evenly."""

LEAST_MISMATCH = 1e-3
"""Of two signatures. It keeps a few bins of a pure tone from outweighing all others."""


class Framing(NamedTuple):
    """The frames in which a recording is compared with itself."""

    rate: float
    size: int
    """The samples in a frame."""
    n_bins: int
    """Those up to `HIGHEST_HERTZ`."""
    segment_frames: int

    @classmethod
    def of(cls, n_samples: int, rate: float) -> "Framing":
        size = 8 * scipy.fft.next_fast_len(round(FRAME_SECONDS * rate / 8), real=True)
        n_bins = min(size // 2, round(HIGHEST_HERTZ * size / rate))
        if n_samples < SHORT_SECONDS * rate:
            return cls(rate, size, n_bins, SEGMENT_FRAMES // 2)
        return cls(rate, size, n_bins, SEGMENT_FRAMES)

    @property
    def segment(self) -> int:
        """The samples from one segment to the next."""
        return self.segment_frames * self.size // 2

    def n_segments(self, n_samples: int) -> int:
        return (n_samples - self.size // 2) // self.segment

    @property
    def frequencies(self) -> Array:
        """Of the bins, in radians a sample."""
        return 2 * np.pi * np.arange(self.n_bins) / self.size

    def spectra(self, recording: MeasuredAudio, levels: Levels, span: slice, hop: int) -> Array:
        """The (microphones, frames, bins) spectra of a span, on the host."""
        samples = to_host(recording.standardized(levels, span))
        return stft.frame_spectra(samples, self.size, hop)[..., : self.n_bins]


class Signatures(NamedTuple):
    """The arrays are (live microphones but the first, segments, bins)."""

    framing: Framing
    coherences: Array
    log_gains: Array
    """The logarithm of each microphone's amplitude over that of the first."""

    @classmethod
    def of(cls, recording: MeasuredAudio, levels: Levels, framing: Framing) -> "Signatures":
        """Those of all whole segments."""
        n_channels, length = recording.audio.shape
        at_once = max(SAMPLES_AT_ONCE // (n_channels * framing.segment), 1) * framing.segment
        hop, parts = framing.size // 2, []
        for span in spans(framing.n_segments(length) * framing.segment, at_once):
            spectra = framing.spectra(recording, levels, slice(span.start, span.stop + hop), hop)
            segments = spectra.reshape(len(spectra), -1, framing.segment_frames, framing.n_bins)
            parts.append(relative_to_first(segments))
        return cls(framing, *(np.concatenate(own, axis=1) for own in zip(*parts, strict=True)))

    def rises_of_places(self, rows: Array, time: int, reach: int) -> tuple[Array, Array]:
        """How the mean log gain of some microphones rises at `time`, and the weight of each rise.

        There is one for each bin and pair of segments, one from the `reach` before that time and
        one from as many after it. Their mismatch is 0 only if the coherences are 1 in size and
        equal in phase, so where one place is heard alone in both. The weight is its inverse square,
        so that the many mixed bins do not outweigh the few pure ones.
        """
        coherences, log_gains = self.coherences[rows], self.log_gains[rows].mean(axis=0)
        segments = np.arange(len(log_gains))
        middle = np.clip(time // self.framing.segment, 1, len(segments) - 2)
        sides = segments[:middle][-reach:], segments[middle + 1 :][:reach]
        before, after = (side[:: math.ceil(len(side) / MOST_SEGMENTS_PAIRED)] for side in sides)
        matches = np.einsum("mbf,maf->baf", coherences[:, before].conj(), coherences[:, after])
        mismatches = 1 - matches.real / len(coherences)
        return log_gains[after] - log_gains[before, None], (mismatches + LEAST_MISMATCH) ** -2


def relative_to_first(spectra: Array) -> tuple[Array, Array]:
    """The coherences and log gains of (microphones, segments, frames, bins) `spectra`."""
    cross = (spectra[1:] * spectra[0].conj()).sum(axis=2)
    amplitudes = np.sqrt((abs(spectra) ** 2).sum(axis=2) + np.float32(LEAST_POWER))
    return cross / (amplitudes[1:] * amplitudes[0]), np.log(amplitudes[1:] / amplitudes[0])


def scale_direct_sound(coherences: Array, framing: Framing, factor: float) -> Array:
    """Multiply what lies near the peak of each generalized cross-correlation by `factor`."""
    correlations = scipy.fft.ifft(coherences)
    reach = round(DIRECT_SECONDS * framing.rate * framing.n_bins / framing.size)
    peaks = abs(correlations).argmax(axis=-1, keepdims=True)
    direct = (peaks + np.arange(-reach, reach + 1)) % framing.n_bins
    scaled = factor * np.take_along_axis(correlations, direct, axis=-1)
    np.put_along_axis(correlations, direct, scaled, axis=-1)
    return scipy.fft.fft(correlations, overwrite_x=True)


def weighted_median(values: Array, weights: Array) -> Array:
    """That along the last axis."""
    return np.quantile(values, 0.5, axis=-1, weights=weights + LEAST_POWER, method="inverted_cdf")
