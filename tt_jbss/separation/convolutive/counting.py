"""Count the talkers: separate as many outputs as there are components, and see which ones speak.

A spare output holds noise, which is steady, or late echoes, which are loud only when a talker is
louder. Speech is sparse, so even a quiet talker has moments at which they own a band. Eigenvalues
cannot tell this: a close pair of microphones hears its second talker far below the first's echo.

Spare outputs also let the alignment put some of a talker's frequencies into one output, and the
rest into another. Those two never speak in the same band, while two talkers do. So the count is the
size of the largest set of speaking outputs in which every pair shares bands.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter1d

from ...core.backend import Array
from . import iva
from .spectra.moments import BAND, ROUNDING, pooled
from .spectra.whitening import Bins

LOWEST_HERTZ = 100.0
HIGHEST_HERTZ = 4_000.0
"""Talkers are looked for between these."""

OWNED_SHARE = 0.8
RISE_OVER_QUIET = 10.0
QUIET_QUANTILE = 0.3
"""An output speaks in a band of a frame if it has that share of the power there, and that many
times the power at that quantile of its own frames."""

ECHO_SHARE = 0.5
ECHO_FRAMES = 5
"""It must also have that share of the other outputs' peak over so many frames around it."""

RANGES = 16
"""Speech is spread over many of these equal ranges of frequency, and a misaligned band is not."""

LEAST_SPEECH = 0.03
"""A talker speaks this much of what the main one does. One 10 dB below the rest is at the limit."""

LEAST_SHARED_SPEECH = 0.004
"""Of the main talker's speech, what two talkers must have in the same bands."""

SIZES = (5, 6, 8)
"""The components that are separated, in turn, until two are spare. Fewer are much faster."""


def count_talkers(whitened: Callable[[int], Bins]) -> int:
    """From 1 to the number of channels. `whitened` gives the bins with so many components."""
    for size in SIZES:
        bins = whitened(size).leading(size, HIGHEST_HERTZ)
        count = count_side_by_side(_speech(bins))
        if bins.size < size or count <= size - 2:
            break
    return count


def count_side_by_side(speech: Array) -> int:
    """The most talkers of whom all pairs share bands, from the (outputs, bands) `speech`."""
    ranges = np.array_split(np.minimum(speech[:, None], speech), RANGES, axis=-1)
    shared = np.sqrt([part.sum(axis=-1) for part in ranges]).sum(axis=0) ** 2
    shared /= shared.max() + ROUNDING
    speaking = np.flatnonzero(shared.diagonal() > LEAST_SPEECH)
    for count in range(len(speaking), 1, -1):
        for outputs in itertools.combinations(speaking, count):
            if shared[np.ix_(outputs, outputs)].min() > LEAST_SHARED_SPEECH:
                return count
    return 1


def _speech(bins: Bins) -> Array:
    """(outputs, bands): the sum of the amplitudes of the frames in which each output speaks."""
    powers = pooled(iva.separate(bins)[1].swapaxes(0, 1), BAND)
    total, quiet = powers.sum(axis=0), np.quantile(powers, QUIET_QUANTILE, axis=-1, keepdims=True)
    echoes = ECHO_SHARE * maximum_filter1d(total - powers, ECHO_FRAMES, axis=-1)
    least = np.maximum(np.maximum(OWNED_SHARE * total, RISE_OVER_QUIET * quiet), echoes)
    speech = np.sum((powers > least) * np.sqrt(total), axis=-1)
    return speech[:, int(LOWEST_HERTZ / bins.spacing / BAND) :]
