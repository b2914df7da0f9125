"""Independent vector analysis of whitened bins, with a Gaussian model of time-varying variance.

For the filters W of each bin, with outputs y = W x, it minimizes

    mean over frames of  Σₙ (|yₙ|² / vₙ + log vₙ)  -  log |det W|²

in turn over the variances v, which a range of bins shares, and over W, by iterative source
steering, AuxIVA-ISS (Scheibler & Ono, 2020): rank-one updates that need no inverse.
"""

import numpy as np

from ...core.backend import Array, Tensor, compiled, namespace, to_backend, to_host
from ...microphones.stft import permuted
from .alignment import align, reordered
from .spectra.moments import (
    BAND,
    band_near,
    leading_products,
    output_powers,
    pooled,
    regridded,
    weighted_covariances,
)
from .spectra.whitening import Bins

WIDE_HERTZ = 250.0
WIDE_STEPS = 4
NARROW_STEPS = 6
"""The first steps share a variance over that many hertz, which mostly gives its bins one order. The
rest follow single harmonics. More steps gain nothing once the full-rank model has refined them."""

ADAPTING_STEPS = 4
"""Enough to fit a pilot's filters to a longer window, and too few to lose their order."""


def separate(bins: Bins) -> tuple[Array, Array]:
    """(bins, N, N) filters, loudest talker first, and their images' (bins, N, frames) powers."""
    products, (count, n) = bins.products(), bins.noise.shape[:2]
    filters = to_backend(np.tile(np.eye(n, dtype=complex)[..., None], count), products)
    wide = BAND * band_near(WIDE_HERTZ / bins.spacing / BAND, count // BAND)
    for band in [wide] * WIDE_STEPS + [BAND] * NARROW_STEPS:
        filters = _step(filters, products, bins.presence, band=band)
    filters = filters / namespace(filters).linalg.vector_norm(filters, axis=1, keepdims=True)
    powers = to_host(output_powers(filters, products, band=1)).swapaxes(0, 1)
    order = align(powers, bins)
    filters = to_host(filters).transpose(2, 0, 1)
    sizes = bins.image_powers(filters)
    order = order[:, np.argsort(-reordered(sizes, order).sum(axis=0))]
    return reordered(filters, order), reordered(powers * sizes[..., None].astype(np.float32), order)


def adapted(pilot: Bins, bins: Bins, products: Tensor) -> Array:
    """(bins, N, N) filters, which start as those that `separate` the N components of a `pilot`."""
    n, unmixing = pilot.size, separate(pilot)[0] @ pilot.whitening
    start = regridded(unmixing, pilot.spacing, len(bins.noise), bins.spacing)
    start = start @ bins.dewhitening[..., :n]
    start /= np.linalg.norm(start, axis=-1, keepdims=True)
    filters = to_backend(permuted(start, 1, 2, 0), products)
    products = leading_products(products, n)
    for _ in range(ADAPTING_STEPS):
        filters = _step(filters, products, bins.presence, band=BAND)
    return to_host(filters).transpose(2, 0, 1)


def steered(filters: Tensor, covariances: Tensor) -> Tensor:
    """One sweep over (M, M, bins) `filters`, given each output's weighted covariance."""
    xp = namespace(filters)
    for k in range(len(filters)):
        row, conjugate = filters[k], xp.conj(filters[k])
        first, *rest = (covariances[:, :, j] * conjugate[j] for j in range(len(row)))
        pulled = sum(rest, first)
        inverse = 1 / xp.sum(pulled * row, axis=1).real
        filters = filters - (xp.sum(pulled * filters, axis=1) * inverse)[:, None] * row
        filters = xp.concat([filters[:k], (row * xp.sqrt(inverse[k]))[None], filters[k + 1 :]])
    return filters


@compiled
def _step(filters: Tensor, products: Tensor, presence: Tensor, *, band: int) -> Tensor:
    weights = pooled(presence, band // BAND) / output_powers(filters, products, band=band)
    return steered(filters, weighted_covariances(weights, products))
