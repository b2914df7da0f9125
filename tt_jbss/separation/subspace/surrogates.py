"""A test of the whole group against surrogates, in which the datasets are shifted apart in time.

A circular shift keeps all that a dataset has by itself, such as its spectrum, its bursts and its
artefacts, and destroys what it shares. A statistic is computed alike on the recordings and on each
surrogate, and compared by Student's t. Surrogates are drawn until the answer is clear.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import stdtr, stdtrit

from ...core.backend import Array, Tensor, astype, compiled, is_complex, namespace
from ..algebra import NEGLIGIBLE, n_leading
from ..cumulants.moments import products
from ..data.signals import Signals
from .cca import links_of

ROUND, MAX_SURROGATES = 4, 24  # each costs a covariance, so a clear case gets only a round or two
# The levels are nominal: real recordings have heavier tails than Student's, most of all under
# shifts, which have a seam. Both aim at false alarms in about 1% of sets of unrelated EEG.
ALPHA_SHIFTS, ALPHA_FLIPS = 2e-5, 5e-3
# A shift puts a seam in slow waves. Where there are few of them, and so chance correlations are
# high, that lowers a surrogate's statistic by up to this share times the correlation.
SEAM = 0.3
DOUBT = 1.1  # over the root of their number: how far further surrogates may raise a strength
MAX_BLOCK = 2**14  # longer signals are shifted block by block, in one pass
SEGMENT, MAX_SEGMENTS = 500, 4  # the least length and most in a block, since each adds a seam
MIN_SIGNS = 24  # free signs in a surrogate of epochs, so that surrogates seldom repeat each other
LEAST_BITS = 8  # a test among fewer than 2 ** this cases cannot reach its level
MISALIGNED = 1.5  # how much a shift may lower the chance links of a few epochs
MAX_ENTRIES = 2**26  # in the covariances of the groups of epochs that are flipped together
SPREAD = 0.5  # of a segment: longer shifts put the seam where it spoils a steady rhythm
MARGIN = 0.25  # of the mean distance between two datasets' shifts, which never come nearer


class Evidence(NamedTuple):
    """The case for each candidate source: those that were counted, then some that were not.

    Examples
    --------
    >>> from tt_jbss import JBSS, datasets
    >>> x = datasets.separation_problem("shared", 3, 2, n_channels=4, snr=20, random_state=0)[0]
    >>> (JBSS(random_state=0).fit(x).evidence_.p_value < 1e-4).tolist()[:3]
    [True, True, False]
    """

    strength: Array
    """How far each stands above the surrogates, in their standard deviations."""
    threshold: Array
    """The strength that it needs. This is higher where a few surrogates sufficed."""
    p_value: Array
    """The chance of such a strength if nothing more is shared, by Student's t."""

    @property
    def n_sources(self) -> int:
        """How many candidates passed."""
        return n_leading(self.strength > self.threshold)

    def take(self, candidates: slice | Array) -> "Evidence":
        """The evidence for some of the candidates.

        Parameters
        ----------
        candidates : slice or array of int

        Returns
        -------
        Evidence
        """
        return Evidence(*(field[candidates] for field in self))


NO_EVIDENCE = Evidence(*np.empty((3, 0)))


def joined(*parts: Evidence) -> Evidence:
    return Evidence(*map(np.concatenate, zip(*parts, strict=True)))


def surrogates(signals: Signals, rng: np.random.Generator) -> tuple[Iterator[Array], ...]:
    """Endless rounds of (surrogates, D * rows, D * rows) links: lenient ones, and strict ones.

    One shift leaves a steady rhythm shared, such as two people's pulse, and so counts it as chance.
    In the lenient surrogates each of a few segments has shifts of its own.
    Epochs are not shifted, which would misalign their ends, but flipped in sign. Where they are
    too few for many combinations of signs, the lenient surrogates flip parts of them.
    """
    if len(signals.cuts):
        m, n_cuts = len(signals.arrays), len(signals.cuts)
        whole, parts = _flipped(signals, rng, 1), math.ceil(MIN_SIGNS / ((m - 1) * (n_cuts + 1)))
        lenient = _flipped(signals, rng, parts) if parts > 1 else whole
        if (m - 1) * n_cuts < LEAST_BITS:  # the recordings are one of too few cases to stand out
            whole = itertools.repeat(np.stack([links_of(signals.covariance, m)] * ROUND))
        return lenient, whole
    return _shifted(signals, rng, MAX_SEGMENTS), _shifted(signals, rng, 1)


def envelope_surrogates(envelopes: Signals, rng: np.random.Generator) -> Iterator[Array]:
    """Likewise for envelopes, which have no sign to flip: epochs meet the wrong partners."""
    epochs, m = np.split(np.arange(envelopes.n_samples), envelopes.cuts), len(envelopes.arrays)
    if (m - 1) * math.lgamma(len(epochs) + 1) < LEAST_BITS * math.log(2):  # too few orders
        scale = MISALIGNED if len(epochs) > 1 else 1
        yield from (scale * links for links in _shifted(envelopes, rng, 1))
    while True:
        orders = [rng.permutation(len(epochs)) for _ in range(ROUND * m)]
        index = np.array([np.concatenate([epochs[k] for k in order]) for order in orders])
        yield _reordered(envelopes, index.reshape(ROUND, m, -1))


