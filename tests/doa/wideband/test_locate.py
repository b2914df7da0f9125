import tracemalloc

import numpy as np
import pytest
import scipy.signal
import soundfile

from tt_jbss import datasets, doa
from tt_jbss.core.backend import owner, to_backend, to_host

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tt_jbss")

SQUARE = 0.02285 * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
TETRAHEDRON = 0.03 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])
SCATTERED = np.random.default_rng(0).uniform(-0.3, 0.3, (7, 3))


def tilted(degrees):
    return SQUARE @ [[1, 0, 0], [0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]]


@pytest.mark.parametrize("azimuths", [[180], [180, 225], [180, 225, 270]])
def test_real_talkers_are_counted_and_within_five_degrees(backend, data, azimuths):
    audio, rate = soundfile.read(data / "array" / f"az{'_'.join(map(str, azimuths))}.wav")
    found = doa.find_directions(to_backend(audio.T), SQUARE, sample_rate=rate)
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
        (doa.linear_array(4, 0.08), [40], 0, 16_000),
        (doa.linear_array(4, 0.2), [-50, 20], 0, 48_000),
        (doa.linear_array(2, 0.5), [-35], 0, 16_000),
        (doa.linear_array(2, 0.04), [-45, 0, 40], 0, 16_000),
        (doa.circular_array(3, 0.05), [10, 100, 170, 290], 0, 16_000),
        (doa.circular_array(32, 0.2), [100, 140], 30, 16_000),
        (doa.circular_array(6, 1.0), [100, 230], 10, 16_000),
        (doa.linear_array(4, 0.05) + [[2e-4, 0], [0, 0], [0, 0], [2e-4, 0]], [-30], 0, 16_000),
        (doa.linear_array(4, 0.05) @ [[1, 0, 0], [0, 0.8, 0.6]], [35], 0, 16_000),
        (tilted(51), [45, 250], 0, 16_000),
        (tilted(5), [45, 250], 30, 16_000),
        (tilted(90), [60, 130], 20, 16_000),
        (SCATTERED, [20, 200], 50, 16_000),
    ],
)
def test_simulated_talkers_are_counted_and_found(record, array, azimuths, elevation, rate):
    signals = record(array, azimuths, elevation=elevation, rate=rate)
    found = doa.locate(signals, array, sample_rate=rate)
    np.testing.assert_allclose(found.azimuth, azimuths, atol=2)
    if np.linalg.matrix_rank(array - array[0], tol=1e-3) == 1:
        assert found.elevation is None
    else:  # a flat array hears only the cosine
        np.testing.assert_allclose(found.elevation, elevation, atol=3 if elevation else 12)


@pytest.mark.parametrize("channels", [[0, 1, 2, 3, 4], [0, 2, 4], [0, 3]])
def test_a_wide_line_in_a_reverberant_room(data, channels):
    images = [soundfile.read(data / f"rooms/line5_image_az{a}.flac")[0].T for a in (60, 0)]
    line = doa.linear_array(5, 0.08)[::-1]
    for audio, truth in [(images[0], [60]), (images[1], [0]), (sum(images), [0, 60])]:
        found = doa.find_directions(audio[channels], line[channels], sample_rate=16_000)
        np.testing.assert_allclose(found, truth, atol=4)


def test_an_echo_is_no_source(record):
    talker = datasets.speech_like(1, 48_000, random_state=0)[0]
    audio = record(SQUARE, [30, 160], sounds=[talker, 0.35 * np.roll(talker, 70)])
    assert doa.find_directions(audio, SQUARE, sample_rate=16_000) == pytest.approx([30], abs=2)


@pytest.mark.parametrize("hertz", [[150], [440], [1000], [5010], [900, 3100]])
def test_the_band_follows_the_signal(record, hertz):
    line, truth = doa.linear_array(4, 0.03), [-25, 40][-len(hertz) :]
    tones = np.sin(2 * np.pi * np.outer(hertz, np.arange(48_000)) / 16_000)
    audio = record(line, truth, sounds=tones, noise=1e-3)
    assert doa.find_directions(audio, line, sample_rate=16_000) == pytest.approx(truth, abs=1)


def test_rounding_does_not_turn_the_grid_of_a_symmetric_array(record):
    ring = doa.circular_array(3, 0.05)
    audio, rng = record(ring, [10, 100, 170, 290]), np.random.default_rng(0)
    expected = doa.locate(audio, ring, sample_rate=16_000)
    for error in 1e-16 * rng.standard_normal((3, *ring.shape)):
        found = doa.locate(audio, ring + error, sample_rate=16_000)
        np.testing.assert_allclose(found.strength, expected.strength, rtol=1e-3)


def test_a_band_chooses_among_sources(record):
    noise = np.random.default_rng(1).standard_normal(48_000)
    bands = {70: (500, 1500), 200: (3000, 5000)}
    filters = (scipy.signal.butter(8, b, "band", fs=16_000, output="sos") for b in bands.values())
    audio = record(SQUARE, list(bands), sounds=[scipy.signal.sosfilt(f, noise) for f in filters])
    for azimuth, band in bands.items():
        found = doa.find_directions(audio, SQUARE, sample_rate=16_000, band=band)
        assert found == pytest.approx([azimuth], abs=2)


