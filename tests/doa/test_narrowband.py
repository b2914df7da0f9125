import numpy as np
import pytest
import tensorly as tl

from tt_jbss import doa
from tt_jbss.core.backend import dtype_of, owner, to_backend, to_host

LINE, SCENE = doa.linear_array(8), [12, 19, 27]
ARRAYS = {
    "linear": (LINE, [-61.3, 5.2, 33.7]),
    "reversed": (LINE[::-1], [-61.3, 5.2, 33.7]),
    "dense": (doa.linear_array(10, 0.25), [-40.1, 5.2, 70.7]),
    "along x": (LINE[:, ::-1], [25.4, 95.2, 140.7]),
    "sparse": (np.array([0, 0.5, 2, 3, 4.5, 5, 7]), [-61.3, 5.2, 33.7]),
    "circular": (doa.circular_array(8), [45.6, 200.2, 359.3]),
    "scattered": (np.random.default_rng(0).uniform(-1, 1, (9, 3)), [0.4, 123.4, 270.1]),
}
each_array = pytest.mark.parametrize(("array", "angles"), ARRAYS.values(), ids=ARRAYS)


def test_the_angle_convention():
    expected = np.exp(2j * np.pi * 0.4 * np.arange(5) * np.sin(np.radians(20)))
    np.testing.assert_allclose(doa.steering_vectors(doa.linear_array(5, 0.4), 20)[:, 0], expected)
    # A wave from 90° reaches the sensor on +y first, so that one leads in phase.
    phases = np.angle(doa.steering_vectors(doa.circular_array(4, 0.1), 90)[:, 0])
    np.testing.assert_allclose(phases, 0.2 * np.pi * np.array([0, 1, 0, -1]), atol=1e-12)


def test_the_papers_scene_reaches_the_bound_without_a_count():
    found = [
        doa.find_directions(doa.simulate(LINE, SCENE, random_state=s), LINE) for s in range(400)
    ]
    bound = np.sqrt(np.mean(doa.cramer_rao_bound(LINE, SCENE) ** 2))
    assert np.sqrt(np.mean((np.array(found) - SCENE) ** 2)) <= 1.1 * bound


def test_the_bound_matches_the_fisher_information_of_all_parameters():
    array, angles = doa.circular_array(5), np.array([30.0, 75.0])

    def covariance(p):
        steering = doa.steering_vectors(array, p[:2])
        sources = np.array([[p[2], p[3] + 1j * p[4]], [p[3] - 1j * p[4], p[5]]])
        return steering @ sources @ steering.conj().T + p[6] * np.eye(5)

    truth = np.r_[angles, 1, 0, 0, 1, 0.1]
    slopes = [(covariance(truth + h) - covariance(truth - h)) / 2e-5 for h in 1e-5 * np.eye(7)]
    scaled = np.linalg.solve(covariance(truth), slopes)
    expected = np.diag(np.linalg.inv(50 * np.einsum("aij,bji->ab", scaled, scaled).real))[:2] ** 0.5
    np.testing.assert_allclose(doa.cramer_rao_bound(array, angles, 50, snr=10), expected, rtol=1e-6)


@each_array
@pytest.mark.parametrize("coherent", [False, True])
@pytest.mark.parametrize("n_sources", [None, 3])
def test_any_array_with_or_without_coherence(array, angles, coherent, n_sources):
    for seed in range(3):
        snapshots = doa.simulate(array, angles, 400, coherent=coherent, random_state=seed)
        np.testing.assert_allclose(
            doa.find_directions(snapshots, array, n_sources), angles, atol=0.4
        )


@each_array
def test_exact_without_noise(array, angles):
    snapshots = 1e-30 * doa.simulate(array, angles, snr=300, random_state=0)
    covariance = snapshots @ snapshots.conj().T
    np.testing.assert_allclose(doa.find_directions(snapshots, array), angles, atol=1e-5)
    np.testing.assert_allclose(doa.find_directions(covariance, array, 3), angles, atol=1e-4)
    np.testing.assert_allclose(doa.music_spectrum(snapshots, array).peaks, angles, atol=1e-5)


