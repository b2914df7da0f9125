import numpy as np
import pytest
import soundfile

from tt_jbss import datasets, doa
from tt_jbss.core.backend import owner, to_backend, to_host

SQUARE = 0.02285 * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
TETRAHEDRON = 0.03 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])


def record(array, azimuths, *, elevation=0, rate=16_000, seed=0):
    """Talkers in a free field: each microphone hears them earlier by its distance towards them."""
    talkers = datasets.speech_like(len(azimuths), 48_000, random_state=seed)
    a, e = np.radians(azimuths), np.radians(elevation)
    towards = np.stack([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e) + 0 * a])
    leads = array @ towards[: array.shape[1]] / 343
    shifts = np.exp(2j * np.pi * leads[..., None] * np.fft.rfftfreq(48_000, 1 / rate))
    signals = np.fft.irfft((shifts * np.fft.rfft(talkers)).sum(axis=1))
    return signals + 0.03 * np.random.default_rng(seed).standard_normal(signals.shape)


@pytest.mark.parametrize("azimuths", [[180], [180, 225], [180, 225, 270]])
def test_real_talkers_within_five_degrees(backend, data, azimuths):
    audio, rate = soundfile.read(data / "array" / f"az{'_'.join(map(str, azimuths))}.wav")
    found = doa.find_directions(to_backend(audio.T), SQUARE, len(azimuths), sample_rate=rate)
    assert owner(found) == backend
    np.testing.assert_allclose(to_host(found), azimuths, atol=5)


@pytest.mark.parametrize(
    ("array", "azimuths", "elevation", "rate"),
    [
        (SQUARE, [30, 150, 280], 40, 16_000),
        (SQUARE, [100, 358], 0, 44_100),
        (doa.circular_array(8, 0.15), [60, 200], 20, 16_000),
        (doa.linear_array(4, 0.04), [-30, 40], 0, 8000),
        (doa.linear_array(6, 0.1)[:, ::-1], [50, 100], 0, 16_000),
        (TETRAHEDRON, [77, 300], -30, 16_000),
    ],
)
def test_simulated_talkers_are_counted_and_found(array, azimuths, elevation, rate):
    signals = record(array, azimuths, elevation=elevation, rate=rate)
    np.testing.assert_allclose(
        doa.find_directions(signals, array, sample_rate=rate), azimuths, atol=2
    )


def test_scale_and_type_do_not_matter():
    signals = record(SQUARE, [123])
    for scaled in (1e-30 * signals, 1e30 * signals, (1000 * signals).astype(np.int16)):
        assert doa.find_directions(scaled, SQUARE, 1, sample_rate=16_000) == pytest.approx(
            123, abs=1
        )


def test_noise_has_no_talker():
    noise = np.random.default_rng(0).standard_normal((4, 80_000))
    assert doa.find_directions(noise, SQUARE, sample_rate=16_000).shape == (0,)


def test_a_change_of_talker_is_tracked_across_silence():
    parts = np.zeros((4, 8000)), record(SQUARE, [40]), np.zeros((4, 8000)), record(SQUARE, [250])
    times, directions = doa.track_directions(np.hstack(parts), SQUARE, 1, sample_rate=16_000)
    np.testing.assert_allclose(times, np.arange(1, 71) / 10)
    np.testing.assert_allclose(directions[(times > 1) & (times < 4)], 40, atol=3)
    np.testing.assert_allclose(directions[times > 5], 250, atol=3)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x.T, {}, "transposed"),
        (lambda x: x[:3], {}, "3 channels, but the array has 4"),
        (lambda x: x[:, :500], {}, "Pass at least"),
        (lambda x: 0 * x, {}, "silent"),
        (lambda x: x * [[1], [1], [0], [1]], {}, "Channel 2"),
        (lambda x: x + 0j, {}, "audio is real"),
        (lambda x: np.where(x > 3, np.nan, x), {}, "NaN"),
        (lambda x: x, {"band": (9000, 9500)}, "no frequency bin"),
        (lambda x: x, {"band": 1000}, "low, high"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(ValueError, match=message):
        doa.find_directions(change(record(SQUARE, [0])), SQUARE, 1, sample_rate=16_000, **options)
