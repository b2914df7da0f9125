"""The same separation on every backend, from disk and on a cluster."""

import logging
import tracemalloc

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import JBSS, cross_cumulants, datasets
from tt_jbss.core import precision
from tt_jbss.core.backend import on_accelerator
from tt_jbss.separation.data import signals

SPIKE = 500


def untidy(n_samples=40_000, snr=30):
    """Long enough for an excerpt, with spare channels, noise, a spike and a silence."""
    recordings = datasets.separation_problem(
        "laplace", 3, 3, n_samples, n_channels=[3, 5, 4], snr=snr, random_state=0
    ).recordings
    recordings[1][0, 777] = SPIKE
    recordings[2][:, 9000:9500] = 0
    return recordings


def assert_same_fit(found, expected, atol=1e-8):
    assert (found.method_, found.n_spikes_) == (expected.method_, expected.n_spikes_)
    for a, b in zip(found.mixing_, expected.mixing_, strict=True):
        np.testing.assert_allclose(tl.to_numpy(a), b, atol=atol)


@pytest.mark.parametrize(
    ("dtype", "atol"), [("float64", 1e-8), ("float32", 1e-5), ("complex64", 1e-5)]
)
def test_backends_agree(backend, dtype, atol):
    tl.set_backend("numpy")
    recordings = [x + 1j * x[:, ::-1] if "complex" in dtype else x for x in untidy()]
    recordings = [x.astype(dtype) for x in recordings]
    expected = JBSS(random_state=0).fit(recordings)
    sources = expected.transform(recordings)
    tl.set_backend(backend)
    given = [tl.tensor(x, dtype=getattr(tl.backend, dtype)) for x in recordings]
    found = JBSS(random_state=0).fit(given)
    assert_same_fit(found, expected, atol)
    gain = SPIKE if on_accelerator(given[0]) else 100  # there the sums are in single precision too
    np.testing.assert_allclose(tl.to_numpy(found.transform(given)[1]), sources[1], atol=gain * atol)
    cleaned = found.inverse_transform(found.transform(given, wiener=True), exclude=[0])
    for result in (found.mixing_[0], found.unmixing_[0], found.transform(given)[0], cleaned[0]):
        assert type(result) is type(given[0]) and result.dtype == given[0].dtype


@pytest.mark.parametrize("n_datasets", [2, 3])
@pytest.mark.parametrize("n_channels", [2, 4])
def test_rounding_decides_nothing(n_datasets, n_channels):
    """Two datasets share equally much with each other, so either could be the anchor."""
    options = {"n_channels": n_channels, "snr": 30, "random_state": 0}
    x = np.array(datasets.separation_problem("laplace", n_datasets, 2, 2000, **options).recordings)
    expected = JBSS(random_state=0).fit(x)
    for noise in np.random.default_rng(0).standard_normal((6, *x.shape)):
        assert_same_fit(JBSS(random_state=0).fit(x + 1e-13 * noise), expected)


UNTIDY = {
    "referenced": lambda x, rng: x - x.mean(axis=1, keepdims=True),
    "ill-conditioned": lambda x, rng: (np.ones((5, 5)) + 1e-3 * np.eye(5)) @ x,
    "tiny": lambda x, rng: 1e-25 * x,
    "huge": lambda x, rng: 1e25 * x,
    "offset, with a flat channel": lambda x, rng: 3e3 + x * np.c_[[1, 1, 1, 1, 0]],
    "drifting": lambda x, rng: x + 0.1 * rng.normal(size=x.shape).cumsum(axis=2),
    "humming": lambda x, rng: x + rng.normal(size=(3, 5, 1)) * np.sin(0.9 * np.arange(40_000)),
}


