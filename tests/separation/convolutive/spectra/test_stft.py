import numpy as np
from scipy.signal import ShortTimeFFT, get_window

from tt_jbss.separation.convolutive.spectra import stft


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
