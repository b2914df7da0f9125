"""Checks on which file is which: the same data twice, files in the wrong order, a wrong offset.

They compare steps from one sample to the next, or phases, which offsets and drift do not touch.
"""

import itertools
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.linalg import eigvalsh, orth

from ..core.backend import Array, adjoint
from ..metrics import correlations, matching
from .recording import Recording

MOST_STEPS = 20_000
"""The steps that are compared, spread over the recording."""
COPY_STEPS = 500
"""Fewer show whether two channels are the same."""
COPY = 1 - 1e-5
"""The correlation of a channel with its copy, which may be rounded to 16 bits."""
UNCLIPPED = 0.9
"""Steps are cut to this quantile: one jump in all channels must not make them alike."""
MOST_CHANNELS = 32
"""The channels of a fingerprint, which is stored as text."""
DECIMALS = 5
"""Of its entries: two more than `RIDGE` lets count."""
RIDGE = 1e-3
"""Added to covariances of unit mean variance: weaker directions hold rounding and noise."""
FAR = 0.1
"""Two recordings of one setting may be this far apart by chance."""
NEARER, SAME = 0.5, 0.01
"""The factor by which another order must be nearer, if the given one is that far, and if not."""
SEARCHED, TRAVEL = 30.0, 0.03
"""The seconds of sound in which an offset is sought, and those that sound takes to cross a room."""
ECHOES = 10 * TRAVEL
"""The seconds about an offset in which other peaks may be its echoes, and so are no rivals."""
TAPER = 0.25
"""This power of a Hann window is nearly flat, yet keeps the files' edges from being a click."""
NEAR = 8
"""The samples by which noise may move the peak of a cross-correlation."""
PROMINENT = 2
"""By this factor an offset's peak must top those within `TRAVEL`, and those far from it."""


class Fingerprint(NamedTuple):
    """What stays the same from one recording of a setting to the next."""

    covariance: list[list[float]]
    """Of the steps of some channels, scaled to a mean variance of 1."""
    scale: float
    """The root mean square of those steps."""


def check_distinct(recordings: Sequence[Recording]) -> None:
    """Refuse a dataset that is a copy of another, in any order of channels and any unit."""
    steps = [_clipped(_steps(recording.signals(), COPY_STEPS)) for recording in recordings]
    for (first, a), (second, b) in itertools.combinations(zip(recordings, steps, strict=True), 2):
        if first.n_samples != second.n_samples:  # epochs that are not paired yet
            continue
        same = abs(correlations(a, b)) > COPY
        if not same.any():
            continue
        if any((same.any(axis) | ~x.any(axis=1)).all() for axis, x in [(1, a), (0, b)]):
            raise ValueError(
                f"{first.path} and {second.path} give the same data. Pass other files, or give "
                "--columns or --variable once for each to take different parts of one."
            )
        i, j = np.argwhere(same)[0]
        warnings.warn(
            f"Channel {first.channels.names[i]} of {first.path} is the same as channel "
            f"{second.channels.names[j]} of {second.path}, so it will pass for a shared source. "
            "Leave one out with --columns.",
            stacklevel=1,
        )


def agreement(first: Array, second: Array) -> float:
    """The largest squared canonical correlation of two datasets, less what chance gives."""
    a, b = (orth(_steps(x, MOST_STEPS).T) for x in (first, second))
    if not (a.size and b.size):
        return 0.0
    chance = (a.shape[1] ** 0.5 + b.shape[1] ** 0.5) ** 2 / len(a)  # Marchenko-Pastur edge
    return max(float(np.linalg.norm(adjoint(a) @ b, 2)) ** 2 - chance, chance)


def sound_offset(first: Array, second: Array, rate: float) -> int:
    """The samples by which sound `second` starts after `first`; 0 if unclear, or a mere delay.

    The first channels' cross-correlation under the phase transform (GCC-PHAT) finds it roughly, and
    the `agreement` of all channels exactly.
    """
    first, second = (x[:, : round(SEARCHED * rate)] for x in (first, second))
    size = scipy.fft.next_fast_len(first.shape[1] + second.shape[1], real=True)
    tapered = ((x - x.mean()) * np.hanning(len(x)) ** TAPER for x in (first[0], second[0]))
    a, b = (scipy.fft.rfft(x, size) for x in tapered)
    scores = abs(scipy.fft.irfft(np.sign(a * b.conj()), size))
    lags = np.arange(size) - size * (np.arange(size) >= first.shape[1])
    best = int(lags[scores.argmax()])
    others = (abs(lags) <= TRAVEL * rate) | (abs(lags - best) > ECHOES * rate)
    if scores.max() <= PROMINENT * scores[others].max():
        return 0

    def agreement_at(lag: int) -> float:
        a, b = first[:, max(lag, 0) :], second[:, max(-lag, 0) :]
        length = min(a.shape[1], b.shape[1])
        return agreement(a[:, :length], b[:, :length]) if length > 1 else 0.0

    return max(range(best - NEAR, best + NEAR + 1), key=agreement_at)


def fingerprint(recording: Recording) -> Fingerprint:
    signals = recording.all_signals()
    steps = _steps(signals[:: -(-len(signals) // MOST_CHANNELS)], MOST_STEPS)
    norms = np.linalg.norm(steps, axis=0)
    scale = float(np.median(norms[norms > 0])) if norms.any() else 0.0
    # Long steps are shortened, so that an artefact does not make a recording look like another.
    steps = steps / np.maximum(norms, scale or 1)
    covariance = (steps @ adjoint(steps)).real
    covariance /= covariance.diagonal().mean() or 1
    return Fingerprint(covariance.round(DECIMALS).tolist(), scale)


def likelier_order(
    given: Sequence[Fingerprint],
    fitted: Sequence[Fingerprint],
    order: Sequence[int],
    by_name: Sequence[int | None] = (),
) -> list[int] | None:
    """Which of the `fitted` datasets the `given` ones are, if clearly not those in `order`.

    If the files' names say the same, `by_name`, any better match is clear enough.
    """
    if len(set(order)) < len(order):
        return None
    distances = np.array([[_distance(a, b) for b in fitted] for a in given])
    best = matching(-distances)[1].tolist()
    moved = np.flatnonzero(np.not_equal(best, order))
    own, other = (distances[moved, np.asarray(m)[moved]].sum() for m in (order, best))
    margin = 1 if best == list(by_name) else NEARER if own > FAR * len(moved) else SAME
    return best if other < margin * own else None


def _steps(signals: Array, most: int) -> Array:
    """Up to `most` differences of neighbouring samples. One that is not finite counts as 0."""
    at = np.linspace(0, signals.shape[1] - 2, min(most, signals.shape[1] - 1)).astype(int)
    steps = signals[:, at + 1] * np.float64(1) - signals[:, at]
    return np.nan_to_num(steps, nan=0, posinf=0, neginf=0)


def _clipped(steps: Array) -> Array:
    limits = np.quantile(abs(steps), UNCLIPPED, axis=1, keepdims=True)
    return np.sign(steps) * np.minimum(abs(steps), limits)


def _distance(first: Fingerprint, second: Fingerprint) -> float:
    """The affine-invariant distance of two covariances, per channel and apart from their scale."""
    a, b = (np.array(x.covariance) + RIDGE * np.eye(len(x.covariance)) for x in (first, second))
    return float(np.log(eigvalsh(a, b)).std()) if a.shape == b.shape else -2 * np.log(RIDGE)
