"""Sources that share only their envelope: they are loud and quiet together, but uncorrelated.

Each dataset is separated by itself, by independent component analysis. The outputs' envelopes are
then matched across the datasets, and each match is tested against surrogates. No filter has seen
another dataset, so the surrogates need no new fit.
"""

import itertools
from dataclasses import replace

import numpy as np
from scipy.fft import dct
from scipy.ndimage import uniform_filter1d

from ...core.backend import Array, Tensor, adjoint
from ...core.linalg import abs_squared
from ..algebra import NEGLIGIBLE, polar
from ..data.signals import Signals
from .cca import links_of
from .preparation.blocks import block_sums
from .surrogates import Evidence, compare, envelope_surrogates, fisher

BLOCK, MIN_BLOCKS = 32, 64  # samples over which a slow envelope is measured
SLOW = 0.03  # the least correlation of neighbouring magnitudes in a slow signal
CHANCE = 3  # standard errors on top of that, since the largest of several rows is judged
MAX_STEPS, SETTLED = 12, 0.05  # only a start is needed; in radians
LEADING = 3  # datasets whose rows start a group: the first may lack the source
FLATTEST = 0.05  # less curvature than this is chance, as between two Gaussian outputs
ICA_SAMPLES, ICA_SAMPLES_PER_ROW = 4096, 256  # only a start is needed, and its cost is bounded
QUIET = 0.3  # the variance below which an envelope is taken for noise, as a share of its mean
TREND = 25  # blocks; slower changes of an envelope are few, and alike by chance


def modulated(signals: Signals, live: Array, rng: np.random.Generator) -> tuple[Array, Evidence]:
    """The (M, R, rows) filters of the candidates, best first, and the evidence for each.

    The (M, rows, T) signals are white in their (M, rows) `live` rows, and zero in the others.
    The last candidate is the first that does no better than some surrogates.
    """
    m, rows = live.shape
    block = int(np.clip(signals.n_samples // MIN_BLOCKS, 1, BLOCK))
    # No block may straddle two epochs: the jump in it would be an event that all datasets share.
    edges = np.array([0, *signals.cuts, signals.n_samples])
    block = min(block, int(np.median(np.diff(edges))))
    lengths = np.diff(edges) // block * block
    x = signals.select(np.stack([edges[:-1], edges[:-1] + lengths], axis=1)).read()
    x = x.astype(np.complex64 if np.iscomplexobj(x) else np.float32)
    start = x[..., : max(ICA_SAMPLES, ICA_SAMPLES_PER_ROW * rows)]
    rotation = _separating(start, block if _is_slow(abs_squared(start)) else 1)
    squares = abs_squared(rotation @ x)
    block = block if _is_slow(squares[..., :ICA_SAMPLES]) else 1
    logs = _envelopes(squares, block, detrend=block > 1 and len(lengths) == 1) * live[..., None]
    envelopes = replace(Signals.of(logs), breaks=lengths.cumsum() // block)

    rounds = envelope_surrogates(envelopes, rng)
    null = (fisher(_best_group(sets, m)[0])[:, None] for sets in rounds)
    links, first = links_of(envelopes.covariance, m), next(null)
    groups: list[Array] = []
    observed: list[float] = []
    most = np.sort(live.sum(axis=1))[-2]
    while len(groups) < most and (not groups or observed[-1] > first.max()):
        (correlation,), (group,) = _best_group(links[None], m)
        groups.append(group)
        observed.append(float(fisher(correlation)))
        taken = np.arange(m) * rows + group
        links[taken] = links[:, taken] = -1
    evidence = compare(np.array(observed), itertools.chain([first], null))
    filters = np.take_along_axis(rotation, np.transpose(groups)[..., None], axis=1)
    return filters * np.float64(1), evidence


def _envelopes(squares: Array, block: int, *, detrend: bool) -> Array:
    """The standardized logarithms of the variances in each block.

    Epochs are not to be detrended: each would leave a mark on neighbours that surrogates part.
    """
    if block > 1:
        squares = block_sums(squares, block) / block
    logs = np.log(squares + QUIET)
    if detrend:
        logs -= uniform_filter1d(logs, TREND, mode="wrap")
    logs -= logs.mean(axis=2, keepdims=True)
    logs /= np.sqrt(np.vecdot(logs, logs)[..., None] / logs.shape[2] + NEGLIGIBLE)
    return logs


def _is_slow(squares: Array) -> bool:
    """Whether the squares of neighbouring samples are related, so that blocks of them are."""
    centred = np.sqrt(squares)
    centred -= centred.mean(axis=2, keepdims=True)
    lagged = np.vecdot(centred[..., 1:], centred[..., :-1])
    memory = lagged / (np.vecdot(centred, centred) + NEGLIGIBLE)
    return bool(np.median(memory.max(axis=1)) > SLOW + CHANCE / np.sqrt(squares.shape[2]))


def _separating(x: Array, block: int) -> Array:
    """(M, rows, rows) rotations, by Newton steps on the likelihood of a time-frequency model.

    In a cosine transform of each block, an output's variance is its spectrum times its envelope.
    """
    m, rows, n_samples = x.shape
    x = x[..., : n_samples // block * block].reshape(m, rows, -1, block)
    shape, x = x.shape, (dct(x, norm="ortho") if block > 1 else x).reshape(m, rows, -1)
    rotation = np.tile(np.eye(rows, dtype=x.dtype), (m, 1, 1))
    for _ in range(MAX_STEPS):
        y = rotation @ x
        variances = squares = abs_squared(y)
        if block > 1:
            tiles = squares.reshape(shape)
            spectrum, envelope = tiles.mean(axis=2), tiles.mean(axis=3)
            variances = (spectrum[:, :, None] * envelope[..., None]).reshape(y.shape)
        gain = 1 / (variances + 2 * QUIET)
        weighted = gain * squares
        slope = gain * (1 - weighted * ((1 if np.iscomplexobj(x) else 2) / block))
        gradient = (y * gain) @ adjoint(y) / y.shape[2]
        curvature = (slope @ squares.mT - weighted.sum(axis=2, keepdims=True)) / y.shape[2]
        step = (adjoint(gradient) - gradient) / np.maximum(abs(curvature + curvature.mT), FLATTEST)
        rotation = polar(rotation + step @ rotation)
        if abs(step).max() < SETTLED:
            break
    return rotation


def _best_group(links: Array, m: int) -> tuple[Array, Array]:
    """In each set of links, the one row of each dataset that together correlate most, on average.

    Each row of a few datasets leads a group of its best partners, who then each turn to the group.
    """
    s, n, _ = links.shape
    rows, sets = n // m, np.arange(s)[:, None]
    starts, n_leaders = np.arange(m) * rows, min(m, LEADING) * rows
    pulls: Tensor = links[:, :n_leaders] + 2 * np.eye(n_leaders, n)
    for _ in range(2):
        groups = pulls.reshape(s, n_leaders, m, rows).argmax(axis=3)
        pulls = sum(links[sets, k] for k in np.moveaxis(groups + starts, 2, 0))
    totals = np.take_along_axis(pulls, groups + starts, axis=2).sum(axis=2)
    return totals.max(axis=1) / (m * (m - 1)), groups[np.arange(s), totals.argmax(axis=1)]
