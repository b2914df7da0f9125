"""The part of a recording from which a fit learns: some stretches, on a few channels.

A stretch is a run of segments, and a segment is a run of frames of the shortest window.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.fft import next_fast_len

from ....core.backend import Array, Tensor, compiled, namespace, to_backend
from ....core.chunks import spans
from ....microphones import stft
from ....microphones.recording import BLOCK, Levels, MeasuredAudio
from .noise import NOISE_BAND

MOST_CHANNELS = 8
"""A step costs the fourth power of the channels, and further ones hold little."""

SURVEY_SECONDS = 0.096
"""The shortest window, with which the noise and the places are found. It sees syllables."""

SEGMENT_FRAMES = 8
"""A quarter of a second, in which mostly one person speaks."""

STRETCH_SEGMENTS = 16
"""Four seconds: so long that few frames of the longest window straddle two stretches."""

WHOLE_SECONDS = 60.0
SHARE_OF_THE_REST = 0.05
"""A fit reads so much sound, and that share of what is left."""

MOST_PRODUCTS = 2**26
"""But it stores no more products of two channels than this."""

STRETCHES_PER_PLACE = 3
"""However little someone speaks, the fit reads so many of their stretches."""


class Reader(NamedTuple):
    """Reads the live microphones or, if they are many, their principal components."""

    recording: MeasuredAudio
    levels: Levels
    rate: float
    basis: Array
    """(channels, live microphones)."""

    @classmethod
    def of(cls, recording: MeasuredAudio, levels: Levels, rate: float) -> Self:
        live, deviations = levels
        basis = np.eye(len(live))
        if len(live) > MOST_CHANNELS:
            covariance = recording.covariance[np.ix_(live, live)]
            axes = np.linalg.eigh(covariance / np.outer(deviations, deviations))[1]
            basis = axes[:, -MOST_CHANNELS:].T
        return cls(recording, levels, rate, basis)

    @property
    def is_reduced(self) -> bool:
        return len(self.basis) < len(self.levels.microphones)

    @property
    def survey_hop(self) -> int:
        return hop_for(SURVEY_SECONDS * self.rate)

    @property
    def segment(self) -> int:
        """In samples."""
        return SEGMENT_FRAMES * self.survey_hop

    @property
    def stretch(self) -> int:
        """In samples."""
        return STRETCH_SEGMENTS * self.segment

    def spacing(self, hop: int) -> float:
        """The hertz between the bins of a window."""
        return self.rate / (stft.OVERLAP * hop)

    def signals(self, stretches: Array) -> Tensor:
        """(channels, samples): the `stretches`, end to end."""
        parts = []
        for start in (self.stretch * stretches).tolist():
            part = self.recording.standardized(self.levels, slice(start, start + self.stretch))
            if self.is_reduced:
                part = to_backend(self.basis, part) @ part
            parts.append(part)
        return namespace(parts[0]).concat(parts, axis=1)

    def groups(self) -> list["Reader"]:
        """Readers of the microphones themselves, a few for each."""
        parts = spans(len(self.levels.microphones), MOST_CHANNELS)
        levels = (Levels(*(x[part] for x in self.levels)) for part in parts)
        return [Reader.of(self.recording, own, self.rate) for own in levels]

    def sounding(self) -> Array:
        """The stretches that are not silent."""
        starts = BLOCK * np.flatnonzero(self.recording.sounding(self.levels))
        return np.unique(starts // self.stretch)

    def capacity(self) -> int:
        """The most stretches that are held at once."""
        products = stft.OVERLAP * self.stretch // 2 * len(self.basis) ** 2
        return max(MOST_PRODUCTS // products, STRETCHES_PER_PLACE)

    def chosen(self, places: list[Array]) -> Array:
        """The stretches with most of each place's segments, and others spread over the sound."""
        needed = np.zeros(0, int)
        for segments in places:
            own, counts = np.unique(segments // STRETCH_SEGMENTS, return_counts=True)
            needed = np.union1d(needed, own[np.argsort(-counts)[:STRETCHES_PER_PLACE]])
        sounding = self.sounding()
        whole = WHOLE_SECONDS * self.rate / self.stretch
        wanted = min(whole + SHARE_OF_THE_REST * len(sounding), self.capacity())
        others = np.setdiff1d(sounding, needed)
        count = np.clip(int(wanted) - len(needed), 0, len(others))
        return np.union1d(needed, others[np.linspace(0, len(others) - 1, count).astype(int)])


def segments_of(stretches: Array) -> Array:
    """All segments in the `stretches`."""
    return (STRETCH_SEGMENTS * stretches[:, None] + np.arange(STRETCH_SEGMENTS)).ravel()


def segments_within(stretches: Array, segments: Array) -> Array:
    """Where those `segments` of a recording that lie in the `stretches` are among their signals."""
    own, offsets = np.divmod(segments, STRETCH_SEGMENTS)
    positions = STRETCH_SEGMENTS * np.searchsorted(stretches, own) + offsets
    return positions[np.isin(own, stretches)]


def spectra_of(signals: Tensor, hop: int, bins: int | None = None) -> Tensor:
    """(bins, channels, frames): the lowest `bins` of all frames that hold any of the `signals`.

    A channel at a time stays in the processor's cache.
    """
    rows = [_channel_spectra(signals[k : k + 1], hop=hop, bins=bins) for k in range(len(signals))]
    return namespace(signals).stack(rows, axis=1)


@compiled
def _channel_spectra(signal: Tensor, *, hop: int, bins: int | None) -> Tensor:
    padded = stft.padded(signal, slice(0, stft.n_frames(signal.shape[1], hop)), hop)
    spectra = stft.frame_spectra(padded, stft.OVERLAP * hop, hop)[0, :, 1:]
    return stft.permuted(spectra[:, :bins], 1, 0)


def hop_for(window: float) -> int:
    """A hop with a fast transform, whose bins fill whole bands, for about so many samples."""
    unit = 2 * NOISE_BAND
    return unit * next_fast_len(max(round(window / stft.OVERLAP / unit), 1), real=True)
