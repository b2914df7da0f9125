from pathlib import Path

import numpy as np
import pytest

from tt_jbss import datasets, io
from tt_jbss.io.likeness import sound_offset

T = np.arange(4000)


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    return rng.normal(size=(2, 4, 3)) @ (
        rng.laplace(size=(3, 4000)) + rng.laplace(size=(2, 3, 4000))
    )


def read(signals, times=None, name="a"):
    """A recording with a time column if `times` are given."""
    np.save(name, signals if times is None else np.vstack([times, signals]))
    return io.read_recording(Path(f"{name}.npy"))


def lined_up(pair, rows, times=None, **options):
    times = times or [1.7e9 + own / 250 for own in rows]
    recordings = [read(x[:, k], t, n) for x, k, t, n in zip(pair, rows, times, "ab", strict=True)]
    io.line_up(recordings, **{"trim": False} | options)
    return [
        own[recording.kept] for own, recording in zip(rows, recordings, strict=True)
    ], recordings


def test_clocks_that_start_apart_are_lined_up(pair):
    with pytest.warns(UserWarning, match="b.npy starts 0.048 s after a.npy"):
        kept, _ = lined_up(pair, [T[:-50], T[12:]])
    np.testing.assert_array_equal(kept, [T[12:-50]] * 2)


def test_rows_lost_at_different_places(pair):
    kept, (a, _) = lined_up(pair, [np.delete(T, range(200, 210)), np.delete(T, [700, 3000])])
    np.testing.assert_array_equal(kept, [np.delete(T, [*range(200, 210), 700, 3000])] * 2)
    assert "10 samples missing; the first follows sample 199" in a.facts()["Notes"]


def test_clocks_that_drift_apart(pair):
    times = [T / 250, T / 250.2]
    with pytest.warns(UserWarning, match="drifts"):
        (a, b), _ = lined_up([pair[0], pair[1][:, ::-1]], [T, T], times)
    assert abs(times[0][a] - times[1][b]).max() <= 0.002001 and len(a) > 3990


def test_the_signals_overrule_clocks_that_were_set_apart(pair):
    with pytest.warns(UserWarning, match="agree better without that"):
        kept, _ = lined_up(pair, [T, T], [T / 250, 3 + T / 250])
    np.testing.assert_array_equal(kept, [T, T])


def test_separate_sessions_are_paired_from_their_starts(pair):
    times = [T / 250, 86_400 + T[:-9] / 250]
    with pytest.raises(ValueError, match="--trim"):
        lined_up(pair, [T, T[:-9]], times)
    kept, (_, b) = lined_up(pair, [T, T[:-9]], times, trim=True)
    np.testing.assert_array_equal(kept, [T[:-9]] * 2)
    assert "starts 86,400.000 s after a.npy" in b.facts()["Notes"]


def test_clocks_in_an_unknown_unit_still_line_up(pair):
    rows = [T[:-12], T[12:]]
    with pytest.warns(UserWarning, match="12 samples after"):
        kept, _ = lined_up(pair, rows, [4 * own for own in rows])
    np.testing.assert_array_equal(*kept)


def test_clocks_can_be_ignored(pair):
    kept, _ = lined_up(pair, [T[:-12], T[12:]], by_clocks=False)
    np.testing.assert_array_equal(kept, [T[:-12], T[12:]])


def test_a_copy_is_refused_in_any_order_and_unit(pair):
    copy = np.rint(pair[0][::-1] / abs(pair[0]).max() * 2**15)
    with pytest.raises(ValueError, match="a.npy and b.npy give the same data"):
        io.check_distinct([read(pair[0]), read(copy, name="b")])
    with pytest.warns(UserWarning, match="Channel 3 of a.npy is the same as channel 0 of b.npy"):
        io.check_distinct([read(pair[0]), read(np.vstack([copy[0], pair[1]]), name="b")])


@pytest.mark.parametrize("seed", range(10))
def test_new_recordings_show_which_setting_they_are_from(seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(3, 4, 4))

    def record():
        sources = rng.laplace(size=(3, 4, 3000)) * rng.uniform(0.7, 1.4, (4, 1))
        return [io.fingerprint(read(x)) for x in mixing @ sources]

    fitted, (a, b, c) = record(), record()
    assert io.likelier_order([a, b, c], fitted, [0, 1, 2]) is None
    assert io.likelier_order([c, b, a], fitted, [0, 1, 2]) == [2, 1, 0]
    assert io.likelier_order([b], fitted, [0]) == [1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("late", [0, 800, -9000])
def test_sound_shows_its_offset_to_the_sample(seed, late):
    linked = datasets.linked_sources(
        datasets.speech_like(2, 48_000, random_state=seed), 2, random_state=seed
    )
    a, b = datasets.mix(linked, snr=20, random_state=seed).recordings
    assert sound_offset(a[:, max(-late, 0) :], b[:, max(late, 0) :], 16_000) == late
    assert sound_offset(a, b[:, ::-1], 16_000) == 0


def test_row_numbers_that_start_apart_line_up_if_the_signals_agree(pair):
    rows = [T[:-12], T[12:]]
    with pytest.warns(UserWarning, match="lined up by their clocks.*12 samples after"):
        np.testing.assert_array_equal(*lined_up(pair, rows, rows)[0])
    with pytest.warns(UserWarning, match="paired from their first samples"):
        np.testing.assert_array_equal(*lined_up(pair, [T, T], [T, T + 1])[0])
