"""People who take turns, steady noise, and who spoke when."""

import numpy as np
import pytest
import soundfile
import tensorly as tl
from scipy.signal import fftconvolve, lfilter

from tt_jbss import ConvolutiveJBSS, datasets
from tt_jbss.separation.convolutive.turns import joined_runs

pytestmark = pytest.mark.filterwarnings("error")
RATE = 16_000


def fan(length):
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal(length))
    return noise / noise.std()


def speakers(turns, length):
    """(talkers, samples): who is said to speak."""
    table = np.zeros((1 + max(turn[0] for turn in turns), length), bool)
    for talker, start, end in turns:
        table[talker, int(start * RATE) : int(end * RATE)] = True
    return table


@pytest.mark.parametrize(("n", "m"), [(2, 8), (4, 4), (5, 2), (6, 3)])
def test_people_who_take_turns_are_counted_and_separated(voices, in_turns, n, m, sdr):
    audio, images = datasets.room_problem(in_turns(voices(n, n, 80_000))[0], m, random_state=n)
    model = ConvolutiveJBSS()
    found = model.fit_transform(audio)
    assert model.method_ == "turns" and len(found) == n and sdr(images[0], found).min() > 18


def test_a_meeting_in_a_measured_office(data, voices, in_turns, sdr):
    dry, _ = in_turns(voices(4, 0, 96_000))
    responses = np.load(data / "rooms/surrey_office.npy")[[4, 13, 21, 30]]
    images = fftconvolve(dry[:, None], responses, axes=2)[..., : dry.shape[1]]
    found = ConvolutiveJBSS().fit_transform(images.sum(axis=0))
    assert len(found) == 4 and sdr(images[:, 0], found).min() > 18


def test_a_live_take_from_three_sides_of_a_small_array(data):
    take = soundfile.read(data / "array/az180.wav")[0].T
    audio = np.hstack([np.roll(take, side, axis=0) for side in range(3)])
    model = ConvolutiveJBSS().fit(audio)
    said = speakers(model.turns(audio), audio.shape[1]).reshape(3, 3, -1).mean(axis=-1)
    assert model.n_sources_ == 3 and sorted(said.argmax(axis=1)) == [0, 1, 2]
    assert said.max(axis=1).sum() > 0.95 * said.sum()


def test_three_seconds_in_four_minutes(sdr):
    dry = np.tile(datasets.speech_like(2, 160_000, random_state=0), 24)
    brief = slice(2_010_000, 2_058_000)
    dry[0, brief] = dry[1, : brief.start] = dry[1, brief.stop :] = 0
    audio, images = datasets.room_problem(dry, 2, reverberation=0.1, random_state=0)
    found = ConvolutiveJBSS().fit_transform(audio)
    assert len(found) == 2 and sdr(images[0], found).min() > 12


def test_who_spoke_when(meeting, backend, sdr):
    audio, images, who = meeting
    tensor = tl.tensor(audio.astype(np.float32))
    model = ConvolutiveJBSS().fit(tensor)
    turns, found = model.turns(tensor), tl.to_numpy(model.transform(tensor))
    assert sdr(images[0], found).min() > 15 and turns == sorted(turns, key=lambda turn: turn[1])
    true_talkers = (found @ images[0].T).argmax(axis=1)
    assert np.mean(speakers(turns, len(who)) == (who == true_talkers[:, None])) > 0.93


def test_people_who_speak_at_once_both_have_a_turn(room):
    turns = ConvolutiveJBSS().fit(room.audio).turns(room.audio)
    assert speakers(turns, 96_000).all(axis=0).mean() > 0.6
    assert turns[0][1] >= 0 and max(turn[2] for turn in turns) <= 6


def test_pauses_are_bridged_and_clicks_dropped():
    is_speaking = np.array([c == "x" for c in "xx..xx.......x.......xxx"])
    np.testing.assert_allclose(joined_runs(is_speaking, 0.1), [(0, 0.6), (2.1, 2.4)])
    assert joined_runs(np.zeros(5, bool), 0.1) == []


@pytest.mark.parametrize(("n", "least"), [(1, 10), (2, 6)])
def test_a_fan_is_no_talker_and_is_removed(voices, n, least, sdr):
    dry = np.vstack([voices(n, 0, 224_000), fan(224_000)])
    audio, images = datasets.room_problem(dry, 4, random_state=0)
    model = ConvolutiveJBSS()
    found = model.fit_transform(audio)
    assert len(found) == n and sdr(images[0, :n], found).min() > least
    assert model.turns(images[:, n]) == [] == model.turns(0 * audio)
    left = model.transform(images[:, n]).sum(axis=0).std() / images[0, n].std()
    assert 0.05 < left < 0.25 * n  # the floor keeps a little
