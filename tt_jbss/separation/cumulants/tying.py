"""Extend the separation of some datasets to the others, in the same order of sources.

A source's column in a further dataset is the unit vector along which that dataset has the largest
sum of squared covariances with the source elsewhere: a leading eigenvector.
"""

import numpy as np

from ...core.backend import Array, Tensor, adjoint, compiled, namespace
from ...core.linalg import abs_squared
from ..algebra import COLLINEAR, apart, polar, unit_columns, within
from ..data.signals import Signals
from .moments import augment, fourth_cumulants, with_probes

WEAK_LINK = 0.3  # a correlation below this does not tie a source by itself
N_ROUNDS = 2  # what the first round ties can pass a source on to further datasets
LEAST_LINK = 1e-6  # keeps the column of a source that nothing ties from vanishing


def tie(signals: Signals, known: dict[int, Array]) -> Array:
    """The (M, rows, R) mixing of all whitened datasets, with unit columns, from `known` ones."""
    m, covariance = len(signals.arrays), signals.covariance
    group, factors = list(known), unit_columns(np.stack(list(known.values())))
    if len(group) == m:
        return factors
    filters = np.zeros((m, *factors.mT.shape[1:]), covariance.dtype)
    filters[group] = unit_columns(np.linalg.pinv(factors, rtol=COLLINEAR).mT).mT
    mixing, strength = _leading(_correlated_with(covariance, filters))
    mixing[group], strength[group] = factors, 1
    weak = strength < WEAK_LINK
    if not weak.any():
        return mixing

    # Such a source may correlate with a third dataset, or share only its envelope.
    cumulants = _envelope_cumulants(signals, group[0], filters[group[0]])
    scatter = WEAK_LINK**2 * cumulants @ cumulants
    for _ in range(N_ROUNDS):
        filters = adjoint(polar(mixing * strength[:, None])) * strength.clip(0, 1)[..., None]
        columns, found = _leading(scatter + _correlated_with(covariance, filters))
        mixing, strength = np.where(weak[:, None], columns, mixing), np.where(weak, found, strength)
    # A source that a dataset lacks gets the direction that the others leave free.
    return np.where(weak[:, None], polar(mixing * (strength[:, None] + LEAST_LINK)), mixing)


def _correlated_with(covariance: Array, filters: Array) -> Array:
    """(M, R, rows, rows): outer products of each dataset's covariances with the others' sources."""
    m = len(filters)
    columns = covariance[:m].swapaxes(1, 2) @ adjoint(augment(filters))
    columns = (columns * apart(m, len(covariance))[:m, :, None, None]).swapaxes(1, 3)
    return columns @ adjoint(columns)


def _leading(scatter: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(scatter)
    return vectors[..., -1].mT.copy(), np.sqrt(values[..., -1].clip(0))


def _envelope_cumulants(signals: Signals, dataset: int, unmixing: Array) -> Array:
    """(M, R, rows, rows): cum(x, x*, y_r, y_r*), for y the sources of one `dataset`."""
    m, covariance = len(signals.arrays), signals.covariance
    probes = (np.eye(m)[dataset, :, None, None] * unmixing).swapaxes(0, 1)
    (moments,) = signals.average(_envelope_moments, probes.reshape(len(probes), -1))
    links = with_probes(covariance, probes).swapaxes(0, 1)
    return fourth_cumulants(moments, within(covariance)[:m, None], np.ones(1), links, links)


@compiled
def _envelope_moments(x: Tensor, filters: Tensor) -> tuple[Tensor]:
    envelopes = abs_squared(filters @ x.reshape(-1, x.shape[2]))
    return (namespace(x).stack([(x * e) @ adjoint(x) for e in envelopes], axis=1),)