def test_calibration_errors_are_not_taken_for_sources():
    rng = np.random.default_rng(0)
    for _ in range(5):
        gains = 1 + 0.05 * rng.standard_normal((8, 1, 2)) @ [1, 1j]
        snapshots = gains * doa.simulate(LINE, [-20, 30], random_state=rng)
        np.testing.assert_allclose(doa.find_directions(snapshots, LINE), [-20, 30], atol=1)


def received(rng, array, angles, *, amplitudes=1, delays=0.0, ripple=0.0, noise=0.03, length=128):
    """Wide signals through receivers with their own delays (in samples) and uneven filters."""
    n, frequencies = len(array), np.fft.fftfreq(4 * length)
    sources = rng.standard_normal((len(angles), 4 * length, 2)) @ [1, 1j]
    spectra = to_host(doa.steering_vectors(array, angles)) * amplitudes @ sources
    spectra *= np.exp(2j * np.pi * frequencies * rng.normal(0, delays, (n, 1)))
    echoes = rng.normal(0, ripple, (n, 3, 2)) @ [1, 1j]
    spectra *= 1 + echoes @ np.exp(2j * np.pi * np.outer([0, 1, 2], frequencies))
    hiss = noise * rng.standard_normal((n, length, 2)) @ [1, 1j]
    return np.fft.ifft(spectra, norm="ortho")[:, :length] + hiss


@pytest.mark.parametrize(
    ("array", "mismatch"),
    [
        (doa.linear_array(4), {"delays": 0.3}),
        (doa.linear_array(4), {"delays": 0.05}),
        (doa.circular_array(5), {"delays": 0.3}),
        (doa.circular_array(5), {"ripple": 0.03}),
        (doa.linear_array(3), {"ripple": 0.02}),
        (doa.linear_array(4), {"ripple": 0.02}),
        (doa.linear_array(4), {"ripple": 0.02, "delays": 0.2}),
    ],
)
def test_mismatched_receivers_give_one_direction_for_one_emitter(array, mismatch):
    rng = np.random.default_rng(0)
    found = [doa.find_directions(received(rng, array, [10], **mismatch), array) for _ in range(20)]
    assert all(abs(angles - 10).min() < 3 for angles in found)
    assert sum(len(angles) == 1 for angles in found) >= 18


@pytest.mark.parametrize("fault", ["image", "drift"])
def test_the_image_or_the_drifting_phase_of_a_receiver_is_no_source(fault):
    rng, array, n_right = np.random.default_rng(0), doa.linear_array(4), 0
    for _ in range(20):
        gains = 1 + 0.05 * rng.standard_normal((4, 1, 2)) @ [1, 1j]
        snapshots = gains * received(rng, array, [10])
        errors = 0.03 * rng.standard_normal((4, 1))
        if fault == "image":
            snapshots += errors * snapshots.conj()
        else:
            snapshots *= np.exp(2j * errors * np.linspace(-1, 1, 128))
        n_right += len(doa.find_directions(snapshots, array)) == 1
    assert n_right >= 19


def test_a_weak_emitter_is_told_from_a_ghost_on_four_sensors():
    rng, array = np.random.default_rng(0), doa.linear_array(4)
    scenes = (received(rng, array, [-30, 10], amplitudes=[0.1, 1], ripple=0.02) for _ in range(40))
    found = [doa.find_directions(snapshots, array).tolist() for snapshots in scenes]
    assert sum(angles == pytest.approx([-30, 10], abs=3) for angles in found) >= 37


