"""Each feature on a GPU, beside NumPy on the same machine. Writes docs/benchmarks-gpu.md.

python -m benchmarks.gpu
"""

import os
import platform
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import tensorly as tl
import torch
from tensorly.decomposition import parafac, tensor_train

from tt_jbss import (
    JBSS,
    ConvolutiveJBSS,
    MinorSubspace,
    MinorSubspaceTracker,
    cross_cumulants,
    datasets,
    doa,
    metrics,
    minor_subspace,
    tt_cpd,
    tt_cpd_batch,
    tt_svd,
)
from tt_jbss.core.backend import to_host

from .harness import Table, fresh_seeds, timed
from .page import with_marked_ratios
from .problems import draw

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks-gpu.md"
HEAD = """# Benchmarks on a GPU

`python -m benchmarks.gpu` writes this page. It needs PyTorch and JAX for CUDA, and the
[recordings](development.md#recordings). Set `XLA_PYTHON_CLIENT_PREALLOCATE=false`, so that the two
can share the GPU. Measured on {machine}, with Python {python}, {packages}.

Times are medians of warm calls with default arguments, on input that lies on the GPU already. NumPy
has the host's cores. The error is the worst of the three backends: against the noise-free tensor
for decompositions at 20 dB; against double precision for cumulants; the joint ISI for `JBSS.fit`,
and 1 - correlation for separated speech; radians for subspaces, and degrees for directions.
"""
PLACES = {
    "numpy": np.asarray,
    "pytorch": partial(torch.as_tensor, device="cuda"),
    "jax": jax.device_put,
}


class Case(NamedTuple):
    """`call` and `peer` take the `inputs` on a backend, and `error` their result."""

    inputs: list
    call: Callable
    error: Callable
    peer: Callable | None = None


def decomposition(ours, peer, shape, rank, seed, hidden=0.0, **options):
    """A tensor at 20 dB. The GPU makes it and scores it, which would take the host far longer."""
    torch.manual_seed(seed)
    with torch.device("cuda"), tl.backend_context("pytorch"):
        entries = torch.rand if options.get("non_negative") else torch.randn
        clean = tl.cp_to_tensor((torch.ones(rank), [entries(n, rank) for n in shape]))
        inputs = [clean + 0.1 * clean.square().mean().sqrt() * torch.randn(shape)]
        inputs += [(torch.rand(shape) > hidden).float()] if hidden else []

    def error(result):
        factors = [torch.tensor(to_host(x), device="cuda") for x in result.factors]
        with tl.backend_context("pytorch"):
            if ours is tt_svd:
                rebuilt = tl.tt_to_tensor(factors)
            else:
                weights = torch.tensor(to_host(result.weights), device="cuda")
                rebuilt = tl.cp_to_tensor((weights, factors))
        return float((rebuilt - clean).norm() / clean.norm())

    def call(solve, x, mask=None, **options):
        return solve(x, rank, **options, **{} if mask is None else {"mask": mask})

    inputs = [to_host(x) for x in inputs]
    return Case(inputs, partial(call, ours, **options), error, peer and partial(call, peer))


def batch(count, shape, rank, seed):
    rng = np.random.default_rng(seed)
    clean = np.einsum("bir,bjr,bkr->bijk", *(rng.normal(size=(count, n, rank)) for n in shape))
    noisy = clean + 0.1 * clean.std() * rng.normal(size=clean.shape)

    def error(result):
        weights, factors = result
        rebuilt = np.einsum("br,bir,bjr,bkr->bijk", *map(to_host, [weights, *factors]))
        return np.linalg.norm(rebuilt - clean) / np.linalg.norm(clean)

    return Case([noisy], lambda x: tt_cpd_batch(x, rank), error)


def cumulants(seed):
    x = np.random.default_rng(seed).laplace(size=(8, 2_000_000))
    reference = cross_cumulants([x] * 4)
    return Case(
        [x],
        lambda x: cross_cumulants([x] * 4),
        lambda found: abs(to_host(found) - reference).max() / abs(reference).max(),
    )


def fit(n_datasets, n_channels, length, seed):
    spare = {"n_channels": n_channels, "snr": 30} if n_channels > 4 else {}
    recordings, mixing, _ = draw("speech", n_datasets, 4, seed, n_samples=length, **spare)
    return Case(
        recordings, lambda *x: JBSS().fit(x).unmixing_, partial(metrics.joint_isi, mixing=mixing)
    )


def transform(seed):
    recordings, _, sources = draw("speech", 4, 4, seed, n_samples=3_000_000)
    model = JBSS().fit(recordings)
    return Case(
        recordings,
        lambda *x: list(model.transform(x)),
        lambda found: 1 - metrics.matched_correlations(found, sources).min(),
    )


def room(seed):
    talkers = draw("speech", 2, 3, seed, n_samples=960_000).sources[0]
    audio, images = datasets.room_problem(talkers, 4, random_state=seed)[:2]
    return Case(
        [audio],
        lambda x: ConvolutiveJBSS(3).fit_transform(x),
        lambda found: 1 - metrics.matched_correlations([found], [images[0]]).min(),
    )


