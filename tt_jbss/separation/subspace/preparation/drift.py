"""Drift: activity so slow that a recording holds too little of it to tell what is shared.

It is removed as a trend: a spline with a knot after each stretch of time.
"""

import numpy as np
from scipy.interpolate import make_lsq_spline

from ....core.backend import Array, adjoint
from ...data.correction import Trend
from ..whitening import Whitened
from .blocks import Blocks, block_sums

N_STRETCHES = 16  # what is slower than this part of the recording is drift
MIN_STRETCH = 128  # samples; in shorter recordings, such as evoked responses, slow waves are signal
DOMINANT = 0.6  # drift matters when it holds this share of a direction's variance
FINER = (1024, 256, 64, 16, 4, 1)  # shorter stretches, in blocks


def stretches(blocks: Blocks, kept: Array, whitening: Array) -> list[int]:
    """The lengths of stretch worth trying, in blocks, longest first. 0 stands for no trend.

    Drift must go. Slow activity above it may go too, if that shows the sources better.
    """
    longest = int(np.count_nonzero(kept)) // N_STRETCHES
    if longest * blocks.size < MIN_STRETCH:
        return [0]

    def dominates(stretch: int) -> bool:
        slow = block_sums(white[..., : white.shape[2] // stretch * stretch], stretch) / stretch
        slow -= slow.mean(axis=2, keepdims=True)
        return bool(np.linalg.eigvalsh(slow @ adjoint(slow)).max() > DOMINANT * slow.shape[2])

    white = whitening @ (blocks.means if kept.all() else blocks.means[..., kept])
    finer = [stretch for stretch in FINER if 2 * stretch < longest]
    if dominates(longest):
        return [longest, *finer]
    return [0, *filter(dominates, finer)] if dominates(FINER[-2]) else [0]


def trend(blocks: Blocks, kept: Array, stretch: int) -> Trend | None:
    """The least-squares cubic spline through the `kept` blocks, with a knot every `stretch`."""
    if stretch == 0:
        return None
    times, means = blocks.centres[kept], blocks.means[..., kept]
    if stretch == 1:
        return Trend(times, means)
    knots = times[np.linspace(0, len(times) - 1, len(times) // stretch + 1).astype(int)]
    return Trend(times, make_lsq_spline(times, means, np.pad(knots, 3, "edge"), axis=2)(times))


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
    gain = np.linalg.pinv(spare @ covariance @ adjoint(spare), rtol=1e-10, hermitian=True)
    return unmixing - unmixing @ covariance @ adjoint(spare) @ gain @ spare
