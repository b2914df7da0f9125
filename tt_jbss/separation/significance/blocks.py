"""The blocks of samples whose signs are flipped.

The test assumes that the blocks of a dataset are independent, and as likely to have one sign as
the other (Winkler et al., 2014). Epochs are blocks as they are. Other signals are cut into blocks
that are long beside their autocorrelation, and that fade in and out.

If a brief signal, such as an evoked response, gives too few, it is cut along frequency instead. The
cosine coefficients of a stationary signal are nearly independent however slow it is, which is also
the ground of phase randomization. A block is then a comb: every n-th coefficient.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from ...core.backend import Array
from ...core.linalg import abs_squared
from ..algebra import NEGLIGIBLE
from ..data.signals import Signals

BLOCK_MEMORIES = 8
"""A block is this many times as long as the signals' memory, if there are samples enough."""

SHORTEST_WANTED = 24
"""Samples. Even in white signals, blocks are no shorter unless there must be more of them."""

MIN_FREE_SIGNS = 16
"""So many signs must matter, or surrogates would often repeat the data."""

CUT_FREE_SIGNS = 32
"""Blocks that are cut from a longer whole need more, since a response may lie in just some."""

MIN_BLOCK = 4
"""Samples. The mean and the slope take two."""

EPOCH_FADE = 8
"""Filters ring at the ends. One part in so many fades at each, or is cut off both together."""

FORGOTTEN = 0.1
"""The memory ends where the envelope of the squared autocorrelation first falls below this."""

MAX_BLOCK = 2**13
"""Samples. Slower activity than this is drift, which each block loses with its mean and slope."""

MIN_GROUPS = 3
MAX_GROUPS = 24
"""Blocks take turns to join a group that has one sign."""

GROUP_ENTRIES = 2**21
"""Between those limits, the covariances of all groups hold about so many numbers."""

SPECTRUM_SAMPLES = 2**12
SPECTRUM_DATASETS = 8
"""So many samples of so many datasets show their memory."""


