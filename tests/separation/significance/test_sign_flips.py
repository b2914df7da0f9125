"""The permutation test, against sums that are written out and against its nominal level."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfiltfilt

from tt_jbss import JBSS, datasets
from tt_jbss.separation.data.signals import Signals
from tt_jbss.separation.significance.blocks import Blocks, blocks_of, memory
from tt_jbss.separation.significance.covariances import group_covariances
from tt_jbss.separation.significance.evidence import SignFlipTest


@pytest.mark.parametrize("n_channels", [4, 40])
def test_a_surrogate_is_what_flipped_recordings_give(n_channels):
    """So all that is learnt before the statistic commutes with the flips."""
    rng = np.random.default_rng(0)
    x = rng.standard_t(3, size=(3, n_channels, 12, 50)).cumsum(axis=3)
    signs = rng.choice([-1, 1], size=(12, 3)).astype(np.float32)

    def groups(recordings):
        blocks = Blocks(Signals.of(recordings.reshape(3, n_channels, -1)), 50, fade=10)
        return group_covariances(blocks, np.array([0.2]))

    filters = rng.normal(size=(1, 3 * n_channels)).astype(np.float32)
    expected = filters @ groups(x * signs.T[:, None, :, None]).links.sum(axis=0)
    np.testing.assert_allclose(groups(x).flipped(signs[None])(filters), expected, atol=1e-3)


def test_p_values_are_uniform_though_drawing_stops_early():
    rng, p_values = np.random.default_rng(0), []
    test = SignFlipTest(249, rng, n_searches=1)
    for values in rng.normal(size=(1500, 30, 2)):
        null = test.null(values.sum(axis=0), lambda signs, values=values: signs @ values, (30,))
        p_values.append(test.evidence(values.sum(axis=0)[None], null).p_value[0])
    assert np.mean(np.less_equal(p_values, 0.01)) < 0.015
    assert np.mean(np.less_equal(p_values, 0.05)) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("pole", [0, 0.8, 0.95])
def test_the_memory_is_bartletts(pole):
    x = lfilter([1], [1, -pole], np.random.default_rng(0).normal(size=(8, 1, 4096)))
    assert memory(Signals.of(x)) == pytest.approx((1 + pole**2) / (1 - pole**2), rel=0.25)


def test_more_surrogates_give_smaller_p_values():
    x = datasets.separation_problem("shared", 3, 1, n_channels=3, snr=10, random_state=0)[0]
    model = JBSS(n_surrogates=1999, random_state=0).fit(x)
    assert model.evidence_.p_value[0] == 0.001 and "1999 surrogates" in model.test_


@pytest.mark.parametrize("flaw", ["ramp", "offsets", "lost packets", "baselined epochs"])
def test_flaws_at_the_same_times_are_not_shared(n_alarms, flaw):
    rng = np.random.default_rng(0)

    def flawed():
        x, sizes = rng.normal(size=(3, 6, 2000)), rng.normal(size=(3, 6, 4))
        if flaw == "ramp":
            return x + sizes[..., :1] * np.linspace(0, 5, 2000)
        if flaw == "offsets":
            return x + np.repeat(5 * sizes, 500, axis=2)
        if flaw == "lost packets":
            return (x + 50 * sizes[..., :1]) * np.repeat(rng.random(250) > 0.03, 8)
        walks = x.reshape(3, 6, 20, 100).cumsum(axis=3)
        return (walks - walks[..., :20].mean(axis=3, keepdims=True)).reshape(x.shape)

    assert n_alarms(flawed() for _ in range(12)) <= 1


def test_the_gaps_that_artefacts_leave_are_no_shared_envelope(n_alarms):
    rng = np.random.default_rng(0)

    def with_pops():
        x = lfilter([1], [1, -0.95], rng.normal(size=(8, 4, 6000)))
        for own in x:
            for start in rng.integers(5900, size=4):
                own[:, start : start + 60] += 40 * rng.normal(size=(4, 60))
        return x

    assert n_alarms(with_pops() for _ in range(10)) <= 1


@pytest.mark.parametrize("band", [0.1, [0.01, 0.2]])
def test_brief_filtered_noise_shares_nothing_by_its_ends(n_alarms, band):
    rng = np.random.default_rng(0)
    sos = butter(4, band, "lowpass" if band == 0.1 else "bandpass", output="sos")
    assert n_alarms(sosfiltfilt(sos, rng.normal(size=(8, 8, 200))) for _ in range(12)) <= 1


def test_one_slow_wave_is_mostly_found_among_combs(n_alarms):
    rng = np.random.default_rng(0)
    wave = np.exp(-(((np.arange(400) - 200) / 40) ** 2))
    noises = lfilter([0.3], [1, -0.95], rng.normal(size=(12, 6, 8, 400)))
    assert n_alarms(noises + 3 * rng.normal(size=(12, 1, 8, 1)) * wave) >= 10


def test_a_refusal_gives_no_p_value_of_a_tone():
    rng = np.random.default_rng(0)
    hum = np.sin(2 * np.pi * (0.2 * np.arange(3000) + rng.random((3, 1, 1))))
    x = rng.normal(size=(3, 4, 3000)) + rng.normal(size=(3, 4, 1)) * hum
    with pytest.raises(ValueError, match="but a steady tone") as refusal:
        JBSS(random_state=0).fit(x)
    assert refusal.value.evidence.p_value.min() > 0.01


def test_a_source_in_the_stop_band_of_all_else_is_found_among_combs():
    rng = np.random.default_rng(0)
    x = sosfiltfilt(butter(4, 0.04, output="sos"), rng.normal(size=(4, 20, 1500)))
    x[:, 0] = sosfiltfilt(butter(4, [0.24, 0.32], "bandpass", output="sos"), rng.normal(size=1500))
    mixed = rng.normal(size=(4, 20, 20)) @ x
    model = JBSS(random_state=0).fit(mixed)
    assert "combs" in model.test_
    assert abs(np.corrcoef(model.transform(mixed)[0][0], x[0, 0])[0, 1]) > 0.9


def test_a_few_long_runs_are_cut_in_time():
    signals = replace(Signals.of(np.zeros((2, 1, 9000))), breaks=np.array([3000, 6000]))
    blocks = blocks_of(signals, memory=100, brief=2048)
    assert (blocks.n_combs, blocks.count) == (1, 33)
