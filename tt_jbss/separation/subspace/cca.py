"""Regularized multiset canonical correlation analysis (MCCA).

For channel filters w_m with the mean w̄, the components maximize

    Σ_{m≠l} w_mᴴ C_ml w_l  /  Σ_m (w_mᴴ C_mm w_m + loading |w_m|² + pull |w_m - w̄|²)

With no penalty this is plain MCCA. With an infinite pull all datasets have one filter, which is
correlated component analysis (Dmochowski et al., 2012).
Filters are held in whitened coordinates, stacked over the datasets.
"""

from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint
from ...core.lanczos import leading
from ..algebra import JITTER, apart, inverse_cholesky
from ..cumulants.moments import augment

LANCZOS_VECTORS = 6  # spare ones let the leading ones settle in few steps
LANCZOS_STEPS = 7  # of the block method


class Penalty(NamedTuple):
    """In units of the mean variance of a channel."""

    loading: float = 0
    pull: float = 0


class SensorSpace(NamedTuple):
    """The whitened coordinates in terms of the channels, which is where the penalties act."""

    dewhitening: Array
    """(D, channels, rows), for channels of about unit variance."""
    is_common: bool
    """Whether a channel's index means the same in every dataset."""


def sensor_space(dewhitening: Array, channels: list[Array] | None) -> SensorSpace:
    """`channels` numbers the channels of each dataset alike, if the datasets have the same ones."""
    if channels is None or np.iscomplexobj(dewhitening):
        norms = np.linalg.norm(dewhitening, axis=2, keepdims=True)
        return SensorSpace(augment(dewhitening / np.where(norms > 0, norms, 1)), False)
    placed = np.zeros((len(channels), max(map(max, channels)) + 1, dewhitening.shape[2]))
    for target, own, index in zip(placed, dewhitening, channels, strict=True):
        target[index] = own[: len(index)]
    # One unit for each channel and one gain for each dataset, so that a common filter stays common.
    norms = np.linalg.norm(placed, axis=2)
    gains = np.array([np.median(own[own > 0]) for own in norms])[:, None]
    units = np.sqrt(((norms / gains) ** 2).sum(axis=0) / (norms > 0).sum(axis=0).clip(1))
    return SensorSpace(placed / (gains * np.where(units > 0, units, 1))[..., None], True)


class Metric(NamedTuple):
    """A factor of the inverse of the denominator. Its coordinates make the problem Hermitian."""

    own: Array
    """(..., D, rows, rows): for each dataset's departure from the common filter."""
    common: Array
    """(..., channels or 0, D * rows)."""

    @property
    def size(self) -> int:
        return sum(self.common.shape[-2:])

    def filters(self, x: Array) -> Array:
        """(..., k, size) coordinates to (..., k, D * rows) filters."""
        n = self.common.shape[-1]
        own = by_dataset(x[..., :n], self.own)
        return own + x[..., n:] @ self.common if self.common.size else own

    def coordinates(self, gradients: Array) -> Array:
        """The adjoint of `filters`."""
        own = by_dataset(gradients, adjoint(self.own))
        return np.concatenate([own, gradients @ adjoint(self.common)], axis=-1)


def by_dataset(stacked: Array, matrices: Array) -> Array:
    """Multiply each dataset's part of (..., k, D * rows) by its (..., D, rows, j) matrix."""
    parts = stacked.reshape(*stacked.shape[:-1], matrices.shape[-3], -1).swapaxes(-2, -3)
    product = (parts @ matrices).swapaxes(-2, -3)
    return product.reshape(*product.shape[:-2], -1)


def metric_of(own: Array, sensors: SensorSpace, penalty: Penalty) -> Metric:
    """For each dataset's `own` (..., D, rows, rows) covariance. The penalty is a Gaussian prior."""
    channels = sensors.dewhitening
    *batch, d, rows, _ = own.shape
    common = np.zeros((*batch, 0, d * rows))
    if not any(penalty):
        return Metric(inverse_cholesky(own + JITTER * np.eye(rows)), common)
    prior = np.asarray(np.linalg.qr(channels, "r")) / np.sqrt(sum(penalty))
    root = inverse_cholesky(np.eye(rows) + prior @ own @ adjoint(prior)) @ prior
    if penalty.pull:
        spread = channels * np.sqrt((1 / penalty.loading - 1 / sum(penalty)) / d)
        carried = spread - spread @ own @ root.mT @ root
        precision = np.eye(channels.shape[1]) + (carried @ own @ spread.mT).sum(axis=-3)
        stacked = carried.swapaxes(-2, -3).reshape(*batch, -1, d * rows)
        common = inverse_cholesky(precision) @ stacked
    return Metric(root, common)


def links_of(covariance: Array, n_datasets: int) -> Array:
    """(..., D * rows, D * rows): the covariance between different datasets alone."""
    d, rows = covariance.shape[-2:]
    links = covariance.copy()
    first, second = np.nonzero(~apart(n_datasets, d))
    links[..., first, :, second, :] = 0
    return links.reshape(*covariance.shape[:-4], d * rows, d * rows)


def components(links: Array, metric: Metric, count: int) -> Array:
    """The (..., count, D * rows) filters w of the leading components, which give ``w @ x``."""
    shape, block = (*links.shape[:-2], metric.size), min(max(count, LANCZOS_VECTORS), metric.size)
    _, vectors = leading(
        lambda x: metric.coordinates(_like(metric.filters(x), links) @ links),
        shape,
        block,
        LANCZOS_STEPS,
    )
    return metric.filters(vectors[..., :count, :])


def _like(filters: Array, links: Array) -> Array:
    """The `filters` in the precision of the `links`, which are too many to be converted."""
    return filters.astype(links.dtype, copy=False)
