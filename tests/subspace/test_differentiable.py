import numpy as np
import pytest
import tensorly as tl

from tt_jbss import MinorSubspace, MinorSubspaceTracker, doa, minor_subspace
from tt_jbss.core.backend import adjoint, to_backend, to_host
from tt_jbss.subspace import criterion, gradient, learn

RNG = np.random.default_rng(0)
SIGNALS = RNG.standard_normal((3, 4, 30)) * [[0.3], [0.6], [1], [2]]
WEIGHTS, PROBE = RNG.standard_normal((4, 2)), RNG.standard_normal((4, 4))
COVARIANCE = np.cov(SIGNALS[0])


def score(basis):
    """A number that depends only on the span."""
    return ((basis @ adjoint(basis)).real * to_backend(PROBE, basis)).sum()


FUNCTIONS = {
    "basis": lambda x: score(minor_subspace(x, 2, mode=0).basis),
    "vector": lambda x: minor_subspace(x @ x.T, 1, whiten=True).basis[1, 0],
    "complex": lambda x: minor_subspace(x[:, :15] + 1j * x[:, 15:], 1, mode=0).basis[1, 0].imag,
    "eigenvalues": lambda x: minor_subspace(x, 2, mode=0).eigenvalues.sum(),
    "track": lambda x: score(MinorSubspaceTracker(2, forgetting=0.9).track(x, hop=7)[1:]),
    "principal": lambda x: score(MinorSubspaceTracker(3).track(x, hop=10, principal=True)),
    "criterion": lambda x: criterion(x[:, :2], to_backend(COVARIANCE, x)),
    "gradient": lambda x: gradient(to_backend(WEIGHTS, x), x @ x.T / 30)[0, 0],
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@pytest.fixture(params=["pytorch", "jax"])
def transforms(request, need):
    """The module with the framework's grad and vmap."""
    module = need({"pytorch": "torch.func", "jax": "jax"}[request.param])
    tl.set_backend(request.param)
    return module


def slope(function, x, move, step=1e-5):
    with tl.backend_context("numpy"):
        return (function(x + step * move) - function(x - step * move)) / (2 * step)


@each_function
def test_batched_gradients_match_finite_differences(transforms, function):
    batched = getattr(transforms, "jit", lambda f: f)(transforms.vmap(transforms.grad(function)))
    slopes = to_host(batched(to_backend(SIGNALS[:2])))
    for x, found in zip(SIGNALS, slopes, strict=False):
        assert np.vdot(found, SIGNALS[2]) == pytest.approx(slope(function, x, SIGNALS[2]), rel=5e-3)


@each_function
def test_autograd_gives_the_same_values_and_their_gradient(need, function):
    expected = function(SIGNALS[0])
    x = need("torch").tensor(SIGNALS[0], requires_grad=True)
    tl.set_backend("pytorch")
    (value := function(x)).backward()
    assert value.item() == pytest.approx(expected)
    found = np.vdot(to_host(x.grad), SIGNALS[2])
    assert found == pytest.approx(slope(function, SIGNALS[0], SIGNALS[2]), rel=1e-5)


@each_function
def test_batched_values_are_those_of_single_calls(transforms, function):
    found = to_host(transforms.vmap(function)(to_backend(SIGNALS)))
    with tl.backend_context("numpy"):
        np.testing.assert_allclose(found, [function(x) for x in SIGNALS], rtol=2e-3)


def test_second_derivatives(need):
    torch = need("torch")
    tl.set_backend("pytorch")
    x = torch.tensor(SIGNALS[0, :, :6], requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: tuple(minor_subspace(x, 2, mode=0)), [x])


@pytest.mark.parametrize("noise", [0, 1])
def test_repeated_eigenvalues_keep_the_gradient_of_the_span(transforms, noise):
    def function(covariance):
        return score(minor_subspace(covariance, 2).basis)

    covariance, move = np.diag([noise, noise, 3.0, 3.0]), PROBE + PROBE.T
    found = np.vdot(to_host(transforms.grad(function)(to_backend(covariance))), move)
    assert found == pytest.approx(slope(function, covariance + np.eye(4), move), rel=1e-4)


def test_a_traced_track_keeps_the_subspace_in_silence(transforms):
    signals = np.pad(SIGNALS[:1], [(0, 0), (0, 0), (0, 1200)]).astype(np.float32)
    track = transforms.vmap(lambda x: MinorSubspaceTracker(1, forgetting=0.9).track(x, hop=10))
    bases = to_host(track(to_backend(signals)))[0, 2:, :, 0]
    assert abs(bases @ bases[0]) == pytest.approx(1, abs=1e-4)


def test_a_traced_track_continues_the_stream_but_absorbs_nothing(transforms):
    tracker = MinorSubspaceTracker(1).partial_fit(to_backend(SIGNALS[0]))
    bases = transforms.vmap(tracker.track)(to_backend(SIGNALS[1:]))
    assert tracker.n_samples_seen_ == 30
    expected = tracker.track(to_backend(SIGNALS[1]))
    np.testing.assert_allclose(abs(to_host(bases[0])), abs(to_host(expected)), atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: MinorSubspace(1).fit(x).eigenvalues_[0],
        lambda x: MinorSubspaceTracker(1).partial_fit(x).eigenvalues_[0],
        lambda x: learn(x @ x.T, 1).norm[-1],
        lambda x: doa.find_directions(x + 1j * x**2, doa.linear_array(4), 1)[0],
    ],
)
def test_what_reads_values_has_no_silent_zero_gradient(transforms, call):
    with pytest.raises(TypeError, match="outside jit, vmap and grad"):
        transforms.grad(call)(to_backend(SIGNALS[0]))
