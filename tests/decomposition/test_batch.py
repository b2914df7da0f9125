"""`tt_cpd_batch`, against fits of one tensor at a time."""

import tracemalloc

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import ConvergenceWarning, tt_cpd, tt_cpd_batch
from tt_jbss.core.backend import dtype_of, owner, to_backend, to_host
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition import batch

pytestmark = pytest.mark.filterwarnings("ignore::tt_jbss.DegeneracyWarning")


def draw(count, shape, rank, **options):
    with tl.backend_context("numpy"):
        tensors = (random_tensor(shape, rank, random_state=s, **options) for s in range(count))
        return np.stack([tensor for tensor, _ in tensors])


def rebuilt(weights, factors):
    with tl.backend_context("numpy"):
        models = zip(to_host(weights), *map(to_host, factors), strict=True)
        return np.stack([tl.cp_to_tensor((own, others)) for own, *others in models])


def errors(tensors, found):
    misfits = (rebuilt(*found) - tensors).reshape(len(tensors), -1)
    return np.linalg.norm(misfits, axis=1) / np.linalg.norm(tensors.reshape(misfits.shape), axis=1)


def one_by_one(tensors, rank, **options):
    with tl.backend_context("numpy"):
        fits = [tt_cpd(x, rank, random_state=0, return_errors=True, **options) for x in tensors]
    return np.array([history[-1] for _, history in fits])


@pytest.mark.parametrize(
    ("shape", "rank"),
    [((7, 8, 9), 3), ((2, 9, 8), 4), ((4, 5, 4, 6), 4), ((3, 3, 3, 3, 8), 4), ((5, 1, 4, 3), 1)],
)
def test_noisy_tensors_fit_as_well_as_one_by_one(shape, rank):
    tensors = draw(40, shape, rank, snr=20)
    found = errors(tensors, tt_cpd_batch(tensors, rank, random_state=0))
    assert np.mean(found <= 1.002 * one_by_one(tensors, rank)) >= 0.95


def test_a_rank_that_no_bond_holds():
    tensors = draw(30, (5, 5, 5), 6, snr=30)
    found = errors(tensors, tt_cpd_batch(tensors, 6, random_state=0))
    assert np.median(found / one_by_one(tensors, 6)) < 1.002


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
def test_clean_tensors_are_recovered_in_canonical_form(backend, dtype):
    tensors = draw(12, (5, 6, 4, 5), 3, dtype=dtype)
    weights, factors = tt_cpd_batch(to_backend(tensors), 3, random_state=0)
    assert {(owner(x), dtype_of(x).name) for x in (weights, *factors)} == {(backend, dtype)}
    assert errors(tensors, (weights, factors)).max() < 1e4 * np.finfo(dtype).eps
    with tl.backend_context("numpy"):
        single = tt_cpd(tensors[7], 3, random_state=0)
    for found, expected in zip([weights, *factors], [single.weights, *single.factors], strict=True):
        np.testing.assert_allclose(to_host(found)[7], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"non_negative": True}, {"non_negative": [1]}, {"l2_reg": 0.5}], ids=str
)
def test_constraints_are_those_of_a_single_fit(backend, options):
    rng = np.random.default_rng(0)
    factors = [rng.random((20, size, 2)) ** 2 for size in (6, 7, 8)]
    tensors = np.einsum("b,bir,bjr,bkr->bijk", rng.uniform(20, 200, 20), *factors)
    tensors += 0.3 * rng.standard_normal(tensors.shape)
    found = tt_cpd_batch(to_backend(tensors), 2, random_state=0, **options)
    np.testing.assert_allclose(errors(tensors, found), one_by_one(tensors, 2, **options), rtol=5e-3)
    assert "l2_reg" in options or to_host(found[1][1]).min() >= 0


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_odd_tensors_spoil_no_other(backend, dtype):
    tensors = draw(24, (4, 5, 6), 2, snr=20, dtype=dtype)
    plain = rebuilt(*tt_cpd_batch(to_backend(tensors), 2, random_state=0))
    tensors[:4] = 0
    tensors[1] = 1
    tensors[2, 0, 0, 1] = tensors[2, 0, 1, 0] = tensors[2, 1, 0, 0] = 1  # it has no best fit
    tensors[3, 1, 2, 3] = 7
    tensors[4] *= 1e-30
    found = rebuilt(*tt_cpd_batch(to_backend(tensors), 2, random_state=0))
    np.testing.assert_allclose(found[:4], tensors[:4], atol=0.1)
    assert not found[0].any()
    found[4] *= 1e30
    np.testing.assert_allclose(found[4:], plain[4:], atol=0.02 if dtype == "float32" else 1e-8)


