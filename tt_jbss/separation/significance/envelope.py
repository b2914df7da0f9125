"""Which rows of the datasets are loud and quiet together: a test of matched envelopes.

An envelope has no sign, so its deviations from its usual level are flipped. The statistic is the
mean correlation within the best group of one row from each dataset, which each surrogate searches
for anew.
"""

import numpy as np
import scipy.fft

from ...core.backend import Array
from ...core.chunks import spans
from ..algebra import NEGLIGIBLE
from ..data.signals import Signals
from .blocks import blocks_of, memory, n_groups
from .covariances import by_pair, grouped_products, plain_tiles, signed_sums
from .evidence import NO_EVIDENCE, Evidence, SignFlipTest

LEADING_DATASETS = 3
"""Each row of so many datasets may lead a group, since the first may lack the source."""

SURROGATE_SLICE = 2**23
"""Numbers that are held at once for the surrogates."""

FINALISTS = 8
"""The leaders whose groups are completed and scored."""


def count_envelopes(
    envelopes: Array, n_epochs: int, most: int, test: SignFlipTest
) -> tuple[Array, Evidence]:
    """The (M, candidates) rows that match, best first, and the evidence for each group.

    `envelopes` is (M, rows, T), with `n_epochs` of one length end to end.
    """
    n_datasets, rows, _ = envelopes.shape
    deviations, length = _deviations(envelopes, n_epochs)
    if deviations.size == 0:
        return np.empty((n_datasets, 0), int), NO_EVIDENCE
    deviations /= np.sqrt(np.vecdot(deviations, deviations) + NEGLIGIBLE)[..., None]
    count = n_groups(deviations.shape[2] // length, n_datasets, n_datasets * rows)
    pairs = by_pair(grouped_products(deviations, length, count), n_datasets)
    pairs[np.diag_indices(n_datasets)] = 0
    slice_length = max(SURROGATE_SLICE // (n_datasets * rows) ** 2, 1)

    def statistics(signs: Array) -> Array:
        parts = (signs[span] for span in spans(len(signs), slice_length))
        best = [_best_group(signed_sums(pairs, part))[0] for part in parts]
        return np.concatenate(best)[:, None]

    observed, groups = _best_groups(pairs.sum(axis=2).swapaxes(1, 2).copy(), most)
    null = test.null(observed[:1], statistics, (count, n_datasets))
    return groups, test.evidence(observed[:, None], null)


def _deviations(envelopes: Array, n_epochs: int) -> tuple[Array, int]:
    """What is flipped, as blocks end to end, and their length.

    Loudness may follow the same course in every epoch, as it does after a baseline correction.
    So the blocks of epochs are cosine contrasts between them, but for the mean and the trend.
    """
    n_datasets, rows, n_samples = envelopes.shape
    if n_epochs > 1:
        by_epoch = envelopes.reshape(n_datasets, rows, n_epochs, -1)
        contrasts = scipy.fft.dct(by_epoch, axis=2, norm="ortho")[:, :, 2:]
        return contrasts.reshape(n_datasets, rows, -1), n_samples // n_epochs
    signals = Signals.of(envelopes)
    blocks = blocks_of(signals, memory(signals))
    return plain_tiles(blocks), blocks.length


def _best_groups(links: Array, count: int) -> tuple[Array, Array]:
    """The correlations and the (M, count) rows of the best groups that have no row in common."""
    datasets, correlations, groups = np.arange(len(links)), [], []
    for _ in range(count):
        (correlation,), (group,) = _best_group(links[None])
        correlations.append(correlation)
        groups.append(group)
        links[datasets, group] = links[:, :, datasets, group] = -1
    return np.minimum.accumulate(correlations), np.transpose(groups)


def _best_group(links: Array) -> tuple[Array, Array]:
    """In each set of (S, M, rows, M, rows) links, the rows that correlate most, and their mean.

    A leader takes its best partner in every other dataset. Then each dataset turns to its row
    that correlates most with that group.
    """
    n_sets, n_datasets, rows = links.shape[:3]
    sets, datasets = np.arange(n_sets)[:, None, None], np.arange(n_datasets)
    leaders = links[:, :LEADING_DATASETS].reshape(n_sets, -1, n_datasets, rows)
    own_row = np.eye(leaders.shape[1], n_datasets * rows, dtype=links.dtype)
    pulls = leaders + 2 * own_row.reshape(leaders.shape[1:])
    finalists = np.argsort(-pulls.max(axis=3).sum(axis=2))[:, :FINALISTS]
    pulls = pulls[sets[..., 0], finalists]
    for _ in range(2):
        groups = pulls.argmax(axis=3)
        pulls = links[sets, datasets, groups].sum(axis=2)
    totals = np.take_along_axis(pulls, groups[..., None], axis=3).sum(axis=(2, 3))
    best = groups[np.arange(n_sets), totals.argmax(axis=1)]
    return totals.max(axis=1) / (n_datasets * (n_datasets - 1)), best
