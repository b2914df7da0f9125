"""JBSS from MNE objects to MNE objects."""

import numpy as np
import pytest

from tt_jbss import JBSS, datasets, viz

NAMES = ["Fz", "Cz", "Pz", "Oz", "T7", "T8"]


@pytest.fixture
def mne(need):
    with need("mne").use_log_level("error"):
        yield need("mne")


@pytest.fixture
def raws(mne):
    x = datasets.separation_problem("laplace", 3, 2, 4000, n_channels=6, snr=30, random_state=0)[0]
    info = mne.create_info(NAMES, 100.0, "eeg").set_montage("standard_1020")
    notes = mne.Annotations([3.0], [0.5], ["picture"])
    return [mne.io.RawArray(1e-6 * a, info, first_samp=250).set_annotations(notes) for a in x]


def cut(mne, raw):
    events = mne.make_fixed_length_events(raw, start=1, stop=38, duration=1.0)
    return mne.Epochs(raw, events, tmin=-0.2, tmax=0.79, preload=True)


def test_sources_of_raw_keep_their_times(raws):
    model = JBSS(random_state=0).fit(raws)
    source = model.get_sources(raws)[1]
    np.testing.assert_allclose(source.get_data(), model.transform(raws)[1])
    assert source.first_samp == 250 and source.annotations.onset == raws[1].annotations.onset
    with pytest.raises(TypeError, match="call transform"):
        model.get_sources([raw.get_data() for raw in raws])


def test_epochs_keep_their_partners_and_their_baseline(mne, raws):
    epochs = [cut(mne, raw) for raw in raws]
    epochs[2].drop([4])
    model = JBSS(random_state=0).fit(epochs)
    sources = model.get_sources(epochs)
    np.testing.assert_array_equal(sources[0].events, epochs[2].events)
    np.testing.assert_allclose(np.hstack(list(sources[0].get_data())), model.transform(epochs)[0])
    cleaned = model.inverse_transform(model.transform(epochs), exclude=[0])[0]
    assert abs(cleaned.get_data() - epochs[0].get_data()).max() > 1e-6
    np.testing.assert_allclose(cleaned.get_data(tmax=0.005 + 0.01).mean(axis=2), 0, atol=1e-15)


def test_evoked_responses_with_more_channels_than_samples(mne):
    rng = np.random.default_rng(0)
    source = rng.laplace(size=100)
    x = rng.normal(size=(128, 1)) * source + rng.normal(size=(5, 128, 100))
    evoked = [mne.EvokedArray(1e-6 * a, mne.create_info(128, 100.0, "eeg"), -0.2) for a in x]
    model = JBSS(random_state=0).fit(evoked)
    found = model.get_sources(evoked)[3]
    assert model.n_sources_ == 1 and found.tmin == -0.2
    assert abs(np.corrcoef(found.data[0], source)[0, 1]) > 0.95
    cleaned = model.inverse_transform(model.transform(evoked), exclude=[0])[3]
    assert abs(cleaned.data @ source).max() < 0.2 * abs(evoked[3].data @ source).max()


def test_scalp_maps_survive_the_model_file(raws):
    raws[1].info["bads"] = ["T7"]
    JBSS(random_state=0).fit(raws).save("model.npz")
    model = JBSS.load("model.npz")
    np.testing.assert_array_equal(model.positions_[1][4], raws[1].info["chs"][5]["loc"][:3])
    heads = [ax for ax in viz.plot_mixing(model).axes if ax.images]
    assert len(heads) == 3 * 2


def test_a_scalp_map_of_one_sign_keeps_the_common_colours(raws):
    model = JBSS(random_state=0).fit(raws)
    model.mixing_[0] = abs(model.mixing_[0])
    assert len({ax.images[0].cmap.name for ax in viz.plot_mixing(model).axes if ax.images}) == 1
