import gc
import pickle
import warnings
import weakref

import numpy as np
import pytest
import soundfile
import tensorly as tl
from scipy.signal import resample

from tt_jbss import JBSS, ConvolutiveJBSS, datasets
from tt_jbss.core.errors import InputError, InputWarning
from tt_jbss.separation.convolutive import rendering

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def model(room):
    return ConvolutiveJBSS(2).fit(room.audio)


@pytest.fixture(scope="module", params=["diagonalization", "clustering", "turns"])
def either(request, room, meeting):
    """A model of each method, and its audio."""
    n, audio = {
        "diagonalization": (2, room.audio),
        "clustering": (3, datasets.room_problem(3, 2, reverberation=0, random_state=0).audio),
        "turns": (None, meeting[0]),
    }[request.param]
    model = ConvolutiveJBSS(n, random_state=0).fit(audio)
    assert model.method_ == request.param
    return model, audio


def test_talkers_are_as_each_microphone_hears_them(room, model, sdr):
    found = model.transform(room.audio, microphone=[0, 2])
    assert found.shape == (2, 2, 96_000)
    assert sdr(room.images[0], found[0]).min() > 12 and sdr(room.images[2], found[1]).min() > 12
    np.testing.assert_allclose(model.transform(room.audio), found[0], atol=1e-4)
    np.testing.assert_allclose(model.transform(room.audio, microphone=2), found[1], atol=1e-4)


def test_fit_transform_is_fit_then_transform(room, model):
    again = ConvolutiveJBSS(2).fit_transform(room.audio, None)
    np.testing.assert_array_equal(again, model.transform(room.audio))


def test_new_audio_from_the_same_places_is_separated(sdr):
    audio, images = datasets.room_problem(2, 2, reverberation=0.2, random_state=1)
    model = ConvolutiveJBSS(2).fit(audio[:, :112_000])
    assert sdr(images[0, :, 112_000:], model.transform(audio[:, 112_000:])).min() > 8
    assert model.transform(audio[:, :10]).shape == (2, 10)
    assert not model.transform(np.zeros((2, 5_000))).any()


def test_the_size_of_the_chunks_does_not_matter(either, monkeypatch):
    model, audio = either
    whole = model.transform(audio)
    cleaned = model.inverse_transform(whole / 2, exclude=[0], audio=audio)
    monkeypatch.setattr(rendering, "CHUNK", 1)
    np.testing.assert_allclose(model.transform(audio), whole, atol=1e-3)
    again = model.inverse_transform(whole / 2, exclude=[0], audio=audio)
    np.testing.assert_allclose(again, cleaned, atol=1e-3)


def test_gains_and_offsets_of_the_channels_only_scale_the_talkers(room, model, sdr):
    changed = room.audio * [[1e-6], [1e3], [-1]] + [[1.0], [-5e4], [0]]
    found = ConvolutiveJBSS(2).fit_transform(changed)
    assert sdr(1e-6 * model.transform(room.audio), found).min() > 30


def test_integer_samples_as_soundfile_lays_them_out(room, sdr):
    samples = np.ascontiguousarray(np.round(1000 * room.audio.T), np.int16).T
    assert sdr(1000 * room.images[0], ConvolutiveJBSS(2).fit_transform(samples)).min() > 12


def test_removing_nobody_returns_the_recording(either):
    model, audio = either
    restored = model.inverse_transform(model.transform(audio), audio=audio)
    np.testing.assert_allclose(restored, audio, atol=1e-12)


def test_a_removed_talker_leaves_every_microphone(room, model, sdr):
    talkers = model.transform(room.audio, microphone=1)
    first = int(np.argmax(talkers @ room.images[1, 0]))
    cleaned = model.inverse_transform(talkers, audio=room.audio, exclude=[first], microphone=1)
    np.testing.assert_allclose(cleaned[1], room.audio[1] - talkers[first], atol=1e-4)
    for microphone in range(3):
        assert sdr(room.images[microphone, 1:], cleaned[microphone, None]) > 12


def test_an_edit_reaches_every_microphone(room, model, sdr):
    talkers = model.transform(room.audio)
    talkers[np.argmax(talkers @ room.images[0, 0])] *= 2
    louder = model.inverse_transform(talkers, audio=room.audio)
    for microphone in range(3):
        assert sdr(room.images[microphone, :1], (louder - room.audio)[microphone, None]) > 7


@pytest.mark.parametrize("microphone", [1, 2])
def test_a_forgotten_microphone_is_refused_with_the_remedy(room, model, microphone):
    talkers = model.transform(room.audio, microphone=microphone)
    edited = talkers * [[3], [-0.5]]
    edited[:, :70_000] = 0
    for given in talkers, edited:
        with pytest.raises(InputError, match=f"such as microphone={microphone}"):
            model.inverse_transform(given, audio=room.audio, exclude=[0])


def test_edits_are_not_taken_for_another_microphone(room, model):
    talkers = model.transform(room.audio)
    hiss = talkers.std() * np.random.default_rng(0).standard_normal(talkers.shape)
    for edited in 0 * talkers, talkers * np.linspace(0, 5, 96_000), talkers + hiss:
        remixed = model.inverse_transform(edited, audio=room.audio)
        stated = model.inverse_transform(edited, audio=room.audio, microphone=0)
        np.testing.assert_array_equal(remixed, stated)