def _shifted(signals: Signals, rng: np.random.Generator, max_segments: int) -> Iterator[Array]:
    m, n_blocks = len(signals.arrays), math.ceil(signals.n_samples / MAX_BLOCK)
    n_segments = min(max(signals.n_samples // SEGMENT, 1), max_segments)
    length = signals.n_samples // (n_blocks * n_segments)
    rolled = sliding_window_view(np.tile(np.arange(length), 2), length)
    while True:
        slots = rng.permuted(np.tile(np.arange(m), (ROUND, n_segments, 1)), axis=2)
        shifts = (slots + rng.uniform(MARGIN, 1 - MARGIN, slots.shape)).mT / m - 0.5
        index = rolled[(shifts * SPREAD * length).astype(int) % length]
        index += length * np.arange(n_segments)[:, None]
        yield _reordered(signals, index.reshape(ROUND, m, -1))


def _reordered(signals: Signals, index: Array) -> Array:
    """The links when each block of each dataset is read by a (sets, M, block) `index`."""
    (covariances,) = signals.average(_shifted_products, index, block=index.shape[2])
    return links_of(covariances, len(signals.arrays))


def _flipped(signals: Signals, rng: np.random.Generator, parts: int) -> Iterator[Array]:
    m, edges = len(signals.arrays), np.array([0, *signals.cuts, signals.n_samples])
    edges = np.interp(np.arange(parts * (len(edges) - 1) + 1) / parts, np.arange(len(edges)), edges)
    runs = np.stack([edges[:-1], edges[1:]], axis=1).astype(int)
    runs = runs[runs[:, 1] > runs[:, 0]]
    n_groups = min(len(runs), MIN_SIGNS, max(MAX_ENTRIES // signals.covariance.size, ROUND))
    groups = [signals.select(runs[k::n_groups]) for k in range(n_groups)]
    sums = np.stack([group.covariance * (group.n_samples / signals.n_samples) for group in groups])
    d, rows = sums.shape[1:3]
    by_pair = sums.transpose(1, 3, 0, 2, 4).reshape(d, d, n_groups, -1)
    while True:
        signs = np.tile(rng.choice([-1.0, 1.0], (ROUND, n_groups, m)), d // m)
        flipped = (signs[..., None] * signs[..., None, :]).transpose(2, 3, 0, 1) @ by_pair
        flipped = flipped.reshape(d, d, ROUND, rows, rows).transpose(2, 0, 3, 1, 4)
        yield links_of(flipped, m)


def compare(observed: Array, rounds: Iterator[Array], *, are_flips: bool = False) -> Evidence:
    """Test the `observed` statistics of some candidates, in order, up to the first that fails.

    Each of `rounds` has those of a few surrogates: (surrogates, candidates or 1).
    """
    drawn, (alpha, seam) = [], (ALPHA_FLIPS, 0) if are_flips else (ALPHA_SHIFTS, SEAM)
    in_the_end = -stdtrit(MAX_SURROGATES - 1, alpha) * np.sqrt(1 + 1 / MAX_SURROGATES)
    for statistics in rounds:
        drawn.append(statistics)
        null = np.concatenate(drawn)
        n, spread = len(null), np.sqrt(1 + 1 / len(null))
        mean = null.mean(axis=0)
        # A few surrogates can agree closely by luck.
        deviation = np.maximum(null.std(axis=0, ddof=1), abs(mean) / n**2 + NEGLIGIBLE)
        strength = (observed - mean * (1 + seam * np.tanh(mean))) / deviation
        needed = -stdtrit(n - 1, alpha) * spread
        threshold = np.where(strength > in_the_end, needed, in_the_end)
        evidence = Evidence(strength, threshold, stdtr(n - 1, -strength / spread))
        hopeless = in_the_end * (1 - DOUBT / np.sqrt(n))
        # A source that has only just passed gets further surrogates, for a p-value that tells.
        is_clear = (evidence.p_value[: evidence.n_sources] <= ALPHA_SHIFTS).all()
        next_fails = (strength[evidence.n_sources :][:1] < hopeless).all()
        if n >= MAX_SURROGATES or (is_clear and next_fails):
            break
    return evidence


def fisher(correlations: Array) -> Array:
    """Fisher's z, which spreads the correlations near 1 apart."""
    return np.arctanh(correlations.clip(NEGLIGIBLE - 1, 1 - NEGLIGIBLE))


@compiled
def _shifted_products(x: Tensor, index: Tensor, *, block: int) -> tuple[Tensor]:
    single = astype(x, np.complex64 if is_complex(x) else np.float32)  # ample for what chance gives
    xp, m = namespace(x), x.shape[0]
    blocks = single.reshape(m, -1, block)

    def shifted(k: int) -> Tensor:
        parts = [xp.take(blocks[d], index[k, d], axis=1) for d in range(m)]
        return xp.stack(parts).reshape(x.shape)

    return (xp.stack([products(shifted(k))[0] for k in range(index.shape[0])]),)
