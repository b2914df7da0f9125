"""Options, results and errors, as a TensorLy user meets them."""

import numpy as np
import pytest
import tensorly as tl
from tensorly.decomposition import parafac

from tt_jbss import TTCPD, ConvergenceWarning, cp_als, tt_cpd, tt_svd, tt_to_cp
from tt_jbss.core.backend import dtype_of, owner, to_backend, to_host
from tt_jbss.datasets import random_tensor


@pytest.fixture
def tensor():
    return random_tensor((5, 6, 7, 4), 3, snr=20, random_state=0)[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(5, 6, 7), (20, 21, 22, 23)])
def test_backends_agree_to_rounding(backend, shape, dtype):
    tensor, _ = random_tensor(shape, 3, snr=20, dtype=dtype, random_state=1)
    cp = tt_cpd(tensor, 3, random_state=0)
    assert {(owner(x), dtype_of(x)) for x in (cp.weights, *cp.factors)} == {
        (backend, np.dtype(dtype))
    }
    tl.set_backend("numpy")
    for found, expected in zip(
        cp.factors, tt_cpd(to_host(tensor), 3, random_state=0)[1], strict=True
    ):
        np.testing.assert_allclose(to_host(found), expected, atol=1e3 * np.finfo(dtype).eps)


def test_order_and_sign_do_not_depend_on_the_seed(tensor):
    before = tensor.copy()
    first, second = (tt_cpd(tensor, np.int64(3), random_state=seed) for seed in (0, 1))
    assert list(first.weights) == sorted(first.weights, reverse=True)
    for a, b in zip(first.factors, second.factors, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3)
        np.testing.assert_allclose(np.linalg.norm(a, axis=0), 1)
    np.testing.assert_array_equal(tensor, before)


def test_parafac_takes_the_result_and_cannot_improve_it(backend, error):
    tensor, _ = random_tensor((5, 6, 7, 4), 3, snr=20, random_state=0)
    cp = tt_cpd(tensor, 3, random_state=0)
    continued = parafac(tensor, 3, init=cp, n_iter_max=5)
    assert error(continued, tensor) == pytest.approx(error(cp, tensor), rel=1e-6)


def test_tlviz_takes_the_result(need):
    tensor, truth = random_tensor((8, 9, 10), 3, random_state=2)
    score = need("tlviz").factor_tools.factor_match_score(tt_cpd(tensor, 3), truth)
    assert score == pytest.approx(1)


def test_integers_and_lists(error):
    counts = np.einsum("i,j,k->ijk", *[np.arange(1, 5, dtype=np.int16)] * 3)
    for given in counts, counts.tolist():
        cp = tt_cpd(given, 1)
        assert cp.weights.dtype == np.float64 and error(cp, counts) < 1e-12


@pytest.mark.parametrize("init", ["svd", "random"])
def test_named_starts(tensor, init, error):
    assert error(tt_cpd(tensor, 3, init=init, random_state=0), tensor) < 0.1
    assert error(cp_als(tensor, 3, init=init, random_state=0), tensor) < 0.1


def test_no_sweeps_return_the_start(tensor, error):
    start = random_tensor(tensor.shape, 3, random_state=3)[1]
    cp, errors = tt_cpd(np.asfortranarray(tensor), 3, init=start, n_iter_max=0, return_errors=True)
    np.testing.assert_allclose(cp.to_tensor(), start.to_tensor(), atol=1e-12)
    assert errors == [pytest.approx(error(start, tensor))]


def test_callback_sees_each_sweep_and_can_stop(tensor, error):
    seen = []

    def callback(cp, reported):
        assert reported == pytest.approx(error(cp, tensor))
        seen.append(reported)
        return len(seen) == 3

    assert tt_cpd(tensor, 3, tol=None, callback=callback, return_errors=True)[1] == seen
    assert len(seen) == 3


def test_the_limit_warns_with_numbers(tensor):
    with pytest.warns(ConvergenceWarning, match=r"n_iter_max=2 .* error of 0\.\d+") as caught:
        cp_als(tensor, 3, n_iter_max=2, random_state=0)
    assert caught[0].filename == __file__
    assert len(cp_als(tensor, 3, n_iter_max=70, tol=0, return_errors=True)[1]) == 70


def test_verbose_shows_the_plan_and_a_bar(tensor, capsys):
    tt_cpd(tensor, 3)
    assert capsys.readouterr() == ("", "")
    tt_cpd(tensor, 3, verbose=True)
    out, err = capsys.readouterr()
    assert "train of 7 x 5 x 4 x 6" in out and "sweep" in err


