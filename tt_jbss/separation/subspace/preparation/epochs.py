"""Recordings that are epochs laid end to end.

Each epoch has a drift of its own, which starts and ends at the same samples in all datasets. With
enough channels, unrelated datasets can match those drifts closely. So folds and surrogates must
keep epochs whole, and arrays, which do not say where their epochs end, show it by their jumps.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from ....core.backend import Array, adjoint
from ....core.linalg import abs_squared
from ...algebra import JITTER, NEGLIGIBLE, inverse_cholesky
from ...data.signals import EXCERPT, Signals

PROBE_SAMPLES = 512  # that show whether the signals are white
WHITE_STEP_RATIO = 1.9  # squared steps over squares; white signals have 2, and no drift
N_DATASETS = 4  # that are searched for jumps
MIN_EPOCH = 32  # samples, so that a jump has enough ordinary steps to stand out of
ORDER = 3  # differences of this order show a kink in a smooth signal
DEVIATIONS = 6.0  # how far the jumps must stand out of the other steps
REPEATED = 0.9  # the share of their squares that equal jumps have in common
MIN_JUMP_RATIO = 1.5  # and their least size in squares, for a difference that matters


def epoch_breaks(whitened: Signals) -> Array:
    """The samples at which an epoch starts, if the signals jump at a period that divides them."""
    total = whitened.arrays[0].shape[1]
    if len(whitened.breaks) or total < 2 * MIN_EPOCH:
        return whitened.breaks
    whitened = whitened.subset([*range(min(len(whitened.arrays), N_DATASETS))])
    start = replace(whitened, runs=np.array([[0, min(total, EXCERPT // 2)]]), trend=None)
    probe = start.select(np.array([[0, min(total, PROBE_SAMPLES)]])).read()
    if abs_squared(np.diff(probe)).sum() > WHITE_STEP_RATIO * abs_squared(probe).sum():
        return whitened.breaks
    x = _with_white_steps(np.nan_to_num(start.read(), posinf=0, neginf=0))
    lengths = np.arange(MIN_EPOCH, min(start.n_samples - ORDER, total // 2) + 1)
    candidates = [(DEVIATIONS, 0)]
    for order in (1, ORDER):
        sizes = np.log(abs_squared(np.diff(x, order)).sum(axis=(0, 1)) + NEGLIGIBLE)
        sizes -= uniform_filter1d(sizes, MIN_EPOCH)
        for length in lengths[total % lengths == 0].tolist():
            jumps = np.sort(sizes[length - 1 - order // 2 :: length])
            least = jumps[len(jumps) // 4]
            if least > np.log(MIN_JUMP_RATIO):
                candidates.append((least * np.sqrt(len(jumps)) / sizes.std(), length))
    length = max(candidates)[1]
    if length == 0 or _are_equal(np.diff(x)[..., length - 1 :: length]):
        return whitened.breaks
    return np.arange(length, total, length)


def _with_white_steps(x: Array) -> Array:
    """(M, rows, T) signals, so transformed that no noisy direction hides a quiet one's jumps."""
    steps = np.diff(x)
    covariances = steps @ adjoint(steps) / steps.shape[2]
    loading = JITTER * (1 + abs(covariances).max())
    return inverse_cholesky(covariances + loading * np.eye(x.shape[1])) @ x


def _are_equal(jumps: Array) -> bool:
    """Whether several (M, rows, jumps) are all alike, as those of a waveform that repeats."""
    common = abs_squared(np.median(jumps.real, axis=2)).sum()
    return jumps.shape[2] > 2 and bool(
        common > REPEATED * np.median(abs_squared(jumps).sum((0, 1)))
    )
