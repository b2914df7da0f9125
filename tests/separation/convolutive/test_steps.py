"""The steps that separate the bins, put them in one order and count the talkers."""

from types import SimpleNamespace

import numpy as np
import pytest

from tt_jbss.separation.convolutive import alignment, counting, iva


def test_steering_lowers_its_objective(normal):
    roots, filters = normal(3, 3, 5, 10), normal(3, 3, 10, seed=1)
    covariances, costs = np.einsum("nikf,njkf->nijf", roots, roots.conj()), []
    for _ in range(5):
        powers = np.einsum("nif,nijf,njf->f", filters, covariances, filters.conj()).real
        costs.append(powers - 2 * np.linalg.slogdet(np.moveaxis(filters, -1, 0))[1])
        filters = iva.steered(filters, covariances)
    assert (np.diff(costs, axis=0) < 1e-9).all()


@pytest.mark.parametrize("n", [2, 3, 6])
def test_scattered_bins_and_swapped_ranges_are_aligned(n):
    """The activity drifts with frequency, so that the two ends of the spectrum are unrelated."""
    rng, turn = np.random.default_rng(n), np.linspace(0, np.pi / 2, 384)[:, None, None]
    low, high = rng.standard_normal((2, n, 80))
    powers = np.exp(2 * (np.cos(turn) * low + np.sin(turn) * high) + rng.normal(size=(384, n, 80)))
    shuffle = np.tile(np.arange(n), (384, 1))
    shuffle[200:] = shuffle[200:, ::-1]
    shuffle[::5] = rng.permuted(shuffle[::5], axis=1)
    bins = SimpleNamespace(spacing=20.0, reliability=lambda: np.ones(384))
    order = alignment.align(alignment.reordered(powers, shuffle), bins)
    assert len(np.unique(alignment.reordered(shuffle, order), axis=0)) == 1


def test_a_talker_whose_bands_went_to_two_outputs_counts_once():
    speech = np.random.default_rng(0).exponential(size=(4, 320))
    speech[3] *= 0.1
    assert counting.count_side_by_side(speech) == 4
    speech[2, 100:] = speech[3, :100] = 0
    assert counting.count_side_by_side(speech) == 3
    assert counting.count_side_by_side(0 * speech) == 1
