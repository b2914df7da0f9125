"""Each building block, against a slow and obvious version of it."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import ShortTimeFFT, get_window

from tt_jbss.separation.convolutive import alignment, iva
from tt_jbss.separation.convolutive.spectra import moments, stft, whitening


def normal(*shape, seed=0):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imag


def test_the_transform_is_scipys_and_inverts():
    signals = np.diff(np.random.default_rng(0).standard_normal((2, 5_001)), 3)
    frames = slice(0, stft.n_frames(signals.shape[1], 64))
    spectra = stft.analyse(stft.excerpt(signals, frames, 64, np.zeros(2)), hop=64)
    reference = ShortTimeFFT(get_window("hann", 192), 64, 1, phase_shift=None)
    expected = reference.stft(np.pad(signals, [(0, 0), (32, 0)]), 0, frames.stop) / 192**0.5
    np.testing.assert_allclose(spectra, expected[:, 1:].swapaxes(0, 1), atol=1e-10)
    np.testing.assert_allclose(
        stft.synthesise(spectra)[:, 200:4_800], signals[:, 200:4_800], atol=1e-4
    )


def test_packed_products_give_powers_and_covariances():
    x, filters = normal(8, 3, 20), normal(2, 3, 8, seed=1)
    products, weights = moments.packed_outer(x), abs(normal(2, 2, 20, seed=2))
    powers = abs(np.einsum("nmf,fmt->nft", filters, x)) ** 2
    expected = powers.reshape(2, 2, 4, 20).mean(axis=2)
    np.testing.assert_allclose(moments.output_powers(filters, products), expected, atol=2e-3)
    expected = np.einsum("nft,fit,fjt->nijf", weights.repeat(4, axis=1), x, x.conj()) / 20
    np.testing.assert_allclose(moments.weighted_covariances(weights, products), expected, atol=1e-3)
    np.testing.assert_allclose(
        moments.leading_products(products, 2), moments.packed_outer(x[:, :2])
    )


def test_elimination_along_trailing_axes_is_lapacks():
    roots, right = normal(7, 4, 6), normal(7, 4, 2, seed=1)
    matrices = roots @ roots.conj().mT
    found, determinants = moments.solve(np.moveaxis(matrices, 0, -1), np.moveaxis(right, 0, -1))
    np.testing.assert_allclose(np.moveaxis(found, -1, 0), np.linalg.solve(matrices, right))
    np.testing.assert_allclose(determinants, np.linalg.det(matrices).real)


def test_steering_lowers_its_objective():
    roots, filters = normal(3, 3, 5, 10), normal(3, 3, 10, seed=1)
    covariances, costs = np.einsum("nikf,njkf->nijf", roots, roots.conj()), []
    for _ in range(5):
        powers = np.einsum("nif,nijf,njf->f", filters, covariances, filters.conj()).real
        costs.append(powers - 2 * np.linalg.slogdet(np.moveaxis(filters, -1, 0))[1])
        filters = iva.steered(filters, covariances)
    assert (np.diff(costs, axis=0) < 1e-9).all()


@pytest.mark.parametrize("n", [2, 3, 6])
def test_scattered_bins_and_swapped_ranges_are_aligned(n):
    """The activity drifts with frequency, so that the two ends of the spectrum are unrelated."""
    rng, turn = np.random.default_rng(n), np.linspace(0, np.pi / 2, 384)[:, None, None]
    low, high = rng.standard_normal((2, n, 80))
    powers = np.exp(2 * (np.cos(turn) * low + np.sin(turn) * high) + rng.normal(size=(384, n, 80)))
    shuffle = np.tile(np.arange(n), (384, 1))
    shuffle[200:] = shuffle[200:, ::-1]
    shuffle[::5] = rng.permuted(shuffle[::5], axis=1)
    bins = SimpleNamespace(spacing=20.0, reliability=lambda: np.ones(384))
    order = alignment.align(alignment.reordered(powers, shuffle), bins)
    assert len(np.unique(alignment.reordered(shuffle, order), axis=0)) == 1


def test_whitening_finds_the_noise_under_a_talker():
    loudness = 10 * (np.arange(200) % 20 < 10)
    spectra = normal(64, 3, 1) * normal(64, 1, 200, seed=1) * loudness + normal(64, 3, 200, seed=2)
    bins = whitening.whiten(spectra, 1.0)
    covariances = bins.components @ bins.components.conj().mT / 200
    np.testing.assert_allclose(covariances, np.tile(np.eye(3), (64, 1, 1)), atol=1e-8)
    np.testing.assert_allclose(bins.dewhitening @ bins.components, spectra, atol=1e-8)
    noise = bins.noise * (abs(bins.dewhitening) ** 2).sum(axis=1)
    assert 1.6 < np.median(noise) < 2.4
    assert (
        bins.presence[:, loudness > 0].mean() > 0.9 > 0.05 > bins.presence[:, loudness == 0].mean()
    )
