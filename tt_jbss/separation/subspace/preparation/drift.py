"""Drift: activity so slow that a recording holds too little of it to tell what is shared.

It is removed as a trend: a least-squares regression spline, with a knot after each stretch of time.
"""

import numpy as np
from scipy.interpolate import make_lsq_spline

from ....core.backend import Array, adjoint
from ...algebra import within
from ...data.correction import Trend
from ...data.signals import Signals
from ..cca import Penalty, SensorSpace
from ..folds import Folds, correlations
from ..whitening import Whitened
from .blocks import Blocks, block_sums

N_STRETCHES = 16  # what is slower than this part of the recording is drift
BRIEF = 2048  # samples; in shorter recordings, such as evoked responses, slow waves are signal
DRIFT_SHARE = 0.6  # drift matters when it holds this share of a direction's variance
N_POINTS = 512  # that suffice to follow slow activity
ADDED_VARIANCE = 0.1  # with this added, only slow activity that dominates can correlate
SLOW_SOURCE_CORRELATION = 0.75  # on held-out samples
FINER = (1024, 256, 64, 16, 4)  # shorter stretches, in blocks; finer still, the blocks would alias
RANK_TOL = 1e-10  # parts the spare directions from the rounding that is left of the sources


def stretches(blocks: Blocks, kept: Array, whitening: Array) -> list[int]:
    """The lengths of stretch worth trying, in blocks, longest first. 0 stands for no trend.

    Drift must go, unless a source is as slow. Faster activity may go if that shows the sources.
    """
    longest = int(np.count_nonzero(kept)) // N_STRETCHES
    if longest < max(BRIEF / N_STRETCHES / blocks.size, FINER[-1]):
        return [0]

    def dominates(stretch: int) -> bool:
        slow = block_sums(white[..., : white.shape[2] // stretch * stretch], stretch) / stretch
        slow -= slow.mean(axis=2, keepdims=True)
        return bool(np.linalg.eigvalsh(slow @ adjoint(slow)).max() > DRIFT_SHARE * slow.shape[2])

    white = whitening @ (blocks.means if kept.all() else blocks.means[..., kept])
    finer = [stretch for stretch in FINER if 2 * stretch < longest]
    drifts = dominates(longest)
    if not (drifts or dominates(FINER[-1])) or _is_slow_source(white):
        return [0]
    return [longest, *finer] if drifts else [0, *filter(dominates, finer)]


def _is_slow_source(white: Array) -> bool:
    """Whether the datasets share a slow direction, with more to it than a bend, in both halves."""
    size = max(white.shape[2] // N_POINTS, FINER[-1])
    slow = block_sums(white[..., : white.shape[2] // size * size], size) / size
    bends = np.linalg.qr(np.vander(np.linspace(-1, 1, slow.shape[2]), 3)).Q
    parts = np.array_split(slow - slow @ bends @ bends.T, 2, axis=2)
    centred = (x - x.mean(axis=2, keepdims=True) for x in parts)
    covariances = np.stack([Signals.of(x).covariance for x in centred])
    d, rows = covariances.shape[1:3]
    covariances += ADDED_VARIANCE * np.eye(d * rows).reshape(covariances.shape[1:])
    folds = Folds(covariances, np.ones(2), len(white))
    held_out = correlations(folds, SensorSpace(within(covariances[0]), False), Penalty())[1, :, 0]
    return bool(held_out.min() > SLOW_SOURCE_CORRELATION * (d - d // len(white)))


def trend(blocks: Blocks, kept: Array, stretch: int) -> Trend | None:
    """The least-squares cubic spline through the `kept` blocks, with a knot every `stretch`.

    What one spline leaves swings in step with its knots, and so alike in all datasets. The mean of
    two whose knots interleave has no such phase; this is cycle spinning.
    """
    if stretch == 0:
        return None
    times, means = blocks.centres[kept], blocks.means[..., kept]
    inner = times[np.linspace(0, len(times) - 1, len(times) // stretch * 2 + 1).astype(int)[1:-1]]
    knots = (np.r_[[times[0]] * 4, inner[k::2], [times[-1]] * 4] for k in (0, 1))
    by_time = np.ascontiguousarray(np.moveaxis(means, 2, 0))  # SciPy 1.15 takes no other layout
    first, second = (make_lsq_spline(times, by_time, own)(times) for own in knots)
    return Trend(times, np.moveaxis((first + second) / 2, 0, 2))


def shunning_drift(whitened: Whitened, unmixing: Array, mixing: Array) -> Array:
    """Filters that pass the sources as `unmixing` does, with the least variance and drift.

    They are applied to the recordings as they are, and spare channels can cancel the drift there.
    """
    curve = whitened.signals.trend
    if curve is None or unmixing.shape[1] == unmixing.shape[2]:
        return unmixing
    slow = whitened.whitening @ curve.values
    covariance = np.eye(slow.shape[1]) + slow @ adjoint(slow) / slow.shape[2]
    spare = np.eye(slow.shape[1]) - mixing @ unmixing
    gain = np.linalg.pinv(spare @ covariance @ adjoint(spare), rtol=RANK_TOL, hermitian=True)
    return unmixing - unmixing @ covariance @ adjoint(spare) @ gain @ spare
