import pickle

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import MinorSubspaceTracker
from tt_jbss.core.backend import adjoint, dtype_of, owner, to_backend, to_host

# Streams, channels and rank: one problem for each way of tracking.
PROBLEMS = {
    "exact": ((), 8, 5),
    "few minor": ((), 28, 2),
    "few sources": ((), 28, 25),
    "batch, few minor": ((32,), 5, 2),
    "batch, few sources": ((2, 16), 5, 3),
}
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


def scene(problem, length, *, seed=0, drift=0.0, noise=0.1, complex_valued=True):
    """Signals, and for each sample a basis of their principal subspace."""
    (streams, n, rank), rng = problem, np.random.default_rng(seed)

    def normal(*shape):
        return rng.standard_normal((*shape, 2)) @ [1, 1j if complex_valued else 1] / 2**0.5

    axes = np.linalg.qr(normal(n, n) + drift * np.arange(length)[:, None, None] * normal(n, n)).Q
    parts = (
        normal(*streams, length, n, 1) * np.r_[[noise] * rank, np.linspace(1, 2, n - rank)][:, None]
    )
    return (axes @ parts)[..., 0].mT, axes[..., rank:]


def weighted_covariance(signals, forgetting):
    weights = forgetting ** np.arange(signals.shape[-1])[::-1]
    return (signals * weights) @ adjoint(signals) / weights.sum()


def eigh_trajectory(signals, rank, forgetting=0.99):
    covariance, bases = 0, []
    for sample in np.moveaxis(signals, -1, 0):
        covariance = forgetting * covariance + sample[..., None] * sample[..., None, :].conj()
        bases.append(np.linalg.eigh(covariance)[1][..., :rank])
    return np.stack(bases, axis=-3)


def error(bases, principal):
    return np.linalg.matrix_norm(adjoint(principal) @ bases)


def assert_orthonormal(bases, atol=1e-10):
    assert abs(adjoint(bases) @ bases - np.eye(bases.shape[-1])).max() < atol


@each_problem
@pytest.mark.parametrize("drift", [0, 1e-3])
def test_error_is_that_of_eigh(problem, drift):
    signals, truth = scene(problem, 700, drift=drift)
    bases = MinorSubspaceTracker(problem[2]).track(signals)
    assert_orthonormal(bases)
    ours, exact = (
        error(b, truth)[..., 100:] for b in (bases, eigh_trajectory(signals, problem[2]))
    )
    assert ours.mean() <= 1.05 * exact.mean()


@each_problem
def test_recovery_from_a_jump(problem):
    (before, _), (after, truth) = scene(problem, 300, seed=1), scene(problem, 700, seed=2)
    signals = np.concatenate([before, after], axis=-1)
    both = MinorSubspaceTracker(problem[2]).track(signals), eigh_trajectory(signals, problem[2])
    ours, exact = (error(b[..., 300:, :, :], truth).reshape(-1, 700).mean(axis=0) for b in both)
    settled = 2 * exact[-50:].mean()
    assert 0 < np.argmax(ours < settled) <= 1.3 * np.argmax(exact < settled)


@each_problem
@pytest.mark.parametrize("size", [1, 3, 50, 130, 400])
@pytest.mark.parametrize("complex_valued", [False, True])
def test_forgetting_is_per_sample_for_any_blocks(problem, size, complex_valued):
    signals, rank = scene(problem, 400, complex_valued=complex_valued)[0], problem[2]
    tracker = MinorSubspaceTracker(rank, forgetting=0.98)
    for start in range(0, 400, size):
        basis = tracker.partial_fit(signals[..., start : start + size]).basis_
    values, vectors = np.linalg.eigh(weighted_covariance(signals, 0.98))
    assert error(basis, vectors[..., rank:]).max() < 2e-3
    assert_orthonormal(np.concatenate([basis, tracker.principal_basis_], axis=-1))
    np.testing.assert_allclose(tracker.eigenvalues_.sum(-1), values[..., :rank].sum(-1), rtol=0.02)
    assert tracker.n_samples_seen_ == 400


