"""Judge from the recording alone whether a fit may be worse than the mixture.

Three things foretell that: too few seconds of sound, noise that hides the difference between the
microphones, and outputs whose frequencies do not rise and fall together as one voice's do.
The limits lie beyond the failures among some hundreds of short and noisy scenes.
"""

from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ...core.linalg import abs_squared
from .alignment import standardized
from .moments import BAND, band_near, pooled
from .recording import SILENCE
from .whitening import Bins

SECONDS_PER_TALKER = 1.5
"""Without noise, a fit needs so much sound."""

MOST_NOISE = 0.6
"""The seconds that it needs grow without bound as `Diagnosis.noise` nears this."""

LEAST_COHERENCE = 0.33
"""Recorded talkers who are well separated have 0.4 to 0.9, and synthetic ones a little less."""

COHERENCE_BAND = 250.0
"""Hertz: wide enough to hold a harmonic of any voice."""


class Diagnosis(NamedTuple):
    """What a fit rests on."""

    seconds: float
    """Of sound, without the silences."""
    noise: float
    """Where the sound is loud, the share of noise in the weakest component that a talker needs."""
    coherence: float
    """For the worst talker, the correlation of their share of a band with that of the others."""

    def doubt(self, n: int) -> str | None:
        """The reason and the remedy, if the fit of `n` talkers cannot be trusted."""
        if n == 1:
            return None
        needed = SECONDS_PER_TALKER * n
        if self.seconds < needed:
            return (
                f"the audio is short, with {self.seconds:.1f} s of sound, and {n} talkers need "
                f"{needed:g} s. Fit on more audio; transform takes a clip of any length"
            )
        if self.seconds * (1 - self.noise / MOST_NOISE) < needed:
            return (
                f"noise hides the differences between the microphones that tell {n} talkers "
                "apart. Check the number of talkers, or use more audio or microphones further apart"
            )
        if self.coherence < LEAST_COHERENCE:
            return (
                "the frequencies of an output do not rise and fall together as those of one voice "
                "do. Check the number of talkers, and that nobody moves"
            )
        return None


def diagnose(bins: Bins, shares: Array, seconds: float) -> Diagnosis:
    """Judge the talkers' (N, bands, frames) `shares` of the power of each band."""
    powers = abs_squared(bins.dewhitening).sum(axis=(1, 2))
    weakest = min(len(shares), bins.size) - 1
    band = band_near(COHERENCE_BAND / bins.spacing / BAND, shares.shape[1])
    talkers = pooled(shares * pooled(powers[:, None], BAND), band)
    loudness = talkers.sum(axis=(0, 1))
    talkers = talkers[..., loudness >= SILENCE * loudness.mean()]
    total = talkers.sum(axis=0)
    weights = np.sqrt(total.sum(axis=1))
    profiles = standardized(np.sqrt(talkers / total))
    others = standardized((weights @ profiles)[:, None] - weights[:, None] * profiles)
    coherence = np.average(np.vecdot(profiles, others), axis=1, weights=weights).min()
    noise = np.average(bins.noise[:, weakest], weights=powers)
    return Diagnosis(seconds, float(noise), float(coherence))
