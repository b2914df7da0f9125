"""Sparse tensors give what their dense forms give, and are never formed."""

import tracemalloc

import numpy as np
import pytest
import tensorly as tl
from scipy.sparse import coo_array, csr_array
from tensorly.tenalg import unfolding_dot_khatri_rao

from tt_jbss import TTCPD, parafac, tt_cpd, tt_svd
from tt_jbss.core.backend import owner, to_host
from tt_jbss.decomposition.operands import nonzeros, sparse
from tt_jbss.decomposition.operands.nonzeros import Coordinates
from tt_jbss.decomposition.operands.sparse import Sparse
from tt_jbss.decomposition.operands.sparse_half import GroupMask, SparseHalf


def low_rank(shape=(20, 25, 30), rank=3, seed=0):
    rng = np.random.default_rng(seed)
    factors = [rng.random((n, rank)) * (rng.random((n, rank)) < 0.5) for n in shape]
    return tl.cp_to_tensor((None, factors)), factors


@pytest.mark.parametrize("seed", range(12))
def test_products_are_those_of_the_dense_tensor(seed, monkeypatch):
    """At any order, with repeats and empty slices, in one block or many, kept or not."""
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(nonzeros, "BLOCK_ENTRIES", [7, 10**6][seed % 2])
    monkeypatch.setattr(nonzeros, "TABLE_CELLS", [0, 16, 10**6][seed % 3])
    monkeypatch.setattr(sparse, "KEPT_NUMBERS", [0, 10**6][seed // 6])
    shape = tuple(rng.integers(1, 7, size=2 + seed % 4).tolist())
    indices = [rng.integers(size, size=60) for size in shape]
    values = rng.standard_normal(60) + (1j * rng.standard_normal(60) if seed % 5 == 0 else 0)
    dense = np.zeros(shape, values.dtype)
    np.add.at(dense, tuple(indices), values)
    operand = Sparse(Coordinates(indices, values, shape))
    factors = [rng.standard_normal((size, 2)) * (1 + 1j * (seed % 5 == 0)) for size in shape]
    factors = factors if seed % 5 == 0 else [factor.real for factor in factors]
    assert operand.squared_norm == pytest.approx(np.linalg.norm(dense) ** 2)
    for mode in range(len(shape)):
        expected = unfolding_dot_khatri_rao(dense, (None, factors), mode)
        np.testing.assert_allclose(operand.mttkrp(factors, mode), expected, atol=1e-10)


def test_a_half_is_the_dense_tensor_under_its_mask():
    rng, (tensor, factors) = np.random.default_rng(0), low_rank()
    mask = GroupMask.random(tensor.shape, rng)
    half = SparseHalf(Coordinates(tensor.nonzero(), tensor[tensor != 0], tensor.shape), 1.0, mask)
    observed = mask.at(np.indices(tensor.shape))
    model = [factor + rng.random(factor.shape) for factor in factors]
    expected = ((tl.cp_to_tensor((None, model)) - tensor)[observed] ** 2).sum()
    assert half.squared_error([factor.T for factor in model]) == pytest.approx(expected)
    assert observed.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("library", ["scipy", "sparse", "pyttb", "torch"])
def test_each_library_on_each_backend(library, backend, need, match):
    with tl.backend_context("numpy"):
        tensor, factors = low_rank()
    given = {
        "scipy": lambda: coo_array(tensor.astype("f")),
        "sparse": lambda: need("sparse").GCXS.from_numpy(tensor.astype("f")),
        "pyttb": lambda: need("pyttb").tensor(tensor).to_sptensor(),
        "torch": lambda: need("torch").tensor(tensor.astype("f")).to_sparse(),
    }[library]()
    cp = tt_cpd(given, 3, random_state=0)
    assert match(cp.factors, factors) > 0.9999 and owner(cp.weights) == backend
    assert library == "pyttb" or to_host(cp.weights).dtype == np.float32


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_an_exact_tensor_comes_back_and_is_unchanged(scale, error):
    tensor = low_rank()[0] * scale
    given = coo_array(tensor)
    before = given.data.copy()
    assert error(tt_cpd(given, 3, random_state=0), tensor) < 1e-6
    np.testing.assert_array_equal(given.data, before)


@pytest.mark.parametrize(
    "options",
    [
        {"non_negative": True},
        {"l2_reg": 0.3},
        {"prox": {1: lambda factor: factor.clip(0)}},
        {"fixed_modes": [0], "init": (None, low_rank(seed=0)[1])},
    ],
    ids=lambda options: next(iter(options)),
)
def test_constraints_act_as_on_the_dense_tensor(options):
    rng = np.random.default_rng(1)
    tensor = low_rank()[0]
    tensor += 0.1 * rng.standard_normal(tensor.shape) * (rng.random(tensor.shape) < 0.1)
    models = [
        tt_cpd(x, 3, tol=1e-10, random_state=0, **options) for x in (tensor, coo_array(tensor))
    ]
    np.testing.assert_allclose(*(model.to_tensor() for model in models), atol=1e-3)


def test_memory_follows_the_entries_and_not_the_shape():
    rng = np.random.default_rng(0)
    shape = (10**4,) * 6  # more entries than an int64 counts
    given = coo_array((rng.random(3000), rng.integers(10**4, size=(6, 3000))), shape)
    tracemalloc.start()
    model = TTCPD(2, random_state=0).fit(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**8 and model.decomposition_.shape == shape and model.errors_[-1] < 1


def test_a_fit_that_explains_almost_nothing_still_converges():
    """A block of ones, among single entries that hold 99.8% of the squared norm."""
    rng = np.random.default_rng(0)
    block = np.indices((5, 5, 5)).reshape(3, -1)
    indices = np.hstack([block, rng.integers(5, 3000, size=(3, 60_000))])
    cp = tt_cpd(coo_array((np.ones(indices.shape[1]), indices)), 1, random_state=0)
    assert cp.weights[0] == pytest.approx(125**0.5, rel=1e-3)


def test_no_entries_give_zeros_and_a_matrix_its_svd():
    assert not tt_cpd(coo_array((4, 5, 6)), 2).weights.any()
    matrix = low_rank((20, 30), 2)[0]
    np.testing.assert_allclose(parafac(csr_array(matrix), 2).to_tensor(), matrix, atol=1e-5)


def test_flights_are_fitted_as_well_as_by_pyttb(data):
    """The median of its five starts leaves 0.94369."""
    flights = np.load(data / "tensors" / "flights.npz")
    given = coo_array((flights["counts"], tuple(flights["indices"].T)))
    errors = [tt_cpd(given, 10, random_state=s, return_errors=True)[1][-1] for s in range(3)]
    assert np.median(errors) < 0.94369


def with_index(index):
    given = coo_array(np.ones((3, 4, 5)))
    given.coords[1][0] = index
    return given


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tt_cpd(with_index(4), 1), "index 4 in mode 1, which runs from 0 to 3"),
        (lambda: tt_cpd(with_index(-1), 1), "index -1 in mode 1"),
        (lambda: tt_cpd(coo_array(np.diag([1, np.nan])[None]), 1), r"NaN.*\(0, 1, 1\)"),
        (lambda: tt_cpd(with_index(0), 1, mask=np.ones((3, 4, 5))), "no missing entries"),
        (lambda: tt_cpd(with_index(0), "auto"), "cross_validate"),
        (lambda: tt_cpd(with_index(0), 1, loss="huber"), "dense"),
        (lambda: tt_cpd(coo_array((10**8, 4, 4)), 2), "GB"),
        (lambda: tt_svd(with_index(0), 1), "sparse"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_fill_value_is_refused(need):
    given = need("sparse").COO.from_numpy(np.ones((3, 4, 5)), fill_value=np.nan)
    with pytest.raises(ValueError, match="fill value of nan"):
        tt_cpd(given, 1)


def test_a_backward_pass_is_refused(need):
    torch = need("torch")
    tensor = low_rank()[0]
    tl.set_backend("pytorch")
    weights = tt_cpd(torch.tensor(tensor).to_sparse().requires_grad_(), 3, random_state=0).weights
    with pytest.raises(ValueError, match="no gradient.*sparse"):
        weights.sum().backward()