@each_problem
def test_unread_samples_are_not_lost_or_shared(problem):
    signals, rank = scene(problem, 150)[0], problem[2]
    tracker = MinorSubspaceTracker(rank, forgetting=1).partial_fit(signals[..., :1])
    reused = np.empty_like(signals[..., 0])
    for reused[...] in np.moveaxis(signals[..., 1:], -1, 0):
        tracker.partial_fit(reused)
    tracker = pickle.loads(pickle.dumps(tracker))
    tracker.basis_[...] = tracker.principal_basis_[...] = 0
    vectors = np.linalg.eigh(weighted_covariance(signals, 1.0))[1]
    assert_orthonormal(tracker.basis_)
    assert error(tracker.basis_, vectors[..., rank:]).max() < 1e-3


@each_problem
def test_backends_agree_and_a_trajectory_continues_the_stream(backend, problem):
    signals, rank = scene(problem, 205)[0].astype(np.complex64), problem[2]
    tracker = MinorSubspaceTracker(rank).partial_fit(to_backend(signals[..., :100]))
    bases = tracker.track(to_backend(signals[..., 100:]), hop=2)
    assert (owner(bases), dtype_of(bases)) == (backend, np.complex64)
    assert tuple(bases.shape) == (*problem[0], 52, *problem[1:])
    for end, basis in [(120, bases[..., 9, :, :]), (205, tracker.basis_)]:
        vectors = np.linalg.eigh(weighted_covariance(signals[..., :end], 0.99))[1]
        assert owner(basis) == backend
        assert error(to_host(basis), vectors[..., rank:]).max() < 2e-3
    assert tracker.partial_fit(to_backend(signals[..., 0])).basis_.dtype == bases.dtype


@each_problem
@pytest.mark.parametrize("hop", [1, 3, 100])
@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_noise_free_data_at_any_scale(problem, hop, scale):
    signals, truth = scene(problem, 300, noise=0)
    bases = MinorSubspaceTracker(problem[2], forgetting=0.95).track(scale * signals, hop=hop)
    assert_orthonormal(bases)
    assert error(bases[..., 60 // hop :, :, :], truth[0]).max() < 1e-6


@each_problem
@pytest.mark.parametrize("hop", [1, 2000])
def test_silence_keeps_the_subspace_and_is_recovered_from(problem, hop):
    (before, _), (after, truth) = scene(problem, 200, seed=1), scene(problem, 200, seed=2)
    silence = np.zeros((*before.shape[:-1], 2000), complex)
    tracker = MinorSubspaceTracker(problem[2], forgetting=0.5 ** (1 if problem[1] < 6 else 0.05))
    tracker.partial_fit(silence[..., :3])
    assert_orthonormal(tracker.basis_)
    principal = tracker.partial_fit(before).principal_basis_
    for _ in range(10):
        tracker.partial_fit(silence)
    assert error(tracker.track(silence, hop=hop)[..., -1, :, :], principal).max() < 1e-6
    bases = tracker.track(after)
    assert_orthonormal(bases)
    exact = eigh_trajectory(after, problem[2], tracker.forgetting)
    assert error(bases, truth)[..., 100:].mean() < 1.05 * error(exact, truth)[..., 100:].mean()


@pytest.mark.parametrize("problem", list(PROBLEMS.values())[:3], ids=list(PROBLEMS)[:3])
def test_no_drift_over_a_long_single_precision_run(problem):
    signals, rank = scene(problem, 1000)[0].astype(np.complex64), problem[2]
    tracker = MinorSubspaceTracker(rank)
    for _ in range(10):
        last = tracker.track(signals)[-1]
    assert_orthonormal(last, atol=1e-6)
    assert error(last, np.linalg.eigh(weighted_covariance(signals, 0.99))[1][:, rank:]) < 1e-3


@each_problem
@pytest.mark.parametrize("method", ["partial_fit", "track", "fit"])
def test_a_block_with_nan_changes_nothing(problem, method):
    signals = scene(problem, 100)[0]
    tracker, twin = (MinorSubspaceTracker(problem[2]).partial_fit(signals[..., :40]) for _ in "ab")
    signals[..., 2, 77] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*2, 77\)"):
        getattr(tracker, method)(signals)
    assert tracker.n_samples_seen_ == 40
    np.testing.assert_array_equal(tracker.basis_, twin.basis_)


def test_jax_compiles_one_loop_once(need, caplog):
    jax = need("jax")
    tl.set_backend("jax")
    signals = to_backend(scene(PROBLEMS["few minor"], 90)[0])
    compilations = []
    for _ in range(2):
        caplog.clear()
        with jax.log_compiles():
            MinorSubspaceTracker(2).track(signals)
        compilations.append([m for m in caplog.messages if m.startswith("Compiling")])
    assert sum("_trajectory" in message for message in compilations[0]) == 1
    assert not compilations[1]


def test_fit_starts_afresh_with_new_parameters():
    tracker = MinorSubspaceTracker(2).fit(np.ones((5, 9))).set_params(rank=1)
    assert tracker.fit([[1, 2, 3], [0, 0, 0]]).basis_.tolist() in ([[0], [1]], [[0], [-1]])
    assert tracker.summary()["Samples seen"] == "3"


def test_input_that_requires_gradients(need):
    torch = need("torch")
    tl.set_backend("pytorch")
    signals = torch.ones(2, 9, requires_grad=True)
    tracker = MinorSubspaceTracker(1).partial_fit(signals[:, 0])
    assert tracker.track(signals).sum(dim=1).abs().max() < 1e-6


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda t, x: t.fit(x).partial_fit(x.T), ValueError, "transposed"),
        (lambda t, x: t.fit(x.T), ValueError, "transposed"),
        (lambda t, x: t.track(x.T), ValueError, "transposed"),
        (lambda t, x: t.partial_fit(np.zeros((10**5, 4))), ValueError, "GB.*transposed"),
        (lambda t, x: t.fit(x).partial_fit(x[:3]), ValueError, "4 channels"),
        (lambda t, x: t.fit(x[:2]), ValueError, "only 2 channels"),
        (lambda t, x: t.fit(1e200 * x), ValueError, "too large"),
        (lambda t, x: t.fit(x).partial_fit(1j * x), TypeError, "complex"),
        (lambda t, x: t.set_params(forgetting=0).fit(x), ValueError, "forgetting"),
        (lambda t, x: t.set_params(forgetting=1.1).fit(x), ValueError, "forgetting"),
        (lambda t, x: t.track(x, hop=500), ValueError, "hop"),
        (lambda t, x: t.basis_, AttributeError, "partial_fit first"),
    ],
)
def test_bad_input_is_refused(call, error_type, message):
    with pytest.raises(error_type, match=message):
        call(MinorSubspaceTracker(2), np.random.default_rng(0).standard_normal((4, 100)))