def test_the_talkers_need_their_audio(room, model):
    with pytest.raises(InputError, match="Pass it as audio, and also pass any microphone"):
        model.inverse_transform(model.transform(room.audio), exclude=[0])


def test_the_talkers_do_not_keep_their_audio_alive(room, model):
    audio = room.audio.copy()
    talkers, alive = model.transform(audio), weakref.ref(audio)
    del audio
    gc.collect()
    assert alive() is None and len(talkers) == 2


def test_a_saved_model_gives_the_same_talkers(either):
    model, audio = either
    assert model.metadata_ == {}
    model = pickle.loads(pickle.dumps(model))
    model.metadata_["files"] = ["a.wav"]
    model.save("room.npz")
    loaded = ConvolutiveJBSS.load("room.npz")
    np.testing.assert_array_equal(loaded.transform(audio), model.transform(audio))
    assert loaded.metadata_ == {"files": ["a.wav"]} and loaded.summary() == model.summary()
    assert loaded.get_params() == model.get_params()
    with pytest.raises(ValueError, match="holds a tt_jbss.ConvolutiveJBSS"):
        JBSS.load("room.npz")


@pytest.mark.parametrize("n_talkers", [2, 3])
def test_each_backend_keeps_its_arrays_and_agrees_with_numpy(backend, n_talkers, sdr):
    tl.set_backend("numpy")
    voices = datasets.speech_like(n_talkers, 96_000, random_state=0)
    audio = datasets.room_problem(voices, 2, reverberation=0, random_state=0).audio.astype("f4")
    expected = ConvolutiveJBSS(n_talkers, random_state=0).fit_transform(audio)
    tl.set_backend(backend)
    tensor, model = tl.tensor(audio), ConvolutiveJBSS(n_talkers, random_state=0)
    talkers = model.fit_transform(tensor)
    cleaned = model.inverse_transform(talkers, audio=tensor, exclude=[0])
    assert type(talkers) is type(cleaned) is type(tensor)
    assert talkers.dtype == cleaned.dtype == tensor.dtype
    assert np.mean((tl.to_numpy(talkers) - expected) ** 2) < 1e-3 * np.mean(expected**2)
    np.testing.assert_allclose(
        tl.to_numpy(cleaned[0]), audio[0] - tl.to_numpy(talkers[0]), atol=1e-3
    )


def test_a_dask_array_is_read_in_chunks(room, model, need, sdr):
    lazy = need("dask.array").from_array(room.audio, chunks=(2, 30_000))
    found = ConvolutiveJBSS(2).fit_transform(lazy)
    assert type(found) is np.ndarray and sdr(model.transform(room.audio), found).min() > 40
    restored = model.inverse_transform(model.transform(lazy), audio=lazy)
    np.testing.assert_allclose(restored, room.audio)


