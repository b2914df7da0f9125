"""The covariances of groups of blocks, from which every surrogate is summed.

Each step below treats one block of one dataset alone, or uses only squares. So it commutes with
the flips of sign, and the surrogates need not repeat it:

1. A block loses its mean, its slope and any steady tones, and is tapered.
2. A cosine transform turns it into tiles of time and frequency.
3. Loud tiles are turned down, as in Huber's M-estimator of scatter. That
   bounds what an artefact, a drift or a rhythm can contribute.

Where the blocks are combs, the first step treats their whole stretch of time. It then commutes
only nearly, since a slope or a tone is not wholly in one coefficient.

Complex signals are taken as their real parts above their imaginary parts.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.fft

from ...core.backend import Array, Tensor, to_host
from .blocks import Blocks, n_groups

WHITENING_SAMPLES = 2**12
"""The loudness of a tile is measured by a whitening that is learnt on so many."""

N_REWEIGHTINGS = 2
"""Rounds of that whitening, of which the second sees what loud tiles hid from the first."""

FORMED_ROWS = 96
"""Up to so many rows in all, it is faster to form each surrogate's covariance than not to."""

LOUDEST_TILE = 2
"""In mean squares of the white rows."""

LEAKED_SHARE = 0.02
"""Combs leave out the weakest coefficients, which hold this share of the white rows' energy."""

N_HARMONICS = 3
"""So many multiples of a tone are taken out, since faint ones may not show in a spectrum."""

EMPTY = 1e-5
"""A direction with less than this share of the largest variance holds only rounding."""


class GroupCovariances(NamedTuple):
    """The share of each group of blocks in the covariance between datasets, each white in all."""

    links: Array
    """(groups, M * rows, M * rows), with zeros within a dataset."""
    whitening: Array
    """(M, rows, rows): to these rows from those of the signals."""

    @property
    def n_groups(self) -> int:
        return len(self.links)

    @property
    def total(self) -> Array:
        """(M * rows, M * rows): the links of the data."""
        return self.links.sum(axis=0)

    def flipped(self, signs: Array) -> Callable[[Array], Array]:
        """What multiplies (..., S, M * rows) filters by the links under (S, groups, M) `signs`."""
        n_datasets, rows, _ = self.whitening.shape
        if n_datasets * rows <= FORMED_ROWS:
            sums = signed_sums(by_pair(self.links, n_datasets), signs)
            links = sums.reshape(len(signs), *self.links.shape[1:])
            return lambda filters: (filters[..., None, :] @ links)[..., 0, :]
        return partial(self._by_group, np.repeat(signs, rows, axis=2))

    def _by_group(self, signs: Array, filters: Array) -> Array:
        product = np.zeros_like(filters)
        for group, links in enumerate(self.links):
            signed = filters * signs[:, group]
            image = (signed.reshape(-1, len(links)) @ links).reshape(filters.shape)
            image *= signs[:, group]
            product += image
        return product


def by_pair(links: Array, n_datasets: int) -> Array:
    """(M, M, groups, rows, rows): the groups' `links`, laid out for `signed_sums`."""
    rows = links.shape[1] // n_datasets
    by_dataset = links.reshape(len(links), n_datasets, rows, n_datasets, rows)
    return np.ascontiguousarray(by_dataset.transpose(1, 3, 0, 2, 4))


def signed_sums(pairs: Array, signs: Array) -> Array:
    """(S, M, rows, M, rows): the sum over the groups of `by_pair`, under (S, groups, M) `signs`."""
    products = np.einsum("sgm,sgl->mlsg", signs, signs)
    sums = products @ pairs.reshape(*pairs.shape[:3], -1)
    return sums.reshape(*sums.shape[:3], *pairs.shape[3:]).transpose(2, 0, 3, 1, 4)


def group_covariances(blocks: Blocks, tones: Array) -> GroupCovariances:
    """One pass over the `blocks`, without the `tones`, which are in cycles per sample."""
    nuisance = _nuisance(blocks.stretch, tones)
    sample = blocks.spread(WHITENING_SAMPLES).signals.read()
    whitening = _robust_whitening(_tiles(sample, blocks, nuisance))
    n_datasets, rows, _ = whitening.shape
    count = n_groups(blocks.count, n_datasets, n_datasets * rows)

    def kernel(x: Tensor, *, block: int) -> tuple[Array]:
        tiles = _limited(whitening @ _tiles(to_host(x), blocks, nuisance))
        return (grouped_products(tiles, blocks.length, count),)

    turn = math.lcm(count, blocks.n_combs) * blocks.length
    turn *= math.ceil(count * n_datasets * rows / turn)  # or the sums cost more than products
    (covariances,) = blocks.signals.average(kernel, ragged=True, precision=np.float32, block=turn)
    covariances = covariances.reshape(count, n_datasets, rows, -1)
    by_dataset = covariances.reshape(count, n_datasets, rows, n_datasets, rows)
    remaining = _symmetric_whitening(np.einsum("gmimj->mij", by_dataset))
    by_dataset[:, np.arange(n_datasets), :, np.arange(n_datasets)] = 0
    for group in covariances:
        half = (remaining @ group).reshape(n_datasets * rows, -1)
        group[:] = remaining @ half.T.reshape(n_datasets, rows, -1)
    return GroupCovariances(
        covariances.reshape(count, n_datasets * rows, -1), remaining @ whitening
    )


