import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from tt_jbss import datasets


@pytest.fixture(scope="session")
def room():
    """Two talkers at three microphones, for 6 s."""
    voices = datasets.speech_like(2, 96_000, random_state=0)
    problem = datasets.room_problem(voices, 3, reverberation=0.2, random_state=0)
    for array in problem:
        array.setflags(write=False)
    return problem


@pytest.fixture(scope="session")
def sdr():
    """Each true signal's plain signal-to-error ratio in dB, at the best pairing. Scale counts."""

    def score(truth, found):
        errors = ((truth[:, None] - np.asarray(found)) ** 2).sum(axis=-1)
        ratios = 10 * np.log10((truth**2).sum(axis=-1, keepdims=True) / (errors + 1e-30))
        return ratios[linear_sum_assignment(ratios, maximize=True)]

    return score


@pytest.fixture(scope="session")
def normal():
    """Complex Gaussian arrays."""

    def draw(*shape, seed=0):
        real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
        return real + 1j * imag

    return draw
