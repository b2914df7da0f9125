import numpy as np
import pytest
import scipy.sparse

from tt_jbss import JBSS, TTCPD, MinorSubspace, MinorSubspaceTracker, datasets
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


@pytest.mark.parametrize("make", [JBSS, TTCPD, MinorSubspace, MinorSubspaceTracker])
def test_estimators_in_a_scikit_learn_pipeline(need, make):
    validation, pipelines = need("sklearn.utils.validation"), need("sklearn.pipeline")
    x = np.array(datasets.separation_problem("laplace", 3, 2, 1000, random_state=0)[0])
    estimator = need("sklearn.base").clone(make(1))
    with pytest.raises(need("sklearn.exceptions").NotFittedError):
        validation.check_is_fitted(estimator)
    pipeline = pipelines.make_pipeline(estimator).fit(x if make in (JBSS, TTCPD) else x[0])
    validation.check_is_fitted(pipeline)
    if make is JBSS:
        np.testing.assert_array_equal(pipeline.transform(x), estimator.transform(x))
