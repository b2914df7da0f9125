"""Deterministic maximum likelihood: slower than MUSIC, but blind to coherence.

The directions maximize tr(P R): the power of the covariance R in the span of their responses.
Alternating projection (Ziskind & Wax, 1988) places them on a grid, here two at a time, and
Gauss-Newton steps refine them.
"""

from typing import NamedTuple

import numpy as np

from ..core.backend import Array, adjoint
from ..core.chunks import spans
from .arrays import Geometry
from .spectra import search_grid

MOST_ROUNDS = 5
"""Of moving the sources. Few scenes need a second."""

SETTLED_GAIN = 1e-6
"""A step or a round is the last if it gains less than this share of the unexplained power."""

ROUNDING_GAIN = 1e-14
"""Or less than this share of all the power."""

WIDEST_GRID_STEP_DEGREES = 4.0
"""The grid gives only starts, so it need not be finer than 1/15 of the beam of a small array."""

MOST_PAIRS = 200_000
"""The pairs of grid points that are scored. It bounds the time on a wide array."""

PAIRS_AT_ONCE = 2**13
"""Their scores stay in the cache."""

LEAST_RESIDUAL_NORM = 1e-9
"""It keeps a response that is already explained from giving 0 / 0."""

LEAST_SQUARED_SINE = 1e-6
"""It does the same for a pair of equal responses."""

MOST_STEPS = 30

STEP_SHARES = (1, 0.3, 0.1, 0.01)
"""The shares of a step that are tried. With whole steps alone, fewer sources are found."""


class _Responses(NamedTuple):
    """The responses of the array to some angles, and their singular value decomposition."""

    angles: Array
    steering: Array
    span: Array
    singular_values: Array
    right: Array

    @classmethod
    def of(cls, geometry: Geometry, angles: Array) -> "_Responses":
        steering = geometry.steering(angles)
        return cls(angles, steering, *np.linalg.svd(steering, full_matrices=False))

    def explained(self, covariance: Array) -> float:
        return float(np.vdot(self.span, covariance @ self.span).real)

    def pseudoinverse(self) -> Array:
        values = np.maximum(self.singular_values, LEAST_RESIDUAL_NORM)
        return adjoint(self.span / values @ self.right)


class _Grid(NamedTuple):
    """The angles at which sources are first placed, and the responses to them."""

    angles: Array
    steering: Array

    @classmethod
    def of(cls, geometry: Geometry) -> "_Grid":
        angles = search_grid(geometry, WIDEST_GRID_STEP_DEGREES / 2)[::2]
        return cls(angles, geometry.steering(angles))


def explained(covariance: Array, geometry: Geometry, angles: Array) -> float:
    """The power within the span of the responses to `angles`."""
    return _Responses.of(geometry, angles).explained(covariance)


def maximize_likelihood(
    covariance: Array, geometry: Geometry, n_sources: int, start: Array
) -> Array:
    """Climb from `start` and from nothing, then move sources, two at a time, while that helps."""
    covariance = covariance / np.trace(covariance).real
    grid = _Grid.of(geometry)

    def climb(angles: Array) -> tuple[float, Array]:
        while len(angles) < n_sources:
            angles = _extend(covariance, geometry, grid, angles, min(2, n_sources - len(angles)))
        return _gauss_newton(covariance, geometry, angles)

    best, angles = climb(np.empty(0))
    if len(start):
        best, angles = max(climb(start), (best, angles), key=lambda result: result[0])
    if n_sources <= 2:  # the climb from nothing has moved them all
        return np.sort(geometry.in_view(angles))
    for _ in range(MOST_ROUNDS):
        before = best
        for first in range(n_sources):
            without_two_neighbours = np.roll(np.sort(angles), -first)[2:]
            score, moved = climb(without_two_neighbours)
            if score > best:
                best, angles = score, moved
        if _is_settled(before, best):
            break
    return np.sort(geometry.in_view(angles))


def _extend(covariance: Array, geometry: Geometry, grid: _Grid, angles: Array, count: int) -> Array:
    """`angles`, and the one or two of `grid` that explain the most of what those leave."""
    span, rest = _Responses.of(geometry, angles).span, grid.steering
    rest = rest - span @ (adjoint(span) @ rest)
    rest /= np.linalg.norm(rest, axis=0) + LEAST_RESIDUAL_NORM
    image = covariance @ rest
    alone = np.vecdot(rest.T, image.T).real
    if count == 1:
        return np.append(angles, grid.angles[alone.argmax()])
    # Placing one source at a time would put the first between two coherent ones, and stick there.
    order = np.argsort(-alone)
    pair = _best_pair(rest[:, order], image[:, order], alone[order])
    return np.append(angles, grid.angles[order[pair]])


def _best_pair(responses: Array, images: Array, alone: Array) -> list[int]:
    """Which two unit `responses` together explain the most of a covariance.

    Their `images` are their products with it. They are sorted by what each explains `alone`.
    """
    n_firsts = min(max(MOST_PAIRS // len(alone), 1), len(alone))
    best, pair = -np.inf, [0, 0]
    for firsts in spans(n_firsts, max(PAIRS_AT_ONCE // len(alone), 1)):
        seconds, rows = slice(firsts.start, None), adjoint(responses[:, firsts])
        overlap, shared = rows @ responses[:, seconds], rows @ images[:, seconds]
        together = alone[firsts, None] + alone[seconds] - 2 * (overlap * shared.conj()).real
        together /= 1 + LEAST_SQUARED_SINE - abs(overlap) ** 2
        first, second = divmod(int(together.argmax()), together.shape[1])
        if together[first, second] > best:
            best, pair = together[first, second], [firsts.start + first, firsts.start + second]
    return pair


def _gauss_newton(covariance: Array, geometry: Geometry, angles: Array) -> tuple[float, Array]:
    """The power that is explained at the maximum nearest to `angles`, and its directions."""
    responses = _Responses.of(geometry, angles)
    best = responses.explained(covariance)
    for _ in range(MOST_STEPS):
        step = _step(covariance, geometry, responses)
        for share in STEP_SHARES:
            moved = _Responses.of(geometry, responses.angles + share * step)
            score = moved.explained(covariance)
            if score > best:
                break
        else:
            break
        before, best, responses = best, score, moved
        if _is_settled(before, best):
            break
    return best, responses.angles


def _step(covariance: Array, geometry: Geometry, responses: _Responses) -> Array:
    """The Gauss-Newton step of each angle, in degrees."""
    slopes = 1j * geometry.phases(responses.angles + 90) * responses.steering
    across = slopes - responses.span @ (adjoint(responses.span) @ slopes)
    unmixing = responses.pseudoinverse()
    filtered = unmixing @ covariance
    hessian = (adjoint(across) @ across * (filtered @ adjoint(unmixing)).T).real
    gradient = (filtered @ across).diagonal().real
    return np.degrees(np.linalg.lstsq(hessian, gradient)[0])


def _is_settled(before: float, after: float) -> bool:
    """Whether the explained share of the power has stopped rising."""
    return after - before < SETTLED_GAIN * (1 - after) + ROUNDING_GAIN
