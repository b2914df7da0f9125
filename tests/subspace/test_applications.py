import numpy as np
import pytest

from tt_jbss.core.backend import owner, to_backend, to_host
from tt_jbss.subspace import pisarenko, total_least_squares


def test_pearsons_points(backend):
    x = to_backend([0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4])
    y = to_backend([5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5])
    slope, intercept = total_least_squares(x, y)
    assert owner(slope) == backend
    assert (float(slope), float(intercept)) == pytest.approx((-0.5455612, 5.7840438), abs=1e-6)


@pytest.mark.parametrize("intercept", [0, 2 - 1j])
def test_a_complex_plane_is_recovered(intercept):
    x = np.random.default_rng(0).standard_normal((2, 40, 2)) @ [1, 1j]
    slope = np.array([1 + 2j, -0.5])
    fit = total_least_squares(x, slope @ x + intercept, fit_intercept=bool(intercept))
    np.testing.assert_allclose(np.r_[fit.slope, fit.intercept], [*slope, intercept], atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_an_ill_conditioned_plane_keeps_half_its_digits(seed):
    rng = np.random.default_rng(seed)
    x = np.linalg.qr(rng.standard_normal((3, 3))).Q * [1, 1e-4, 1e-8] @ rng.standard_normal((3, 50))
    slope = rng.standard_normal(3)
    np.testing.assert_allclose(total_least_squares(x, slope @ x + 1).slope, slope, atol=1e-5)


@pytest.mark.parametrize("frequency", [0.05, 0.6, 2.9])
def test_pisarenko_takes_estimated_lags(frequency):
    x = np.exp(1j * frequency * np.arange(500)) + np.exp(-1.3j * np.arange(500))
    found = pisarenko([np.mean(x[k:] * x[: 500 - k].conj()) for k in range(3)])
    np.testing.assert_allclose(found.frequencies, [-1.3, frequency], atol=0.01)
    assert 0 <= found.noise < 0.01


def test_pisarenkos_known_answer(backend):
    found = pisarenko(to_backend([6, 1.92705 + 4.58522j, -3.42705 + 3.49541j]))
    np.testing.assert_allclose(to_host(found.frequencies), [np.pi / 3, 2 * np.pi / 5], atol=1e-4)
    np.testing.assert_allclose(to_host(found.powers), [2, 3], atol=2e-3)
    assert float(found.noise) == pytest.approx(1, abs=1e-4)


def test_a_real_sinusoid_is_a_pair():
    lags = np.arange(3)
    frequencies, powers, noise = pisarenko(2 * np.cos(0.7 * lags) + 0.5 * (lags == 0))
    np.testing.assert_allclose([*frequencies, *powers, noise], [-0.7, 0.7, 1, 1, 0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: total_least_squares([1, 1, 1], [1, 2, 3]), "no slope"),
        (lambda: total_least_squares([1, 2, 3], [1, 2]), "shape"),
        (lambda: total_least_squares([1, -1, 0, 0], [0, 0, 1, -1]), "no single fit"),
        (lambda: pisarenko([1, 2, 0]), "not the signal"),
        (lambda: pisarenko([2, 1, 1]), "fewer lags"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
