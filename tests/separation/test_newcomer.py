"""`JBSS.with_dataset`, against known mixtures and a fit of all."""

import numpy as np
import pytest

from tt_jbss import JBSS
from tt_jbss.core.backend import owner, to_backend, to_host
from tt_jbss.separation.newcomer import _folds


def draw(seed, dtype=float):
    """Three datasets of 4 channels, a fourth of 6 in mixed units, and the fourth's sources."""
    rng = np.random.default_rng(seed)

    def laplace(*shape):
        return rng.laplace(size=shape) + (1j * rng.laplace(size=shape) if dtype is complex else 0)

    sources = laplace(3, 6000) + 0.5 * laplace(4, 3, 6000)
    pairs = zip((4, 4, 4, 6), sources, strict=True)
    *group, late = (laplace(n, 3) @ own + 0.01 * laplace(n, 6000) for n, own in pairs)
    return group, late * np.logspace(-6, 3, 6)[:, None] + 5, sources[3]


def least_match(true, found):
    return abs(np.corrcoef(true, to_host(found))[: len(true), len(true) :]).max(axis=1).min()


@pytest.mark.parametrize("dtype", [float, complex])
def test_its_sources_are_found_and_the_others_stay(dtype):
    group, late, true = draw(0, dtype)
    model = JBSS(random_state=0).fit(group)
    larger = model.with_dataset(late, model.transform(group))
    larger.save("larger.npz")
    *others, own = sources = JBSS.load("larger.npz").transform([*group, late])
    np.testing.assert_array_equal(others, model.transform(group))
    assert least_match(true, own) > 0.999 and len(model.mixing_) == 3
    np.testing.assert_allclose(own.std(axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(larger.inverse_transform(sources)[3], late)
    np.testing.assert_allclose(larger.unmixing_[3] @ larger.mixing_[3], np.eye(3), atol=1e-8)
    assert larger.sharing_[:, 3] == pytest.approx(1 / np.sqrt(1.25 * (1 + 0.25 / 3)), abs=0.02)


def test_backends(backend):
    group, late, true = draw(1)
    group, late = [to_backend(x) for x in group], to_backend(late - 5)
    model = JBSS(3, random_state=0).fit(group)
    (own,) = model.with_dataset(late, model.transform(group)).transform([late], datasets=[3])
    assert owner(own) == backend and least_match(true, own) > 0.999


def test_mne_objects_keep_their_names_and_skip_bad_segments(need):
    mne = need("mne")
    group, late, true = draw(2)
    late[:, 1000:1100] *= 1e4
    raws = [mne.io.RawArray(x, mne.create_info(len(x), 100.0, "eeg")) for x in [*group, late]]
    raws[3].annotations.append(9.9, 1.2, "BAD")
    model = JBSS(random_state=0).fit(raws[:3])
    larger = model.with_dataset(raws[3], model.transform(raws[:3]))
    assert larger.channel_names_[3] == raws[3].ch_names
    assert least_match(true[:, 2000:], larger.transform(raws)[3][:, 2000:]) > 0.999


def test_a_real_newcomer_does_as_well_as_in_a_fit_of_all(data):
    fit, test = np.load(data / "erp" / "averages.npz").values()
    model = JBSS(1, random_state=0).fit(list(fit[:-1]))
    models = model.with_dataset(fit[-1], model.transform(fit[:-1])), JBSS(1).fit(list(fit))
    firsts = [np.array(own.transform(test))[:, 0] for own in models]
    added, refitted = (np.corrcoef(x[-1], x[:-1].mean(axis=0))[0, 1] for x in firsts)
    assert added > refitted - 0.02


def test_a_stranger_gets_a_warning_and_bad_input_an_error():
    group, late, _ = draw(3)
    model = JBSS(random_state=0).fit(group)
    sources = model.transform(group)
    with pytest.warns(UserWarning, match="beyond chance"):
        assert model.with_dataset(draw(4)[1], sources).sharing_[:, 3].max() < 0.05
    for recording, message in [
        (late[:, 1:], "over the samples of the recording"),
        (late[:2], "2 independent channels"),
        (late * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.with_dataset(recording, sources)


def test_trials_end_to_end_are_held_out_whole(visual):
    """A fold that cuts through a trial would reward a filter for fitting its drift."""
    trials = visual[0, :3] / visual[0, :3].std(axis=(0, 2), keepdims=True)
    folds = _folds(np.hstack(trials), n_channels=64)
    np.testing.assert_array_equal([np.hstack(pieces) for pieces in folds], trials)
