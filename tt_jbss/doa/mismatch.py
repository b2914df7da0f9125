"""Which dimensions of the signal subspace are sources, when the receivers are mismatched.

Receivers that differ in their timing or their filters spread a strong source over several
dimensions, and MDL counts each. Three tests tell those from sources, and none sets a limit on their
power.

1. An error of calibration moves all dimensions equally far from the plane waves. So the strongest
   ones measure it, and a weaker one counts only if it fits them as well, by an F test.
2. It counts only if no direction then has the waveform of a ghost (see `ghosts`).
3. In spite of either, a direction counts if its response lies nearer to the signal than any would
   to random dimensions. So a weak source or a late echo is kept where the array can vouch for it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, fdtri

from ..core.backend import Array
from .arrays import Geometry
from .fitting import SIGNIFICANCE, SignalSubspace
from .ghosts import has_ghost
from .likelihood import maximize_likelihood
from .snapshots import Observation
from .spectra import deepest_minima, power_within, search_grid


class Calibration(NamedTuple):
    """How far some of the strongest dimensions lie from plane waves."""

    variance: float
    """Of an eigenvector's error, along any one dimension."""
    freedom: int
    """The degrees of freedom of that estimate."""

    def allows(self, subspace: SignalSubspace, geometry: Geometry, angles: Array) -> bool:
        """Whether errors of this size account for what `angles` leave of `subspace`."""
        misfit = subspace.misfit(geometry, angles, self.variance)
        return bool(misfit.size < fdtri(misfit.freedom, self.freedom, 1 - SIGNIFICANCE))


def supported_directions(
    seen: Observation, subspace: SignalSubspace, geometry: Geometry, angles: Array
) -> Array:
    """The directions that pass the tests. The `angles` are those of the whole `subspace`."""
    calibrations: list[Calibration] = []
    for rank in range(1, subspace.rank + 1):
        strongest = subspace.strongest(rank)
        least_variance = min((own.variance for own in calibrations), default=0.0)
        weighted = strongest.weighted(least_variance)
        if rank < subspace.rank:
            fitted = _needed_directions(strongest, weighted, geometry, len(angles))
        else:
            fitted = maximize_likelihood(weighted, geometry, len(angles), angles)
        is_allowed = all(own.allows(strongest, geometry, fitted) for own in calibrations)
        if rank == 1 or (is_allowed and are_sources(seen, strongest, geometry, fitted)):
            kept_rank, kept = rank, fitted
        # With unit weights, the misfit is the variance of the eigenvectors' errors.
        unweighted = SignalSubspace(strongest.vectors, np.ones(rank))
        calibrations.append(Calibration(*unweighted.misfit(geometry, fitted)))
    if kept_rank == subspace.rank:
        return kept
    others = _in_weaker_dimensions(subspace, kept_rank, geometry)
    kept_span = np.linalg.qr(geometry.steering(kept)).Q
    in_half_power_beam = power_within(kept_span, geometry.steering(others)) > geometry.n_sensors / 2
    return np.sort(np.concatenate([kept, others[~in_half_power_beam]]))


def are_sources(
    seen: Observation, subspace: SignalSubspace, geometry: Geometry, angles: Array
) -> bool:
    """Whether none of `angles` has the waveform of a ghost, or the `subspace` needs them all."""
    if not has_ghost(seen, geometry, angles):
        return True
    fewer = maximize_likelihood(subspace.weighted(0), geometry, len(angles) - 1, np.empty(0))
    return _needs_one_more(subspace, geometry, fewer, angles)


def are_plane_waves(subspace: SignalSubspace, geometry: Geometry, angles: Array) -> bool:
    """Whether `angles`, one for each dimension, fit even the weakest better than chance could.

    It needs no search: one direction fewer would leave at least the weight of that dimension.
    """
    by_chance = _least_missed_by_chance(geometry, 1, geometry.n_sensors - len(angles))
    return bool(subspace.unexplained(geometry, angles) < by_chance * subspace.precisions[-1])


def _needed_directions(
    subspace: SignalSubspace, weighted: Array, geometry: Geometry, most: int
) -> Array:
    """One for each dimension, and up to `most` in all if coherent sources clearly share some."""
    angles = maximize_likelihood(weighted, geometry, subspace.rank, np.empty(0))
    while len(angles) < min(most, subspace.most_identifiable):
        more = maximize_likelihood(weighted, geometry, len(angles) + 1, np.empty(0))
        if not _needs_one_more(subspace, geometry, angles, more):
            break
        angles = more
    return angles


def _needs_one_more(
    subspace: SignalSubspace, geometry: Geometry, fewer: Array, more: Array
) -> bool:
    """Whether one direction `more` explains what the `fewer` leave, better than chance could."""
    n_left = geometry.n_sensors - len(more) - len(fewer) / 2  # each angle that may move takes half
    by_chance = _least_missed_by_chance(geometry, 1, n_left)
    return subspace.unexplained(geometry, more) < by_chance * subspace.unexplained(geometry, fewer)


def _in_weaker_dimensions(subspace: SignalSubspace, kept_rank: int, geometry: Geometry) -> Array:
    """The directions that show beyond chance in the dimensions after the first `kept_rank`."""
    n_doubtful = subspace.rank - kept_rank

    def share_outside(rank: int, angles: Array) -> Array:
        inside = power_within(subspace.vectors[:, :rank], geometry.steering(angles))
        return np.maximum(1 - inside / geometry.n_sensors, np.finfo(float).eps)

    def missed_share(angles: Array) -> Array:
        return share_outside(subspace.rank, angles) / share_outside(kept_rank, angles)

    angles = deepest_minima(missed_share, geometry, n_doubtful)
    by_chance = _least_missed_by_chance(geometry, n_doubtful, geometry.n_sensors - subspace.rank)
    return angles[missed_share(angles) < by_chance]


def _least_missed_by_chance(geometry: Geometry, n_random: int, n_left: float) -> float:
    """The least share of any response that `n_random` complex dimensions miss by chance.

    They leave `n_left` others, so the share that they miss of one response follows a beta
    distribution. Every searched angle counts as a test.
    """
    if n_left <= 0:
        return 0.0
    return float(betaincinv(n_left, n_random, SIGNIFICANCE / len(search_grid(geometry))))
