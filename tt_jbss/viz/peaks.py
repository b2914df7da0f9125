"""Values as the plots and the report both show them. This loads no matplotlib."""

import numpy as np

from ..core.backend import Array


def over_peak(values: Array, axis: int | None = None) -> Array:
    """`values` over their largest magnitude along `axis`. Zeros stay zeros."""
    peaks = abs(values).max(axis=axis, keepdims=True)
    return values / np.where(peaks > 0, peaks, 1)


def envelope(signals: Array, bins: int) -> tuple[Array, Array, Array]:
    """Each bin's first sample, and each signal's least and greatest value in it, NaN apart."""
    starts = np.arange(bins) * signals.shape[-1] // bins
    return starts, np.fmin.reduceat(signals, starts, -1), np.fmax.reduceat(signals, starts, -1)
