from pathlib import Path

import numpy as np
import pytest

from tt_jbss.io.channels import choose_channels, role_by_name, role_by_values

T = np.arange(5000)


@pytest.mark.parametrize("seed", range(5))
def test_signals_are_not_taken_for_clocks_or_markers(seed):
    noise = np.random.default_rng(seed).standard_normal(len(T))
    signals = {
        "drifting": noise + 0.05 * T,
        "random walk": noise.cumsum(),
        "slow wave": np.sin(T / 300 + seed),
        "sawtooth": (T / 70.3) % 1,
        "coarse": np.rint(4 * noise),
        "mostly silent": np.rint(3000 * noise) * (T < 400),
        "flat": np.zeros(len(T)),
    }
    assert {name: role_by_values(s) for name, s in signals.items()} == dict.fromkeys(signals)


def test_counters_and_markers():
    for clock in [
        T,
        T % 256,
        2 * T % 256,
        T // 2 % 100,
        T % 128 * 1000 // 128,
        T / 250 % 6,
        1.5e9 + T / 256,
    ]:
        assert role_by_values(clock) == "time"
    assert role_by_values((T % 100 == 0) * (T // 100)) == role_by_values(T > 2000) == "marker"


def test_a_list_of_numbers_is_all_names_or_all_positions():
    def used(*entries):
        return choose_channels(Path(), ["1", "2", "3", "Cz"], entries).used

    assert used("1", "2") == used("0", "1") == used("0-1") == [0, 1]
    assert used("cz", "3") == [3, 2]


def test_names():
    assert {role_by_name(name) for name in ["Time (s)", "timestamps", "time_ms"]} == {"time"}
    assert {role_by_name(name) for name in ["Marker0", "STI 014", "Status"]} == {"marker"}
    assert {role_by_name(name) for name in ["T7", "timeseries1", "stiffness", "Trigone"]} == {None}
