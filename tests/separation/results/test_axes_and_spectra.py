"""What decides the rotation within the shared subspace."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tt_jbss import JBSS, metrics

pytestmark = pytest.mark.filterwarnings("ignore:With n_sources")


@pytest.mark.parametrize("seed", range(3))
def test_smooth_averages_keep_their_most_shared_axis_first(data, seed):
    fit, unseen = np.load(data / "erp" / "averages.npz").values()
    model = JBSS(4, random_state=seed).fit(fit)
    firsts = [y[0] for y in model.transform(unseen)]
    assert model.method_ == "cca" and np.corrcoef(firsts)[np.triu_indices(15, 1)].mean() > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_gaussian_sources_are_told_apart_by_their_spectra(seed):
    rng = np.random.default_rng(seed)
    parts = np.array([lfilter([1], [1, -p], rng.normal(size=(4, 5000))) for p in (0.9, 0.4, -0.4)])
    sources = list((parts[:, :1] + parts[:, 1:]).swapaxes(0, 1))
    x = rng.normal(size=(3, 3, 3)) @ sources
    model = JBSS(random_state=0).fit(x)
    assert model.ambiguous_ == []
    assert metrics.matched_correlations(model.transform(x), sources).min() > 0.99


@pytest.mark.parametrize("seed", range(12))
def test_a_brief_event_in_a_long_recording(seed):
    rng, n = np.random.default_rng(seed), 120_000
    sources = rng.laplace(size=(3, n)) + 0.7 * rng.laplace(size=(3, 3, n))
    sources[:, 2] *= 3 * (abs(np.arange(n) - rng.integers(1000, n - 1000)) < 300)
    found = JBSS(random_state=0).fit_transform(rng.normal(size=(3, 3, 3)) @ sources)
    assert metrics.matched_correlations(found, list(sources)).min() > 0.99


def test_a_likelihood_that_is_lost_after_a_poor_start_begins_again():
    """With this draw, the cumulants give two sources the same column."""
    rng, n = np.random.default_rng(42), 200_000
    for _ in range(4):
        event = 3 * (abs(np.arange(n) - rng.integers(n // 4, 3 * n // 4)) < 400)
        sources = 0.8 * rng.laplace(size=(3, n)) + 0.6 * rng.laplace(size=(3, 3, n))
        rotations = np.linalg.qr(rng.normal(size=(3, 3, 3))).Q
        mixing = rotations @ (np.eye(3) + 0.25 * rng.normal(size=(3, 3, 3)))
    sources[:, 2] *= event
    found = JBSS(random_state=0).fit_transform(mixing @ sources)
    assert metrics.matched_correlations(found, list(sources)).min() > 0.99


def test_wide_recordings_give_what_their_sources_are():
    """Above 512 channels in all, the covariance between datasets is taken late and in parts."""
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(2, 9000))
    x = rng.normal(size=(9, 60, 2)) @ sources + rng.normal(size=(9, 60, 9000)) + 100
    found = JBSS(random_state=0).fit_transform(x)
    assert metrics.matched_correlations(found, [sources] * 9).min() > 0.98
    np.testing.assert_allclose(np.var(found, axis=2), 1)


def test_a_slow_shared_source_is_not_taken_for_drift():
    """With a trend removed, the slowest source would leak into the next unseen."""
    rng = np.random.default_rng(0)
    for _ in range(6):
        parts = np.array([lfilter([1], [1, -p], rng.normal(size=(4, 5000))) for p in (0.95, 0.7)])
        sources = (parts[:, :1] + parts[:, 1:]).swapaxes(0, 1)
        found = JBSS(random_state=0).fit_transform(rng.normal(size=(3, 2, 2)) @ sources)
        np.testing.assert_allclose(np.var(found, axis=2), 1, atol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_source_whose_correlations_cancel_in_their_sum(seed):
    """No signs make all three correlations positive, so their sum passes over the first dataset."""
    rng = np.random.default_rng(seed)
    weak = [[1, -0.04, 0.04], [-0.04, 1, 0.2], [0.04, 0.2, 1]]
    patterns = np.array([weak, 0.4 * np.eye(3) + 0.6])
    sources = (np.linalg.cholesky(patterns) @ rng.laplace(size=(2, 3, 20_000))).swapaxes(0, 1)
    x = rng.normal(size=(3, 8, 8)) @ np.hstack([sources, rng.normal(size=(3, 6, 20_000))])
    found = JBSS(2, random_state=0).fit_transform(x)
    assert metrics.matched_correlations(found, list(sources)).min() > 0.9


def test_a_wide_group_with_one_dataset_of_fewer_channels_than_sources():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(3, 5000))
    x = [rng.normal(size=(n, 3)) @ sources + rng.normal(size=(n, 5000)) for n in [64] * 9 + [2]]
    found = JBSS(random_state=0).fit_transform(x)
    assert metrics.matched_correlations(found[:9], [sources] * 9).min() > 0.95
