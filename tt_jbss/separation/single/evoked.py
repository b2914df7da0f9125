"""The response that the trials of one recording share, by denoising source separation (DSS).

The filters maximize the variance of each condition's average over that of single trials (de
Cheveigné and Simon, 2008). That is correlated component analysis with the trials as datasets.
Flips of the trials' signs count the components, and held-out trials choose the loading.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ..algebra import NEGLIGIBLE, inverse_cholesky
from ..significance.evidence import N_REJECTED, NO_EVIDENCE, Evidence, SignFlipTest, joined
from ..subspace.cca import sensor_space
from ..subspace.folds import LOADINGS, N_FOLDS
from ..subspace.whitening import Whitened
from ..trials.events import Trials, conditions, repetitions
from ..trials.meeting import summed

MAX_GROUPS = 32
"""The trials of a condition are dealt to so many groups, each of which has one sign."""

TESTED_LOADINGS = (0.0, 0.1)
"""The test looks at the ratio in both ways, and allows for that."""


class Response(NamedTuple):
    filters: Array
    """(rows, rows): those of the white rows, the most reliable first."""
    reliability: Array
    """(rows,): each one's correlation between the averages of fitted and of held-out trials."""
    evidence: Evidence


@dataclass(frozen=True)
class Averages:
    """The trials in white coordinates, as sums over groups."""

    sums: Array
    """(conditions, groups, rows, samples), scaled so that all groups add up to unit noise."""
    channel_metric: Array
    """(rows, rows): gives the squared norm of a filter on the standardized channels."""

    def root(self, loading: float, rest: Array) -> Array:
        """Whitens the loaded covariance, within the span of the orthonormal rows of `rest`."""
        loaded = np.eye(len(rest)) + loading * rest @ self.channel_metric @ rest.T
        return inverse_cholesky(loaded) @ rest

    def covariances(self, signs: Array) -> Array:
        """(S, rows, rows): those of the averages under (S, conditions, groups) `signs`."""
        n_conditions, n_groups, rows, n_samples = self.sums.shape
        covariances = np.zeros((len(signs), rows, rows), np.float32)
        for own_signs, sums in zip(signs.swapaxes(0, 1), self.sums, strict=True):
            averages = (own_signs @ sums.reshape(n_groups, -1)).reshape(-1, rows, n_samples)
            covariances += averages @ averages.mT
        return covariances / (n_conditions * n_samples)

    def filters(self, chosen: Array, loading: float) -> Array:
        """(rows, rows): the components of the averages of the `chosen` (conditions, groups)."""
        root = self.root(loading, np.eye(len(self.channel_metric)))
        (covariance,) = self.covariances(chosen[None])
        return np.linalg.eigh(root @ covariance @ root.T)[1].T[::-1] @ root


def shared_response(trials: Trials, whitened: Whitened, test: SignFlipTest) -> Response:
    """The components of the `trials`, whose own covariance gave `whitened`."""
    averages = _averages(trials, whitened)
    scores = np.array([_held_out(averages, penalty.loading) for penalty in LOADINGS])
    best = scores[:, 0].argmax()
    filters = averages.filters(np.ones(averages.sums.shape[:2]), LOADINGS[best].loading)
    return Response(filters, scores[best].clip(0), _count(averages, filters, test))


def _averages(trials: Trials, whitened: Whitened) -> Averages:
    (labels,) = conditions([trials])
    if np.median(np.bincount(labels)) < 2:  # codes that only name the trials
        labels = np.zeros_like(labels)
    groups = repetitions(labels) % MAX_GROUPS
    n_conditions, n_groups = labels.max() + 1, groups.max() + 1
    sums, weights = summed(trials, labels * n_groups + groups, n_conditions * n_groups)
    white = np.tensordot(whitened.whitening[0], sums, 1).swapaxes(0, 1)
    weights = weights.reshape(n_conditions, n_groups, 1, -1)
    shares = weights / (weights.sum(axis=1, keepdims=True) + NEGLIGIBLE)
    sums = white.reshape(n_conditions, n_groups, *white.shape[1:]) * np.sqrt(shares)
    (patterns,) = sensor_space(whitened.dewhitening, None).dewhitening
    return Averages(sums.astype(np.float32), np.linalg.inv(patterns.T @ patterns))


def _held_out(averages: Averages, loading: float) -> Array:
    """(rows,): the mean over folds of the correlation between fitted and held-out averages."""
    n_conditions, n_groups = averages.sums.shape[:2]
    folds = np.broadcast_to(np.arange(n_groups) % N_FOLDS, (n_conditions, n_groups))
    scores = []
    for fold in range(min(N_FOLDS, n_groups)):
        filters = averages.filters(folds != fold, loading)
        fitted, unseen = (
            np.hstack(filters @ averages.sums[:, chosen].sum(axis=1))
            for chosen in (folds[0] != fold, folds[0] == fold)
        )
        norms = np.sqrt(np.vecdot(fitted, fitted) * np.vecdot(unseen, unseen))
        scores.append(np.vecdot(fitted, unseen) / (norms + NEGLIGIBLE))
    return np.mean(scores, axis=0)


def _count(averages: Averages, filters: Array, test: SignFlipTest) -> Evidence:
    """Rank the eigenvalues among the surrogates' largest; then again without those that passed."""
    shape = averages.sums.shape[:2]
    basis = np.linalg.qr(filters.T).Q.T
    evidence = NO_EVIDENCE
    while evidence.n_sources < len(basis):
        roots = [averages.root(loading, basis[evidence.n_sources :]) for loading in TESTED_LOADINGS]
        (observed,) = _eigenvalues(averages, roots, np.ones((1, *shape), np.float32))
        null = test.null(observed[0], partial(_largest, averages, roots), shape)
        further = test.evidence(observed, null)
        if further.n_sources == 0:
            evidence = joined(evidence, further.take(slice(N_REJECTED)))
            break
        evidence = joined(evidence, further.take(slice(further.n_sources)))
    return evidence._replace(p_value=np.maximum.accumulate(evidence.p_value))


def _eigenvalues(averages: Averages, roots: list[Array], signs: Array) -> Array:
    """(S, rows, views), largest first."""
    covariances = averages.covariances(signs)
    values = [np.linalg.eigvalsh(root @ covariances @ root.T)[:, ::-1] for root in roots]
    return np.stack(values, axis=2)


def _largest(averages: Averages, roots: list[Array], signs: Array) -> Array:
    return _eigenvalues(averages, roots, signs)[:, 0]
