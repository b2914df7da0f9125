"""Gradients against finite differences, and TT-SVD under jit and vmap."""

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import parafac, tt_cpd, tt_svd
from tt_jbss.core.backend import to_backend, to_host
from tt_jbss.datasets import random_tensor

SHAPE = (6, 7, 5, 4)
RNG = np.random.default_rng(0)
NOISY, TRUTH = random_tensor(SHAPE, 3, snr=10, random_state=1)
WEIGHTS, SEEN = RNG.uniform(0.5, 2, SHAPE), RNG.random(SHAPE) > 0.3
TIGHT = {"tol": 1e-15, "n_iter_max": 500, "random_state": 0}


@pytest.fixture(params=["pytorch", "jax"])
def grad(request, need):
    """The gradient of a function at a host array, on either framework."""
    framework = need({"pytorch": "torch"}.get(request.param, "jax"))
    tl.set_backend(request.param)

    def at(function, x):
        if request.param == "jax":
            return to_host(framework.grad(function)(to_backend(x)))
        function(leaf := framework.as_tensor(x).requires_grad_()).backward()
        return to_host(leaf.grad)

    return at


def score(arrays):
    """A generic linear function of every entry."""
    rng = np.random.default_rng(2)
    return sum((x * to_backend(rng.standard_normal(tuple(x.shape)), x)).sum().real for x in arrays)


def assert_slope(function, x, gradient, step=1e-4):
    direction = np.random.default_rng(3).standard_normal(x.shape)
    ahead, behind = (float(function(to_backend(x + s * direction))) for s in (step, -step))
    assert (gradient * direction).sum().real == pytest.approx((ahead - behind) / (2 * step), 0.01)


@pytest.mark.parametrize(
    "options",
    [
        lambda: {},
        lambda: {"l2_reg": 0.2},
        lambda: {"mask": to_backend(WEIGHTS)},
        lambda: {"mask": to_backend(SEEN), "l2_reg": 0.2},
        lambda: {"init": (None, [to_backend(f) for f in TRUTH.factors]), "fixed_modes": [0, 2]},
    ],
)
def test_the_gradient_of_a_cp_fit(grad, options):
    def function(x):
        weights, factors = tt_cpd(x, 3, **options(), **TIGHT)
        return score([weights / 10, *factors])

    assert_slope(function, NOISY, grad(function, np.asfortranarray(NOISY)), 2e-3)


@pytest.mark.parametrize(
    ("shape", "rank", "snr"), [(SHAPE, 3, 10), (SHAPE, 3, 40), ((60, 50, 55), 5, 10)]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_of_the_residual_at_the_default_tolerance(grad, shape, rank, snr, seed):
    """By the envelope theorem it is twice the residual: the fit's own part all but vanishes."""
    with tl.backend_context("numpy"):
        tensor = random_tensor(shape, rank, snr=snr, random_state=seed)[0]

    def residual(x):
        return x - tt_cpd(x, rank, random_state=0).to_tensor()

    expected = 2 * to_host(residual(to_backend(tensor)))
    found = grad(lambda x: (residual(x) ** 2).sum(), tensor)
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def test_entries_at_their_bound_do_not_move(grad):
    def function(x):
        return score(tt_cpd(x, 2, non_negative=True, **TIGHT).factors)

    factors = [RNG.standard_normal((size, 2)) + 1 for size in SHAPE]
    tensor = np.einsum("ir,jr,kr,lr->ijkl", *factors)
    assert_slope(function, tensor, grad(function, tensor), 1e-2)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_larger_fit_through_the_adapter(grad, dtype):
    tensor = to_host(random_tensor((60, 50, 55), 10, snr=20, random_state=0)[0]).copy()

    def function(x):
        return score([parafac(x, 10, tol=1e-14, random_state=0).to_tensor()])

    assert_slope(function, tensor, grad(function, tensor.astype(dtype)), 1e-2)


def test_spare_components_leave_the_gradient_finite(grad):
    clean = to_host(random_tensor(SHAPE, 2, random_state=0)[0]).copy()
    gradient = grad(lambda x: (tt_cpd(x, 4, random_state=0).to_tensor() ** 2).sum(), clean)
    np.testing.assert_allclose(gradient, 2 * clean, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: tt_cpd(x, 3, mask=to_backend(SEEN)), "Pass l2_reg"),
        (lambda x: tt_cpd(x, 3, refine=False), "not converged"),
        (lambda x: tt_cpd(x * (1 + 1j), 3), "real, dense"),
        (lambda x: tt_cpd(tt_svd(x, 3), 3), "real, dense"),
    ],
)
def test_a_missing_gradient_is_an_error(grad, call, reason):
    with pytest.raises(ValueError, match=f"no gradient.*{reason}"):
        grad(lambda x: call(x).weights.sum().real, NOISY)


@pytest.mark.parametrize("options", [{"rank": 3}, {"rank": 50}, {"tol": 0.35}])
def test_the_gradient_of_tt_svd(grad, options):
    def function(x):
        return score([tt_svd(x, **options, random_state=0).to_tensor()])

    assert_slope(function, NOISY, grad(function, NOISY))


def test_the_gradient_of_each_core(grad):
    def function(x):
        return score(tt_svd(x, 3, random_state=0).factors)

    tensor = to_host(random_tensor(SHAPE, 3, snr=30, random_state=1)[0]).copy()
    assert_slope(function, tensor, grad(function, tensor))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("ones", [0, 2, 4], ids=["zero", "vanishing", "repeated"])
def test_singular_values_may_repeat_or_vanish(grad, ones, dtype):
    tensor = np.zeros((4, 4, 4), dtype)
    tensor[np.diag_indices(ones, 3)] = 1
    gradient = grad(lambda x: (tt_svd(x, 4).to_tensor() ** 2).sum(), tensor)
    np.testing.assert_allclose(gradient, 2 * tensor, atol=1e-5)


@pytest.mark.parametrize("name", ["pytorch", "jax"])
def test_tt_svd_is_compiled_and_batched_but_a_fit_says_why_not(need, name, error):
    framework = need({"pytorch": "torch"}.get(name, name))
    tl.set_backend(name)
    batch = tl.stack([random_tensor(SHAPE, 2, dtype=complex, random_state=s)[0] for s in (0, 1)])
    vmap = (lambda f: framework.jit(framework.vmap(f))) if name == "jax" else framework.func.vmap
    cores = vmap(lambda x: tt_svd(x, 2).factors)(batch)
    assert error(tl.tt_tensor.TTTensor([core[1] for core in cores]), batch[1]) < 1e-12
    for call in lambda x: tt_cpd(x, 2).weights, lambda x: tt_svd(x, tol=0.1)[0]:
        with pytest.raises(TypeError, match="is traced"):
            vmap(call)(batch)