@pytest.mark.parametrize(("frequency", "amplitude"), [(1.4, 0.1), (-0.6, 0.5)])
def test_a_weaker_tone_is_no_ghost_of_a_strong_one(frequency, amplitude):
    rng, array = np.random.default_rng(0), doa.linear_array(4)
    tones = [[amplitude], [1]] * np.exp(1j * np.outer([frequency, 0.6], np.arange(128)))
    for _ in range(10):
        gains = 1 + 0.05 * rng.standard_normal((4, 1, 2)) @ [1, 1j]
        noise = 0.1 * rng.standard_normal((4, 128, 2)) @ [1, 1j]
        snapshots = gains * (doa.steering_vectors(array, [-30, 10]) @ tones) + noise
        np.testing.assert_allclose(doa.find_directions(snapshots, array), [-30, 10], atol=5)


@pytest.mark.parametrize("delay", [0.2, 1.5])
def test_a_late_echo_keeps_its_direction(delay):
    rng, array = np.random.default_rng(0), doa.linear_array(4)
    spectrum = rng.standard_normal((128, 2)) @ [1, 1j]
    echo = 0.5 * spectrum * np.exp(-2j * np.pi * np.fft.fftfreq(128) * delay)
    waves = doa.steering_vectors(array, [-30, 10]) @ np.fft.ifft([echo, spectrum], norm="ortho")
    snapshots = waves + 0.03 * rng.standard_normal((4, 128, 2)) @ [1, 1j]
    np.testing.assert_allclose(doa.find_directions(snapshots, array), [-30, 10], atol=1)


def test_a_capture_that_starts_with_a_long_silence():
    array = doa.linear_array(4)
    snapshots = doa.simulate(array, [-40, 0, 35], snr=5, random_state=0)
    found = doa.find_directions(np.pad(snapshots, [(0, 0), (20_000, 0)]), array)
    np.testing.assert_allclose(found, [-40, 0, 35], atol=2)


def test_the_ghosts_of_an_emitter_that_starts_late_are_dropped():
    rng, array = np.random.default_rng(0), doa.linear_array(4)
    for _ in range(6):
        late = np.pad(received(rng, array, [10], ripple=0.03, length=4096), [(0, 0), (2**14, 0)])
        snapshots = late + 0.03 * rng.standard_normal((*late.shape, 2)) @ [1, 1j]
        assert doa.find_directions(snapshots, array).tolist() == pytest.approx([10], abs=2)


def test_coherent_sources_are_found_on_uneven_filters():
    rng = np.random.default_rng(0)
    paths = doa.steering_vectors(LINE, [-30, 10]) @ [0.7j, 1]
    for _ in range(3):
        at_broadside = received(rng, LINE, [0], ripple=0.02, noise=0)
        snapshots = paths[:, None] * at_broadside + 0.03 * rng.normal(size=(8, 128, 2)) @ [1, 1j]
        np.testing.assert_allclose(doa.find_directions(snapshots, LINE), [-30, 10], atol=1)


def test_errors_of_phase_beside_a_weak_source_hide_no_sources():
    rng = np.random.default_rng(0)
    for _ in range(8):
        phases = np.exp(0.05j * rng.standard_normal((8, 1)))
        snapshots = phases * received(rng, LINE, [-30, 10], amplitudes=[0.1, 1])
        np.testing.assert_allclose(doa.find_directions(snapshots, LINE), [-30, 10], atol=1)


@pytest.mark.parametrize("n_sources", [None, 3])
def test_close_sources_are_resolved_on_receivers_out_of_step(n_sources):
    snapshots = received(np.random.default_rng(0), LINE, SCENE, delays=0.2, length=400)
    np.testing.assert_allclose(doa.find_directions(snapshots, LINE, n_sources), SCENE, atol=0.3)


def test_a_source_weaker_than_the_mismatch_of_another_is_kept():
    rng = np.random.default_rng(0)
    for _ in range(5):
        snapshots = received(rng, LINE, [-30, 10], amplitudes=[0.05, 1], ripple=0.05, length=1000)
        np.testing.assert_allclose(doa.find_directions(snapshots, LINE), [-30, 10], atol=2)


