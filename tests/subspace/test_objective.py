import numpy as np
import pytest
import tensorly as tl

from tt_jbss.core.backend import to_backend, to_host
from tt_jbss.subspace import criterion, gradient


def problem(complex_valued, seed=0):
    rng = np.random.default_rng(seed)
    unit = 1j if complex_valued else 0
    x, w = (rng.standard_normal(s) + unit * rng.standard_normal(s) for s in [(6, 30), (6, 2)])
    return w / 3, x @ x.conj().T / 30


def test_experiment_5_1_follows_equation_25(backend):
    a, b = np.meshgrid(np.linspace(-2, 2, 40), np.linspace(-2, 2, 41))
    power = 2 * a**2 + b**2
    expected = -power / (2 * (a**2 + b**2)) + (np.log(power) - power) / 2
    weights = np.stack([a, b], axis=-1)[..., None]
    surface = to_host(criterion(to_backend(weights), to_backend(np.diag([2.0, 1.0]))))
    np.testing.assert_allclose(surface, expected, rtol=1e-5)
    top = weights.reshape(-1, 2)[surface.argmax()]
    np.testing.assert_allclose(abs(top), [0, 1], atol=0.06)


@pytest.mark.parametrize("complex_valued", [False, True])
def test_gradient_matches_finite_differences(complex_valued):
    weights, covariance = problem(complex_valued)
    for seed in range(1, 6):
        move = 1e-6 * problem(complex_valued, seed)[0]
        change = criterion(weights + move, covariance) - criterion(weights - move, covariance)
        slope = np.vdot(gradient(weights, covariance), move).real
        assert change / 2 == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("complex_valued", [False, True])
def test_maximum_is_equation_14_and_stationary(complex_valued):
    covariance = problem(complex_valued)[1]
    values, vectors = np.linalg.eigh(covariance)
    best = vectors[:, :2] / np.sqrt(values[:2])
    top = criterion(best, covariance)
    assert top == pytest.approx(-(values[:2] + 1).sum() / 2)
    assert abs(gradient(best, covariance)).max() < 1e-12
    assert all(criterion(problem(complex_valued, s)[0], covariance) < top for s in range(20))


@pytest.mark.parametrize("complex_valued", [False, True])
def test_pytorch_differentiates_the_criterion(need, complex_valued):
    torch, (weights, covariance) = need("torch"), problem(complex_valued)
    expected = gradient(weights, covariance)
    tl.set_backend("pytorch")
    w, r = (torch.tensor(x, requires_grad=True) for x in (weights, covariance))
    criterion(w, r).backward()
    np.testing.assert_allclose(to_host(w.grad), expected, atol=1e-10)
    assert r.grad.abs().max() > 0


@pytest.mark.parametrize("complex_valued", [False, True])
def test_jax_differentiates_the_criterion(need, complex_valued):
    jax, (weights, covariance) = need("jax"), problem(complex_valued)
    expected = gradient(weights, covariance)
    tl.set_backend("jax")
    for slope in (jax.grad(criterion), jax.jit(jax.grad(criterion))):
        found = slope(to_backend(weights), to_backend(covariance))
        np.testing.assert_allclose(to_host(found).conj(), expected, atol=1e-4)


def test_real_weights_suit_a_complex_covariance(backend):
    weights, covariance = problem(False)[0], problem(True)[1]
    found = gradient(to_backend(weights), to_backend(covariance))
    tl.set_backend("numpy")
    np.testing.assert_allclose(to_host(found), gradient(weights + 0j, covariance), atol=1e-4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones(6), "column"), (np.ones((6, 2)), "singular"), (np.full((6, 1), np.nan), "NaN")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        criterion(weights, problem(False)[1])
