"""Default JBSS against known mixing matrices and sources."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tt_jbss import JBSS, datasets, metrics
from tt_jbss.separation.refinement import choice as refinement


def isi(problem, **options):
    model = JBSS(random_state=0, **options).fit(problem.recordings)
    return metrics.joint_isi(model.unmixing_, problem.mixing), model


def lowest_cosine(model, mixing):
    true, found = (
        np.array(a) / np.linalg.norm(a, axis=1)[:, None] for a in (mixing, model.mixing_)
    )
    return metrics.match(abs(true.conj().mT @ found)).min()


def complex_normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


@pytest.mark.parametrize(("n_datasets", "n_sources"), [(3, 3), (4, 6), (9, 4)])
@pytest.mark.parametrize(
    ("kind", "bound"),
    [
        ("laplace", 0.006),
        ("gauss", 0.03),
        ("shared", 0.03),
        ("uniform", 0.012),
        ("envelope", 0.008),
    ],
)
def test_each_kind_of_source(kind, bound, n_datasets, n_sources):
    problem = datasets.separation_problem(kind, n_datasets, n_sources, random_state=1)
    error, model = isi(problem)
    assert error < bound and model.method_ == "likelihood" and model.ambiguous_ == []
    assert error < 1.2 * isi(problem, refine=False)[0]


@pytest.mark.parametrize("n_datasets", [2, 101])
def test_few_and_many_datasets(n_datasets):
    problem = datasets.separation_problem("laplace", n_datasets, 3, 4000, random_state=0)
    assert isi(problem)[0] < 0.012


@pytest.mark.parametrize(
    ("snr", "method", "bound"), [(None, "likelihood", 4e-4), (20, "cross-dataset", 0.01)]
)
def test_speech_gets_the_equations_that_suit_its_noise(talkers, snr, method, bound):
    error, model = isi(talkers(4, 4, 0, snr=snr))
    assert error < bound and model.method_ == method


def test_chance_signs_of_noise_among_many_datasets_are_not_followed(talkers, monkeypatch):
    monkeypatch.setattr(refinement, "SUSPICION", 0)
    assert {isi(talkers(10, 3, seed))[1].method_ for seed in range(4)} == {"likelihood"}


@pytest.mark.parametrize("kind", ["uniform", "laplace"])
def test_noise_does_not_bias_stationary_sources(kind):
    error, model = isi(datasets.separation_problem(kind, 5, 4, snr=20, random_state=3))
    assert error < 0.02 and model.method_ == "cross-dataset"


@pytest.mark.parametrize("options", [{}, {"order": 4}, {"order": 2}])
@pytest.mark.parametrize("seed", range(3))
def test_the_cumulant_stage_reaches_the_papers_table(talkers, worst_correlation, options, seed):
    recordings, _, sources = talkers(4, 4, seed)
    assert worst_correlation(recordings, sources, n_sources=4, refine=False, **options) >= 0.9863


def test_the_papers_form_without_whitening(talkers, worst_correlation):
    _, _, sources = talkers(4, 4, 0)
    rng = np.random.default_rng(0)
    recordings = [(np.eye(4) + 0.2 * rng.standard_normal((4, 4))) @ s for s in sources]
    assert worst_correlation(recordings, sources, whiten=False, refine=False) >= 0.9863


@pytest.mark.parametrize("n_datasets", [2, 3, 5])
def test_identical_sources_in_all_datasets(talkers, worst_correlation, n_datasets):
    laplace = np.random.default_rng(0).laplace(size=(3, 10_000))
    for signals in (laplace, talkers(2, 3, 1, seconds=4).sources[0]):
        recordings, _, sources = datasets.mix([signals] * n_datasets, random_state=1)
        assert worst_correlation(recordings, sources) > 0.999


def test_periodic_sources(worst_correlation):
    t = np.linspace(0, 40, 2000)
    signals = np.stack([np.sin(2 * t), np.sign(np.sin(3 * t)), 0.8 * t % 1])
    recordings, _, sources = datasets.mix([signals] * 3, random_state=0)
    assert worst_correlation(recordings, sources) > 0.995


@pytest.mark.parametrize("kind", ["laplace", "envelope"])
def test_shared_sources_beneath_louder_private_ones(kind):
    rng = np.random.default_rng(0)
    shared = datasets.separation_problem(kind, 4, 3, 40_000, random_state=0).sources
    both = [np.vstack([s, 10 * rng.laplace(size=(4, 40_000))]) for s in shared]
    recordings, mixing, _ = datasets.mix(both, [7, 8, 9, 7], random_state=0)
    model = JBSS(random_state=0).fit(recordings)
    assert metrics.matched_correlations(model.transform(recordings), shared).min() > 0.99
    assert metrics.joint_isi(model.unmixing_, [a[:, :3] for a in mixing]) < 0.01


@pytest.mark.parametrize("n_datasets", [3, 4, 6])
def test_more_speakers_than_channels(talkers, n_datasets):
    recordings, mixing, sources = talkers(n_datasets, 5, 0, n_channels=3)
    model = JBSS(5, random_state=0).fit(recordings)
    assert lowest_cosine(model, mixing) > 0.99
    assert metrics.matched_correlations(model.transform(recordings), sources).mean() > 0.95


@pytest.mark.parametrize("turn", [1, 1j])
def test_more_stationary_sources_than_channels(turn):
    sources = datasets.separation_problem("uniform", 4, 4, 30_000, random_state=0).sources
    recordings, mixing, _ = datasets.mix([turn * s for s in sources], 3, random_state=1)
    assert lowest_cosine(JBSS(4, random_state=0).fit(recordings), mixing) > 0.99


def test_more_gaussian_sources_than_channels_are_reported():
    problem = datasets.separation_problem("gauss", 4, 4, n_channels=3, random_state=0)
    with pytest.warns(UserWarning, match=r"cannot tell apart the sources in \[\(0, 1, 2, 3\)\]"):
        JBSS(4, random_state=0).fit(problem.recordings)


def test_the_wiener_filter_beats_the_inverse_in_noise(talkers):
    recordings, _, sources = talkers(3, 3, 0, snr=10, seconds=5)
    model = JBSS(3, random_state=0).fit(recordings)
    plain, filtered = (
        metrics.matched_correlations(model.transform(recordings, wiener=wiener), sources).mean()
        for wiener in (False, True)
    )
    assert 1 - filtered < 0.5 * (1 - plain)


@pytest.mark.parametrize("kind", ["circular", "qpsk", "bpsk", "improper gaussian"])
def test_complex_sources(kind):
    rng, (m, r, t) = np.random.default_rng(0), (3, 4, 10_000)
    noise = 0.3 * complex_normal(rng, m, r, t)
    links = complex_normal(rng, r, m, m + 2)
    sources = {
        "circular": (links @ complex_normal(rng, r, m + 2, t)).swapaxes(0, 1),
        "qpsk": 1j ** rng.integers(4, size=(r, t)) + noise,
        "bpsk": rng.choice([-1, 1], (r, t)) + noise,
        "improper gaussian": (links @ rng.standard_normal((r, m + 2, t))).swapaxes(0, 1),
    }[kind]
    problem = datasets.mix(list(sources / sources.std(axis=2, keepdims=True)), random_state=0)
    assert isi(problem)[0] < 0.02


def test_one_wide_dataset_among_many_rows():
    problem = datasets.separation_problem("laplace", 3, 14, n_channels=[13, 14, 13], random_state=0)
    model = JBSS(14, random_state=0).fit(problem.recordings)
    found = model.transform(problem.recordings)
    assert metrics.matched_correlations(found, problem.sources)[1].min() > 0.97


@pytest.mark.parametrize("start", [0, 4, 250])
def test_the_foetal_heartbeat_is_a_source_of_its_own(data, start):
    leads = np.loadtxt(data / "ecg" / "foetal_ecg.dat")[start:, 1:].T
    squares = (
        JBSS(random_state=0).fit_transform([leads[:, k : k + len(leads.T) - 3] for k in range(4)])[
            0
        ]
        ** 2
    )
    squares -= squares.mean(axis=1, keepdims=True)
    lags = np.arange(75, 250)
    echo = np.array([[e[lag:] @ e[:-lag] / (e @ e) for lag in lags] for e in squares])
    per_minute = 60 * 250 / lags[echo.argmax(axis=1)]
    assert echo.max(axis=1)[abs(per_minute - 134) <= 3].max() > 0.6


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
