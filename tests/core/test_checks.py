import numpy as np
import pytest
import scipy.sparse
import tensorly as tl

from tt_jbss import JBSS, TTCPD, ConvolutiveJBSS, MinorSubspace, MinorSubspaceTracker, datasets, doa
from tt_jbss.core.checks import as_tensor


def test_wrapped_input_is_refused_by_name(need):
    dask, masked = need("dask.array"), np.ma.masked_equal([[1.0, 2.0], [3.0, 1.0]], 1)
    lazy = dask.ones((2, 4))
    for value, words in [
        (list(masked), "masked"),
        (dask.from_array(masked), "masked"),
        (scipy.sparse.csr_array(np.eye(2)), "sparse"),
        (lazy[:, lazy[0] > 0], "compute_chunk_sizes"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            as_tensor(value, "x")


def test_a_dask_array_inside_xarray_stays_lazy(need):
    lazy = need("dask.array").ones((2, 4))
    assert as_tensor(need("xarray").DataArray(lazy), "x") is lazy


def test_recordings_inside_xarray_give_lazy_sources(need):
    x = np.array(datasets.separation_problem("laplace", 2, 2, 1000, random_state=0)[0])
    labelled = need("xarray").DataArray(need("dask.array").from_array(x, (1, 2, 300)))
    sources = JBSS(random_state=0).fit_transform(labelled)[1]
    np.testing.assert_allclose(sources.compute(), JBSS(random_state=0).fit_transform(x)[1])


def test_sparse_tensors_of_the_frameworks_are_named(need):
    for backend, sparse in [
        ("pytorch", need("torch").eye(2).to_sparse()),
        ("jax", need("jax.experimental.sparse").eye(2)),
    ]:
        with tl.backend_context(backend), pytest.raises(TypeError, match="is sparse"):
            as_tensor(sparse, "x")


@pytest.mark.parametrize(
    "make",
    [
        JBSS,
        TTCPD,
        MinorSubspace,
        MinorSubspaceTracker,
        ConvolutiveJBSS,
        lambda _: doa.DirectionTracker(doa.linear_array(2, spacing=0.04), sample_rate=16_000),
    ],
)
def test_estimators_in_a_scikit_learn_pipeline(need, make):
    validation, pipelines = need("sklearn.utils.validation"), need("sklearn.pipeline")
    x = np.array(datasets.separation_problem("laplace", 3, 2, 1000, random_state=0)[0])
    estimator = need("sklearn.base").clone(make(1))
    with pytest.raises(need("sklearn.exceptions").NotFittedError):
        validation.check_is_fitted(estimator)
    x = x if make in (JBSS, TTCPD) else datasets.room_problem(1, 2, random_state=0)[0]
    pipeline = pipelines.make_pipeline(estimator).fit(x)
    validation.check_is_fitted(pipeline)
    if make is JBSS:
        np.testing.assert_array_equal(pipeline.transform(x), estimator.transform(x))