def test_a_tone_on_a_wide_line_is_ambiguous(record):
    line = doa.linear_array(4, 0.2)
    audio = record(line, [40], sounds=[np.sin(np.arange(48_000) * np.pi / 4)], noise=1e-3)
    with pytest.warns(UserWarning, match="fits .* as well"):
        assert len(doa.locate(audio, line, sample_rate=16_000).azimuth) == 1


def test_strength_ranks_sources_and_marks_a_guess(record):
    talkers = datasets.speech_like(2, 48_000, random_state=0)
    talkers[1, 16_000:] = 0
    with pytest.warns(UserWarning, match="no support") as caught:
        found = doa.locate(record(SQUARE, [50, 250], sounds=talkers), SQUARE, 3, sample_rate=16_000)
    guess, brief, firm = np.argsort(found.strength)
    assert found.azimuth[[firm, brief]] == pytest.approx([50, 250], abs=1)
    assert found.strength[guess] < 0.01 < found.strength[brief] < 0.5 < found.strength[firm] < 1
    assert f"at {found.azimuth[guess]:.0f}°" in str(caught[0].message)


def test_memory_does_not_grow_and_a_brief_talker_is_kept(record):
    steady, brief = (record(SQUARE, [a], seed=a).astype(np.float32) for a in (50, 250))
    peaks = []
    for repeats in (15, 60):
        audio = np.hstack([steady] * repeats + [brief] * (repeats // 15))
        tracemalloc.start()
        found = doa.find_directions(audio, SQUARE, sample_rate=16_000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert found == pytest.approx([50, 250], abs=1)
    assert peaks[1] < 1.1 * peaks[0]


def test_one_word_in_long_noise_or_silence(record):
    word = record(SQUARE, [50], noise=0)[:, :12_000]
    audio = np.pad(word, [(0, 0), (500_000, 300_000)])
    for noise in (0, 0.03):
        heard = audio + noise * np.random.default_rng(0).standard_normal(audio.shape)
        assert doa.find_directions(heard, SQUARE, sample_rate=16_000) == pytest.approx([50], abs=1)


def test_dask_audio_gives_the_same(record, need):
    audio = record(SQUARE, [50, 250])
    lazy = need("dask.array").from_array(audio, chunks=(2, 10_000))
    np.testing.assert_allclose(*(doa.locate(x, SQUARE, sample_rate=16_000) for x in (audio, lazy)))


def test_scale_and_type_do_not_matter(record):
    signals = record(SQUARE, [123])
    for scaled in (
        1e-30 * signals,
        1e30 * signals,
        (1000 * signals).astype(np.int16),
        signals + 50,
    ):
        assert doa.find_directions(scaled, SQUARE, 1, sample_rate=16_000) == pytest.approx(
            123, abs=1
        )


def test_noise_has_no_talker():
    noise = np.random.default_rng(0).standard_normal((4, 80_000))
    assert doa.find_directions(noise, SQUARE, sample_rate=16_000).shape == (0,)


def test_a_change_of_talker_is_tracked_across_silence(record):
    parts = np.zeros((4, 8000)), record(SQUARE, [40]), np.zeros((4, 8000)), record(SQUARE, [250])
    times, directions = doa.track_directions(np.hstack(parts), SQUARE, 1, sample_rate=16_000)
    np.testing.assert_allclose(times, np.arange(1, 71) / 10)
    np.testing.assert_allclose(directions[(times > 1) & (times < 4)], 40, atol=3)
    np.testing.assert_allclose(directions[times > 5], 250, atol=3)


def test_audio_can_be_tracked_with_hardly_any_memory(record):
    track = doa.track_directions(record(SQUARE, [40]), SQUARE, 1, sample_rate=16e3, forgetting=0.5)
    np.testing.assert_allclose(track.directions, 40, atol=3)


def test_more_sources_than_the_array_tells_apart_are_refused(record):
    pair = doa.linear_array(2, 0.04)
    for n_sources in (30, 10**6):
        with pytest.raises(ValueError, match="n_sources"):
            doa.locate(record(pair, [0]), pair, n_sources, sample_rate=16_000)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x.T, {}, "transposed"),
        (lambda x: x[:3], {}, "3 channels, but the array has 4"),
        (lambda x: x[:, :500], {}, "Pass at least"),
        (lambda x: 0 * x, {}, "silent"),
        (lambda x: x, {"speed": 1e-3}, "in metres"),
        (lambda x: x + 0j, {}, "audio is real"),
        (lambda x: np.where(x > 3, np.nan, x), {}, "NaN"),
        (lambda x: x, {"band": (9000, 9500)}, "no frequency bin"),
        (lambda x: x, {"band": 1000}, "low, high"),
    ],
)
def test_bad_input_is_refused(record, change, options, message):
    with pytest.raises(ValueError, match=message):
        doa.find_directions(change(record(SQUARE, [0])), SQUARE, 1, sample_rate=16_000, **options)


@pytest.mark.parametrize(("hertz", "band"), [(60, None), (900, (1000, 3000)), (7800, None)])
def test_a_loud_tone_outside_the_band_is_no_source(record, hertz, band):
    line = doa.linear_array(4, 0.03)
    times = np.arange(48_000) / 16_000 + line[:, 1:] * np.sin(np.radians(40)) / 343
    audio = record(line, [-20], noise=1e-3) + 10 * np.sin(2 * np.pi * hertz * times)
    found = doa.locate(audio, line, sample_rate=16_000, band=band)
    assert found.azimuth == pytest.approx([-20], abs=2)
