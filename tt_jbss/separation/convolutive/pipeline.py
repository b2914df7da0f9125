"""From a recording to a model of its room.

The frequency bins are the datasets of a joint separation, and Ji & Liu's outline carries over: a
small problem for each link of a chain, then alignment of neighbours. Each bin is whitened and
separated, and the bins are aligned. A full-rank model then refines these *pilot* filters, with a
longer window and on all microphones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from ...core.backend import Tensor, namespace
from ...core.errors import InputError
from . import clustering, diagonal, iva
from .counting import count_talkers
from .diagnosis import doubt
from .spectra import stft
from .spectra.recording import BLOCK, Levels, MeasuredAudio
from .spectra.whitening import MOST_COMPONENTS, NOISE_BAND, Bins, whiten

MOST_TALKERS = MOST_COMPONENTS
"""Each needs a component of its own, where there are microphones enough."""

LEAST_SECONDS, LEAST_SAMPLES = 0.5, 4 * BLOCK
"""Less than this leaves fewer frames in a bin than its filters have entries."""

WINDOW, LONGEST_WINDOW = 0.21, 0.75
"""Seconds of window for a second of sound, and at most. A long window holds more of the echo, and
a short one leaves more frames to learn from. Their best balance grows as the root of the length."""

PILOT, SPARSE = 0.6, 0.27
"""The shares of that window for alignment, which must see syllables come and go, and for
clustering, which needs one talker to own each bin of a frame."""

WHOLE_SECONDS, SHARE, MOST_PRODUCTS = 45.0, 0.1, 2**26
"""A fit reads that much sound, and that share of the rest, but stores no more numbers than that."""

RUN = 8
"""From a longer recording, it takes runs of so many frames, since neighbours share samples."""


class RoomModel(NamedTuple):
    """All that it takes to separate new audio."""

    levels: Levels
    model: diagonal.Diagonalized | clustering.Clustered

    @property
    def window(self) -> int:
        return 2 * len(self.model.mixing)

    @property
    def hop(self) -> int:
        return self.window // stft.OVERLAP


def check_length(n_samples: int, rate: float) -> None:
    """Refuse a clip that holds too few frames."""
    if n_samples < (least := max(LEAST_SECONDS * rate, LEAST_SAMPLES)):
        raise InputError(
            f"The audio is too short for its window: {n_samples} samples at {rate:g} Hz. Pass at "
            f"least {least / rate:.2g} s, as (microphones, samples); 10 s or more separate well."
        )


def fit_room(
    recording: MeasuredAudio,
    levels: Levels,
    rate: float,
    n: int | None,
    rng: np.random.Generator,
    announce: Callable[[str], None],
) -> tuple[RoomModel, str | None]:
    """The model of `n` talkers, or of as many as are counted, and any doubt about it."""
    seconds = BLOCK * int(recording.sounding(levels).sum()) / rate
    window = min(WINDOW * max(seconds, LEAST_SECONDS) ** 0.5, LONGEST_WINDOW) * rate

    def whitened(share: float) -> Bins:
        hop = _hop(share * window)
        return whiten(_sample(recording, levels, hop, rate), rate / (stft.OVERLAP * hop))

    model: diagonal.Diagonalized | clustering.Clustered
    if n is not None and n > len(levels.microphones):
        announce("clustering")
        bins = whitened(SPARSE)
        model = clustering.fit(bins, n, rng)
    else:
        pilot = whitened(PILOT)
        pilot = pilot.leading(n or count_talkers(pilot))
        announce("separating")
        unmixing = iva.separate(pilot)[0] @ pilot.whitening
        announce("refining")
        bins = whitened(1)
        model = diagonal.fit(bins, unmixing)
    return RoomModel(levels, model), doubt(bins, model.n_talkers, seconds)


def _hop(window: float) -> int:
    """A hop with a fast transform, whose bins fill whole bands, for about so many samples."""
    unit = 2 * NOISE_BAND
    return unit * next_fast_len(max(round(window / stft.OVERLAP / unit), 1), real=True)


def _sample(recording: MeasuredAudio, levels: Levels, hop: int, rate: float) -> Tensor:
    """The spectra of all frames; of a long recording, of runs spread evenly over its sound."""
    total, m = stft.n_frames(recording.audio.shape[1], hop), len(levels.microphones)
    per_frame = stft.OVERLAP * hop // 2 * max(min(m, MOST_COMPONENTS) ** 2, 4 * m)
    whole = WHOLE_SECONDS * rate / hop
    frames = min(whole + SHARE * max(total - whole, 0), MOST_PRODUCTS / per_frame)
    most = max(int(frames) // RUN, RUN)
    if total <= most * RUN:
        return recording.spectra(levels, hop, slice(0, total))
    runs = np.unique(np.flatnonzero(recording.sounding(levels)) * BLOCK // (hop * RUN))
    chosen = runs[np.linspace(0, len(runs) - 1, min(most, len(runs))).round().astype(int)]
    parts = [recording.spectra(levels, hop, slice(t, t + RUN)) for t in (RUN * chosen).tolist()]
    return namespace(parts[0]).concat(parts, axis=-1)
