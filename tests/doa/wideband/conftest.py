import numpy as np
import pytest
import scipy.signal

from tt_jbss import datasets


@pytest.fixture
def record():
    """Sounds in a free field: each microphone hears them earlier by its distance towards them.

    An azimuth is a number, or a path with one for each sample.
    """

    def call(array, azimuths, *, sounds=None, elevation=0, rate=16_000, noise=0.03, seed=0):
        if sounds is None:
            sounds = datasets.speech_like(len(azimuths), 3 * rate, random_state=seed)
        signals, e = 0, np.radians(elevation)
        for sound, a in zip(sounds, np.radians(azimuths), strict=True):
            towards = np.vstack([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e) + 0 * a])
            times = np.arange(len(sound)) + array @ towards[: array.shape[1]] / 343 * rate
            fine = scipy.signal.resample(sound, 16 * len(sound))
            signals = signals + np.interp(16 * times, np.arange(len(fine)), fine)
        return signals + noise * np.random.default_rng(seed).standard_normal(signals.shape)

    return call