def test_estimator(tensor, error):
    model = TTCPD(2, random_state=0).set_params(rank=3)
    assert model.summary() == {}
    cp = model.fit_transform(tensor)
    assert cp is model.decomposition_ and model.rank_ == 3 and model.n_iter_ == len(model.errors_)
    assert model.errors_[-1] == pytest.approx(error(cp, tensor))
    assert model.summary()["Shape"] == "5 x 6 x 7 x 4"
    bare = TTCPD(3, refine=False).fit(tensor)
    assert bare.n_iter_ == 0 and bare.errors_ == [pytest.approx(error(bare.decomposition_, tensor))]


@pytest.mark.parametrize("solver", [tt_cpd, tt_svd, cp_als])
@pytest.mark.parametrize("shape", [(4, 5, 6), (60, 50, 50)])
def test_nan_is_located(backend, solver, shape):
    tensor = np.ones(shape, order="F")
    tensor[1, 2, 3] = np.nan if len(tensor) > 4 else np.inf
    with pytest.raises(ValueError, match=r"NaN or infinity at index \(1, 2, 3\).*mask="):
        solver(to_backend(tensor), 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tt_cpd(x, 0), "rank is 0"),
        (lambda x: tt_cpd(x, -1), "rank is -1"),
        (lambda x: tt_cpd(x, 2.5), "whole number"),
        (lambda x: tt_cpd(x, "same"), "or 'auto'"),
        (lambda x: tt_cpd(x, 121), r"shape \(5, 6, 7, 4\) needs more than 120"),
        (lambda x: tt_cpd(np.broadcast_to(1.0, (2000,) * 3), 10**6), "GB.*lower rank"),
        (lambda x: tt_cpd(x[0, 0], 2), "For a matrix, use an SVD"),
        (lambda x: tt_cpd(x[:0], 2), "size of at least 1"),
        (lambda x: tt_cpd(tl.random.random_tr((3, 3, 3), 2), 2), "to_tensor"),
        (lambda x: tt_cpd(x, 2, tol=-1), "tol is -1"),
        (lambda x: tt_cpd(x, 2, init="best"), "init is 'best'"),
        (lambda x: tt_cpd(x, 2, init=tt_cpd(x, 3)), "init has factors"),
        (lambda x: tt_cpd(x, 2, init=tt_cpd(1j * x, 2)), "init is complex"),
        (lambda x: tt_cpd(x, 2, callback=3), "callback is 3"),
        (lambda x: tt_cpd(x, 2, mask=x[:2] > 0), "mask has shape"),
        (lambda x: tt_cpd(x, 2, mask=-abs(x)), "mask must hold"),
        (lambda x: tt_cpd(x, 2, mask=x > np.inf), "hides every entry"),
        (lambda x: tt_cpd(x, 2, mask=x > 0, refine=False), "only on the refinement"),
        (lambda x: tt_cpd(tt_svd(x, 2), 2, mask=x > 0), "no missing entries"),
        (lambda x: tt_svd(x), "needs a rank"),
        (lambda x: tt_svd(x, [2, 2, 2]), "start and end with 1"),
        (lambda x: tt_to_cp(x, 2), "call tt_svd first"),
    ],
)
def test_bad_input_names_the_cause(tensor, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(tensor)


def test_a_dataset_of_h5py_is_read(tensor, need):
    with need("h5py").File("a.h5", "w") as file:
        file["x"], file["seen"] = tensor, np.ones(tensor.shape, bool)
        found = [tt_cpd(file["x"], 3, mask=mask, random_state=0) for mask in (None, file["seen"])]
        assert tt_svd(file["x"], 2).shape == tensor.shape
        huge = file.create_dataset("huge", (2000,) * 3, float, chunks=True)
        with pytest.raises(ValueError, match="64 GB.*dask"):
            tt_cpd(huge, 3)
    for cp in found:
        np.testing.assert_allclose(cp.weights, tt_cpd(tensor, 3).weights, rtol=1e-3)


def test_a_dense_tensor_of_pyttb_is_read(tensor, need):
    found = tt_cpd(need("pyttb").tensor(tensor), 3, random_state=0)
    np.testing.assert_allclose(found.to_tensor(), tt_cpd(tensor, 3).to_tensor(), atol=1e-2)


def test_a_tensor_of_another_backend(tensor, need):
    with pytest.raises(TypeError, match=r"set_backend\('pytorch'\)"):
        tt_cpd(need("torch").as_tensor(tensor), 2)
