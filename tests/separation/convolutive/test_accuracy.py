import warnings

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, resample_poly

from tt_jbss import ConvolutiveJBSS, datasets
from tt_jbss.core.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def line(data):
    images = np.array(
        [soundfile.read(data / f"rooms/line5_image_az{a}.flac")[0].T for a in (0, 60)]
    )
    return images.sum(axis=0), images[:, 0]


def office(data, voices, places):
    responses = np.load(data / "rooms/surrey_office.npy")[places]
    images = fftconvolve(voices[:, None], responses, axes=2)[..., : voices.shape[1]]
    return images.sum(axis=0), images[:, 0]


def test_two_talkers_in_a_measured_room_are_counted_and_separated(line, sdr):
    audio, talkers = line
    found = ConvolutiveJBSS().fit_transform(audio)
    assert len(found) == 2 and sdr(talkers, found).min() > 20


@pytest.mark.parametrize("rate", [8_000, 44_100, 48_000])
def test_other_sample_rates(line, rate, sdr):
    audio, talkers = (resample_poly(x, rate, 16_000, axis=1) for x in line)
    found = ConvolutiveJBSS(sample_rate=rate).fit_transform(audio[::2])
    assert len(found) == 2 and sdr(talkers, found).min() > 17


@pytest.mark.parametrize("seed", range(3))
def test_no_range_of_frequencies_is_swapped(data, voices, seed, sdr):
    audio, talkers = office(data, voices(2, seed), [6, 21])
    found = ConvolutiveJBSS(2).fit_transform(audio)
    hisses = (np.diff(x, 4) for x in (talkers, found))
    assert sdr(talkers, found).min() > 9 and sdr(*hisses).min() > 9
    assert np.argmax(found @ talkers[0]) == np.argmax(np.diff(found, 4) @ np.diff(talkers[0], 4))


def test_one_microphone_too_few(data, voices, sdr):
    audio, talkers = office(data, voices(3, 0), [6, 18, 30])
    model = ConvolutiveJBSS(3, random_state=0)
    assert sdr(talkers, model.fit_transform(audio)).min() > 4
    assert model.method_ == "clustering"


@pytest.mark.parametrize(("n", "m"), [(1, 2), (1, 4), (2, 2), (2, 5), (3, 4), (4, 4), (2, 12)])
def test_the_count(voices, n, m):
    audio, _ = datasets.room_problem(voices(n, m), m, random_state=n + m)
    assert ConvolutiveJBSS().fit(audio).n_sources_ == n


def test_spare_microphones_do_not_split_a_talker():
    audio, _ = datasets.room_problem(3, 8, random_state=np.random.default_rng(5))
    assert ConvolutiveJBSS().fit(audio).n_sources_ == 3


def test_voices_that_seldom_pause_are_aligned(sdr):
    audio, images = datasets.room_problem(3, 4, random_state=7)
    assert sdr(images[0], ConvolutiveJBSS(3).fit_transform(audio)).min() > 15


@pytest.mark.parametrize("microphones", [2, 3])
def test_the_loudest_talker_comes_first(voices, microphones):
    talkers = voices(3, 1) * [[0.6], [1.7], [1]]
    audio, images = datasets.room_problem(talkers, microphones, reverberation=0.1, random_state=0)
    found = ConvolutiveJBSS(3, random_state=0).fit_transform(audio)
    assert np.corrcoef(found, images[0])[:3, 3:].argmax(axis=1).tolist() == [1, 2, 0]


@pytest.mark.parametrize("channels", [2, 4])
def test_a_mixture_without_delays_or_noise(channels, sdr):
    talkers = datasets.speech_like(2, 80_000, random_state=0)
    mixing = np.random.default_rng(0).uniform(0.3, 1, (channels, 2)) * [1, -1] ** np.c_[:channels]
    found = ConvolutiveJBSS().fit_transform(mixing @ talkers)
    assert len(found) == 2 and sdr(mixing[0, :, None] * talkers, found).min() > 15


def test_noise_is_not_passed_on(line, sdr):
    audio, talkers = line
    noise = 10**-0.5 * audio.std() * np.random.default_rng(0).standard_normal(audio.shape)
    found = ConvolutiveJBSS(2).fit_transform(audio + noise)
    assert sdr(talkers, found).min() > 10
    assert np.std(found.sum(axis=0) - audio[0]) < 0.7 * noise.std()


def test_a_microphone_among_many_gives_its_own_talkers(voices, sdr):
    audio, images = datasets.room_problem(voices(2, 0, 96_000), 12, random_state=0)
    found = ConvolutiveJBSS().fit_transform(audio, microphone=[0, 11])
    assert min(sdr(images[0], found[0]).min(), sdr(images[11], found[1]).min()) > 12


def test_a_long_recording_is_fitted_where_it_has_sound(room, sdr):
    audio = np.zeros((3, 16_000 * 100), np.float32)
    speech = slice(1_300_000, 1_396_000)
    audio[:, speech] = room.audio
    found = ConvolutiveJBSS().fit_transform(audio)
    assert len(found) == 2 and sdr(room.images[0], found[:, speech]).min() > 10


@pytest.mark.parametrize("seed", range(16))
def test_nothing_is_worse_than_the_mixture_without_a_warning(voices, seed):
    rng = np.random.default_rng(seed)
    n, seconds, snr = rng.integers(2, 4), rng.choice([0.6, 2, 4, 6]), rng.choice([-5, 5, 15, 40])
    talkers = voices(n, seed, int(16_000 * seconds))
    audio, images = datasets.room_problem(talkers, rng.integers(2, 5), snr=snr, random_state=rng)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        found = ConvolutiveJBSS(n, random_state=0).fit_transform(audio)
    likeness = abs(np.corrcoef(images[0], [audio[0], *found])[:n, n:])
    assert np.isfinite(found).all()
    assert caught or (likeness[:, 1:].max(axis=1) > likeness[:, 0]).all()


def test_each_doubt_names_its_cause(room):
    noise = np.random.default_rng(0).standard_normal(room.audio.shape)
    for audio, cause in [(room.audio[:, :24_000], "short"), (noise, "noise hides")]:
        with pytest.warns(InputWarning, match=f"worse than the mixture: .*{cause}"):
            model = ConvolutiveJBSS(2).fit(audio)
        assert cause in model.doubt_ and cause in model.summary()["Doubt"]


@pytest.mark.parametrize("seed", range(8))
def test_two_live_takes_from_a_small_array_are_separated_or_doubted(data, seed):
    rng, take = np.random.default_rng(seed), soundfile.read(data / "array/az180.wav")[0].T
    turned = np.roll(take, (rng.integers(1, 4), rng.integers(8_000, 80_000)), axis=(0, 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        found = ConvolutiveJBSS(2).fit_transform(take + turned)
    likeness = abs(np.corrcoef([take[0], turned[0]], [take[0] + turned[0], *found])[:2, 2:])
    assert caught or (likeness[:, 1:].max(axis=1) > likeness[:, 0]).all()


def test_live_talkers_are_counted(data):
    for path in data.glob("array/*.wav"):
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            model = ConvolutiveJBSS().fit(soundfile.read(path)[0].T)
        assert model.n_sources_ == len(path.stem.split("_"))
