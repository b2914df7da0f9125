"""Monte Carlo permutation tests: a p-value is the rank of a statistic among those of surrogates.

Several statistics of one candidate are standardized and joined by their maximum, as in the
max-T of Westfall & Young (1993). Drawing stops once enough surrogates exceed the data, as in the
sequential test of Besag & Clifford (1991). Both keep the p-value valid.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ..algebra import NEGLIGIBLE, n_leading

LEVEL = 0.01
"""A source counts at this p-value."""

N_SEARCHES = 2
"""Correlations and envelopes are searched in turn, so Bonferroni's rule doubles each p-value."""

MIN_SURROGATES = round(N_SEARCHES / LEVEL) - 1
"""With fewer, no rank reaches the level."""

FIRST_ROUND = 15
"""So many surrogates come first. Then as many as should give `ENOUGH_EXCEEDANCES`."""

ENOUGH_EXCEEDANCES = 5
"""Once so many surrogates reach the data, the p-value is known well enough."""

N_REJECTED = 3
"""Of each search's candidates that fail, so many stay in the evidence."""

TIE = 1e-4
"""Statistics are computed in single precision. Those within this share are equal."""


class Evidence(NamedTuple):
    """The case for each candidate source: those that were counted, then some that were not.

    Examples
    --------
    >>> from tt_jbss import JBSS, datasets
    >>> x = datasets.separation_problem("shared", 3, 2, n_channels=4, snr=20, random_state=0)[0]
    >>> (JBSS(random_state=0).fit(x).evidence_.p_value <= 0.01).tolist()[:3]
    [True, True, False]
    """

    strength: Array
    """How far each stands above the surrogates, in their standard deviations."""
    threshold: Array
    """The strength that it had to exceed."""
    p_value: Array
    """Its rank among the surrogates, corrected for all the candidates that were searched."""

    @property
    def n_sources(self) -> int:
        """How many candidates passed."""
        return n_leading(self.strength > self.threshold)

    def take(self, candidates: slice | Array) -> "Evidence":
        """The evidence for some of the candidates.

        Parameters
        ----------
        candidates : slice or array of int

        Returns
        -------
        Evidence
        """
        return Evidence(*(field[candidates] for field in self))


NO_EVIDENCE = Evidence(*np.empty((3, 0)))


def joined(*parts: Evidence) -> Evidence:
    return Evidence(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class SignFlipTest:
    """Draws random signs, and ranks the data among the surrogates that they give."""

    n_surrogates: int
    rng: np.random.Generator
    n_searches: int = N_SEARCHES

    def describe(self, flipped: str) -> str:
        return f"sign flips of {flipped}, {self.n_surrogates} surrogates"

    def null(
        self, observed: Array, statistics: Callable[[Array], Array], shape: tuple[int, ...]
    ) -> Array:
        """The (surrogates, views) statistics that the `observed` ones, (views,), are ranked among.

        `statistics` computes them from signs of shape (surrogates, *shape).
        """
        null = np.empty((0, len(observed)))
        wanted = FIRST_ROUND
        while len(null) < wanted:
            size = wanted - len(null), *shape
            signs = self.rng.integers(2, size=size).astype(np.float32) * 2 - 1
            null = np.concatenate([null, statistics(signs)])
            scores = _standardized(observed[None], null).max(axis=2)[0]
            share = max(np.mean(scores[1:] >= scores[0]), NEGLIGIBLE)
            wanted = min(math.ceil(ENOUGH_EXCEEDANCES / share), self.n_surrogates)
        return null

    def evidence(self, observed: Array, null: Array) -> Evidence:
        """The case for each of some candidates, from their (candidates, views) statistics."""
        by_view = _standardized(observed, null)
        scores = by_view.max(axis=2)
        ranks = 1 + (scores[:, 1:] >= scores[:, :1]).sum(axis=1)
        p_values = np.minimum(self.n_searches * ranks / (len(null) + 1), 1)
        worst_rank = max(math.floor(LEVEL * (len(null) + 1) / self.n_searches + NEGLIGIBLE), 1)
        bars = np.sort(scores[:, 1:], axis=1)[:, -worst_rank]

        own_view = by_view[np.arange(len(observed)), :, by_view[:, 0].argmax(axis=1)]
        centre = own_view[:, 1:].mean(axis=1)
        spread = own_view[:, 1:].std(axis=1) + TIE
        return Evidence((scores[:, 0] - centre) / spread, (bars - centre) / spread, p_values)


def z_scores(observed: Array, null: Array) -> Array:
    """How far (..., views) statistics stand above the (surrogates, views) `null`."""
    return (observed - null.mean(axis=0)) / (null.std(axis=0) + TIE * abs(null).max() + NEGLIGIBLE)


def _standardized(observed: Array, null: Array) -> Array:
    """(candidates, 1 + surrogates, views): each candidate, then the surrogates, on one scale.

    The candidate counts towards that scale like any surrogate, which keeps them exchangeable.
    """
    data = observed - TIE * abs(observed) - NEGLIGIBLE
    surrogates = np.broadcast_to(null, (len(observed), *null.shape))
    pooled = np.concatenate([data[:, None], surrogates], axis=1)
    deviations = pooled - pooled.mean(axis=1, keepdims=True)
    return deviations / (deviations.std(axis=1, keepdims=True) + TIE * abs(null).max() + NEGLIGIBLE)
