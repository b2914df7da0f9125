"""The canonical directions of the datasets, and their number by a sequential largest-root test.

That there are more than r is tested by the leading component of what is left when the links among
the first r directions are taken out. Each surrogate loses the same directions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint
from ...core.lanczos import leading
from ..algebra import NEGLIGIBLE, n_leading
from ..data.signals import Signals
from .cca import Metric, Penalty, SensorSpace, by_dataset, components, links_of, metric_of
from .surrogates import NO_EVIDENCE, Evidence, compare, fisher, joined, surrogates

RANKS_AT_ONCE = 6  # ranks share the cost of their surrogates; then as many again as have passed
PLAIN = 3  # times the lenient surrogates, where a rhythm that is alike by chance reaches 2
BETTER = 0.7  # pairwise directions have more freedom, so must leave this share of the remainder
TIE = 1e-9  # where both criteria give the same directions, rounding is not to choose
DEPTH = 12  # Lanczos steps for a statistic, which may lie just outside the noise


class CanonicalVectors(NamedTuple):
    """Both are (..., D, rank, rows)."""

    filters: Array
    patterns: Array
    """The covariances of the rows with what the filters find in the other datasets."""

    def projector(self) -> Array:
        """(..., D, rows, rows): the part of any filter that sees these directions."""
        overlap = self.filters @ adjoint(self.patterns)
        return adjoint(self.patterns) @ np.linalg.pinv(overlap, rtol=NEGLIGIBLE) @ self.filters


@dataclass(frozen=True)
class MultisetCCA:
    """Multiset CCA of a (D, rows, D, rows) covariance under one penalty, up to the rank `most`."""

    covariance: Array
    n_datasets: int
    sensors: SensorSpace
    penalty: Penalty
    most: int

    @cached_property
    def links(self) -> Array:
        return links_of(self.covariance, self.n_datasets)

    @cached_property
    def metric(self) -> Metric:
        return metric_of(self.covariance, self.sensors, self.penalty)

    def directions(self, rank: int, pairwise: bool) -> CanonicalVectors:
        """The first directions, by the sum of the correlations or, `pairwise`, of their squares.

        The sum (SUMCOR) finds weak sources that correlate alike in all pairs of datasets. The
        squares (SSQCOR) suit any pattern of correlations, and any subgroups.
        """
        if not pairwise:
            return CanonicalVectors(*(x[:, :rank] for x in self._summed))
        return CanonicalVectors(*(x[0] for x in self._pairwise([rank])))

    def remainders(self, ranks: Sequence[int]) -> tuple[Array, Array]:
        """The projectors of each rank, summed then pairwise, and the statistic that each leaves."""
        within_rank = (np.arange(max(ranks)) < np.array(ranks)[:, None])[:, None, None, :, None]
        both = zip(self.directions(max(ranks), False), self._pairwise(ranks), strict=True)
        padded = (np.stack(np.broadcast_arrays(*parts), axis=1) * within_rank for parts in both)
        projectors = CanonicalVectors(*padded).projector()
        left = self.statistics(self.links[None], projectors.reshape(-1, *projectors.shape[2:]))
        return projectors, left.reshape(-1, 2)

    def is_pairwise(self, rank: int) -> bool:
        """Whether the pairwise directions explain so much more that it is not by overfitting."""
        summed, pairwise = self.remainders([rank])[1][0]
        return bool(pairwise < BETTER * summed)

    def statistics(self, links: Array, projectors: Array) -> Array:
        """(sets, projectors): the leading mean correlation in each set of `links`, past each."""
        metric, d = self.metric, projectors.shape[1]

        def linked(filters: Array) -> Array:
            return (filters.reshape(len(links), -1, links.shape[2]) @ links).reshape(filters.shape)

        def operator(x: Array) -> Array:
            filters = metric.filters(x)
            among_first = by_dataset(linked(by_dataset(filters, projectors)), adjoint(projectors))
            return metric.coordinates(linked(filters) - among_first)

        values, _ = leading(operator, (len(links), len(projectors), metric.size), 1, DEPTH)
        return fisher(values[..., 0] / (d - d // self.n_datasets))

    def test(
        self,
        signals: Signals,
        rng: np.random.Generator,
        plain: float = PLAIN,
        *,
        is_void: bool = False,
    ) -> Evidence:
        """Test one rank after another until one fails.

        Only a case that stands `plain` times above the lenient surrogates is left to them. If
        held-out samples have shown the analysis to be void, no others are drawn.
        """
        evidence = NO_EVIDENCE
        for observed, null in self._trials(signals, rng, plain, is_void):
            evidence = joined(evidence, compare(observed, null, are_flips=len(signals.cuts) > 0))
            if evidence.n_sources < len(evidence.strength):
                break
        return evidence

    def _trials(
        self, signals: Signals, rng: np.random.Generator, plain: float, is_void: bool
    ) -> Iterator[tuple[Array, Iterator[Array]]]:
        """A few ranks at a time: their statistics, and rounds of those of their surrogates."""
        lenient, strict = surrogates(signals, rng)
        first, ranks, all_plain = next(lenient), range(0), True
        while (done := ranks.stop) < self.most:
            ranks = range(done, min(max(2 * done, 1 if is_void else RANKS_AT_ONCE), self.most))
            observed, projectors = self._least_remainders(ranks)
            chance = self.statistics(first, projectors)
            n = n_leading(observed > plain * chance.mean(axis=0)) if all_plain else 0
            all_plain = n == len(ranks)
            if n:
                yield observed[:n], chain([chance[:, :n]], self._null(lenient, projectors[:n]))
            if not all_plain:
                null = iter(()) if is_void else self._null(strict, projectors[n:])
                # What the lenient surrogates already match needs no strict ones.
                if is_void or strict is lenient or observed[n] <= chance[:, n].max():
                    null = chain([chance[:, n:]], null)
                yield observed[n:], null

    def _least_remainders(self, ranks: range) -> tuple[Array, Array]:
        """Each rank's statistic and projector, summed unless pairwise ones leave less."""
        projectors, left = self.remainders(ranks)
        best = np.arange(len(ranks)), (left[:, 1] < left[:, 0] - TIE).astype(int)
        return left[best], projectors[best]

    def _null(self, rounds: Iterator[Array], projectors: Array) -> Iterator[Array]:
        return (self.statistics(links, projectors) for links in rounds)

    def _pairwise(self, ranks: Sequence[int]) -> CanonicalVectors:
        """For each of `ranks`, as many directions as the highest has.

        One step of orthogonal iteration: each dataset looks to the others' first directions.
        """
        (d, rows, _), top = self.metric.own.shape, max(ranks)
        heard = by_dataset(self._white_links, adjoint(self._squared[:, :top]))
        heard = heard.reshape(d, rows, d, top)
        first = np.stack([_gram(heard[..., :rank].reshape(d, rows, -1)) for rank in ranks])
        basis = _descending(first)[..., :top, :]
        return CanonicalVectors(basis @ self.metric.own, basis @ adjoint(self._unroot))

    @cached_property
    def _summed(self) -> CanonicalVectors:
        filters, d = components(self.links, self.metric, self.most), len(self.covariance)
        parts = filters, filters @ self.links
        return CanonicalVectors(*(x.reshape(len(x), d, -1).swapaxes(0, 1) for x in parts))

    @cached_property
    def _unroot(self) -> Array:
        return np.linalg.pinv(self.metric.own)

    @cached_property
    def _white_links(self) -> Array:
        """The links in coordinates where each dataset's penalized covariance is the identity."""
        root = adjoint(self.metric.own)
        return by_dataset(adjoint(by_dataset(self.links, root)), root)

    @cached_property
    def _squared(self) -> Array:
        return _descending(_gram(self._white_links.reshape(*self.metric.own.shape[:2], -1)))


def _gram(matrices: Array) -> Array:
    return matrices @ adjoint(matrices)


def _descending(grams: Array) -> Array:
    """The eigenvectors as rows, largest first."""
    return adjoint(np.linalg.eigh(grams)[1][..., ::-1])
