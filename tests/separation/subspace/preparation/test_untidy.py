"""Untidy recordings give the clean recordings' sources, with the count estimated."""

import numpy as np
import pytest

from tt_jbss import JBSS, datasets, metrics


def with_spikes(x, rng, height=50, shared=False):
    x = x.copy()
    for t in np.random.default_rng(0 if shared else rng).integers(x.shape[1], size=3):
        channel = rng.integers(len(x))
        x[channel, t] += height * x[channel].std()
    return x


UNTIDY = {
    "offset": lambda x, rng: x + 1e4 * x.std() * rng.standard_normal((len(x), 1)),
    "offset in float32": lambda x, rng: (x + 1e4 * x.std(axis=1, keepdims=True)).astype("f4"),
    "int16": lambda x, rng: np.round(x / abs(x).max() * 32767).astype(np.int16),
    "tiny float32": lambda x, rng: (x * 1e-13).astype(np.float32),
    "units": lambda x, rng: x * 10.0 ** rng.integers(-13, 6, (len(x), 1)),
    "average reference": lambda x, rng: x - x.mean(axis=0),
    "average reference in float32": lambda x, rng: (x - x.mean(axis=0)).astype(np.float32),
    "flat channel": lambda x, rng: np.vstack([np.full_like(x[:1], 0.1), x]),
    "duplicate": lambda x, rng: np.vstack([x, x[:1]]),
    "unequal channels": lambda x, rng: x[: rng.integers(3, 6)],
    "spikes": with_spikes,
    "huge spikes": lambda x, rng: with_spikes(with_spikes(x, rng), rng, height=1e5),
    "simultaneous spikes": lambda x, rng: with_spikes(x, rng, shared=True),
}


@pytest.fixture(params=["laplace", "shared", "speech"])
def problem(request):
    if request.param == "speech":
        return request.getfixturevalue("talkers")(3, 3, 4, n_channels=5, seconds=4)
    return datasets.separation_problem(request.param, 3, 3, n_channels=5, random_state=4)


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_channels(problem, worst_correlation, name):
    rng = np.random.default_rng(0)
    recordings = [UNTIDY[name](x, rng) for x in problem.recordings]
    unspiked = slice(None)
    if "spikes" in name:  # the sources hold them too
        unspiked = (np.array(recordings) == problem.recordings).all(axis=(0, 1))
    assert worst_correlation(recordings, problem.sources, unspiked) > 0.99


@pytest.mark.parametrize("silenced", [[1], [0, 1, 2]])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_digital_silence(problem, worst_correlation, silenced, offset):
    sounding = np.ones(problem.recordings[0].shape[1], bool)
    sounding[:700] = sounding[3000:5500] = sounding[-128:] = False
    recordings = [x + offset for x in problem.recordings]
    for m in silenced:
        recordings[m] *= sounding
    assert worst_correlation(recordings, problem.sources, sounding) > 0.99


@pytest.mark.parametrize("seed", range(8))
def test_truncation_to_integers_is_no_source(seed):
    rng = np.random.default_rng(seed)
    sources = rng.laplace(size=(3, 10_000)) + 0.4 * rng.laplace(size=(2, 3, 10_000))
    x = 1e-6 * np.trunc(300 * rng.normal(size=(2, 4, 3)) @ sources)
    assert JBSS(random_state=0, refine=False).fit(x).n_sources_ == 3


def test_spikes_cost_speech_no_accuracy(talkers):
    recordings, mixing, _ = talkers(4, 4, 0)
    rng = np.random.default_rng(0)
    spiked = [with_spikes(x, rng) for x in recordings]
    clean, dirty = (JBSS(random_state=0).fit(x) for x in (recordings, spiked))
    assert clean.n_spikes_ == 0 and 12 <= dirty.n_spikes_ <= 12 * 32
    errors = [metrics.joint_isi(model.unmixing_, mixing) for model in (clean, dirty)]
    assert errors[1] < 1.5 * errors[0]
    np.testing.assert_allclose(dirty.inverse_transform(dirty.transform(spiked)), spiked, atol=1e-9)


def test_the_peaks_of_heavy_tailed_sources_are_kept(worst_correlation):
    rng = np.random.default_rng(0)
    sources = rng.standard_t(2.5, (3, 10_000)) + 0.5 * rng.standard_normal((3, 3, 10_000))
    assert abs(sources).max() > 20 * sources.std()
    assert worst_correlation(datasets.mix(list(sources), random_state=0)[0], sources) > 0.999


def test_a_referenced_dataset_with_too_few_channels_left(talkers):
    recordings, _, sources = talkers(4, 4, 0, seconds=5)
    recordings[1] = recordings[1] - recordings[1].mean(axis=0)
    found = JBSS(random_state=0).fit_transform(recordings)
    assert metrics.matched_correlations(found, sources).min() > 0.95


@pytest.mark.parametrize("silenced", [[1], [0, 1, 2]])
def test_a_recording_that_is_nearly_all_silence(worst_correlation, silenced):
    recordings, _, sources = datasets.separation_problem("laplace", 3, 3, random_state=0)
    recordings = [x + 3 for x in recordings]
    for m in silenced:
        recordings[m][:, 240:] = 0
    assert worst_correlation(recordings, sources, slice(240), n_sources=3) > 0.98


def test_silence_that_cannot_be_left_out_is_reported():
    recordings = datasets.separation_problem("laplace", 3, 3, random_state=0).recordings
    recordings[0][:, 5030:] = recordings[1][:, :5000] = 0
    with pytest.warns(UserWarning, match=r"Only \d\d samples are free of digital silence") as seen:
        JBSS(3, refine=False, random_state=0).fit(recordings)
    assert {warning.filename for warning in seen} == {__file__}


@pytest.mark.parametrize("spiked", [slice(1), slice(-1, None), slice(900, 905)])
def test_spikes_at_the_ends_and_several_samples_wide(problem, worst_correlation, spiked):
    recordings, clean = [x.copy() for x in problem.recordings], np.ones_like(problem.sources[0][0])
    recordings[0][1, spiked] += 50 * recordings[0][1].std()
    clean[spiked] = 0
    assert worst_correlation(recordings, problem.sources, clean > 0) > 0.99
