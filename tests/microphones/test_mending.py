import importlib

import numpy as np
import pytest
import scipy.signal
import soundfile

from tt_jbss import datasets
from tt_jbss.core.backend import owner, to_backend, to_host
from tt_jbss.core.errors import InputError, InputWarning
from tt_jbss.microphones import mending
from tt_jbss.microphones.recording import read
from tt_jbss.microphones.repairs import Drift, GainStep, Loss, Repairs
from tt_jbss.microphones.signatures import Framing, Signatures

pytestmark = pytest.mark.filterwarnings("error")
RATE = 16_000


@pytest.fixture(params=["together", "in_turns"])
def audio(request):
    return request.getfixturevalue(request.param)


def mend(audio, rate=RATE):
    return mending.mend(read(audio), np.arange(len(audio)), rate)


def decibels(truth, recording):
    """The least ratio of signal to error of any channel, but for the very end."""
    truth, found = truth[:, :-1000], to_host(recording.samples(slice(None)))[:, :-1000]
    return (-10 * np.log10(((truth - found) ** 2).sum(1) / (truth**2).sum(1) + 1e-20)).min()


def drifting(audio, channels, extra_samples):
    changed, length = audio.copy(), audio.shape[1]
    longer = scipy.signal.resample(audio[channels], length + extra_samples, axis=1)
    changed[channels] = np.pad(longer, [(0, 0), (0, max(-extra_samples, 0))])[:, :length]
    return changed


def losing(audio, channels, time, length):
    changed = audio.copy()
    changed[channels, time:-length] = audio[channels, time + length :]
    return changed


def wind(length):
    noise = scipy.signal.lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal(length))
    return noise / noise.std()


@pytest.mark.parametrize("extra_samples", [2, -11, 40])
def test_drift_is_removed(audio, extra_samples):
    mended = mend(drifting(audio, [2, 3], extra_samples))
    assert mended.repairs.drifts[0].channels == (2, 3)
    assert mended.repairs.drifts[0].rate * audio.shape[1] == pytest.approx(extra_samples, abs=0.2)
    assert decibels(audio, mended) > 25


def test_each_device_has_its_own_drift(audio):
    assert decibels(audio, mend(drifting(drifting(audio, [1], 9), [3], -5))) > 25


@pytest.mark.parametrize("channels", [[2, 3], [0, 1], [0]])
@pytest.mark.parametrize("length", [16, 160])
def test_a_lost_stretch_is_named_and_mended(audio, channels, length):
    with pytest.warns(InputWarning, match=f"loses {length // 16} ms of samples at 6") as caught:
        mended = mend(losing(audio, channels, 104_000, length))
    assert [warning.message.channel for warning in caught] == channels[:1]
    (loss,) = mended.repairs.losses
    assert (list(loss.channels), loss.length) == (channels, length)
    assert decibels(audio, mended) > 15


@pytest.mark.parametrize("channels", [[2, 3], [0]])
@pytest.mark.parametrize("factor", [2, 0.7, 0.1])
def test_a_step_in_gain_is_named_and_mended(in_turns, channels, factor):
    changed = in_turns + 0.03 * np.random.default_rng(0).standard_normal(in_turns.shape)
    changed[channels, 144_000:] *= factor  # just as the talker changes
    with pytest.warns(InputWarning, match=f"channel {channels[0]}.* changes its gain"):
        (step,) = mend(changed).repairs.gain_steps
    assert list(step.channels) == channels and step.factor == pytest.approx(factor, rel=0.03)
    assert step.time == pytest.approx(144_000, abs=4_000)


