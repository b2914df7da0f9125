"""The plane wave nearest a vector of sensor values: MUSIC for one source, at any elevation."""

import itertools
from typing import NamedTuple

import numpy as np

from ..core.backend import Array
from .arrays import Geometry


class Locator(NamedTuple):
    """A coarse grid of directions for an array in metres, to be refined by least squares."""

    broadside: float | None
    wavenumbers: Array
    """(bins,), evenly spaced, in radians per metre."""
    axes: Array
    """(d, 2 or 3): the directions in which the array extends."""
    offsets: Array
    """(sensors, d): positions along those axes, about their centre."""
    grid: Array
    """(points, d): unit vectors as those axes see them, under a radian of phase apart."""

    @classmethod
    def of(cls, geometry: Geometry, wavenumbers: Array) -> "Locator":
        centred = geometry.positions - geometry.positions.mean(axis=0)
        _, extents, axes = np.linalg.svd(centred, full_matrices=False)
        axes = axes[extents > 1e-5 * extents[0]]
        reach = int(np.ceil(wavenumbers.max() * geometry.aperture / 2)) + 1
        if (2 * reach + 1) ** len(axes) > 10**6:
            raise ValueError(
                f"The array is {geometry.aperture:.3g} m across, too wide to search up to this "
                "frequency. Give its positions in metres, or pass a lower band."
            )
        lattice = np.indices((2 * reach + 1,) * len(axes)).reshape(len(axes), -1).T - reach
        lengths = np.linalg.norm(lattice, axis=1)
        # A solid array sees the sphere of directions; a flat one sees its shadow, the disc.
        rim = abs(lengths - reach) <= 0.6
        inside = lattice[(lengths < reach) & (len(axes) < 3)] / reach
        grid = np.concatenate([inside, lattice[rim] / lengths[rim, None]])
        return cls(geometry.broadside, wavenumbers, axes, centred @ axes.T, grid)

    def locate(self, vectors: Array, bins: Array) -> tuple[Array, Array]:
        """The azimuths of (votes, sensors) `vectors` from `bins`, and how much each can tell."""
        paths = self.offsets @ self.grid.T
        nearest = self._search(vectors, bins, paths)
        aligned = vectors * np.exp(-1j * self.wavenumbers[bins, None] * paths.T[nearest])
        # The phases that remain are small, and linear in the error of the direction.
        remainder = np.angle(aligned * aligned.sum(axis=1, keepdims=True).conj())
        correction = remainder @ np.linalg.pinv(self.offsets).T / self.wavenumbers[bins, None]
        towards = (self.grid[nearest] + correction) @ self.axes
        x, y = towards[:, :2].T
        if self.broadside is None:
            # A wave from overhead says little about azimuth, and one off the sphere is an alias.
            possible = len(self.axes) < 3 or abs(np.linalg.norm(towards, axis=1) - 1) < 0.15
            return np.degrees(np.arctan2(y, x)), np.minimum(x**2 + y**2, 1) * possible
        sines = y * np.cos(np.radians(self.broadside)) - x * np.sin(np.radians(self.broadside))
        angles = self.broadside + np.degrees(np.arcsin(np.clip(sines, -1, 1)))
        return angles, 1.0 * (abs(sines) < 1.05)

    def _search(self, vectors: Array, bins: Array, paths: Array) -> Array:
        """The grid point that best matches each vector, by one matrix product a bin."""
        order, nearest = np.argsort(bins), np.empty(len(bins), int)
        edges = np.searchsorted(bins[order], np.arange(len(self.wavenumbers) + 1)).tolist()
        # Bins are evenly spaced, so a product takes the responses from one to the next.
        gap = np.ptp(self.wavenumbers[:2])
        undo, turn = (
            np.exp(-1j * k * paths).astype(vectors.dtype) for k in (self.wavenumbers[0], gap)
        )
        for first, last in itertools.pairwise(edges):
            for start in range(first, last, 256):
                rows = order[start : min(start + 256, last)]
                nearest[rows] = abs(vectors[rows] @ undo).argmax(axis=1)
            undo *= turn
        return nearest
