"""What is taken out of the recordings for a fit: their drift, and bands that hold tones.

Both filters act alike on all channels of all datasets, so the mixing matrices stay as they are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.backend import Array


@dataclass(frozen=True)
class Trend:
    """A broken line for each channel, which goes on straight beyond its ends."""

    times: Array
    """Ascending, in samples of the recordings."""
    values: Array
    """(M, channels, times)."""

    def around(self, runs: Array) -> Self:
        """Just the part that these samples need."""
        first, last = np.searchsorted(self.times, [runs[0, 0], runs[-1, 1]])
        near = slice(max(first - 2, 0), last + 2)
        return type(self)(self.times[near], self.values[..., near])

    def at(self, times: Array) -> Array:
        right = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        share = (times - self.times[right - 1]) / (self.times[right] - self.times[right - 1])
        before, after = (np.take(self.values, k, axis=-1) for k in (right - 1, right))
        return before + (after - before) * share


def passband(notches: Array, n_samples: int) -> Array:
    """1 for each bin of a real FFT outside the (low, high) `notches`, in cycles per sample."""
    frequencies, (low, high) = np.fft.rfftfreq(n_samples)[:, None], notches.T
    return 1.0 - ((low <= frequencies) & (frequencies <= high)).any(axis=1)
