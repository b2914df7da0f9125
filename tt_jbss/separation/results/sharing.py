"""How each separated source relates to itself in the other datasets."""

import numpy as np

from ...core.backend import Array
from ..algebra import patterns
from ..cumulants.moments import power


def sharing(covariance: Array, sources: Array) -> Array:
    """(R, M), from 0 to 1: how well the other datasets predict each source in each dataset.

    This is the multiple correlation of its values or, if larger, the correlation of its energy.
    `covariance` is that of all samples, and `sources` (M, R, T) may be an excerpt.
    """
    m, pattern = len(sources), patterns(covariance)
    deviations = np.sqrt(np.einsum("rmm->rm", pattern).real) + 1e-150
    pattern = pattern / deviations[:, :, None] / deviations[:, None, :]
    # The last axes hold a dataset and, for complex signals, its own conjugate.
    own = np.arange(pattern.shape[1]).reshape(-1, m).T
    blocks = (slice(None), own[:, :, None], own[:, None, :])
    precision = np.linalg.inv(pattern + 1e-9 * np.eye(pattern.shape[1]))
    unexplained = np.linalg.inv(precision[blocks])[..., 0, 0].real
    linear = np.sqrt((1 - unexplained).clip(0))

    energy = power(sources)
    energy -= energy.mean(axis=2, keepdims=True)
    others = energy.sum(axis=0) - energy
    norms = np.sqrt(np.vecdot(energy, energy) * np.vecdot(others, others)) + 1e-300
    return np.maximum(linear, (np.vecdot(energy, others) / norms).T).clip(0, 1)


def phases(covariance: Array, mixing: Array) -> Array:
    """(M, R) signs, or phases, for the columns of `mixing`.

    With them each source correlates positively across the datasets, and its largest entry in the
    first dataset is positive.
    """
    m, _, r = mixing.shape
    common = np.linalg.eigh(patterns(covariance)[:, :m, :m])[1][:, :, -1].T
    turn = np.where(common == 0, 1, np.sign(common))
    largest = mixing[0, abs(mixing[0]).argmax(axis=0), np.arange(r)] * turn[0]
    return turn * np.where(largest == 0, 1, np.sign(largest)).conj()
