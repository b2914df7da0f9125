"""The Wiener filter, sharing, and sources that cannot be told apart."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tt_jbss import JBSS, datasets, metrics


def test_the_wiener_filter_beats_the_inverse_in_noise(talkers):
    recordings, _, sources = talkers(3, 3, 0, snr=10, seconds=5)
    model = JBSS(3, random_state=0).fit(recordings)
    plain, filtered = (
        metrics.matched_correlations(model.transform(recordings, wiener=wiener), sources).mean()
        for wiener in (False, True)
    )
    assert 1 - filtered < 0.5 * (1 - plain)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_inseparable_sources_are_reported(memory):
    rng = np.random.default_rng(0)
    gaussian = rng.standard_normal((2, 10_000)) + rng.standard_normal((4, 2, 10_000))
    laplace = datasets.separation_problem("laplace", 4, 2, random_state=0).sources
    sources = np.concatenate([lfilter([1], [1, -memory], gaussian), laplace], axis=1)
    recordings = datasets.mix(list(sources), random_state=0).recordings
    with pytest.warns(UserWarning, match="cannot tell apart"):
        model = JBSS(random_state=0).fit(recordings)
    (group,) = model.ambiguous_
    correlations = abs(np.corrcoef(model.transform(recordings)[0], sources[0, 2:])[:4, 4:])
    assert set(group) == set(range(4)) - set(correlations.argmax(axis=0))
    scores = model.reliability(recordings)
    assert scores[list(group)].max() < 0.98 and np.delete(scores, group).min() > 0.995


def test_sharing_shows_the_dataset_that_lacks_a_source():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(3, 20_000)) + 0.5 * rng.standard_normal((4, 3, 20_000))
    sources[2, 1] = rng.laplace(size=20_000)
    recordings = datasets.mix(list(sources), random_state=0).recordings
    model = JBSS(random_state=0).fit(recordings)
    assert np.argwhere(model.sharing_ < 0.8).tolist() == [[2, 2]] and model.sharing_[2, 2] < 0.05
    assert metrics.matched_correlations(model.transform(recordings), sources).min() > 0.99
