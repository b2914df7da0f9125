import numpy as np
import pytest
import tensorly as tl

from tt_jbss import MinorSubspace, doa, minor_subspace
from tt_jbss.core.backend import dtype_of, owner, to_backend, to_host


def planted(values, complex_valued=False, seed=0):
    draws = np.random.default_rng(seed).standard_normal((2, len(values), len(values)))
    vectors = np.linalg.qr(draws[0] + 1j * draws[1] if complex_valued else draws[0]).Q
    return (vectors * values) @ vectors.conj().T, vectors


def angle(basis, vectors):
    return np.linalg.norm(vectors[:, basis.shape[1] :].conj().T @ basis, 2)


@pytest.mark.parametrize("method", ["auto", "direct", "iterative"])
@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("n", [6, 80])
def test_any_scale_at_condition_1e6(method, complex_valued, scale, n):
    values = scale * np.logspace(0, 6, n)
    covariance, vectors = planted(values, complex_valued)
    basis, eigenvalues = minor_subspace(covariance, 3, method=method)
    assert angle(basis, vectors) < 1e-7
    np.testing.assert_allclose(eigenvalues, values[:3], rtol=1e-7)
    np.testing.assert_allclose(basis.conj().T @ basis, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("method", ["direct", "iterative"])
def test_singular_and_zero_covariances(method):
    covariance, vectors = planted(np.r_[0, 0, np.linspace(1, 9, 38)])
    basis, eigenvalues = minor_subspace(covariance, 2, method=method)
    assert angle(basis, vectors) < 1e-12
    assert np.all((eigenvalues >= 0) & (eigenvalues < 1e-13))
    basis, eigenvalues = minor_subspace(np.zeros((4, 4)), 2, method=method)
    np.testing.assert_allclose(basis.T @ basis, np.eye(2))
    assert not eigenvalues.any()


def test_a_large_matrix_is_iterated_and_crowding_does_no_harm():
    spread, vectors = planted(np.linspace(1, 1e3, 400))
    samples = (vectors * np.linspace(1, 1e3, 400) ** 0.5) @ planted(np.ones(400), seed=1)[1]
    model = MinorSubspace(1).fit(samples)
    assert 1 < model.n_iter_ < 30
    assert angle(model.basis_, vectors) < 1e-10
    assert angle(minor_subspace(spread + 1e5 * np.eye(400), 1).basis, vectors) < 1e-8


@pytest.mark.parametrize("method", ["auto", "iterative"])
def test_experiment_5_3_settles_in_ten_steps(method):
    snapshots = doa.simulate(doa.linear_array(8), [12, 19, 27], random_state=0)
    model = MinorSubspace(5, method=method).fit(snapshots)
    covariance = snapshots @ snapshots.conj().T / 200
    assert model.n_iter_ <= 10
    assert angle(model.basis_, np.linalg.eigh(covariance)[1]) < 1e-10
    weights = model.weights_
    np.testing.assert_allclose(weights.conj().T @ covariance @ weights, np.eye(5), atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_backends_agree_in_sign_and_keep_precision(backend, dtype):
    covariance, vectors = planted(np.arange(1.0, 7), dtype == np.complex64)
    given = to_backend(covariance.astype(dtype))
    basis, eigenvalues = minor_subspace(given, 2, whiten=True)
    assert (owner(basis), dtype_of(basis), dtype_of(eigenvalues)) == (backend, dtype, np.float32)
    expected = vectors[:, :2] / np.sign(vectors[abs(vectors[:, :2]).argmax(0), [0, 1]])
    np.testing.assert_allclose(to_host(basis), expected / np.sqrt([1, 2]), atol=1e-5)


@pytest.mark.parametrize("mode", [0, 1, -1])
def test_mode_gives_the_subspace_of_the_unfolding(backend, mode):
    tensor = np.random.default_rng(0).standard_normal((4, 5, 6)).astype(np.float32)
    unfolding = np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1).astype(float)
    vectors, singular, _ = np.linalg.svd(unfolding, full_matrices=False)
    basis, eigenvalues = minor_subspace(to_backend(tensor), 2, mode=mode)
    assert angle(to_host(basis), vectors[:, ::-1]) < 1e-6
    expected = singular[:-3:-1] ** 2 / unfolding.shape[1]
    np.testing.assert_allclose(to_host(eigenvalues), expected, rtol=1e-6)
    components = MinorSubspace(2, mode=mode).fit(to_backend(tensor)).project(to_backend(tensor))
    powers = np.moveaxis(to_host(components), mode, 0).reshape(2, -1) ** 2
    np.testing.assert_allclose(powers.mean(axis=1), expected, rtol=1e-5)


def test_long_single_precision_samples_keep_a_tiny_eigenvalue(backend):
    samples = np.random.default_rng(0).standard_normal((3, 400_000))
    samples[2] = samples[0] + 1e-4 * samples[2]
    model = MinorSubspace(1).fit(to_backend((1e-25 * samples).astype(np.float32) * 1e12))
    assert float(model.eigenvalues_[0]) == pytest.approx(0.5e-34, rel=0.02)


def test_a_batch_is_solved_matrix_by_matrix():
    batch = np.stack([planted(np.arange(1.0, 6), seed=seed)[0] for seed in range(3)])
    for covariance, basis in zip(batch, minor_subspace(batch, 2).basis, strict=True):
        np.testing.assert_allclose(basis, minor_subspace(covariance, 2).basis, atol=1e-12)


def test_input_that_requires_gradients(need):
    torch = need("torch")
    tl.set_backend("pytorch")
    covariance = torch.diag(torch.tensor([2.0, 1.0, 3.0], requires_grad=True))
    assert minor_subspace(covariance, 1).eigenvalues.tolist() == [1]
    assert MinorSubspace(1).fit(covariance.repeat(1, 2)).basis_.ravel().tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: minor_subspace(x[:, :4], 1), "not Hermitian"),
        (lambda x: minor_subspace(x, 1), "snapshots"),
        (lambda x: minor_subspace(x @ x.T, 4), "only 4 channels"),
        (lambda x: minor_subspace(-x @ x.T, 1), "negative eigenvalue"),
        (lambda x: minor_subspace(np.diag([-1.0, 5, 5]), 1, method="iterative"), "negative"),
        (lambda x: minor_subspace(np.ones((3, 3)), 1, whiten=True), "singular"),
        (lambda x: minor_subspace(np.full((3, 3), np.nan), 1), "NaN"),
        (lambda x: minor_subspace(x, 1, mode=2), "2 modes"),
        (lambda x: minor_subspace(x @ x.T, 1, method="fast"), "Choose from"),
        (lambda x: MinorSubspace(1).fit(x.T), "transposed"),
        (lambda x: MinorSubspace(1).fit(1e-170 * x), "underflow"),
        (lambda x: MinorSubspace(1).fit(x @ x.T), "like a covariance"),
        (lambda x: MinorSubspace(1).fit(np.where(x > 1, np.inf, x)), "infinity at index"),
        (lambda x: MinorSubspace(1).fit(x).project(x[:3]), "3 channels"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.random.default_rng(0).standard_normal((4, 50)))