@pytest.mark.filterwarnings("ignore:.*steady tone")
@pytest.mark.parametrize("kind", UNTIDY)
def test_an_accelerator_needs_no_doubles(need, monkeypatch, kind):
    torch = need("torch")
    x = datasets.separation_problem("laplace", 3, 3, 40_000, n_channels=5, snr=30, random_state=0)
    x = UNTIDY[kind](np.array(x.recordings), np.random.default_rng(0)).astype(np.float32)
    expected, dtypes = JBSS(random_state=0).fit(x), set()

    class Recorder(need("torch.utils._python_dispatch").TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            dtypes.add(getattr(result, "dtype", None))
            return result

    tl.set_backend("pytorch")
    monkeypatch.setattr(precision, "has_cheap_doubles", lambda x: isinstance(x, np.ndarray))
    with Recorder():
        found = JBSS(random_state=0).fit(torch.tensor(x))
    assert torch.float32 in dtypes and torch.float64 not in dtypes
    assert list(map(len, found.whitening_)) == list(map(len, expected.whitening_))
    for unmixing, mixing in zip(found.unmixing_, expected.mixing_, strict=True):
        np.testing.assert_allclose(
            tl.to_numpy(unmixing) @ mixing, np.eye(mixing.shape[1]), atol=1e-3
        )


@pytest.mark.filterwarnings("error:.*float64")
@pytest.mark.parametrize(("dtype", "gain"), [("float32", 1), ("int32", 1000)])
def test_jax_needs_no_doubles(need, dtype, gain):
    jax, recordings = need("jax"), [(gain * x).astype(dtype) for x in untidy()]
    expected = JBSS(random_state=0).fit(recordings)
    tl.set_backend("jax")
    with jax.enable_x64(False):
        found = JBSS(random_state=0).fit([jax.numpy.asarray(x) for x in recordings])
    assert_same_fit(found, expected, 1e-5 * gain)


def test_another_backends_tensor_is_refused(need):
    with pytest.raises(TypeError, match=r"tl.set_backend\('pytorch'\)"):
        JBSS().fit([need("torch").ones(2, 500)] * 2)


@pytest.mark.parametrize("name", ["pytorch", "jax"])
@pytest.mark.parametrize("job", ["cumulants", "transform"])
def test_gradients_match_finite_differences(need, name, job):
    library = need("torch" if name == "pytorch" else "jax")
    first, second = datasets.separation_problem("laplace", 2, 2, 1000, random_state=0).recordings
    direction = np.random.default_rng(0).standard_normal(first.shape)
    tl.set_backend(name)
    x, other = tl.tensor(first), tl.tensor(second)
    if name == "pytorch":
        x.requires_grad_()
    model = JBSS(2, random_state=0).fit([x, other])

    def loss(x):
        if job == "cumulants":
            return tl.sum(cross_cumulants([x, other, x, other], n_blocks=2) ** 2)
        return tl.sum(model.transform([x, other])[0] ** 4)

    gradient = library.autograd.grad(loss(x), x)[0] if name == "pytorch" else library.grad(loss)(x)
    ahead, behind = (float(loss(tl.tensor(first + h * direction))) for h in (1e-6, -1e-6))
    assert np.vdot(tl.to_numpy(gradient), direction) == pytest.approx((ahead - behind) / 2e-6, 1e-5)


def test_jax_compiles_nothing_the_second_time(need, caplog):
    jax = need("jax")
    tl.set_backend("jax")
    draws = [datasets.separation_problem("laplace", 3, 3, 50_000, random_state=s) for s in (0, 1)]
    jax.clear_caches()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        JBSS(random_state=0).fit_transform(draws[0].recordings)
        assert "Compiling" in caplog.text
        caplog.clear()
        JBSS(random_state=0).fit_transform(draws[1].recordings)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("name", ["pytorch", "jax"])
def test_transform_and_cumulants_over_a_batch(need, name):
    vmap = need("torch").func.vmap if name == "pytorch" else need("jax").vmap
    tl.set_backend(name)
    x = tl.tensor(np.array(datasets.separation_problem("laplace", 2, 2, 1000, random_state=0)[0]))
    model, batch = JBSS(random_state=0).fit(x), tl.stack([x, 2 * x])
    for function in (lambda x: model.transform(x)[1], cross_cumulants):
        np.testing.assert_allclose(vmap(function)(batch)[1], function(2 * x), atol=1e-9)
    with pytest.raises(TypeError, match="outside jit, vmap and grad"):
        vmap(model.fit_transform)(batch)


def test_an_offset_costs_single_precision_sources_no_digits():
    x = np.array(datasets.separation_problem("laplace", 2, 3, random_state=0)[0], "f4") + 3e4
    model = JBSS(random_state=0).fit(x)
    exact = model.unmixing_[0].astype(float) @ (x[0].astype(float).T - model.means_[0]).T
    np.testing.assert_allclose(model.transform(x)[0], exact, atol=1e-4)


def test_autocast_and_the_default_device_change_nothing(need):
    torch = need("torch")
    tl.set_backend("pytorch")
    x = torch.stack(datasets.separation_problem("laplace", 3, 3, random_state=0)[0]).float()

    def results():
        model = JBSS(random_state=0).fit(x)
        return model.transform(x)[0], model.transform(x, wiener=True)[0], cross_cumulants(x)

    expected = results()
    with torch.autocast("cpu"), torch.device("meta"):
        found = results()
    torch.testing.assert_close(found, expected)


def test_memory_maps_are_not_loaded():
    recordings = np.stack(datasets.separation_problem("laplace", 4, 4, 10**6, random_state=0)[0])
    np.save("recordings.npy", recordings)
    expected = JBSS(random_state=0).fit(recordings)
    tracemalloc.start()
    found = JBSS(random_state=0).fit(np.load("recordings.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < recordings.nbytes / 4
    assert_same_fit(found, expected)


def test_dask_arrays(need, monkeypatch):
    monkeypatch.setattr(signals, "TASK", 1)
    recordings = untidy()
    lazy = [need("dask.array").from_array(x, chunks=(2, 7001)) for x in recordings]
    found, expected = (JBSS(random_state=0).fit(x) for x in (lazy, recordings))
    assert_same_fit(found, expected)
    sources = found.transform(lazy)[1].compute()
    np.testing.assert_allclose(sources, expected.transform(recordings)[1], atol=1e-7)
    np.testing.assert_allclose(cross_cumulants(lazy), cross_cumulants(recordings), atol=1e-10)


def test_a_cluster_that_loses_a_worker(need, monkeypatch):
    distributed, recordings = need("distributed"), untidy()
    monkeypatch.setattr(signals, "TASK", 1)
    expected, passes, sweep = JBSS(random_state=0).fit(recordings), [], signals.Signals.average
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(2, **options) as cluster, distributed.Client(cluster) as client:

        def faltering(*args, **kwargs):
            passes.append(None)
            if len(passes) == 3:
                worker = next(iter(cluster.workers.values()))
                client.sync(worker.close)
            return sweep(*args, **kwargs)

        monkeypatch.setattr(signals.Signals, "average", faltering)
        lazy = [need("dask.array").from_array(x, chunks=(-1, 10_000)) for x in recordings]
        assert_same_fit(JBSS(random_state=0).fit(lazy), expected)
        assert len(client.nthreads()) == 1
