import numpy as np
import pytest
import tensorly as tl
from scipy.stats import kurtosis

from tt_jbss import datasets


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_random_tensor_is_its_factors(backend, dtype):
    tensor, truth = datasets.random_tensor((3, 4, 2, 5, 3), 3, dtype=dtype, random_state=0)
    assert tl.is_tensor(tensor) and tl.to_numpy(tensor).dtype == dtype
    expected = np.einsum("ar,br,cr,dr,er->abcde", *map(tl.to_numpy, truth.factors))
    np.testing.assert_allclose(tl.to_numpy(tensor), expected, atol=1e-5)


def test_each_slice_has_the_asked_snr():
    tensor, truth = datasets.random_tensor((4, 4, 4, 6), 2, snr=10, random_state=0)
    clean = tl.cp_to_tensor(truth)
    np.testing.assert_allclose(
        (clean**2).sum((0, 1, 2)) / ((tensor - clean) ** 2).sum((0, 1, 2)), 10
    )


def test_linked_sources_follow_eq_26():
    signals = datasets.speech_like(2, 5000, random_state=0)
    first, *gains = np.stack(datasets.linked_sources(signals, 3, random_state=0)) / signals
    assert (first == 1).all() and np.min(gains) >= 0 and np.max(gains) < 1
    assert abs(np.corrcoef(np.reshape(gains, (4, -1))) - np.eye(4)).max() < 0.05


@pytest.mark.parametrize(
    ("kind", "excess", "correlation"),
    [
        ("gauss", 0, None),
        ("laplace", 3, None),
        ("shared", 0.75, 0.5),
        ("uniform", -0.768, 0.8),
        ("envelope", 3, 0),
    ],
)
def test_the_statistics_of_each_kind(kind, excess, correlation):
    x, mixing, s = datasets.separation_problem(kind, 2, 2, 200_000, snr=20, random_state=0)
    np.testing.assert_allclose(np.std(s, axis=2), 1)
    np.testing.assert_allclose(kurtosis(s, axis=2), excess, rtol=0.15, atol=0.05)
    assert np.var(x[0] - mixing[0] @ s[0]) == pytest.approx(np.var(mixing[0] @ s[0]) / 100, 1e-3)
    if correlation is not None:
        np.testing.assert_allclose(np.mean(s[0] * s[1], axis=1), correlation, atol=0.01)


def test_a_room_is_the_sum_of_its_images_and_noise(backend):
    voices = datasets.speech_like(2, 8_000, random_state=0)
    problem = datasets.room_problem(voices, 3, snr=20, random_state=0)
    assert all(tl.is_tensor(x) for x in problem)
    audio, images = map(tl.to_numpy, problem)
    clean = images.sum(axis=1)
    assert images.shape == (3, 2, 8_000)
    assert np.linalg.norm(audio - clean) / np.linalg.norm(clean) == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_a_rooms_echo_decays_as_asked_and_its_delays_fit_the_ring(rate):
    click = np.eye(1, rate, 100)
    responses, _ = datasets.room_problem(
        click, 8, reverberation=0.5, snr=None, sample_rate=rate, random_state=0
    )
    early, late = (np.sum(responses[:, t : t + rate // 10] ** 2) for t in (rate // 10, rate // 5))
    assert 10 * np.log10(early / late) == pytest.approx(60 * 0.1 / 0.5, abs=1)
    assert 0.16 < np.ptp(responses.argmax(axis=1)) / rate * 343 < 0.23