@pytest.mark.parametrize("angles", [[0, 12], [-15, 0, 15]])
def test_tones_from_several_directions_are_not_taken_for_delays(angles):
    array, frequencies = doa.linear_array(4), np.multiply(0.1, angles)
    tones = np.exp(1j * np.outer(frequencies, np.arange(200)))
    noise = 0.03 * np.random.default_rng(0).standard_normal((4, 200, 2)) @ [1, 1j]
    snapshots = doa.steering_vectors(array, angles) @ tones + noise
    np.testing.assert_allclose(doa.find_directions(snapshots, array), angles, atol=0.5)


def test_the_spectrum_follows_its_definition():
    snapshots, angles = doa.simulate(LINE, SCENE, random_state=0), np.array([-50, 12, 15.5])
    noise = np.linalg.svd(snapshots)[0][:, 3:]
    steering = np.exp(1j * np.pi * np.outer(np.arange(8), np.sin(np.radians(angles))))
    expected = 8 / np.linalg.norm(noise.conj().T @ steering, axis=0) ** 2
    np.testing.assert_allclose(doa.music_spectrum(snapshots, LINE, angles=angles).power, expected)


def test_smoothing_restores_the_rank():
    echoes = doa.simulate(LINE, [-30, 0, 40], coherent=True, random_state=0)
    assert doa.count_sources(echoes) == 1
    assert doa.count_sources(doa.smooth_covariance(echoes, 3), n_snapshots=200) == 3


@pytest.mark.parametrize("array", [LINE, doa.circular_array(8)])
def test_noise_has_no_source(array):
    noise = np.random.default_rng(0).standard_normal((8, 200, 2)) @ [1, 1j]
    assert doa.find_directions(noise, array).shape == (0,)


def test_ambiguous_spacing_is_pointed_out():
    array = doa.linear_array(6, 1.0)
    snapshots = doa.simulate(array, [np.degrees(np.arcsin(0.75))], random_state=0)
    with pytest.warns(UserWarning, match="nearest broadside"):
        found = doa.find_directions(snapshots, array)
    np.testing.assert_allclose(np.sin(np.radians(found)), [-0.25], atol=1e-3)


def test_one_snapshot_and_seven_sources():
    single = doa.simulate(LINE, [-20, 30], 1, snr=60, random_state=0)
    np.testing.assert_allclose(doa.find_directions(single, LINE, 2), [-20, 30], atol=0.1)
    angles = np.linspace(-55, 55, 7)
    crowded = doa.simulate(LINE, angles, 1000, random_state=0)
    np.testing.assert_allclose(doa.find_directions(crowded, LINE), angles, atol=0.2)


def test_ghosts_are_dropped_on_any_backend(backend):
    array = doa.linear_array(4)
    snapshots = received(np.random.default_rng(0), array, [10], ripple=0.03)
    snapshots = to_backend(snapshots.astype(np.complex64))
    assert doa.count_sources(snapshots) > 1
    found = doa.find_directions(snapshots, array)
    assert owner(found) == backend and to_host(found).tolist() == pytest.approx([10], abs=2)


def test_backends_and_precision(backend):
    snapshots = to_backend(to_host(doa.simulate(LINE, SCENE, random_state=0)).astype(np.complex64))
    if backend == "pytorch":
        snapshots.requires_grad_()
    for found in [
        doa.find_directions(snapshots, tl.tensor(LINE)),
        doa.root_music(snapshots, LINE),
        doa.music_spectrum(snapshots, LINE).peaks,
        doa.track_directions(snapshots, LINE, 3).directions[-1],
    ]:
        assert (owner(found), dtype_of(found)) == (backend, np.float32)
        np.testing.assert_allclose(to_host(found), SCENE, atol=0.5)


