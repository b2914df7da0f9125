"""Full-rank talkers whose spatial covariances one set of filters diagonalizes (FastFCA).

Output m of a bin's filters has the variance Σₙ gₙₘ λₙ. Here λₙ is talker n's variance in that
band and frame, and the gains g, which all bins share, say how much of each talker's reverberation
reaches each output. The objective is that of `iva`, with these variances.
"""

from typing import NamedTuple

import numpy as np

from ...core.backend import Array, Tensor, compiled, namespace, to_backend, to_host
from ...core.linalg import abs_squared
from .iva import steered
from .moments import BAND, NOISE, Whitening, output_powers, smoothed, weighted_covariances
from .stft import permuted

STEPS = 12
"""More steps add about 0.1 dB."""

LEAK = 0.02
"""The first guess of a talker's gain in another talker's output."""

WIENER_STEPS = 2
"""The updates of the variances of new frames."""


class Diagonalized(NamedTuple):
    """The fitted model."""

    unmixing: Tensor
    """(bins, outputs, microphones)."""
    mixing: Tensor
    """(bins, microphones, outputs)."""
    gains: Tensor
    """(talkers, outputs). Output n is talker n's own."""

    def covariances(self) -> Tensor:
        """(bins, talkers, microphones, microphones): each talker's spatial covariance."""
        mixing = self.mixing[:, None]
        return (mixing * self.gains[:, None]) @ namespace(mixing).conj(mixing).mT

    def images(self, spectra: Tensor, rows: Tensor) -> Tensor:
        """(bins, talkers, rows, frames): the Wiener estimates at the microphones in `rows`."""
        return _wiener(spectra, self.unmixing, self.mixing[:, rows], self.gains)


def fit(products: Tensor, white: Whitening, start: Array) -> Diagonalized:
    """Refine aligned (bins, N, N) filters of the first N components, on all components."""
    (bins, n, _), m = start.shape, white.forward.shape[1]
    filters = np.tile(np.eye(m, dtype=complex), (bins, 1, 1))
    filters[:, :n, :n] = start
    sizes = abs_squared(white.backward @ np.linalg.inv(filters)).sum(axis=1)
    filters *= np.sqrt(sizes / abs_squared(white.backward).sum(axis=(1, 2))[:, None])[..., None]
    gains = np.hstack([np.where(np.eye(n), 1, LEAK), np.full((n, m - n), 1 / n)])
    first = to_backend(permuted(filters, 1, 2, 0), products)
    state = first, to_backend(gains, products), smoothed(output_powers(first[:n], products))
    for _ in range(STEPS):
        state = _step(products, *state)
    filters = to_host(state[0]).transpose(2, 0, 1).astype(complex)
    return Diagonalized(
        filters @ white.forward, white.backward @ np.linalg.inv(filters), to_host(state[1])
    )


@compiled
def _step(
    products: Tensor, filters: Tensor, gains: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    powers = output_powers(filters, products)
    variances = _updated(variances, gains, powers)
    precisions = 1 / _combined(gains.mT, variances)
    flat, shape = variances.reshape(len(gains), -1), (len(powers), -1)
    wanted = flat @ (powers * precisions * precisions).reshape(shape).mT
    gains = gains * namespace(gains).sqrt(wanted / (flat @ precisions.reshape(shape).mT))
    covariances = weighted_covariances(1 / _combined(gains.mT, variances), products)
    return steered(filters, covariances), gains, variances


def _updated(variances: Tensor, gains: Tensor, powers: Tensor) -> Tensor:
    """A multiplicative update of the talkers' (N, bands, frames) `variances`."""
    precisions = 1 / _combined(gains.mT, variances)
    wanted = _combined(gains, powers * precisions * precisions)
    return smoothed(variances * wanted / _combined(gains, precisions)) + NOISE**2


def _combined(matrix: Tensor, stack: Tensor) -> Tensor:
    return (matrix @ stack.reshape(len(stack), -1)).reshape(len(matrix), *stack.shape[1:])


@compiled
def _wiener(spectra: Tensor, unmixing: Tensor, mixing: Tensor, gains: Tensor) -> Tensor:
    xp, (bins, rows, m), n = namespace(spectra), mixing.shape, len(gains)
    outputs = (unmixing @ spectra).reshape(bins // BAND, BAND, m, -1)
    powers = permuted(xp.mean(outputs.real**2 + outputs.imag**2, axis=1), 1, 0, 2) + NOISE**2
    variances = smoothed(powers[:n])
    for _ in range(WIENER_STEPS):
        variances = _updated(variances, gains, powers)
    scaled = outputs * permuted(1 / _combined(gains.mT, variances), 1, 0, 2)[:, None]
    spread = (mixing[:, None] * gains[:, None]).reshape(-1, BAND, n * rows, m) @ scaled
    weights = permuted(variances, 1, 0, 2)[:, None, :, None]
    return (spread.reshape(bins // BAND, BAND, n, rows, -1) * weights).reshape(bins, n, rows, -1)
