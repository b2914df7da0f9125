"""The paper's stages, one at a time."""

import numpy as np
import pytest
import tensorly as tl
from tensorly.decomposition import tensor_train
from tensorly.tt_tensor import TTTensor

from tt_jbss import tt_cpd, tt_svd, tt_to_cp
from tt_jbss.core.backend import to_host
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition import CoreFactors, align, core_als


def train_of(factors, rng):
    """Ji & Liu's eq. 12: diagonal cores, hidden by a random rotation at each bond."""
    rank = factors[0].shape[1]
    turns = [np.linalg.qr(rng.standard_normal((rank, rank))).Q for _ in factors[1:]]
    ends = [np.ones((rank, 1)), *turns, np.ones((rank, 1))]
    cores = [np.einsum("ra,ir,rb->aib", ends[n], f, ends[n + 1]) for n, f in enumerate(factors)]
    return TTTensor(cores)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_stages_rebuild_a_clean_tensor(backend, dtype, error):
    tensor, _ = random_tensor((4, 5, 6, 4, 7), 3, dtype=dtype, random_state=0)
    train = tt_svd(tensor, 3, random_state=0)
    assert isinstance(train, TTTensor) and train.rank == (1, 3, 3, 3, 3, 1)
    assert error(train, tensor) < 1e-13
    assert error(tt_to_cp(train, 3, random_state=0), tensor) < 1e-10
    assert error(tt_cpd(tensor, 3, refine=False, random_state=0), tensor) < 1e-10


@pytest.mark.parametrize("snr", [0, 10, 30])
@pytest.mark.parametrize("shape", [(5,) * 5 + (10,), (60, 50, 40), (90, 70)])
def test_tt_svd_is_as_accurate_as_the_exact_one(shape, snr, error):
    tensor, truth = random_tensor(shape, 4, snr=snr, random_state=1)
    ours, exact = tt_svd(tensor, 4, random_state=0), tensor_train(tensor, 4)
    assert error(ours, tensor) < 1.002 * error(exact, tensor)
    assert error(ours, truth.to_tensor()) < 1.15 * error(exact, truth.to_tensor())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("tol", [0.5, 1e-2, 1e-6, 1e-11])
def test_tt_svd_meets_a_tolerance_without_waste(tol, order, error):
    tensor = np.asarray(1 / (1 + np.indices((9, 8, 10, 7, 6)).sum(axis=0)), order=order)
    train = tt_svd(tensor, tol=tol, random_state=0)
    assert error(train, tensor) <= tol
    values = np.linalg.svd(tensor.reshape(72, -1), compute_uv=False)
    tails = np.sqrt(np.cumsum(values[::-1] ** 2)) / np.linalg.norm(values)
    assert train.rank[2] <= np.count_nonzero(tails > tol / 2) + 1


@pytest.mark.parametrize("order", "CF")
def test_tt_svd_takes_a_rank_for_each_bond(order):
    tensor = np.asarray(np.random.default_rng(0).random((4, 5, 6, 7, 3)), order=order)
    assert tt_svd(tensor, [1, 2, 7, 4, 3, 1]).rank == (1, 2, 7, 4, 3, 1)
    assert tt_svd(tensor, 100).rank == (1, 4, 20, 21, 3, 1)


@pytest.mark.parametrize("shape", [(4, 2, 4), (4, 9, 6), (2, 9, 6)])
def test_core_als_is_exact(backend, shape):
    core, _ = random_tensor(shape, 4, dtype=np.complex128, random_state=2)
    factors = [to_host(f) for f in core_als(core, 4, random_state=0)]
    np.testing.assert_allclose(np.einsum("ar,ir,br->aib", *factors), to_host(core), atol=1e-9)


def test_align_undoes_a_permutation_and_scales():
    rng = np.random.default_rng(3)
    bond, factor, outgoing = rng.standard_normal((3, 4, 4)) + 1j * rng.standard_normal((3, 4, 4))
    left, incoming = CoreFactors(np.eye(4), np.eye(4), bond), np.linalg.inv(bond).T
    order, scale = [2, 0, 3, 1], np.array([1e-4, -2, 3j, 1e5])
    mixed = CoreFactors(
        (incoming * scale)[:, order], (factor / scale)[:, order], outgoing[:, order]
    )
    for found, expected in zip(align(left, mixed), (incoming, factor, outgoing), strict=True):
        np.testing.assert_allclose(found, expected)


def test_align_uses_each_column_once():
    link = np.array([[1.0, 0.9], [1.0, 0.1]])  # both rows peak in the first column
    aligned = align(CoreFactors(*[np.eye(2)] * 3), CoreFactors(link, np.eye(2), np.eye(2)))
    np.testing.assert_array_equal(aligned.outgoing, [[0, 1], [1, 0]])


@pytest.mark.parametrize("convert", [tt_cpd, tt_to_cp])
@pytest.mark.parametrize(("size", "order"), [(5, 50), (2, 40)])
def test_a_long_train_is_converted_without_expansion(convert, size, order):
    rng = np.random.default_rng(4)
    factors = [rng.standard_normal((size, 4)) for _ in range(order)]
    factors = [f / np.linalg.norm(f, axis=0) for f in factors]
    cp = convert(train_of(factors, rng), 4, random_state=0)
    overlaps = np.prod([a.T @ b for a, b in zip(factors, cp.factors, strict=True)], axis=0)
    np.testing.assert_allclose(overlaps.max(axis=1), 1, atol=1e-8)
    np.testing.assert_allclose(cp.weights, 1, atol=1e-8)


@pytest.mark.parametrize(
    ("shape", "rank"), [((10, 10, 2), 5), ((3, 3, 1, 3, 3, 3), 5), ((4, 4, 4), 5)]
)
def test_trains_with_narrow_modes(shape, rank, error):
    tensor, _ = random_tensor(shape, rank, random_state=5)
    assert error(tt_to_cp(list(tt_svd(tensor, rank)), rank, random_state=0), tensor) < 1e-7


def test_refining_a_noisy_train_equals_refining_its_expansion(backend, error):
    tensor, _ = random_tensor((5, 4, 5, 4, 5), 3, snr=10, dtype=np.complex128, random_state=6)
    train = tt_svd(tensor, 5, random_state=0)
    cp, errors = tt_cpd(train, 3, random_state=0, return_errors=True)
    dense = tl.tt_to_tensor(train)
    assert errors[-1] == pytest.approx(error(cp, dense), rel=1e-8)
    assert errors[-1] == pytest.approx(error(tt_cpd(dense, 3, random_state=0), dense), rel=1e-5)
