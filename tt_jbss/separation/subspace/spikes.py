"""Tell isolated spikes from a signal's own peaks."""

import numpy as np

from ...core.backend import Array, Tensor, compiled, cond, namespace
from ..cumulants.moments import power
from ..data.pieces import true_runs
from ..data.signals import Signals

HEIGHT = 200  # a spike's least squared norm, in whitened units: 14 deviations
HEIGHT_PER_ROW = 4
CONTRAST = 25  # its least ratio to the energy around it
REACH = (4, 6, 9, 13, 18, 24)  # where that energy is taken, in samples to either side
LEFTOVER = 30  # the energy that the other sources may have beside one source's peak
ECHO = 16  # the least energy of that peak in another dataset


def find_spikes(whitened: Signals, ranks: Array) -> Array:
    """Flag the samples at which any dataset has a spike."""
    return whitened.sweep(_any_spike, ranks[:, None].astype(float), joined=1)[0]


def count_spikes(flagged: Array, directions: Array) -> int:
    """How many of the (M, rows, n) samples that `find_spikes` flagged are clearly no source's peak.

    `directions` are the (M, R, rows) unit vectors of the sources.
    """
    return int((~_is_own_peak(flagged, directions, 0.75)).sum())


def spike_samples(whitened: Signals, ranks: Array, directions: Array) -> list[Array]:
    """For each dataset, the samples that hold a spike."""
    flags = find_spikes(whitened, ranks)
    samples = np.flatnonzero(flags)
    if len(samples) == 0:
        return [samples] * len(ranks)
    flagged = whitened.select(true_runs(flags)).read()
    spiked = (power(flagged).sum(axis=1) > HEIGHT) & ~_is_own_peak(flagged, directions, 0.99)
    return [samples[own] for own in spiked]


def _is_spike(energy: Tensor, n_rows: Tensor) -> Tensor:
    """Flag the (..., samples) whitened energies that are huge, and far above their neighbours'.

    A peak of speech or of a heartbeat has loud neighbours, and passes.
    """
    xp, reach, n = namespace(energy), REACH[-1], energy.shape[-1]
    if n < 2 * reach:
        return energy < 0
    height = HEIGHT + HEIGHT_PER_ROW * n_rows
    # Capped, so that a spike cannot vouch for another.
    capped = xp.minimum(energy, 2 * height)
    ends = capped[..., reach : 2 * reach], capped[..., -2 * reach : -reach]
    padded = xp.concat([ends[0], capped, ends[1]], axis=-1)
    around = sum(padded[..., reach + lag :][..., :n] for r in REACH for lag in (-r, r))
    return (energy > height) & (energy * (2 * len(REACH)) > CONTRAST * around)


@compiled
def _any_spike(x: Tensor, n_rows: Tensor) -> tuple[Tensor]:
    xp, energy = namespace(x), sum(power(x[:, row]) for row in range(x.shape[1]))
    tall = xp.any(energy > HEIGHT, axis=0)
    return (cond(xp.any(tall), lambda: xp.any(_is_spike(energy, n_rows), axis=0), lambda: tall),)


def _is_own_peak(flagged: Array, directions: Array, share: float) -> Array:
    """Flag the samples at which one source holds this `share` in every dataset, and two hear it."""
    along, (m, rows, _) = power(directions @ flagged), flagged.shape
    needed = share * power(flagged).sum(axis=1, keepdims=True) - (LEFTOVER + HEIGHT_PER_ROW * rows)
    n_hearing = (along > ECHO + 0.01 * along.sum(axis=0)).sum(axis=0)
    return ((along > needed).all(axis=0) & (n_hearing >= min(2, m))).any(axis=0)
