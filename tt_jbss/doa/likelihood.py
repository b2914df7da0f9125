"""Deterministic maximum likelihood: slower than MUSIC, but blind to coherence.

The directions maximize tr(P R): the power of the covariance R in the span of their responses.
Alternating projection on a grid places them, two at a time, and Gauss-Newton steps refine them.
"""

import numpy as np

from ..core.backend import Array, adjoint
from .arrays import Geometry
from .spectra import search_grid

ROUNDS, LEAST_GAIN = 5, 1e-9
"""Sources are moved until a round gains only this share of the power. Few scenes need a second."""
MOST_PAIRS = 200_000
"""The pairs of grid points that are scored at once. It bounds the memory on a wide array."""
IN_SPAN, PARALLEL = 1e-9, 1e-6
"""These keep a response that is already explained, and a pair of equal ones, from giving 0 / 0."""
STEPS, ROUNDING = 30, 1e-14
"""Gauss-Newton stops after so many steps, or when none gains more of the power than rounding."""
BACKTRACKS = (1, 0.3, 0.1, 0.01)
"""The shares of a step that are tried. With whole steps alone, fewer sources are found."""


def explained(covariance: Array, geometry: Geometry, angles: Array) -> float:
    """The power within the span of the responses to `angles`."""
    span = np.linalg.qr(geometry.steering(angles)).Q
    return float(np.vdot(span, covariance @ span).real)


def maximize_likelihood(
    covariance: Array, geometry: Geometry, n_sources: int, start: Array
) -> Array:
    """Climb from `start` and from nothing, then move sources, two at a time, while that helps."""
    covariance = covariance / np.trace(covariance).real
    grid = search_grid(geometry)[::2]

    def climb(angles: Array) -> tuple[float, Array]:
        while len(angles) < n_sources:
            angles = _extend(covariance, geometry, grid, angles, min(2, n_sources - len(angles)))
        return _gauss_newton(covariance, geometry, angles)

    best, angles = max(climb(start), climb(np.empty(0)), key=lambda result: result[0])
    for _ in range(ROUNDS):
        before = best
        for first in range(n_sources if n_sources > 2 else 0):
            score, moved = climb(np.roll(np.sort(angles), -first)[2:])
            if score > best:
                best, angles = score, moved
        if best < before + LEAST_GAIN:
            break
    return np.sort(geometry.in_view(angles))


def _extend(covariance: Array, geometry: Geometry, grid: Array, angles: Array, count: int) -> Array:
    """`angles`, and the one or two of `grid` that explain the most of what those leave."""
    span, rest = np.linalg.qr(geometry.steering(angles)).Q, geometry.steering(grid)
    rest = rest - span @ (adjoint(span) @ rest)
    rest /= np.linalg.norm(rest, axis=0) + IN_SPAN
    image = covariance @ rest
    alone = np.vecdot(rest.T, image.T).real
    if count == 1:
        return np.append(angles, grid[alone.argmax()])
    # Placing one source at a time would put the first between two coherent ones, and stick there.
    first = np.argsort(-alone)[: max(1, MOST_PAIRS // len(grid))]
    overlap, shared = adjoint(rest[:, first]) @ rest, adjoint(rest[:, first]) @ image
    together = alone[first, None] + alone - 2 * (overlap * shared.conj()).real
    row, column = divmod(np.argmax(together / (1 + PARALLEL - abs(overlap) ** 2)), len(grid))
    return np.append(angles, grid[[first[row], column]])


def _gauss_newton(covariance: Array, geometry: Geometry, angles: Array) -> tuple[float, Array]:
    best = explained(covariance, geometry, angles)
    for _ in range(STEPS):
        steering = geometry.steering(angles)
        slopes, unmixing = 1j * geometry.phases(angles + 90) * steering, np.linalg.pinv(steering)
        across, filtered = slopes - steering @ (unmixing @ slopes), unmixing @ covariance
        hessian = (adjoint(across) @ across * (filtered @ adjoint(unmixing)).T).real
        move = np.degrees(np.linalg.lstsq(hessian, np.diag(filtered @ across).real)[0])
        for share in BACKTRACKS:
            if (score := explained(covariance, geometry, angles + share * move)) > best + ROUNDING:
                break
        else:
            break
        best, angles = score, angles + share * move
    return best, angles
