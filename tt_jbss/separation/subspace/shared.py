"""Which directions of each dataset are shared with the others, and how many.

Directions are learnt on one half of the time and tested on the other, so that their number does
not flatter them. The test compares their correlation in each segment of time with its scatter
between segments, and therefore holds for autocorrelated and non-stationary signals.
Directions without correlation are tested again, for a shared envelope.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...core.backend import Array, Tensor, adjoint, compiled, namespace
from ...core.errors import InputError
from ...core.linalg import signed
from ..algebra import apart
from ..cumulants.moments import augment, power, products
from ..data.signals import Signals

N_SEGMENTS = 64
N_TURNS = 4  # the two halves take turns this often
MAX_BLOCK = 4096  # means are removed over at most this many samples
FALSE_ALARM = 3e-4  # the nominal chance that a test finds a source where there is none


class Evidence(NamedTuple):
    """The case for each candidate source, strongest first."""

    strength: Array
    """Its held-out dependence on the other datasets, in standard errors."""
    threshold: Array
    """What chance gives."""

    @property
    def n_sources(self) -> int:
        return int((self.strength > self.threshold).sum())


def shared_basis(
    signals: Signals, excerpt: Signals, ranks: Array, n_sources: int | None
) -> tuple[Array, int, Evidence | None]:
    """(M, at most R, rows) orthonormal filters onto the shared directions; R; the case for R."""
    rows, evidence = int(ranks.max()), None
    if n_sources is None:
        filters, evidence = _shared_directions(excerpt, ranks)
        if evidence.n_sources < rows and excerpt.n_samples < signals.n_samples:
            filters, evidence = _shared_directions(signals, ranks)
        n_sources = evidence.n_sources
        if n_sources == 0:
            raise InputError(
                f"Nothing is shared between the datasets: the strongest link is "
                f"{evidence.strength[0]:.1f} standard errors, and chance gives up to "
                f"{evidence.threshold[0]:.1f}. Check that they were recorded together, are "
                "aligned in time and are long enough, or pass $argument to separate them anyway.",
                argument="n_sources",
            )
    if n_sources >= rows:
        filters = np.tile(np.eye(rows, dtype=signals.covariance.dtype), (len(ranks), 1, 1))
    elif evidence is None:
        filters, _ = _shared_directions(signals, ranks)
    return filters[:, :n_sources], n_sources, evidence


def _shared_directions(whitened: Signals, ranks: Array) -> tuple[Array, Evidence]:
    """Orthonormal (M, rows, rows) filters, the most surely shared first, and the evidence."""
    block = min(max(whitened.n_samples // (N_SEGMENTS + 2 * N_TURNS), 2), MAX_BLOCK)
    turns = np.linspace(0, whitened.n_samples // block, 2 * N_TURNS + 1).astype(int) * block
    runs = np.stack([turns[:-1] + block, turns[1:]], axis=1)  # a gap keeps the halves unrelated
    halves = [whitened.select(runs[k::2]) for k in range(2)]
    index = np.arange(ranks.max())
    live = index < ranks[:, None]
    n_segments = min(N_SEGMENTS, 2 * halves[0].n_samples // block)
    threshold = stdtrit(n_segments - 1, 1 - FALSE_ALARM / ranks.sum())

    filters, strength = _correlated(halves, live, block)
    strength = -np.sort(-strength)
    found = strength > threshold
    if (rest := live & ~found).any():
        remainder = filters * rest[..., None]
        modulated, second = _modulated(halves, remainder, rest, block)
        for m in range(len(ranks)):
            n, extra = found[m].sum(), (second[m] > threshold).sum()
            # The envelope's directions, then the rest in their order of correlation.
            stack = np.concatenate([filters[m, :n], modulated[m, :extra], remainder[m, n:]])
            filters[m] = adjoint(np.linalg.qr(adjoint(stack[: len(index)]))[0]) * live[m, :, None]
            strength[m, n:] = np.maximum(strength[m, n:], -np.sort(-second[m])[: len(index) - n])
    best = np.lexsort([strength.sum(axis=1), (strength > threshold).sum(axis=1)])[-1]
    return filters, Evidence(strength[best, live[best]], np.full(ranks[best], threshold))


def _correlated(halves: list[Signals], live: Array, block: int) -> tuple[Array, Array]:
    m, rows = live.shape
    covariances = [half.sweep(_centred_products, block=block)[0][:m] for half in halves]
    others = apart(m, covariances[0].shape[2])[:m, None, :, None]
    links = [(c * others).reshape(m, rows, -1) for c in covariances]

    def probes(link: Array) -> tuple[Array, Array]:
        filters = _ranked(link @ adjoint(link), live)
        return filters, filters @ link

    strength = _held_out(halves, _correlations, [probes(link) for link in links], block)
    return probes(links[0] + links[1])[0], strength


def _modulated(
    halves: list[Signals], remainder: Array, rest: Array, block: int
) -> tuple[Array, Array]:
    sums = [half.sweep(_envelope_products, remainder, block=block)[0] for half in halves]

    def probe(matrices: Array) -> Array:
        return _ranked(matrices, rest) @ remainder

    strength = _held_out(halves, _envelope_correlations, [(probe(s),) for s in sums], block)
    return probe(sums[0] + sums[1]), strength


def _ranked(matrices: Array, live: Array) -> Array:
    """Eigenvectors as rows, largest eigenvalue first; zero rows stand for the dead coordinates."""
    sunk = matrices - (1 + 2 * abs(matrices).sum()) * ~live[..., None] * np.eye(live.shape[1])
    vectors = adjoint(signed(np.linalg.eigh(sunk)[1]))[:, ::-1]
    return vectors * (np.arange(live.shape[1]) < live.sum(axis=1, keepdims=True))[..., None]


def _held_out(
    halves: list[Signals], kernel: Callable[..., tuple[Tensor]], probes: list[tuple], block: int
) -> Array:
    """Student's t of the segments' correlations, each half under the other's probes."""
    segments = []
    for half, probe in zip(halves, probes[::-1], strict=True):
        (sums,) = half.sweep(kernel, *probe, joined=1, block=block)
        starts = np.linspace(0, len(sums), min(len(sums), N_SEGMENTS // 2), endpoint=False)
        segments.append(np.add.reduceat(sums, starts.astype(int)))
    uv, uu, vv = np.moveaxis(np.concatenate(segments), -1, 0)
    correlations = uv / np.sqrt(uu * vv + 1e-300)
    mean = correlations.mean(axis=0)
    scatter = correlations - mean
    variance = scatter.var(axis=0, ddof=1) + 1e-6
    memory = (scatter[1:] * scatter[:-1]).mean(axis=0).clip(0)  # in signals slower than a segment
    return (mean / np.sqrt((variance + 2 * memory) / len(scatter))).clip(0)


def _centre(x: Tensor, block: int) -> Tensor:
    """Remove each block's mean: drifts that merely run side by side are not shared."""
    blocks = x.reshape(*x.shape[:-1], -1, block)
    return (blocks - namespace(x).mean(blocks, axis=-1, keepdims=True)).reshape(x.shape)


def _others_envelope(x: Tensor, block: int) -> Tensor:
    """(M, 1, T): the energy of all the other datasets."""
    xp = namespace(x)
    energy = _centre(xp.sum(power(x), axis=1, keepdims=True), block)
    return xp.sum(energy, axis=0) - energy


def _block_products(u: Tensor, v: Tensor, block: int) -> tuple[Tensor]:
    """(blocks, M, rows, 3): the sums of uv, uu and vv."""
    xp = namespace(u)
    u, v = (x.reshape(*u.shape[:2], -1, block) for x in (u, xp.broadcast_to(v, u.shape)))
    sums = [xp.vecdot(a, b).real for a, b in ((u, v), (u, u), (v, v))]
    return (xp.permute_dims(xp.stack(sums, axis=-1), (2, 0, 1, 3)),)


@compiled
def _centred_products(x: Tensor, *, block: int) -> tuple[Tensor]:
    return products(_centre(x, block))


@compiled
def _correlations(x: Tensor, filters: Tensor, partners: Tensor, *, block: int) -> tuple[Tensor]:
    x = _centre(x, block)
    v = partners.reshape(-1, partners.shape[2]) @ augment(x).reshape(-1, x.shape[2])
    return _block_products(filters @ x, v.reshape(x.shape), block)


@compiled
def _envelope_products(x: Tensor, remainder: Tensor, *, block: int) -> tuple[Tensor]:
    u = remainder @ x
    return ((u * _others_envelope(x, block)) @ adjoint(u),)


@compiled
def _envelope_correlations(x: Tensor, filters: Tensor, *, block: int) -> tuple[Tensor]:
    return _block_products(_centre(power(filters @ x), block), _others_envelope(x, block), block)