def test_chunks_bound_the_memory_and_change_nothing(monkeypatch):
    tensors = draw(601, (8, 9, 10), 2, snr=20)
    whole = tt_cpd_batch(tensors, 2, random_state=0)
    monkeypatch.setattr(batch, "STACK_NUMBERS", 2**16)
    tracemalloc.start()
    chunked = tt_cpd_batch(tensors, 2, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tensors.nbytes / 2
    np.testing.assert_allclose(rebuilt(*chunked), rebuilt(*whole), atol=1e-8)


def test_under_jit_with_several_chunks(need, monkeypatch):
    jax, tensors = need("jax"), draw(21, (4, 5, 6), 2, snr=20, dtype="float32")
    tensors[3, 0, 0, 0] = np.nan
    tl.set_backend("jax")
    monkeypatch.setattr(batch, "STACK_NUMBERS", 2**13)
    found = jax.jit(lambda x: tt_cpd_batch(x, 2, random_state=0))(to_backend(tensors))
    others = np.arange(21) != 3
    measured = errors(tensors, found)
    assert np.isnan(to_host(found[0])[3]).all()
    np.testing.assert_allclose(measured[others], one_by_one(tensors[others], 2), rtol=2e-3)


def test_integers_and_a_limit_on_the_sweeps():
    counts = np.random.default_rng(0).poisson(3, (5, 4, 5, 6))
    with pytest.warns(ConvergenceWarning, match="n_iter_max=2 for 5 of the tensors") as caught:
        weights, _ = tt_cpd_batch(counts, 3, n_iter_max=2, random_state=0)
    assert weights.dtype == np.float64 and caught[0].filename == __file__


def test_a_gradient_is_refused(need):
    torch, jax, tensors = need("torch"), need("jax"), draw(2, (3, 4, 5), 1)
    with tl.backend_context("pytorch"), pytest.raises(ValueError, match="no gradient"):
        tt_cpd_batch(torch.tensor(tensors, requires_grad=True), 1)[0].sum().backward()
    with tl.backend_context("jax"), pytest.raises(ValueError, match="no gradient"):
        jax.grad(lambda x: tt_cpd_batch(x, 1)[0].sum())(to_backend(tensors))


def test_nan_is_refused_with_its_tensor(backend):
    tensors = np.ones((9, 3, 4, 5))
    tensors[6, 1, 2, 3] = np.nan
    with pytest.raises(ValueError, match=r"in tensor 6, at index \(1, 2, 3\)"):
        tt_cpd_batch(to_backend(tensors), 2)


@pytest.mark.parametrize(
    ("shape", "rank", "message"),
    [
        ((3, 4, 5), 2, "new first axis"),
        ((0, 3, 4, 5), 2, "one or more"),
        ((2, 3, 4, 5), 13, "more than 12"),
        ((2, 3, 4, 5), "auto", "whole number"),
    ],
)
def test_bad_input_names_the_cause(shape, rank, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tt_cpd_batch(np.ones(shape), rank)


def test_at_least_one_sweep_is_needed():
    with pytest.raises(ValueError, match="n_iter_max"):
        tt_cpd_batch(draw(2, (4, 5, 6), 2), 2, n_iter_max=0)


@pytest.mark.filterwarnings("error")
def test_a_ridge_far_above_the_tensor_does_not_overflow():
    tensors = (1e-30 * draw(3, (4, 5, 6), 2)).astype(np.float32)
    weights, _ = tt_cpd_batch(tensors, 2, l2_reg=0.01, random_state=0)
    assert weights.max() < 1e-36


def lapack_calls(jaxpr, concurrent):
    """The names of a jaxpr's LAPACK calls. Pairs that could run at once go into `concurrent`."""
    from jax.extend.core import Var, jaxprs_in_params

    upstream, calls = {}, {}
    for number, equation in enumerate(jaxpr.eqns):
        before = set().union(*(upstream.get(x, ()) for x in equation.invars if isinstance(x, Var)))
        inner = [lapack_calls(x, concurrent) for x in jaxprs_in_params(equation.params)]
        names = {equation.primitive.name} & {"lu", "eig", "eigh", "svd", "qr", "triangular_solve"}
        if names := names.union(*inner):
            concurrent += [(calls[other], names) for other in calls.keys() - before]
            calls[number], before = names, before | {number}
        upstream.update(dict.fromkeys(equation.outvars, before))
    return set().union(*calls.values())


@pytest.mark.parametrize("options", [{}, {"non_negative": [1], "l2_reg": 0.1}], ids=str)
@pytest.mark.parametrize("shape", [(4, 5, 6), (3, 4, 3, 5, 4)], ids=str)
def test_no_two_lapack_calls_can_run_at_once_under_jax(shape, options, need):
    """On a CPU each waits for XLA's threads, so that two on two cores would hang for good."""
    jax, concurrent = need("jax"), []
    tl.set_backend("jax")
    trace = jax.make_jaxpr(lambda x: tt_cpd_batch(x, 3, random_state=0, **options))
    assert "lu" in lapack_calls(trace(jax.numpy.ones((8, *shape))).jaxpr, concurrent)
    assert concurrent == []
