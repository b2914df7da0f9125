"""Full-rank talkers whose spatial covariances one set of filters diagonalizes (FastFCA).

Output m of a bin's filters has the variance Σₙ gₙₘ λₙ. Here λₙ is talker n's variance in that
band and frame, and the gains g, which all bins share, say how much of each talker's reverberation
reaches each output. Steady noise is added to each. The objective is that of `iva` with these
variances, and λ, g and the noise take multiplicative updates. λ is smoothed over neighbouring
bands, which separates as well as a non-negative factorization and needs no training on new audio.
"""

from typing import NamedTuple

import numpy as np

from ...core.backend import Array, Tensor, adjoint, compiled, namespace, to_backend, to_host
from ...core.linalg import abs_squared
from .iva import adapted, steered
from .spectra.moments import BAND, LOADING, output_powers, pooled, smoothed, weighted_covariances
from .spectra.stft import permuted
from .spectra.whitening import Bins

STEPS = 8
"""More steps add under 0.1 dB."""

LEAK = 0.05
"""A talker's first gain in another's output. A multiplicative update could never leave 0."""

WIENER_STEPS = 1
"""A new frame's variances start as its outputs' powers, which still hold the others' echoes."""


class Diagonalized(NamedTuple):
    """The fitted model."""

    unmixing: Tensor
    """(bins, outputs, microphones)."""
    mixing: Tensor
    """(bins, microphones, outputs)."""
    gains: Tensor
    """(talkers, outputs). Output n is talker n's own."""
    noise: Tensor
    """(outputs, bands, 1)."""

    @property
    def n_talkers(self) -> int:
        return len(self.gains)

    def covariances(self) -> Tensor:
        """(bins, talkers, microphones, microphones): each talker's spatial covariance."""
        mixing = self.mixing[:, None]
        return (mixing * self.gains[:, None]) @ adjoint(mixing)

    def images(self, spectra: Tensor, rows: Tensor) -> Tensor:
        """(bins, talkers, rows, frames): the Wiener estimates at the microphones in `rows`."""
        return _wiener(spectra, self._replace(mixing=self.mixing[:, rows]))


class State(NamedTuple):
    filters: Tensor
    """(M, M, bins)."""
    gains: Tensor
    trust: Tensor
    """(outputs, bands): the share of the estimated noise that each output is found to hold."""
    variances: Tensor
    """(talkers, bands, frames)."""


def fit(bins: Bins, unmixing: Array) -> Diagonalized:
    """Refine the (any bins, N, microphones) `unmixing` of a pilot fit, on all components."""
    products, (count, m), n = bins.products(), bins.noise.shape, unmixing.shape[1]
    filters = np.tile(np.eye(m, dtype=complex), (count, 1, 1))
    filters[:, :n, :n] = adapted(unmixing, bins, products)
    filters *= np.sqrt(bins.image_powers(filters) / bins.powers()[:, None])[..., None]
    gains = np.hstack([np.where(np.eye(n), 1, LEAK), np.full((n, m - n), 1 / n)])
    first, gains = to_backend(permuted(filters, 1, 2, 0), products), to_backend(gains, products)
    noise = to_backend(bins.noise.T, products)
    variances = smoothed(output_powers(first[:n], products))
    state = State(first, gains, namespace(gains).ones_like(variances[0, :, 0]), variances)
    for _ in range(STEPS):
        state = _step(products, bins.presence, noise, state)
    filters = to_host(state.filters).transpose(2, 0, 1).astype(complex)
    return Diagonalized(
        (filters @ bins.whitening).astype(np.complex64),
        (bins.dewhitening @ np.linalg.inv(filters)).astype(np.complex64),
        to_host(state.gains),
        to_host(state.trust[..., None] * _output_noise(state.filters, noise)),
    )


@compiled
def _step(products: Tensor, presence: Tensor, noise: Tensor, state: State) -> State:
    xp, (filters, gains, trust, variances) = namespace(products), state
    powers, floor = output_powers(filters, products), _output_noise(filters, noise)
    variances = _updated(variances, gains, trust[..., None] * floor, powers)
    precisions = 1 / (_combined(gains.mT, variances) + trust[..., None] * floor)
    wanted = powers * precisions * precisions
    flat, shape = variances.reshape(len(gains), -1), (len(powers), -1)
    gains = gains * xp.sqrt(flat @ wanted.reshape(shape).mT / (flat @ precisions.reshape(shape).mT))
    trust = xp.clip(trust * xp.sum(wanted, axis=-1) / xp.sum(precisions, axis=-1), max=1)
    weights = presence / (_combined(gains.mT, variances) + trust[..., None] * floor)
    return State(steered(filters, weighted_covariances(weights, products)), gains, trust, variances)


def _output_noise(filters: Tensor, noise: Tensor) -> Tensor:
    """(outputs, bands, 1): what the filters pass of the components' (M, bins) `noise`."""
    return pooled(namespace(noise).sum(abs_squared(filters) * noise, axis=1)[..., None], BAND)


def _updated(variances: Tensor, gains: Tensor, noise: Tensor, powers: Tensor) -> Tensor:
    """A multiplicative update of the talkers' (N, bands, frames) `variances`."""
    precisions = 1 / (_combined(gains.mT, variances) + noise)
    wanted = _combined(gains, powers * precisions * precisions)
    return smoothed(variances * wanted / _combined(gains, precisions)) + LOADING**2


def _combined(matrix: Tensor, stack: Tensor) -> Tensor:
    return (matrix @ stack.reshape(len(stack), -1)).reshape(len(matrix), *stack.shape[1:])


@compiled
def _wiener(spectra: Tensor, model: Diagonalized) -> Tensor:
    unmixing, mixing, gains, noise = model
    xp, (bins, rows, m), n = namespace(spectra), mixing.shape, len(gains)
    outputs = (unmixing @ spectra).reshape(bins // BAND, BAND, m, -1)
    powers = permuted(xp.mean(abs_squared(outputs), axis=1), 1, 0, 2) + LOADING**2
    variances = smoothed(powers[:n])
    for _ in range(WIENER_STEPS):
        variances = _updated(variances, gains, noise, powers)
    scaled = outputs * permuted(1 / (_combined(gains.mT, variances) + noise), 1, 0, 2)[:, None]
    spread = (mixing[:, None] * gains[:, None]).reshape(-1, BAND, n * rows, m) @ scaled
    weights = permuted(variances, 1, 0, 2)[:, None, :, None]
    return (spread.reshape(bins // BAND, BAND, n, rows, -1) * weights).reshape(bins, n, rows, -1)
