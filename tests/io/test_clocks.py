import numpy as np
import pytest

from tt_jbss.io.clocks import gaps, read_clock

T = np.arange(10_000)


def clock(stamps, name="time", counter=None):
    counters = [] if counter is None else [counter.astype(float)]
    return read_clock([(name, np.asarray(stamps, float))], counters)


def in_packets(ticks, rate, seed):
    """Stamps as a wireless headset gets them: by packet, late by up to 30 ms, to a millisecond."""
    lateness = np.random.default_rng(seed).uniform(0, 0.03, ticks[-1] // 12 + 1)
    return 1.7e9 + ((ticks // 12 * 12 + 11) / rate + lateness[ticks // 12]).round(3)


@pytest.mark.parametrize(
    ("name", "stamps", "rate"),
    [
        ("time", T / 1017.25, 1017.25),
        ("Timestamp", 1_600_000_000_000 + 4 * T, 250),
        ("Timestamp", 1_600_000_000_000_000 + 4000 * T, 250),
        ("Timestamp", 1_600_000_000_000_000_000 + 4_000_000 * T, 250),
        ("timeMs", 4 * T, 250),
        ("Time (ms)", T, 1000),
        ("Time (s)", 2 * T, 0.5),
        ("TIME_STAMP_s", T // 128, 128),
        ("time_ms", T % 128 * 1000 // 128, 128),
        ("time_us", (65_000_000 + 2000 * T) % 2**26, 500),
        ("time", np.where(T % 10, np.nan, T / 200), 200),
        ("Timestamp", 10**15 + 4_000_000 * T, None),
        ("time", 4 * T, None),
        ("time", T / 2.048, None),
        ("time", 45_000 + T / 250 / 86_400, None),
        ("n", T, None),
    ],
)
def test_a_clock_gives_the_true_rate_or_none(name, stamps, rate):
    found = clock(stamps, name)
    assert found.rate == rate and found.ticks is None


@pytest.mark.parametrize("rate", [100, 128, 256, 300, 400, 512, 600, 750, 960, 990, 1024, 2048])
def test_rounded_stamps_show_no_gap(rate):
    found = clock((T / rate).round(3))
    assert found.rate == rate and found.ticks is None


@pytest.mark.parametrize("rate", [100, 250, 256, 500, 1000])
@pytest.mark.parametrize("n_lost", [1, 10, 200])
def test_a_steady_clock_shows_every_lost_sample(rate, n_lost):
    ticks = np.delete(T, np.random.default_rng(n_lost).choice(T[1:-1], n_lost, replace=False))
    found = clock((ticks / rate).round(3))
    assert found.rate == rate
    np.testing.assert_array_equal(found.ticks, ticks)


@pytest.mark.parametrize("seed", range(5))
def test_jitter_is_no_gap_and_hides_none(seed):
    whole = clock(in_packets(T, 256, seed))
    assert whole.rate == 256 and whole.ticks is None
    ticks = np.delete(T, range(3000, 3600))
    broken = clock(in_packets(ticks, 256, seed))
    (after,), (lost,) = gaps(broken.ticks)
    assert broken.rate == 256 and abs(after - 2999) <= 12 and abs(lost - 600) <= 3


@pytest.mark.parametrize("step", [1, 2])
def test_a_counter_gives_the_losses_that_jitter_hides(step):
    ticks = np.delete(T, [500, 2000, 2001, *range(6000, 6600)])
    found = clock(in_packets(ticks, 250, 0), counter=step * ticks % 256)
    np.testing.assert_array_equal(found.ticks, ticks)


@pytest.mark.parametrize("n", [1500, 10_000])
def test_bursts_are_no_gaps(n):
    """A serial port hands over half a second at once. Each sample is stamped as it is parsed."""
    found = clock(1.7e9 + (T[:n] // 120 * 0.48 + T[:n] % 120 * 2e-5), counter=T[:n] % 256)
    assert found.ticks is None and found.rate in (None, pytest.approx(250, rel=0.005))
    assert found.rate or n < 5000


def test_a_counter_that_the_stamps_contradict_is_ignored():
    counter = np.where(T % 128 == 127, 230, T % 128)  # Emotiv sends its battery level there
    assert clock(T / 128, counter=counter).ticks is None


def test_a_stamp_of_zero_is_a_missing_one():
    found = clock((1.7e9 + T / 250) * (T % 3000 > 0))
    assert (
        found.rate == 250 and found.ticks is None and found.start == pytest.approx(1.7e9, abs=1e-4)
    )


@pytest.mark.parametrize("jitter", [0.1, 0.2, 0.3, 1.0])
def test_slight_jitter_makes_no_gap_and_hides_no_longer_one(jitter):
    for seed in range(10):
        ticks = np.delete(T, range(4000, 4010))
        noise = np.random.default_rng(seed).uniform(-jitter, jitter, len(ticks))
        np.testing.assert_array_equal(clock((ticks + noise) / 250).ticks, ticks)


def test_a_signal_that_drifts_one_way_times_nothing():
    found = clock(1 - np.exp(-T / 3000) + 1e-3 * (T > 5000), "temperature")
    assert found.start is found.rate is found.ticks is None
