"""Artefacts leave the count and the filters as they are; peaks that are shared are sources."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from tt_jbss import JBSS, datasets, metrics

T = 12_000


def add(where, signal):
    def spoil(x, rng):
        x[where] += signal(rng, x[where].shape)

    return spoil


def pattern(rng, shape):
    return rng.normal(size=(*shape[:-1], 1))


def dying(x, rng):
    x[1, 2, 9000:] = x[1, 2, 9000]


ARTEFACTS = {
    "bump": add(np.s_[..., 3003:3103], lambda rng, s: 30 * pattern(rng, s) * np.hanning(100)),
    "settling": add(..., lambda rng, s: 500 * pattern(rng, s) * np.exp(-np.arange(T) / 40)),
    "burst": add(np.s_[2, :, 5000:5600], lambda rng, s: 20 * rng.normal(size=s)),
    "step": add(np.s_[1, 0, 7777:], lambda rng, s: 30),
    "bend": add(..., lambda rng, s: 20 * pattern(rng, s) * np.linspace(-1, 1, T) ** 2),
    "wander": add(..., lambda rng, s: 0.1 * rng.normal(size=s).cumsum(axis=-1)),
    "pops": add(..., lambda rng, s: 80 * (rng.random(s) < 1e-3)),
    "dying channel": dying,
}


@pytest.mark.parametrize("n_channels", [3, 7])
@pytest.mark.parametrize("name", ARTEFACTS)
def test_an_artefact_costs_little(name, n_channels):
    clean, _, sources = datasets.separation_problem(
        "laplace", 3, 3, T, n_channels=n_channels, snr=30, random_state=5
    )
    spoilt = np.array(clean)
    ARTEFACTS[name](spoilt, np.random.default_rng(1))
    ideal, found = (JBSS(random_state=0).fit(x).transform(clean) for x in (clean, spoilt))
    scores = [metrics.matched_correlations(y, sources).min() for y in (ideal, found)]
    assert scores[1] > scores[0] - 0.02


def test_a_long_burst_in_drifting_signals_costs_no_slow_source():
    rng = np.random.default_rng(0)
    source = gaussian_filter1d(rng.normal(size=40_000), 10)
    x = rng.normal(size=(4, 6, 1)) * source / source.std() + 2 * rng.normal(size=(4, 6, 40_000))
    spoilt = x + 30 * rng.normal(size=(4, 6, 1)) * np.linspace(-1, 1, 40_000)
    spoilt[0, :, 9000:11_000] += 50 * rng.normal(size=(6, 2000))
    model = JBSS(random_state=0).fit(spoilt)
    assert model.sharing_[0].mean() > 0.4


def test_the_sources_hold_a_spike_as_the_unmixing_gives_it():
    x = np.array(datasets.separation_problem("laplace", 3, 3, random_state=0).recordings)
    x[2, 0, 50] += 1000
    model = JBSS(random_state=0).fit(x)
    assert model.n_spikes_ > 0
    np.testing.assert_allclose(
        model.transform(x)[2], model.unmixing_[2] @ (x[2].T - model.means_[2]).T, atol=1e-9
    )


@pytest.mark.parametrize("kind", ["clicks", "one burst"])
def test_shared_peaks_are_a_source(kind):
    rng, peaks = np.random.default_rng(0), np.zeros(T)
    if kind == "clicks":
        peaks[rng.choice(T, 12)] = 60
    else:
        peaks[4000:4200] = 15 * rng.normal(size=200)
    sources = np.array([peaks, rng.laplace(size=T)])
    x = rng.normal(size=(3, 5, 2)) @ sources + 0.1 * rng.normal(size=(3, 5, T))
    model = JBSS(random_state=0).fit(x)
    assert model.n_spikes_ == 0
    assert metrics.matched_correlations(model.transform(x), [sources] * 3).min() > 0.98


@pytest.mark.parametrize("n_sources", [None, 3])
def test_the_sources_of_separate_subgroups_stay_apart(n_sources):
    rng = np.random.default_rng(0)
    held = [[0, 1]] * 2 + [[0, 2]] * 3
    sources = rng.laplace(size=(3, T))[held] + 0.5 * rng.normal(size=(5, 2, T))
    x = rng.normal(size=(5, 5, 2)) @ sources + 0.05 * rng.normal(size=(5, 5, T))
    model = JBSS(n_sources, random_state=0).fit(x)
    assert (model.sharing_ > 0.5).astype(int).tolist() == [
        [1] * 5,
        [0, 0, 1, 1, 1],
        [1, 1, 0, 0, 0],
    ]
