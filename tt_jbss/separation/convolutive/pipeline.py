"""From a recording to a model of its room.

The frequency bins are the datasets of a joint separation, and Ji & Liu's outline carries over: a
small problem for each link of a chain, then alignment of neighbours. Each bin is whitened and
separated, the bins are aligned, and a full-rank model refines them on all microphones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from ...core.backend import Tensor, namespace
from ...core.errors import InputError
from . import clustering, diagonal, iva, stft
from .counting import count_talkers
from .diagnosis import Evidence, weigh
from .recording import BLOCK, Levels, Recording
from .whitening import MOST_COMPONENTS, NOISE_BAND, whiten

MOST_TALKERS = MOST_COMPONENTS

LEAST_SECONDS, LEAST_SAMPLES = 0.5, 4 * BLOCK

WINDOW, LONGEST_WINDOW = 0.2, 0.75
"""Seconds of window for a second of sound, and at most. A long window holds more of the echo, and
a short one leaves more frames to learn from. Their best balance grows as the root of the length."""

SPARSE_WINDOW = 0.28
"""Clustering needs one talker to own each bin of a frame, so its window is shorter by this much."""

MOST_SECONDS, MOST_PRODUCTS = 120.0, 2**27
"""A fit reads no more sound than this, and stores no more numbers, in 0.5 GB."""

RUN = 8
"""From a longer recording, it takes runs of so many frames."""


class Room(NamedTuple):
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
    recording: Recording,
    levels: Levels,
    rate: float,
    n: int | None,
    rng: np.random.Generator,
    announce: Callable[[str], None],
) -> tuple[Room, Evidence]:
    """The model of `n` talkers, or of as many as are counted. `announce` hears of each stage."""
    sparse = n is not None and n > len(levels.microphones)
    seconds = BLOCK * int(recording.sounding(levels).sum()) / rate
    hop = _hop(max(seconds, LEAST_SECONDS), rate, sparse)
    bins = whiten(_sample(recording, levels, hop, rate), rate / (stft.OVERLAP * hop))
    announce("counting")
    n = n or count_talkers(bins)
    announce("separating")
    products = bins.products()
    model: diagonal.Diagonalized | clustering.Clustered
    if sparse:
        announce("clustering")
        model, shares = clustering.fit(bins, products, n, rng)
    else:
        leading = bins.leading(n)
        start, _ = iva.separate(leading, leading.products() if n < bins.size else products)
        announce("refining")
        model, shares = diagonal.fit(bins, products, start)
    return Room(levels, model), weigh(bins, shares, seconds)


def _hop(seconds: float, rate: float, sparse: bool) -> int:
    """A hop with a fast transform, whose bins fill whole bands."""
    window = min(WINDOW * seconds**0.5, LONGEST_WINDOW) * (SPARSE_WINDOW if sparse else 1)
    unit = 2 * NOISE_BAND
    return unit * next_fast_len(max(round(window * rate / stft.OVERLAP / unit), 1), real=True)


def _sample(recording: Recording, levels: Levels, hop: int, rate: float) -> Tensor:
    """The spectra of all frames; of a long recording, of runs spread evenly over its sound."""
    total, m = stft.n_frames(recording.audio.shape[1], hop), len(levels.microphones)
    per_frame = stft.OVERLAP * hop // 2 * max(min(m, MOST_COMPONENTS) ** 2, 4 * m)
    most = max(int(min(MOST_SECONDS * rate / hop, MOST_PRODUCTS / per_frame)) // RUN, RUN)
    if total <= most * RUN:
        return recording.spectra(levels, hop, slice(0, total))
    runs = np.unique(np.flatnonzero(recording.sounding(levels)) * BLOCK // (hop * RUN))
    chosen = runs[np.linspace(0, len(runs) - 1, min(most, len(runs))).round().astype(int)]
    parts = [recording.spectra(levels, hop, slice(t, t + RUN)) for t in (RUN * chosen).tolist()]
    return namespace(parts[0]).concat(parts, axis=-1)
