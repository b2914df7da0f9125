"""More talkers than microphones: a mixture of complex angular central Gaussians in each bin.

Speech is sparse, so one talker mostly owns a bin of a frame, and the frame's direction tells
which. With spatial covariances Rₙ and priors πₙ, expectation-maximization raises

    Σ over frames of  log Σₙ πₙ / (det Rₙ · (xᴴ Rₙ⁻¹ x)^M).

The posteriors give each talker's variance, and a multichannel Wiener filter gives the images.
"""

from typing import NamedTuple

import numpy as np

from ...core.backend import Tensor, adjoint, compiled, namespace, to_backend, to_host
from ...core.linalg import abs_squared
from .alignment import align, reordered
from .spectra.moments import (
    BAND,
    LOADING,
    band_near,
    band_powers,
    packed_outer,
    pooled,
    smoothed,
    solve,
    traces,
    weighted_covariances,
)
from .spectra.stft import permuted
from .spectra.whitening import Bins

STAGES = ((0, 20), (500, 10), (40, 10))
"""The hertz over which a frame's priors are shared, and the steps. With 0 each bin has constant
priors of its own; before each later stage the bins are aligned."""

LEAST_PRIOR = 1e-3
"""No talker is ruled out of a frame by its neighbours."""

WIENER_STEPS = 3
"""New frames have no priors, so they learn them from their neighbours in so many updates."""


class Clustered(NamedTuple):
    """The fitted model."""

    unmixing: Tensor
    """(bins, components, microphones): the whitening."""
    mixing: Tensor
    """(bins, microphones, components)."""
    shapes: Tensor
    """(talkers, components, components, bins): the covariances R."""

    @property
    def n_talkers(self) -> int:
        return len(self.shapes)

    def covariances(self) -> Tensor:
        """(bins, talkers, microphones, microphones): each talker's spatial covariance."""
        mixing = self.mixing[:, None]
        return mixing @ permuted(self.shapes, 3, 0, 1, 2) @ adjoint(mixing)

    def images(self, spectra: Tensor, rows: Tensor) -> Tensor:
        """(bins, talkers, rows, frames): the Wiener estimates at the microphones in `rows`."""
        return _wiener(self.unmixing @ spectra, self.mixing[:, rows], self.shapes)


def fit(bins: Bins, n: int, rng: np.random.Generator) -> Clustered:
    """Cluster the frames of each bin among `n` talkers, in one order for all bins."""
    products = bins.products()
    xp, (count, m, frames) = namespace(products), bins.components.shape
    posteriors = to_backend(rng.random((n, count, frames), np.float32), products)
    presence = xp.repeat(bins.presence, BAND, axis=0)
    for width, steps in STAGES:
        band = width and band_near(width / bins.spacing, count)
        if band:
            shares = to_host(posteriors).swapaxes(0, 1)
            posteriors = to_backend(reordered(shares, align(shares, bins)).swapaxes(0, 1), products)
        forms = xp.sum(products[:, :: m + 1], axis=1) + LOADING
        for _ in range(steps):
            posteriors, forms, shapes = _step(products, presence, posteriors, forms, band=band)
    whitening, dewhitening = (x.astype(np.complex64) for x in (bins.whitening, bins.dewhitening))
    shares = to_host(xp.sum(posteriors * abs_squared(bins.components[:, 0]), axis=-1))
    return Clustered(whitening, dewhitening, to_host(shapes)[np.argsort(-shares @ bins.powers())])


@compiled
def _step(
    products: Tensor, presence: Tensor, posteriors: Tensor, forms: Tensor, *, band: int
) -> tuple[Tensor, Tensor, Tensor]:
    xp = namespace(products)
    shapes = weighted_covariances(presence * posteriors / forms, products)
    shapes = shapes / traces(shapes).real[:, None, None]
    forms, likelihoods = _likelihoods(products, shapes)
    priors = _priors(posteriors, band) if band else xp.mean(posteriors, axis=-1, keepdims=True)
    return _posteriors(priors, likelihoods), forms, shapes


def _likelihoods(products: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
    """xᴴ R⁻¹ x, and the likelihood up to a factor, for each talker, bin and frame."""
    xp, (n, m, _, bins) = namespace(products), shapes.shape
    matrices = xp.permute_dims(shapes, (1, 2, 0, 3))
    identity = xp.zeros_like(matrices) + to_backend(np.eye(m)[..., None, None], products)
    inverses, determinants = solve(matrices + LOADING * identity, identity)
    packed = permuted(inverses.real + inverses.imag, 2, 0, 1, 3).reshape(n, m * m, bins)
    floor = LOADING * traces(packed.reshape(n, m, m, bins))[..., None]
    forms = abs(band_powers(packed, products, 1)) + floor
    sizes = forms * (determinants ** (1 / m))[..., None]
    return forms, (xp.min(sizes, axis=0) / sizes) ** m


def _priors(posteriors: Tensor, band: int) -> Tensor:
    return namespace(posteriors).repeat(smoothed(pooled(posteriors, band)), band, axis=1)


def _posteriors(priors: Tensor, likelihoods: Tensor) -> Tensor:
    joint = (priors + LEAST_PRIOR) * likelihoods
    return joint / namespace(joint).sum(joint, axis=0)


@compiled
def _wiener(spectra: Tensor, mixing: Tensor, shapes: Tensor) -> Tensor:
    xp, (bins, m, frames), n = namespace(spectra), spectra.shape, len(shapes)
    forms, likelihoods = _likelihoods(packed_outer(spectra), shapes)
    posteriors = likelihoods / xp.sum(likelihoods, axis=0)
    for _ in range(WIENER_STEPS):
        posteriors = _posteriors(_priors(posteriors, BAND), likelihoods)
    variances = permuted(posteriors * forms + LOADING, 1, 0, 2)
    shapes = permuted(shapes, 3, 0, 1, 2) + to_backend(LOADING * np.eye(m), variances)
    total = shapes.reshape(bins, n, -1).mT @ xp.astype(variances, shapes.dtype)
    matrices = xp.permute_dims(total.reshape(bins, m, m, frames), (1, 2, 0, 3))
    solved = solve(matrices, xp.permute_dims(spectra, (1, 0, 2))[:, None])[0][:, 0]
    return (mixing[:, None] @ shapes) @ permuted(solved, 1, 0, 2)[:, None] * variances[:, :, None]