@dataclass(frozen=True)
class Blocks:
    """Signals that consist of whole blocks."""

    signals: Signals
    length: int
    are_trials: bool = False
    """Whether they are whole epochs."""
    n_combs: int = 1
    """So many blocks in a row are the combs of one stretch of time."""
    fade: int = 0
    """The samples at each end that fade out, so that neighbours have next to nothing in common."""

    @property
    def count(self) -> int:
        return self.signals.n_samples // self.length

    @property
    def stretch(self) -> int:
        """The samples that are transformed together."""
        return self.n_combs * self.length

    def spread(self, n_samples: int) -> "Blocks":
        """Blocks from all over the signals, with about `n_samples`, but one for each group."""
        wanted = max(n_samples // self.length, MAX_GROUPS)
        if 2 * wanted > self.count or self.n_combs > 1:
            return self
        starts = np.linspace(0, self.count - 1, wanted).astype(int) * self.length
        return replace(self, signals=self.signals.select(starts[:, None] + [0, self.length]))

    def taper(self) -> Array:
        """A window that rises and falls as a sine."""
        from_start = np.arange(1, self.stretch + 1)
        depth = np.minimum(from_start, from_start[::-1]) / (self.fade + 1)
        return np.sin(np.pi / 2 * np.minimum(depth, 1), dtype=np.float32)

    def describe(self, are_averages: bool) -> str:
        if self.are_trials and are_averages:
            return f"{self.count} partial averages"
        if self.are_trials:
            return f"{self.count} epochs"
        if self.n_combs > 1:
            return f"{self.count} combs of {self.length} cosine coefficients"
        return f"{self.count} blocks of {self.length} samples"


def min_blocks(n_datasets: int, n_free_signs: int = MIN_FREE_SIGNS) -> int:
    """The blocks that give `n_free_signs`. To flip a whole dataset or block changes nothing."""
    return 1 + math.ceil(n_free_signs / max(n_datasets - 1, 1))


def n_groups(n_blocks: int, n_datasets: int, n_rows: int) -> int:
    """How many groups the blocks form, for `n_rows` in all datasets together."""
    affordable = int(np.clip(GROUP_ENTRIES // n_rows**2, MIN_GROUPS, MAX_GROUPS))
    return min(max(affordable, min_blocks(n_datasets, CUT_FREE_SIGNS)), n_blocks)


def blocks_of(signals: Signals, memory: float, *, brief: int = 0) -> Blocks:
    """The epochs of `signals` if they are enough, or else parts of each or of the whole.

    The parts are long beside the `memory`, in samples, as far as enough of them fit. Where they do
    not fit and the stretch has under `brief` samples, its slow waves are no drift, and shorter
    parts would lose them. It is then divided into combs.
    """
    n_datasets = len(signals.arrays)
    stretches = whole_epochs(signals) or Blocks(signals, signals.n_samples)
    if stretches.count >= min_blocks(n_datasets):
        return stretches
    needed = math.ceil(min_blocks(n_datasets, CUT_FREE_SIGNS) / stretches.count)
    if stretches.length < min(brief, needed * BLOCK_MEMORIES * memory):
        return _as_combs(stretches, needed)
    wanted = int(np.clip(BLOCK_MEMORIES * memory, SHORTEST_WANTED, MAX_BLOCK))
    n_parts = max(stretches.length // wanted, min(needed, stretches.length // MIN_BLOCK), 1)
    length = stretches.length // n_parts
    fade = int(np.clip(BLOCK_MEMORIES * (memory - 1) / 2, 0, length // 2))
    return Blocks(_middles(stretches, n_parts * length), length, fade=fade)


def _as_combs(stretches: Blocks, wanted: int) -> Blocks:
    """Blocks that the cosine transform of each of the `stretches` will fill, `wanted` for each.

    Filters ring at the ends, which are left out since a taper would tie the combs together.
    """
    inner = stretches.length - stretches.length // EPOCH_FADE
    n_combs = max(min(wanted, inner // MIN_BLOCK), 1)
    length = inner // n_combs
    return Blocks(_middles(stretches, n_combs * length), length, n_combs=n_combs)


def _middles(stretches: Blocks, length: int) -> Signals:
    """So many samples from the middle of each of the `stretches`."""
    starts = np.arange(stretches.count) * stretches.length + (stretches.length - length) // 2
    return _cut(stretches.signals, starts, length)


def whole_epochs(signals: Signals) -> Blocks | None:
    """The epochs that have all their samples; None if there are none, or no epochs at all."""
    if len(signals.cuts) == 0:
        return None
    edges = np.array([0, *signals.cuts, signals.n_samples])
    lengths = np.diff(edges)
    length = int(lengths.max())
    is_whole = lengths == length
    if 2 * is_whole.sum() < len(lengths):
        return None
    whole = _cut(signals, edges[:-1][is_whole], length)
    return Blocks(whole, length, are_trials=True, fade=length // EPOCH_FADE)


def memory(sample: Signals) -> float:
    """How many samples count as one in a correlation, by Bartlett's formula, for the slowest row.

    That is the sum of the squared autocorrelation, up to the lag at which its envelope has died
    away. A square is the product of two datasets' estimates, so that their errors do not add up.
    """
    some = sample.subset([*range(min(len(sample.arrays), SPECTRUM_DATASETS))])
    rows = some.select(np.array([[0, min(some.n_samples, SPECTRUM_SAMPLES)]])).read_single().real
    rows = rows - rows.mean(axis=2, keepdims=True)
    n_datasets, _, n_samples = rows.shape
    spectra = abs_squared(scipy.fft.rfft(rows, scipy.fft.next_fast_len(n_samples, real=True)))
    spectra /= spectra.sum(axis=2, keepdims=True) + np.finfo(np.float32).tiny
    analytic = scipy.fft.ifft(spectra, scipy.fft.next_fast_len(n_samples))[..., : n_samples // 2]

    def squares(x: Array) -> Array:
        products = abs_squared(x.sum(axis=0)) - abs_squared(x).sum(axis=0)
        return products / (products[:, :1] + NEGLIGIBLE)

    is_remembered = np.cumprod(squares(analytic) > FORGOTTEN, axis=1)
    return max(float(2 * (squares(analytic.real) * is_remembered).sum(axis=1).max() - 1), 1)


def _cut(signals: Signals, starts: Array, length: int) -> Signals:
    """The stretches of this `length` from each of `starts`."""
    if len(starts) * length == signals.n_samples:
        return signals
    return replace(signals.select(starts[:, None] + [0, length]), breaks=np.empty(0, int))
