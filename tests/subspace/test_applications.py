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