def test_progress_is_shown_only_on_request(room, capsys):
    ConvolutiveJBSS(2).fit_transform(room.audio)
    assert capsys.readouterr() == ("", "")
    ConvolutiveJBSS(2, verbose=True).fit_transform(room.audio)
    assert "3/3" in (shown := capsys.readouterr().err) and "filtering" in shown


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[0], "mono"),
        (lambda x: x[:1], "mono"),
        (lambda x: x[:1].T, "mono"),
        (lambda x: x.T, "transposing"),
        (lambda x: x[None], r"Pass \(microphones, samples\)"),
        (lambda x: x[[0, 0]], "channel 1 is identical"),
        (lambda x: x[[0, 1, 1]] * [[1], [1], [-0.5]], "channel 2 is identical"),
        (lambda x: 0 * x + 0.1, "silent"),
        (lambda x: x[:2] * [[1], [0]], "channel 1 is dead, which leaves one"),
        (lambda x: np.where(x == x[1, 77], np.nan, x), "channel 1 has NaN .* sample 77"),
        (lambda x: x * 1e200, "overflow"),
        (lambda x: x[:, :2_000], "too short"),
        (lambda x: x * 1j, "complex"),
    ],
)
def test_unusable_audio_is_refused(room, spoil, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ConvolutiveJBSS(2).fit(spoil(room.audio))


def test_wrong_arguments_are_named(room, model):
    talkers = model.transform(room.audio)
    for call, message in [
        (lambda: ConvolutiveJBSS(9).fit(room.audio), "n_sources is 9"),
        (lambda: ConvolutiveJBSS(sample_rate=16).fit(room.audio), "sample_rate is 16"),
        (lambda: ConvolutiveJBSS().transform(room.audio), "not fitted"),
        (lambda: model.transform(room.audio[:2]), "2 channels, and the model was fitted with 3"),
        (lambda: model.transform(room.audio, microphone=3), "microphone has 3"),
        (lambda: model.transform(room.audio, microphone=[]), "microphone is empty"),
        (lambda: model.inverse_transform(talkers, exclude=[2]), "exclude has 2"),
        (lambda: model.inverse_transform(talkers, exclude=1), "list of indices"),
        (lambda: model.inverse_transform(talkers[:1], audio=room.audio), "Pass all talkers"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("hiss", [0, 1e-4])
@pytest.mark.parametrize("dead", [0, 2])
def test_a_dead_microphone_is_named_and_left_out(room, model, dead, hiss, sdr):
    row = hiss * np.random.default_rng(0).standard_normal(96_000)
    audio, other = np.insert(room.audio, dead, row, axis=0), ConvolutiveJBSS(2)
    with pytest.warns(InputWarning, match=f"channel {dead} is dead") as caught:
        talkers = other.fit_transform(audio)
    assert caught[0].message.channel == dead and caught[0].filename == __file__
    assert sdr(model.transform(room.audio), talkers).min() > 40
    cleaned = other.inverse_transform(talkers, audio=audio, exclude=[0])
    np.testing.assert_array_equal(cleaned[dead], row)


def test_autocast_and_recorded_gradients_change_nothing(room, model, need, sdr):
    torch, expected = need("torch"), model.transform(room.audio)
    tl.set_backend("pytorch")
    with torch.autocast("cpu"):
        audio = torch.tensor(room.audio, dtype=torch.float32, requires_grad=True)
        talkers = ConvolutiveJBSS(2).fit_transform(audio)
    assert talkers.dtype == torch.float32 and sdr(expected, talkers.detach().numpy()).min() > 30


def test_a_microphone_that_died_after_the_fit_is_refused(room):
    model = ConvolutiveJBSS(2).fit(room.audio)
    with pytest.raises(ValueError, match="hannel 1 is dead, and the model needs it"):
        model.transform(room.audio * [[1], [0], [1]])
    assert not model.transform(0 * room.audio).any()


def test_a_microphone_that_drops_out_is_named(room):
    audio = room.audio.copy()
    audio[2, audio.shape[1] // 2 :] = 0
    with pytest.warns(UserWarning, match=r"hannel 2 drops out during \d\d%"):
        ConvolutiveJBSS(2).fit(audio)


def test_the_talkers_at_another_microphone_give_the_recording(room):
    model = ConvolutiveJBSS(2).fit(room.audio)
    talkers = model.transform(room.audio, microphone=2)
    restored = model.inverse_transform(talkers, audio=room.audio, microphone=2)
    np.testing.assert_allclose(restored, room.audio, atol=1e-10)


@pytest.mark.parametrize("order", [[1, 0, 2], [0, 2, 1], [2, 1, 0], [1, 2, 0]])
def test_channels_in_another_order_are_refused_with_the_remedy(room, model, order):
    with pytest.raises(InputError, match="not where it was in the fit") as caught:
        model.transform(room.audio[order, 16_000:48_000])
    assert f"better as {np.argsort(order).tolist()}" in str(caught.value)


@pytest.mark.parametrize("microphones", [2, 8])
def test_the_order_is_judged_on_one_talker_whom_the_fit_has_not_heard_say_this(microphones):
    audio, images = datasets.room_problem(2, microphones, random_state=microphones)
    model, alone = ConvolutiveJBSS(2).fit(audio[:, :112_000]), images[:, 1, 112_000:]
    model.transform(alone)
    model.transform(np.random.default_rng(0).standard_normal(alone.shape))
    with pytest.raises(InputError, match="not where it was"):
        model.turns(alone[[1, 0, *range(2, microphones)]])


def test_a_swap_is_noticed_on_a_compact_array_with_three_real_talkers(data):
    audio = soundfile.read(data / "array/az180_225_270.wav")[0].T
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        model = ConvolutiveJBSS(random_state=0).fit(audio)
    with pytest.raises(InputError, match=r"better as \[0, 2, 1, 3\]"):
        model.transform(audio[[0, 2, 1, 3]])


@pytest.mark.parametrize("fault", ["drift", "loss", "gain"])
def test_the_faults_of_a_device_are_mended(fault, sdr):
    audio, images = datasets.room_problem(2, 4, random_state=0)
    if fault == "drift":
        audio[2:] = resample(audio[2:], 160_008, axis=1)[:, :160_000]
    elif fault == "loss":
        audio[2:, 80_000:-160] = audio[2:, 80_160:]
    else:
        audio[2:, 80_000:] *= 2
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        model = ConvolutiveJBSS().fit(audio)
        assert model.n_sources_ == 2 and sdr(images[0], model.transform(audio)).min() > 15
    assert model.drift_ == pytest.approx([0, 0, 50, 50] if fault == "drift" else [0] * 4, abs=2)
    if fault == "drift":
        with pytest.warns(InputWarning, match="channel 2 drifted by"):
            model.stream([audio])


def test_a_burst_on_one_microphone_spoils_only_its_moment(room, sdr):
    audio = room.audio.copy()
    noise = np.random.default_rng(1).standard_normal(8_000)  # seed 0 gives the voices' own hiss
    audio[1, :8_000] += 20 * audio.std() * noise
    found = ConvolutiveJBSS().fit_transform(audio)
    assert len(found) == 2 and sdr(room.images[0, :, 16_000:], found[:, 16_000:]).min() > 12
