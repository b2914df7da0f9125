"""The canonical directions of the datasets, by two criteria of Kettenring (1971).

The sum of the correlations (SUMCOR) finds weak sources that correlate alike in all pairs of
datasets. The sum of their squares (SSQCOR) suits any pattern of correlations, and any subgroups.
Held-out samples choose between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint
from ...core.linalg import TINY
from ...core.precision import LEAST_RESOLVED_VARIANCE
from ..algebra import inverse_cholesky, within
from ..cumulants.moments import congruence
from .cca import Metric, Penalty, SensorSpace, by_dataset, components, links_of, metric_of
from .folds import Folds, strongest_as_good


class CanonicalVectors(NamedTuple):
    """Both are (D, rank, rows)."""

    filters: Array
    patterns: Array
    """The covariances of the rows with what the filters find in the other datasets."""


@dataclass(frozen=True)
class MultisetCCA:
    """The first `rank` directions of a (D, rows, D, rows) covariance, under one penalty."""

    covariance: Array
    n_datasets: int
    sensors: SensorSpace
    penalty: Penalty
    rank: int

    @cached_property
    def links(self) -> Array:
        return links_of(self.covariance, self.n_datasets)

    @cached_property
    def metric(self) -> Metric:
        return metric_of(within(self.covariance), self.sensors, self.penalty)

    def directions(self, pairwise: bool) -> CanonicalVectors:
        """By the sum of the correlations or, `pairwise`, of their squares."""
        return self._pairwise if pairwise else self._summed

    @cached_property
    def _summed(self) -> CanonicalVectors:
        filters = components(self.links, self.metric, self.rank)
        shape = self.rank, *self.covariance.shape[:2]
        patterns = filters @ self.links
        return CanonicalVectors(*(x.reshape(shape).swapaxes(0, 1) for x in (filters, patterns)))

    @cached_property
    def _pairwise(self) -> CanonicalVectors:
        root = self.metric.own
        white_links = by_dataset(adjoint(by_dataset(self.links, adjoint(root))), adjoint(root))
        (basis,) = pairwise_bases(white_links, len(root), [self.rank])
        return CanonicalVectors(basis @ root, basis @ adjoint(np.linalg.pinv(root)))


@dataclass(frozen=True)
class CrossValidated:
    """An `analysis`, by the criterion under which it predicts the links of its `folds` better.

    The pairwise directions have more freedom, so they are taken only if they are clearly better.
    """

    analysis: MultisetCCA
    folds: Folds

    @property
    def directions(self) -> CanonicalVectors:
        return self.analysis.directions(self._is_pairwise)

    def filters_without(self, fold: int) -> Array:
        """The (D, rank, rows) filters that the samples outside one `fold` give."""
        pairwise, summed = self._fits[fold]
        return pairwise if self._is_pairwise else summed

    @cached_property
    def _fits(self) -> list[tuple[Array, Array]]:
        """The pairwise and the summed filters, without each fold."""
        folds = range(len(self.folds.held_out))
        analyses = (replace(self.analysis, covariance=self.folds.training(k)) for k in folds)
        return [(own.directions(True).filters, own.directions(False).filters) for own in analyses]

    @cached_property
    def _is_pairwise(self) -> bool:
        if not 0 < self.analysis.rank < self.analysis.covariance.shape[1]:
            return False
        scores = [[self._score(filters, k) for filters in fit] for k, fit in enumerate(self._fits)]
        # The summed filters come last, so they are to the pairwise ones as a stronger penalty.
        return bool(strongest_as_good(np.array(scores)) == 0)

    def _score(self, filters: Array, fold: int) -> float:
        """The size of a `fold`'s links along those of the other folds, within these filters."""
        n_datasets = self.folds.n_datasets
        seen = np.array([congruence(filters[:n_datasets], own) for own in self.folds.held_out])
        training = np.tensordot(self.folds.training_shares[fold], seen, 1)
        loading = LEAST_RESOLVED_VARIANCE * np.eye(filters.shape[1])  # a dataset may lack rows
        whitening = inverse_cholesky(within(training) + loading)
        predicted, held_out = (
            links_of(congruence(whitening[:n_datasets], covariance), n_datasets)
            for covariance in (training, seen[fold])
        )
        return float(np.vdot(predicted, held_out).real / (np.linalg.norm(predicted) + TINY))


def pairwise_bases(links: Array, n_datasets: int, ranks: Sequence[int] | Array) -> Array:
    """(ranks, D, highest rank, rows): orthonormal SSQCOR directions of white datasets.

    Each dataset starts from the directions that correlate most with all rows of the others. In one
    step of orthogonal iteration, it then looks to just their first `rank` directions.
    """
    top = max(ranks)
    rows = len(links) // n_datasets
    start = _left_singular_rows(links.reshape(n_datasets, rows, -1))[:, :top]
    heard = by_dataset(links, adjoint(start)).reshape(n_datasets, rows, n_datasets, top)
    bases = [_left_singular_rows(heard[..., :rank].reshape(n_datasets, rows, -1)) for rank in ranks]
    return np.stack(bases)[..., :top, :]


def _left_singular_rows(matrices: Array) -> Array:
    """The left singular vectors as rows, largest first."""
    return adjoint(np.linalg.eigh(matrices @ adjoint(matrices))[1][..., ::-1])
