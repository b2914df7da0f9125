"""Weighted subspace fitting: how well plane waves explain the signal subspace of snapshots.

Directions with the responses A leave the misfit

    Σⱼ ‖(I - AA⁺) eⱼ‖² / (vⱼ + c),

where eⱼ are the eigenvectors of the signal, vⱼ the variances of their sampling errors, and c that
of the array's calibration (Jansson, Swindlehurst & Ottersten, 1998).
"""

from typing import NamedTuple

import numpy as np

from ..core.backend import Array, adjoint
from .arrays import Geometry
from .likelihood import explained
from .snapshots import Observation

LEAST_NOISE_SHARE = 1e-8
"""The share of the power that counts as noise in data with none, so that rounding is no misfit."""

SIGNIFICANCE = 0.01
"""Of each test that tells sources from the effects of mismatched receivers."""


class Misfit(NamedTuple):
    """A mean square: about 1 if the assumed errors account for it."""

    size: float
    freedom: int
    """Its degrees of freedom."""


class SignalSubspace(NamedTuple):
    """The leading eigenvectors of a covariance, strongest first."""

    vectors: Array
    """(sensors, rank)."""
    precisions: Array
    """(rank,): the inverse variance of each one's sampling error, along one dimension of noise."""

    @classmethod
    def of(cls, seen: Observation, rank: int) -> "SignalSubspace":
        assert seen.n_snapshots is not None
        values, vectors = np.linalg.eigh(seen.covariance / np.trace(seen.covariance).real)
        noise = max(values[: len(values) - rank].mean(), LEAST_NOISE_SHARE)
        powers = values[::-1][:rank]
        precisions = seen.n_snapshots * np.maximum(powers - noise, 0) ** 2 / (powers * noise)
        return cls(vectors[:, ::-1][:, :rank], precisions)

    @property
    def rank(self) -> int:
        return len(self.precisions)

    @property
    def most_identifiable(self) -> int:
        """The most coherent sources that can be told to share these dimensions."""
        n_sensors = len(self.vectors)
        return min((n_sensors + self.rank) // 2, n_sensors - 2)

    def freedom_of_calibration(self, n_sources: int) -> float:
        """The degrees of freedom of a misfit that is due to errors of calibration.

        Those move all dimensions alike, so the ones with the most weight make up the misfit. For
        weights w, they count as (Σw)² / Σw² dimensions.
        """
        n_dimensions = self.precisions.sum() ** 2 / (self.precisions**2).sum()
        return max(2 * n_dimensions * (len(self.vectors) - n_sources) - n_sources, 1)

    def strongest(self, rank: int) -> "SignalSubspace":
        return SignalSubspace(self.vectors[:, :rank], self.precisions[:rank])

    def weighted(self, calibration_variance: float) -> Array:
        """Σⱼ eⱼeⱼᴴ / (vⱼ + c). The directions that explain the most of it have the least misfit."""
        weights = self.precisions / (1 + calibration_variance * self.precisions)
        return (self.vectors * weights) @ adjoint(self.vectors)

    def unexplained(
        self, geometry: Geometry, angles: Array, calibration_variance: float = 0.0
    ) -> float:
        """The weighted sum of squares that lies outside the span of the responses to `angles`."""
        weighted = self.weighted(calibration_variance)
        return float(np.trace(weighted).real - explained(weighted, geometry, angles))

    def misfit(
        self, geometry: Geometry, angles: Array, calibration_variance: float = 0.0
    ) -> Misfit:
        """That of `angles`, for each real number that is left over after their fit."""
        unexplained = self.unexplained(geometry, angles, calibration_variance)
        freedom = max(2 * self.rank * (geometry.n_sensors - len(angles)) - len(angles), 1)
        return Misfit(2 * unexplained / freedom, freedom)