def white_tiles(blocks: Blocks, tones: Array) -> tuple[Array, Array]:
    """All (M, rows, T) tiles, with orthonormal rows, and the whitening that gives them."""
    nuisance = _nuisance(blocks.stretch, tones)
    tiles = _tiles(blocks.signals.read_single(), blocks, nuisance)
    whitening = _robust_whitening(tiles)
    tiles = _limited(whitening @ tiles)
    remaining = _symmetric_whitening(tiles @ tiles.mT)
    return remaining @ tiles, remaining @ whitening * np.sqrt(tiles.shape[2], dtype=np.float32)


def grouped_products(x: Array, length: int, count: int) -> Array:
    """(count, M * rows, M * rows): sums of products, over blocks that take turns in the groups."""
    by_block = x.reshape(x.shape[0] * x.shape[1], -1, length)
    products = np.empty((count, len(by_block), len(by_block)), x.dtype)
    for group in range(count):
        rows = by_block[:, group::count].reshape(len(by_block), -1)
        np.matmul(rows, rows.T, out=products[group])
    return products


def real_rows(x: Array) -> Array:
    """(M, rows, T) signals or, if they are complex, their real parts above their imaginary ones."""
    return np.hstack([x.real, x.imag]) if np.iscomplexobj(x) else x


def plain_tiles(blocks: Blocks) -> Array:
    """All (M, rows, T) tiles, with no tones taken out and none turned down."""
    return _tiles(blocks.signals.read_single(), blocks, _nuisance(blocks.stretch, np.empty(0)))


def _nuisance(length: int, tones: Array) -> Array:
    """(length, k) orthonormal columns, which take up no more than half of a block.

    They span a constant, a slope, and each tone with an amplitude that changes linearly.
    """
    line = np.linspace(-1, 1, length)
    shapes = [np.ones(length), line]
    for harmonic in range(1, N_HARMONICS + 1):
        phases = 2 * np.pi * harmonic * np.outer(tones, np.arange(length))
        carriers = np.vstack([np.cos(phases), np.sin(phases)])
        shapes += [*carriers, *(carriers * line)]
    return np.linalg.qr(np.transpose(shapes[: length // 2])).Q.astype(np.float32)


def _tiles(x: Array, blocks: Blocks, nuisance: Array) -> Array:
    """The cosine transform of (M, rows, T) signals less their `nuisance`, block after block."""
    rows = real_rows(x).astype(np.float32)
    stretches = rows.reshape(-1, blocks.stretch)
    stretches -= stretches @ nuisance @ nuisance.T
    stretches *= blocks.taper()
    coefficients = scipy.fft.dct(stretches, norm="ortho", overwrite_x=True)
    if blocks.n_combs > 1:
        coefficients *= _informative_columns(coefficients)
    combs = coefficients.reshape(-1, blocks.length, blocks.n_combs).mT  # each takes every n-th
    return combs.reshape(rows.shape)


def _informative_columns(coefficients: Array) -> Array:
    """Flags for the columns of the cosine transforms that do not just follow from the others.

    The first two went with the mean and the slope. The weakest, as in a filter's stop band, hold
    what leaks from the ends of the stretch, and that has the same shape in every dataset.
    """
    energies = np.einsum("sk,sk->k", coefficients, coefficients)
    energies[:2] = 0
    ascending = np.sort(energies)
    n_weak = np.searchsorted(np.cumsum(ascending), LEAKED_SHARE * ascending.sum())
    return energies >= ascending[n_weak]


def _limited(white: Array) -> Array:
    """Turn the tiles above `LOUDEST_TILE` down to it, in place."""
    loudness = np.einsum("mrt,mrt->mt", white, white) / (LOUDEST_TILE * white.shape[1])
    white /= np.sqrt(np.maximum(loudness, 1))[:, None]
    return white


def _robust_whitening(tiles: Array) -> Array:
    """(M, rows, rows): whitens the `tiles` once the loud ones are `_limited`."""
    whitening = _symmetric_whitening(tiles @ tiles.mT / tiles.shape[2])
    for _ in range(N_REWEIGHTINGS):
        limited = _limited(whitening @ tiles)
        whitening = _symmetric_whitening(limited @ limited.mT / tiles.shape[2]) @ whitening
    return whitening


def _symmetric_whitening(covariances: Array) -> Array:
    """The inverse square roots, but empty directions stay as they are."""
    values, vectors = np.linalg.eigh(covariances.astype(float))
    is_empty = values <= EMPTY * values[:, -1:]
    roots = np.sqrt(np.where(is_empty, 1, values))
    return (vectors / roots[:, None] @ vectors.mT).astype(np.float32)
