import re

import numpy as np
import pytest
import soundfile

from tt_jbss import datasets

STEP = 343 / 16_000
CORNER = STEP * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


@pytest.fixture
def audio(tmp_path):
    """a.wav and a.csv: a talker at 0°, then one at 90°, a sample apart on a small square."""
    first, second = datasets.speech_like(2, 32_001, random_state=0)
    parts = [first[:-1], first[1:]] * 2, [second[:-1]] * 2 + [second[1:]] * 2
    samples = np.hstack(parts).T / 30
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    np.savetxt(tmp_path / "a.csv", CORNER, delimiter=",")
    return samples


def azimuths(printed):
    """Between -90 and 270, so that 359.9 is near 0."""
    found = np.array(re.findall(r"^ +(-?[\d.]+)°", printed, re.MULTILINE), float)
    return sorted((found + 90) % 360 - 90)


def test_directions_are_printed_and_nothing_is_written(succeed, audio, tmp_path):
    printed = succeed("locate", "a.wav", "--microphones", "a.csv")
    assert azimuths(printed) == pytest.approx([0, 90], abs=1)
    assert "Elevation" in printed and len(list(tmp_path.iterdir())) == 2


def test_the_track_is_a_table_and_a_picture(succeed, fail, audio, tmp_path):
    command = "locate", "a.wav", "--microphones", "a.csv", "--out", "results"
    succeed(*command)
    table = np.genfromtxt(tmp_path / "results/a.track.csv", delimiter=",", names=True)
    later = table[table["source"] == 1]
    assert set(table["source"]) == {0, 1} and 2 < later["time_s"].min() < 3
    np.testing.assert_allclose(later["azimuth_deg"], 90, atol=2)
    assert (tmp_path / "results/a.track.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in fail(*command)
    succeed(*command, "--overwrite")


def test_columns_choose_the_positions_too(succeed, audio):
    printed = succeed("locate", "a.wav", "--microphones", "a.csv", "--columns", "0,2")
    assert "Elevation" not in printed and azimuths(printed)[0] == pytest.approx(0, abs=1)


def test_warnings_name_channels_and_options(run, audio):
    soundfile.write("a.wav", np.c_[audio[:, :1], audio * [1, 0, 1, 1]], 16_000, "FLOAT")
    outcome = run("locate", "a.wav", "--microphones", "a.csv", "--columns", "1-4", "--n-sources", 3)
    assert "channel 2 of a.wav is silent" in outcome.err and "Lower --n-sources" in outcome.err
    assert outcome.status == 0 and len(azimuths(outcome.out)) == 3


def test_noise_has_no_source_and_an_empty_track(succeed, audio, tmp_path):
    soundfile.write("a.wav", np.random.default_rng(0).normal(0, 0.1, audio.shape), 16_000)
    assert "No source" in succeed("locate", "a.wav", "--microphones", "a.csv", "--out", ".")
    assert len((tmp_path / "a.track.csv").read_text().splitlines()) == 1


def test_mistakes_are_named(fail, audio):
    np.savetxt("three.csv", CORNER[:3])
    np.savetxt("same.csv", 0.5 + 0 * CORNER)
    np.save("a.npy", audio)
    assert "has 3 positions" in fail("locate", "a.wav", "--microphones", "three.csv")
    assert "same.csv has one x and y" in fail("locate", "a.wav", "--microphones", "same.csv")
    assert "--sample-rate" in fail("locate", "a.npy", "--microphones", "a.csv")
    assert "--band" in fail("locate", "a.wav", "--microphones", "a.csv", "--band", 9000, 9500)
    assert "does not exist" in fail("locate", "a.wav", "--microphones", "none.csv")


def test_a_picture_that_fails_costs_no_table(run, audio, monkeypatch, tmp_path):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: 1 / 0)
    outcome = run("locate", "a.wav", "--microphones", "a.csv", "--out", "out")
    assert outcome.status == 0 and "The track could not be drawn" in outcome.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.track.csv"]