@pytest.mark.parametrize("n_microphones", [2, 4])
def test_a_small_step_in_gain_is_found_while_four_talk_at_once(n_microphones):
    audio = datasets.room_problem(4, n_microphones, random_state=0).audio
    audio += 0.03 * audio.std() * np.random.default_rng(0).standard_normal(audio.shape)
    audio[n_microphones // 2 :, 80_000:] *= 1.35
    with pytest.warns(InputWarning, match="changes its gain"):
        (step,) = mend(audio).repairs.gain_steps
    assert step.factor == pytest.approx(1.35, rel=0.05)


def test_a_loss_within_a_talkers_only_turn_is_mended():
    voices = datasets.speech_like(4, 512_000, random_state=1)
    has_turn = np.arange(512_000) // 128_000 == np.arange(4)[:, None]
    audio = datasets.room_problem(voices * has_turn, 4, random_state=1).audio
    with pytest.warns(InputWarning, match="channel 2.* loses 1 ms of samples at 1[12]"):
        assert decibels(audio, mend(losing(audio, [2, 3], 192_000, 16))) > 15


def test_three_faults_at_once_at_another_rate(in_turns):
    audio = scipy.signal.resample_poly(in_turns, 441, 160, axis=1)
    changed = losing(drifting(audio, [2, 3], 30), [2, 3], 300_000, 512)
    changed[1, 500_000:] *= 0.5
    with pytest.warns(InputWarning):
        assert decibels(audio, mend(changed, 44_100)) > 15


def test_a_long_loss_is_refused_with_its_channel_and_time(audio):
    with pytest.raises(InputError, match="channel 3 loses 0.25 s of samples at about [567] s"):
        mend(losing(audio, [3], 96_000, 4_000))


@pytest.mark.parametrize("turn", [1, 2, 3])
def test_the_same_words_again_from_another_place_are_no_loss(data, turn):
    take = soundfile.read(data / "array/az180.wav")[0].T
    for delay in range(8_000, 80_000, 6_000):
        assert not mend(take + np.roll(take, (turn, delay), axis=(0, 1))).repairs.steps


def test_too_many_steps_are_refused(together, monkeypatch):
    monkeypatch.setattr(mending, "MOST_STEPS", 1)
    with pytest.raises(InputError, match="channel 3 loses .* too often"):
        mend(losing(losing(together, [3], 50_000, 100), [3], 110_000, 100))


def test_a_burst_is_kept_from_the_fit_and_nothing_else_is(audio):
    changed = audio.copy()
    changed[0, 32_000:40_000] += 20 * audio.std() * wind(8_000)
    mended = mend(changed)
    ((channel, start, stop),) = mended.repairs.bursts
    assert channel == 0 and 29_000 < start <= 32_000 and 40_000 <= stop < 43_000
    np.testing.assert_array_equal(mended.samples(slice(None)), changed)
    filtered = mended.standardized(mended.levels(np.arange(4)), slice(start, stop))
    assert (np.ptp(filtered, axis=1) > 0).tolist() == [False, True, True, True]
    clean = mended.for_fitting()
    assert not np.ptp(clean.samples(slice(start, stop)), axis=1).any()
    np.testing.assert_allclose(np.diag(clean.covariance), audio.var(axis=1), rtol=0.2)


def test_a_talker_who_wears_a_microphone_is_no_burst():
    voices = datasets.speech_like(2, random_state=2)
    voices[0, 64_000:88_000] = voices[1, :64_000] = voices[1, 88_000:] = 0
    images = datasets.room_problem(voices, 2, random_state=0).images
    assert mend((images * np.array([[1, 1], [1, 30]])[..., None]).sum(axis=1)).repairs == Repairs()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("length", [1_500, 5_000])
@pytest.mark.parametrize("lowest_hertz", [100, 4_500])
def test_one_short_sound_is_a_burst_only_if_no_other_microphone_hears_it(
    together, lowest_hertz, length, seed
):
    highpass = scipy.signal.butter(8, lowest_hertz, "highpass", fs=RATE, output="sos")
    hiss = scipy.signal.sosfilt(highpass, np.random.default_rng(seed).standard_normal(length))
    sound = np.zeros((2, together.shape[1]))
    sound[:, 50_000 : 50_000 + length] = hiss
    image = datasets.room_problem(sound, 2, random_state=seed).images[:, 0]
    image *= 15 * together.std() / image[:, 50_000 : 50_000 + length].std(axis=1, keepdims=True)
    assert mend(together[:2] + [[0.1], [1]] * image).repairs == Repairs()
    (burst,) = mend(together[:2] + [[0], [1]] * image).repairs.bursts
    assert burst.channel == 1


def test_a_knock_is_a_burst(audio):
    knock = wind(3_000) * np.exp(-np.arange(3_000) / 400)
    changed = audio.copy()
    changed[2, 70_000:73_000] += 60 * audio.std() * knock
    ((channel, start, stop),) = mend(changed).repairs.bursts
    assert channel == 2 and 67_000 < start <= 70_000 < stop < 75_000


@pytest.mark.parametrize("factor", [1, 0.5])
def test_a_talker_who_joins_in_from_one_side_does_not_change_the_gain_of_a_place(factor):
    voices = datasets.speech_like(2, random_state=0)
    voices[1, :80_000] = 0
    images = datasets.room_problem(voices, 2, random_state=0).images
    audio = (images * np.array([[1, 0.3], [1, 2]])[..., None]).sum(axis=1)
    audio[1, 80_000:] *= factor
    recording, framing = read(audio), Framing.of(audio.shape[1], RATE)
    signatures = Signatures.of(recording, recording.levels(np.arange(2)), framing)
    tilt = signatures.log_gains[0, 5:].mean() - signatures.log_gains[0, :4].mean()
    assert tilt > np.log(factor) + 0.3
    rises, weights = signatures.rises_of_places([0], 80_000, 4)
    assert np.average(abs(rises - np.log(factor)) < 0.2, weights=weights) > 0.5


@pytest.mark.parametrize("overlap", [0, 0.5])
def test_meetings_around_a_dummy_head_need_no_repair(data, overlap, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    room_scenes = importlib.import_module("benchmarks.room_scenes")
    monkeypatch.setattr(room_scenes, "DATA", data)
    rng = np.random.default_rng(11)
    for n_talkers in [2, 3] * 4:
        audio = room_scenes.meeting(rng, n_talkers, 2, overlap, measured=True).audio
        assert mend(audio).repairs == Repairs()


def test_sound_devices_need_no_repair(audio):
    noise = np.random.default_rng(0).standard_normal(audio.shape)
    for clean in [audio, audio + noise, noise, 0 * audio, audio[:, :50_000], audio[:, :10]]:
        assert mend(clean).repairs == Repairs()


def test_unrelated_noises_have_no_drift():
    assert mend(np.random.default_rng(0).standard_normal((32, 192_000))).repairs == Repairs()


def test_real_recordings_need_no_repair(data):
    for path in [*data.glob("rooms/*.flac"), *data.glob("array/*.wav")]:
        assert mend(soundfile.read(path)[0].T).repairs == Repairs(), path.name
    first, second = (soundfile.read(data / f"rooms/line5_image_az{a}.flac")[0].T for a in (0, 60))
    assert mend(np.hstack([first, second])).repairs == Repairs()


@pytest.mark.parametrize("reverberation", [0, 0.3])
def test_one_talker_after_another_is_no_step(reverberation):
    voices = datasets.speech_like(2, random_state=0)
    voices[0, 80_000:] = voices[1, :80_000] = 0
    images = datasets.room_problem(voices, 2, reverberation=reverberation, random_state=0).images
    audio = (images * np.array([[1, 0.4], [0.4, 1]])[..., None]).sum(axis=1)
    audio += 0.01 * np.random.default_rng(0).standard_normal(audio.shape)
    assert mend(audio).repairs == Repairs()


def test_the_resampler_is_exact_for_tones_and_any_span_gives_the_same():
    def tones(times):
        return np.sin(np.outer([0.1, 1.0, 2.7], times))

    times, repairs = np.arange(20_000), Repairs(drifts=(Drift((0, 1, 2), 2e-4),))
    fast = read(tones(times / (1 + 2e-4)))._replace(repairs=repairs)
    np.testing.assert_allclose(
        fast.samples(slice(100, 19_900)), tones(times[100:19_900]), atol=1e-3
    )

    repairs = repairs._replace(losses=(Loss((1,), 900, 50),), gain_steps=(GainStep((2,), 30, 3),))
    recording = read(tones(times))._replace(repairs=repairs)
    parts = [recording.samples(slice(t, t + 920)) for t in times[::920]]
    np.testing.assert_array_equal(np.hstack(parts), recording.samples(slice(None)))


def test_repairs_keep_the_backend_and_the_precision(backend, together):
    given = to_backend(drifting(together, [2, 3], 8).astype(np.float32))
    mended = mend(given)
    samples = mended.samples(slice(10, 5_000))
    assert owner(samples) == backend and samples.dtype == given.dtype
    assert decibels(together, mended) > 25


def test_dask_and_integer_audio_are_mended_alike(together, need):
    changed = np.round(1000 * drifting(together, [2, 3], 8)).astype(np.int16)
    lazy = need("dask.array").from_array(changed, chunks=(3, 50_000))
    assert decibels(1000 * together, mend(lazy)) > 25
