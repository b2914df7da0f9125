"""On a GPU, each public call gives NumPy's result and leaves it there. These skip without one."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import JBSS, MinorSubspace, cross_cumulants, datasets, tt_cpd, tt_cpd_batch, tt_svd
from tt_jbss.core.backend import on_accelerator, to_host

TABLE = runpy.run_path(Path(__file__).with_name("entry_points.py"))
CALLS, data = TABLE["CALLS"], TABLE["data"]
SECOND_ARGUMENTS = "mask", "fixed_modes", "tt_to_cp"  # their results follow the first


@pytest.fixture(params=["pytorch", "jax"])
def gpu(request):
    """Switches to a backend, and moves an array to its GPU. Rounded products are allowed there."""
    library = pytest.importorskip("torch" if request.param == "pytorch" else "jax")
    on_torch = request.param == "pytorch"
    if not (library.cuda.is_available() if on_torch else library.default_backend() == "gpu"):
        pytest.skip("there is no GPU")

    def move(x):
        tl.set_backend(request.param)
        return library.as_tensor(x, device="cuda") if on_torch else library.device_put(x)

    if on_torch:
        library.set_float32_matmul_precision("high")
        request.addfinalizer(lambda: library.set_float32_matmul_precision("highest"))
    return move


def assert_close(found, expected, share):
    assert abs(to_host(found) - expected).max() <= share * np.abs(expected).max()


@pytest.mark.parametrize("name", CALLS)
def test_every_call(gpu, name):
    """On PyTorch, fitted models and any other argument are left on the CPU."""
    kind, call = CALLS[name]
    expected = call(data(kind))
    found = call(gpu(data(kind)))
    assert_close(found, expected, 1e-3)
    assert name in (*TABLE["PLAIN_NUMBERS"], *SECOND_ARGUMENTS) or on_accelerator(found)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("job", ["train", "whole", "masked", "strided"])
def test_large_clean_tensors_are_fitted_to_their_rounding(gpu, dtype, job):
    tensor, _ = datasets.random_tensor((140, 150, 130), 10, dtype=dtype, random_state=0)
    cut = np.s_[:, 1:] if job == "strided" else ...
    seen = np.random.default_rng(0).random(tensor.shape) > 0.3
    options = {"mask": gpu(seen)} if job == "masked" else {}
    found = (tt_svd if job == "train" else tt_cpd)(gpu(tensor)[cut], 10, random_state=0, **options)
    assert all(map(on_accelerator, found.factors))
    tl.set_backend("numpy")
    factors = [to_host(factor) for factor in found.factors]
    rebuilt = (
        tl.tt_to_tensor(factors)
        if job == "train"
        else tl.cp_to_tensor((to_host(found.weights), factors))
    )
    assert_close(rebuilt, tensor[cut], 1e-9 if dtype == "float64" else 2e-5)


def test_a_batch_is_fitted_on_the_device(gpu):
    tensors = np.stack([datasets.random_tensor((9, 7, 8), 3, random_state=k)[0] for k in range(50)])
    weights, factors = tt_cpd_batch(gpu(tensors.astype("f")), 3, random_state=0)
    assert all(map(on_accelerator, [weights, *factors]))
    assert_close(
        np.einsum("br,bir,bjr,bkr->bijk", *map(to_host, [weights, *factors])), tensors, 1e-3
    )


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_long_sums_keep_their_digits(gpu, dtype):
    x = np.array(datasets.separation_problem("laplace", 2, 3, 1_000_000, random_state=0).sources)
    x = x + 1j * x[..., ::-1] if dtype == "complex64" else x
    x = ((np.ones((3, 3)) + 1e-3 * np.eye(3)) @ x).astype(dtype)
    exact = x.astype(np.promote_types(dtype, float))
    model, cumulants = JBSS(3, random_state=0).fit(exact), cross_cumulants(exact)
    variances = np.linalg.svd(exact[0], compute_uv=False)[::-1] ** 2 / x.shape[2]
    assert_close(cross_cumulants(gpu(x)), cumulants, 1e-4)
    found = to_host(MinorSubspace(2).fit(gpu(x[0])).eigenvalues_)
    np.testing.assert_allclose(found, variances[:2], rtol=1e-3)
    unmixing = to_host(JBSS(3, random_state=0).fit(gpu(x)).unmixing_[0])
    assert_close(abs(unmixing @ model.mixing_[0]), np.eye(3), 1e-2)