@each_problem
def test_a_new_forgetting_applies_from_the_next_sample(problem):
    signals, rank = scene(problem, 300)[0], problem[2]
    tracker = MinorSubspaceTracker(rank, forgetting=1).partial_fit(signals[..., :200])
    for t in range(200, 300):
        if t == 230:
            tracker.set_params(forgetting=0.98)
        tracker.partial_fit(signals[..., t])
        if t % 20 < 5:  # some samples are read at once, and others wait
            assert_orthonormal(tracker.principal_basis_)
    weights = 0.98 ** np.minimum(np.arange(300), 70)[::-1]
    values, vectors = np.linalg.eigh((signals * weights) @ adjoint(signals) / weights.sum())
    assert error(tracker.basis_, vectors[..., rank:]).max() < 2e-3
    np.testing.assert_allclose(tracker.eigenvalues_.sum(-1), values[..., :rank].sum(-1), rtol=0.02)


def test_a_new_rank_is_refused_until_a_fit():
    signals = scene(PROBLEMS["exact"], 50)[0]
    tracker = MinorSubspaceTracker(2).partial_fit(signals).set_params(rank=3)
    for method in (tracker.partial_fit, tracker.track):
        with pytest.raises(ValueError, match="rank is now 3.*Call fit"):
            method(signals)
    assert tracker.fit(signals, None).partial_fit(signals, y=None).basis_.shape == (8, 3)


@pytest.mark.parametrize("forgetting", [0.9, 1])
def test_single_samples_leave_the_principal_basis_orthonormal(forgetting):
    signals = np.tile(scene(PROBLEMS["few sources"], 500)[0], 10)
    bases = MinorSubspaceTracker(25, forgetting=forgetting).track(signals, principal=True)
    assert_orthonormal(bases)
    exact = np.linalg.eigh(weighted_covariance(signals, forgetting))[1][:, :25]
    assert error(bases[-1], exact) < 0.01
