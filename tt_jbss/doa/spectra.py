"""MUSIC: sources lie where the array's response is orthogonal to the minor (noise) subspace.

The directions are the minima of ‖Eᴴa‖², for the response a and the noise basis E (Schmidt, 1986).
On an evenly spaced line that is a polynomial, whose roots give them (Barabell, 1983).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.backend import Array, Tensor, adjoint, to_backend
from ..core.boundary import without_gradient
from ..core.checks import check_memory
from ..subspace.solver import solve
from .arrays import Geometry, check_angles, check_sources
from .counting import count
from .snapshots import Observation, observe

PLOT_STEP_DEGREES = 0.1
"""Between the angles of a spectrum: fine enough to draw its sharp peaks."""

WIDEST_SEARCH_STEP_DEGREES = 0.5

SEARCH_STEP_TIMES_APERTURE = 2
"""In degrees times wavelengths: a wide array is searched in steps of 1/30 of its beam."""

PARABOLA_WIDTHS = (1, 0.1, 0.01, 0.001)
"""In steps of the grid. Each round refines a minimum by a parabola through three points."""

LARGEST_VISIBLE_SINE = 1.05
"""Roots beyond this are no direction, and come last. Noise may move a true one past 1."""


class Spectrum(NamedTuple):
    """A MUSIC pseudo-spectrum.

    Examples
    --------
    >>> from tt_jbss.doa import linear_array, music_spectrum, simulate
    >>> snapshots = simulate(linear_array(8), [20], random_state=0)
    >>> angles, power, peaks = music_spectrum(snapshots, linear_array(8))
    >>> peaks.round()
    array([20.])
    """

    angles: Tensor
    """Degrees."""
    power: Tensor
    """‖a‖² / ‖Eᴴa‖² for the response a and the noise basis E: 1 or more, not in decibels."""
    peaks: Tensor
    """The directions of the highest peaks, sorted, and refined beyond any grid."""


@without_gradient
def music_spectrum(
    snapshots: Tensor, array: Any, n_sources: int | None = None, *, angles: Any = None
) -> Spectrum:
    """The MUSIC spectrum and its peaks. Sources that merge into one peak give one.

    Parameters
    ----------
    snapshots : complex (sensors, samples) tensor, or their (sensors, sensors) covariance
    array : positions, in wavelengths
    n_sources : int, optional
        Without it, `count_sources` decides.
    angles : degrees, optional
        Where to evaluate the spectrum; without it, all that the array can tell apart.

    Returns
    -------
    Spectrum
        The angles, the power at each, and the peaks.

    Examples
    --------
    >>> from tt_jbss.doa import circular_array, music_spectrum, simulate
    >>> array = circular_array(8)
    >>> music_spectrum(simulate(array, [40, 250], random_state=0), array).peaks.round()
    array([ 40., 250.])
    """
    geometry = Geometry.of(array)
    seen = observe(snapshots, geometry.n_sensors)
    if angles is None:
        grid = geometry.grid(PLOT_STEP_DEGREES)
    else:
        grid = check_angles(angles, "angles").ravel()
    noise = _noise_subspace(seen, n_sources)
    in_noise = np.maximum(power_within(noise, geometry.steering(grid)), np.finfo(float).eps ** 2)
    results = grid, geometry.n_sensors / in_noise, spectral_peaks(noise, geometry)
    return Spectrum(*(to_backend(x, seen.like) for x in results))


@without_gradient
def root_music(snapshots: Tensor, array: Any, n_sources: int | None = None) -> Tensor:
    """Sorted directions on an evenly spaced linear array, from the roots of MUSIC's polynomial.

    It needs no grid, and resolves closer sources than the spectrum.

    Parameters
    ----------
    snapshots, array, n_sources
        As in `music_spectrum`.

    Returns
    -------
    (sources,) tensor
        In degrees.

    Examples
    --------
    >>> from tt_jbss.doa import linear_array, root_music, simulate
    >>> array = linear_array(8)
    >>> root_music(simulate(array, [12, 19, 27], random_state=0), array).round()
    array([12., 19., 27.])
    """
    geometry = Geometry.of(array)
    if geometry.spacing is None:
        raise ValueError(
            "root_music needs sensors evenly spaced along a line, and in order. "
            "For this array, use music_spectrum or find_directions."
        )
    seen = observe(snapshots, geometry.n_sensors)
    return to_backend(root_directions(_noise_subspace(seen, n_sources), geometry), seen.like)


def noise_basis(covariance: Array, n_sources: int, eps: float) -> Array:
    """The (sensors, sensors - n_sources) minor subspace. With no source, it is everything."""
    n = len(covariance)
    if n_sources == 0:
        return np.eye(n)
    return solve(covariance, n - n_sources, eps)[0]


def root_directions(noise: Array, geometry: Geometry) -> Array:
    """Root-MUSIC for one noise basis, which may be that of a subarray."""
    assert geometry.spacing is not None and geometry.broadside is not None
    n, n_noise = noise.shape
    if n_noise == n:
        return np.empty(0)
    projector = noise @ adjoint(noise)
    roots = np.roots([projector.trace(lag) for lag in range(n - 1, -n, -1)])
    # Roots pair up as z and 1/z*. On the circle, rounding may put both on one side, so the pairs
    # are folded inside and joined, instead of keeping whatever lies inside.
    roots = roots[roots != 0]
    folded = np.where(abs(roots) > 1, 1 / roots.conj(), roots)
    visible = abs(np.angle(folded)) <= 2 * np.pi * abs(geometry.spacing) * LARGEST_VISIBLE_SINE
    best_first = list(folded[np.lexsort([-abs(folded), ~visible])])
    phases: list[float] = []
    while len(best_first) > 1 and len(phases) < n - n_noise:
        root = best_first.pop(0)
        partner = best_first.pop(int(np.argmin(abs(np.array(best_first) - root))))
        phases.append(np.angle(root + partner))
    sines = np.clip(np.array(phases) / (2 * np.pi * geometry.spacing), -1, 1)
    return np.sort(geometry.broadside + np.degrees(np.arcsin(sines)))


def spectral_peaks(noise: Array, geometry: Geometry) -> Array:
    """The highest peaks of the spectrum: one for each source, or fewer if it has no more."""

    def in_noise(angles: Array) -> Array:
        return power_within(noise, geometry.steering(angles))

    n_sensors, n_noise = noise.shape
    return deepest_minima(in_noise, geometry, n_sensors - n_noise)


def deepest_minima(curve: Callable[[Array], Array], geometry: Geometry, count: int) -> Array:
    """The sorted angles of up to `count` local minima of a `curve`, refined beyond any grid."""
    grid = search_grid(geometry)
    angles = grid[_is_minimum(curve(grid), geometry)]
    for width in np.multiply(PARABOLA_WIDTHS, grid[1] - grid[0]):
        left, middle, right = curve(angles + [[-width], [0], [width]])
        curvature = np.maximum(left - 2 * middle + right, np.finfo(float).tiny ** 0.5)
        angles = angles + width * np.clip((left - right) / (2 * curvature), -1, 1)
    deepest = np.argsort(curve(angles))[:count]
    return np.sort(geometry.in_view(angles[deepest]))


def search_grid(geometry: Geometry, widest_step: float = WIDEST_SEARCH_STEP_DEGREES) -> Array:
    """Angles so close that no peak falls between them."""
    step = min(widest_step, SEARCH_STEP_TIMES_APERTURE / geometry.aperture)
    check_memory(
        int(64 * geometry.n_sensors * 360 / step),
        f"Searching an array {geometry.aperture:.3g} wavelengths across",
        "Are its positions in wavelengths?",
    )
    return geometry.grid(step)


def power_within(basis: Array, responses: Array) -> Array:
    """The squared norm of each of (..., sensors, angles) `responses` in an orthonormal `basis`."""
    inside = adjoint(basis) @ responses
    return np.vecdot(inside.mT, inside.mT).real


def _is_minimum(values: Array, geometry: Geometry) -> Array:
    """Which `values` on a grid are local minima. It wraps around or, for a line, is mirrored."""
    if geometry.broadside is None:
        padded = np.concatenate([values[-1:], values, values[:1]])
    else:
        padded = np.concatenate([values[1:2], values, values[-2:-1]])
    return (values < padded[:-2]) & (values <= padded[2:])


def _noise_subspace(seen: Observation, n_sources: int | None) -> Array:
    if n_sources is None:
        n_sources, seen = count(seen)
    else:
        n_sources = check_sources(n_sources, len(seen.covariance))
    return noise_basis(seen.covariance, n_sources, seen.eps)