def subspace(n, length, call, seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((n, n)))[0]
    scaled = axes * np.r_[0.1, 0.1, np.linspace(1, 10, n - 2)]
    x = scaled @ (rng.standard_normal((n, length)) if length else scaled.T)
    return Case([x], call, lambda basis: np.linalg.norm(axes[:, 2:].T @ to_host(basis), 2))


def directions(seed):
    array, truth = doa.linear_array(32), [-31, 4, 22]
    return Case(
        [doa.simulate(array, truth, 500_000, random_state=seed)],
        lambda x: doa.find_directions(x, array),
        lambda found: abs(to_host(found) - truth).max(),
    )


CP = partial(decomposition, tt_cpd, parafac)
CASES = {
    "`tt_svd`, 40^5, rank 8": partial(decomposition, tt_svd, tensor_train, (40,) * 5, 8),
    "`tt_cpd`, 20^3, rank 4": partial(CP, (20,) * 3, 4),
    "`tt_cpd`, 110^3, rank 48": partial(CP, (110,) * 3, 48),
    "`tt_cpd`, 400^3, rank 12": partial(CP, (400,) * 3, 12),
    "`tt_cpd`, 400^3, rank 100": partial(CP, (400,) * 3, 100),
    "`tt_cpd`, 900^3, rank 12": partial(CP, (900,) * 3, 12),
    "`tt_cpd`, 40^5, rank 8": partial(CP, (40,) * 5, 8),
    "`tt_cpd`, 200^3, rank 8, 30% hidden": partial(CP, (200,) * 3, 8, hidden=0.3),
    "`tt_cpd`, 200^3, rank 8, non-negative": partial(
        decomposition, tt_cpd, None, (200,) * 3, 8, non_negative=True
    ),
    "`tt_cpd_batch`, 10,000 of 9 x 7 x 8, rank 3": partial(batch, 10_000, (9, 7, 8), 3),
    "`cross_cumulants`, order 4, 8 channels": cumulants,
    "`JBSS.fit`, 4 x 4 channels": partial(fit, 4, 4, 1_500_000),
    "`JBSS.fit`, 6 x 32 channels": partial(fit, 6, 32, 200_000),
    "`JBSS.transform`, 4 x 4 channels": transform,
    "`ConvolutiveJBSS`, 60 s, 4 microphones": room,
    "`minor_subspace`, n = 1,500": partial(subspace, 1500, 0, lambda x: minor_subspace(x, 2).basis),
    "`MinorSubspace.fit`, 128 channels": partial(
        subspace, 128, 400_000, lambda x: MinorSubspace(2).fit(x).basis_
    ),
    "`track`, 24 channels": partial(
        subspace, 24, 2000, lambda x: MinorSubspaceTracker(2).track(x)[-1]
    ),
    "`find_directions`, 32 sensors": directions,
}


def in_precision(x, bits):
    return x.astype({"f": f"float{bits}", "c": f"complex{2 * bits}"}[x.dtype.kind], copy=False)


def waiting(call, inputs):
    """A call that ends only once the GPU has."""

    def wait():
        result = call(*inputs)
        jax.block_until_ready(getattr(result, "factors", result))
        torch.cuda.synchronize()
        return result

    return wait


def measure(case, call, name):
    """The seconds of the first call and of a warm one, and the error."""
    with tl.backend_context(name):
        call = waiting(call, [PLACES[name](x) for x in case.inputs])
        first, result = timed(call)
        warm = [timed(call)[0]]
        while len(warm) < 9 and sum(warm) < 0.6:
            warm.append(timed(call)[0])
        return first, np.median(warm), case.error(result)


def features(bits):
    table = Table(
        f"{bits}-bit input",
        "The peers are TensorLy's `tensor_train` and `parafac`, on PyTorch and the same GPU.",
        [
            *["call", "MB", "NumPy, ms", "PyTorch, ms", "times faster", "JAX, ms"],
            *["JAX's first, s", "error", "peer, ms", "its error"],
        ],
    )
    for (label, make), seed in zip(CASES.items(), fresh_seeds(len(CASES)), strict=True):
        case = make(seed)
        case = case._replace(inputs=[in_precision(x, bits) for x in case.inputs])
        first, warm, errors = zip(*(measure(case, case.call, name) for name in PLACES), strict=True)
        peer = ["", ""]
        if case.peer:
            _, seconds, error = measure(case, case.peer, "pytorch")
            peer = [1e3 * seconds, error]
        numpy, pytorch, on_jax = (1e3 * seconds for seconds in warm)
        speeds = numpy, pytorch, numpy / pytorch, on_jax, first[2]
        table.add(label, sum(x.nbytes for x in case.inputs) / 1e6, *speeds, max(errors), *peer)
    return table


def main():
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "jax"))
    machine = f"one {torch.cuda.get_device_name()} and {os.cpu_count()} cores"
    head = HEAD.format(machine=machine, python=platform.python_version(), packages=packages)
    tables = [with_marked_ratios("gpu", features(bits).markdown()) for bits in (32, 64)]
    PAGE.write_text("\n".join([head, *tables]).replace("### ", "## "), encoding="utf-8")


if __name__ == "__main__":
    main()
