import numpy as np
import pytest

from tt_jbss import doa
from tt_jbss.core.errors import InputWarning

RING, LINE = doa.circular_array(6, 0.04), doa.linear_array(4, 0.15)
FAULTS = {
    "silent": (lambda x, noise: 0 * x, "left out"),
    "dither": (lambda x, noise: 1e-5 * noise, "left out"),
    "hiss": (lambda x, noise: 3 * noise, "left out"),
    "roar": (lambda x, noise: 1e3 * noise, "left out"),
    "inverted": (lambda x, noise: -x, "polarity"),
}


def whole(audio, array):
    return doa.find_directions(audio, array, sample_rate=16_000)


def live(audio, array):
    return np.sort(doa.DirectionTracker(array, sample_rate=16_000).fit(audio).directions_)


@pytest.mark.parametrize("find", [whole, live])
@pytest.mark.parametrize(("array", "channels"), [(RING, [0]), (RING, [2, 3]), (LINE, [1])])
@pytest.mark.parametrize(("damage", "message"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_microphone_is_named_and_corrected(record, find, array, channels, damage, message):
    audio = record(array, [10, 60], seed=1)
    noise = np.random.default_rng(0).standard_normal(audio.shape)
    audio[channels] = damage(audio[channels], noise[channels])
    with pytest.warns(InputWarning, match=message) as caught:
        found = find(audio, array)
    assert sorted(warning.message.channel for warning in caught) == channels
    assert found == pytest.approx([10, 60], abs=2)


def test_a_microphone_that_dies_in_the_stream_is_named_at_once(record):
    audio = np.tile(record(RING, [60]), 2)
    audio[4, 48_000:] = 0
    with pytest.warns(InputWarning, match="channel 4"):
        assert live(audio, RING) == pytest.approx([60], abs=2)


@pytest.mark.filterwarnings("error")
def test_unequal_gains_are_no_fault(record):
    audio = record(LINE, [10, 60]) * [[1], [0.1], [3], [1]]
    assert whole(audio, LINE) == pytest.approx([10, 60], abs=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [1792, 3000, 6000])
def test_chance_in_a_short_clip_is_no_fault(length):
    for noise in np.random.default_rng(0).standard_normal((30, 4, length)):
        whole(noise, LINE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("find", [whole, live])
@pytest.mark.parametrize("offsets", [[128, 128, 128, 128], [0.1, -0.1, 0.2, 0.3]])
def test_silence_at_an_offset_is_no_source_and_no_fault(record, find, offsets):
    audio = np.pad(record(LINE, [40]), [(0, 0), (40_000, 16_000)]) + np.c_[offsets]
    assert find(audio, LINE) == pytest.approx([40], abs=2)


def test_a_constant_is_silent():
    assert live(np.full((4, 32_000), 128, np.uint8), LINE).size == 0
    with pytest.raises(ValueError, match="is silent"):
        whole(np.full((4, 32_000), 128, np.uint8), LINE)


@pytest.mark.parametrize("find", [whole, live])
@pytest.mark.parametrize("channels", [[0, 0], [0, 0, 0, 0], [0, 1, 2, 1]])
def test_a_copied_channel_is_refused(record, find, channels):
    with pytest.raises(ValueError, match="identical to an earlier one .* Leave the copy out"):
        find(record(LINE, [40])[channels], LINE[: len(channels)])


def test_half_of_a_pair_is_no_array(record):
    with pytest.raises(ValueError, match="channel 1 is silent"):
        whole(record(LINE[:2], [10]) * [[1], [0]], LINE[:2])


@pytest.mark.parametrize("find", [whole, live])
@pytest.mark.parametrize("unit", [100, 1 / 0.0254])
def test_a_wrong_unit_is_named(record, find, unit):
    with pytest.warns(InputWarning) as caught:
        find(np.tile(record(RING, [60]), 2), unit * RING)
    assert "positions in metres" in str(caught[0].message)


@pytest.mark.parametrize("wrong", [RING / 10, RING[[0, 3, 2, 1, 4, 5]]], ids=["small", "order"])
def test_positions_that_fit_no_wave_are_named(record, wrong):
    with pytest.warns(InputWarning, match="in metres, and in the order"):
        whole(record(RING, [40]), wrong)
