"""Default JBSS against known mixing matrices and sources."""

import numpy as np
import pytest

from tt_jbss import JBSS, datasets, metrics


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
