"""A derivative is right or it is an error: in single precision, in forward mode and twice over."""

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import JBSS, MinorSubspaceTracker, datasets, minor_subspace, tt_cpd, tt_svd


@pytest.fixture
def torch(need):
    module = need("torch")
    tl.set_backend("pytorch")
    return module


@pytest.fixture
def jax(need):
    module = need("jax")
    tl.set_backend("jax")
    return module


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def noisy():
    with tl.backend_context("numpy"):
        return datasets.random_tensor((6, 7, 8), 3, snr=20, random_state=0)[0]


def weights(x, **options):
    return tt_cpd(x, 3, random_state=0, **options).weights.sum()


def cores(x):
    return sum((core**3).sum() for core in tt_svd(x, 2))


def minor(x):
    return sum((part**3).sum() for part in minor_subspace(x, 2, mode=0))


@pytest.mark.parametrize("shape", [(6, 7, 8), (20, 4, 3)])
def test_weak_components_keep_the_gradient_of_a_train_in_single_precision(torch, shape):
    factors = [noise(size, 3, seed=size) for size in shape]
    x = np.einsum("r,ar,br,cr->abc", [1, 0.03, 1e-3], *factors) + 5e-5 * noise(*shape)
    x, pull = torch.tensor(x).float(), torch.tensor(noise(*shape, seed=1))
    gradient = torch.func.grad(lambda x: (tt_svd(x, 3).to_tensor() * pull).sum())
    expected = gradient(x.double())
    assert (gradient(x) - expected).norm() < 0.002 * expected.norm()


def test_an_offset_spoils_no_differentiated_subspace_in_single_precision(torch):
    x = torch.tensor(noise(4, 500) * np.arange(1, 5)[:, None] + 1000).float()
    found = minor_subspace(x.clone().requires_grad_(), 2, mode=0)
    torch.testing.assert_close(found, minor_subspace(x, 2, mode=0), rtol=0.002, atol=0.002)
    expected = torch.func.grad(minor)(x.double())
    assert (torch.func.grad(minor)(x) - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("loss", [cores, minor])
def test_second_and_forward_derivatives_match_finite_differences(torch, loss):
    x, step = torch.tensor(noise(5, 3, 4)).requires_grad_(), torch.tensor(noise(5, 3, 4, seed=1))
    assert torch.autograd.gradcheck(loss, x, check_forward_ad=True, fast_mode=True)
    ahead, behind = (torch.func.grad(loss)(x.detach() + s * step) for s in (1e-6, -1e-6))
    found = torch.autograd.functional.vhp(loss, x, step)[1]
    torch.testing.assert_close(found, (ahead - behind) / 2e-6, rtol=1e-4, atol=1e-4)


def test_a_fit_has_no_forward_or_second_derivative_on_pytorch(torch):
    x, forward = torch.tensor(noisy()), torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(TypeError, match="forward mode"):
        weights(forward.make_dual(x, x))
    (gradient,) = torch.autograd.grad(weights(x.requires_grad_()), x, create_graph=True)
    with pytest.raises(ValueError, match="no gradient of its own"):
        (gradient.norm() + x.sum()).backward()


def test_a_fit_has_no_second_derivative_on_jax(jax):
    x = tl.tensor(noisy())
    with pytest.raises(ValueError, match="no gradient of its own"):
        jax.grad(lambda x: jax.grad(weights)(x).sum())(x)
    with pytest.raises(TypeError, match="one gradient at a time"):
        jax.jacrev(weights)(x)


def test_a_fit_that_is_cut_short_zero_or_overwritten_has_no_gradient(torch):
    x = torch.tensor(noisy()).requires_grad_()
    with pytest.raises(ValueError, match="before it converged"):
        weights(x, init="random", callback=lambda cp, error: True).backward()
    with pytest.raises(ValueError, match="the model is zero"):
        weights(0 * x).backward()
    loss = weights(y := x.clone())
    y += 0.001
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("call", [minor, lambda x: MinorSubspaceTracker(1).track(x, hop=10)])
def test_a_constant_can_be_read_inside_jit(jax, call):
    x = tl.tensor(noise(3, 20))
    np.testing.assert_allclose(jax.jit(lambda scale: scale * call(x))(2.0), 2 * call(x))


def test_the_method_is_checked_under_jit(jax):
    with pytest.raises(ValueError, match="method is 'best'"):
        jax.jit(lambda x: minor_subspace(x, 1, method="best"))(tl.eye(3))


@pytest.mark.parametrize("scale", [1e-22, 1e20])
def test_the_gradient_of_a_subspace_holds_at_any_scale(torch, scale):
    x = torch.tensor(noise(3, 50)).float()
    gradient = torch.func.grad(lambda x, s: minor_subspace(s * x, 1, mode=0).basis.sum())
    torch.testing.assert_close(gradient(x, scale), gradient(x, 1.0))


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the breaks in the graph
@pytest.mark.parametrize("loss", [weights, cores, minor])
def test_a_model_under_torch_compile_may_call_the_package(torch, loss):
    x = torch.tensor(noisy()).requires_grad_()
    found = torch.compile(loss, backend="eager")(x)
    torch.testing.assert_close(torch.autograd.grad(found, x), torch.autograd.grad(loss(x), x))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_model_under_torch_compile_may_fit_a_separation(torch):
    def unmixing(x):
        return JBSS(2, random_state=0).fit(x).unmixing_[0]

    x = torch.as_tensor(
        np.asarray(datasets.separation_problem("laplace", 3, 2, 999, random_state=0)[0])
    )
    x.requires_grad_()
    torch.testing.assert_close(torch.compile(unmixing, backend="eager")(x), unmixing(x))
