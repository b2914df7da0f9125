import numpy as np

from tt_jbss.separation.convolutive.spectra import whitening


def test_whitening_finds_the_noise_under_a_talker(normal):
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