@pytest.mark.parametrize("array", [LINE, doa.circular_array(8)])
def test_moving_sources_are_followed_with_the_lag_of_the_memory(array):
    paths = np.linspace([10, 60], [25, 50], 1500).T
    snapshots = doa.simulate(array, paths, 1500, random_state=0)
    times, directions = doa.track_directions(snapshots, array, 2, forgetting=0.95, hop=50)
    np.testing.assert_array_equal(times, np.arange(50, 1501, 50))
    np.testing.assert_allclose(directions, paths[:, times - 20].T, atol=0.4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: doa.find_directions(x.T, LINE), "transposed"),
        (lambda x: doa.count_sources(x.T), "transposed"),
        (lambda x: doa.find_directions(x, LINE, 8), "8 sources on 8 sensors"),
        (lambda x: doa.track_directions(x, LINE, 8), "8 sources on 8 sensors"),
        (lambda x: doa.find_directions(x[:7], LINE), "7 channels, but the array has 8"),
        (lambda x: doa.find_directions(x.real, LINE), "sample_rate"),
        (lambda x: doa.find_directions(x @ x.conj().T, LINE), "Pass n_sources"),
        (lambda x: doa.find_directions(x[:, :5], LINE), "too few"),
        (lambda x: doa.find_directions(np.triu(x @ x.conj().T), LINE, 3), "not Hermitian"),
        (lambda x: doa.find_directions(x * np.nan, LINE), "NaN"),
        (lambda x: doa.find_directions(x * (np.arange(8) != 5)[:, None], LINE), "Channel 5"),
        (lambda x: doa.find_directions(x, LINE.T), "array has shape"),
        (lambda x: doa.find_directions(x, np.ones((8, 2))), "Spread them"),
        (lambda x: doa.root_music(x, doa.circular_array(8)), "evenly spaced"),
        (lambda x: doa.smooth_covariance(x, 8), "at most 7"),
        (lambda x: doa.cramer_rao_bound(LINE, [5, 5]), "infinite"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(doa.simulate(LINE, SCENE, random_state=0))


@pytest.mark.parametrize("array", [LINE, doa.circular_array(6), doa.linear_array(24)])
@pytest.mark.parametrize("angles", [[], [30], [10, 55]])
@pytest.mark.parametrize(("spread", "length"), [(1, 20_000), (3, 200), (20, 2000)])
def test_unequal_sensor_noise_adds_no_sources(array, angles, spread, length):
    rng, n = np.random.default_rng(0), len(array)
    for _ in range(4):
        levels = 0.2 * 10 ** (spread / 20 * rng.uniform(-0.5, 0.5, (n, 1)))
        snapshots = levels * (rng.standard_normal((n, length, 2)) @ [1, 1j])
        if angles:
            snapshots += doa.simulate(array, angles, length, snr=300, random_state=rng)
        assert doa.count_sources(snapshots) == len(angles)
        np.testing.assert_allclose(doa.find_directions(snapshots, array), angles, atol=1)


@pytest.mark.parametrize(("n", "n_sources"), [(8, 5), (12, 8)])
def test_unequal_noise_with_as_many_sources_as_the_bound_allows(n, n_sources):
    rng, array, angles = (
        np.random.default_rng(0),
        doa.linear_array(n),
        np.linspace(-50, 50, n_sources),
    )
    for _ in range(5):
        levels = 0.2 * 10 ** rng.uniform(-0.5, 0.5, (n, 1))
        snapshots = levels * (rng.standard_normal((n, 5000, 2)) @ [1, 1j])
        snapshots += doa.simulate(array, angles, 5000, snr=300, random_state=rng)
        np.testing.assert_allclose(doa.find_directions(snapshots, array), angles, atol=1)


def test_a_weak_source_is_not_taken_for_unequal_noise():
    for seed in range(10):
        strong, weak = (
            doa.simulate(LINE, [angle], 1000, snr=snr, random_state=2 * seed + k)
            for k, (angle, snr) in enumerate([(-20, 10), (30, 300)])
        )
        assert doa.count_sources(strong + 0.1 * weak) == 2
