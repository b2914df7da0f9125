"""How many directions of the datasets correlate: a sequential largest-root test.

The statistic is the leading eigenvalue of multiset CCA, which each surrogate finds anew. It is
taken in two views: with free filters, and with filters that are drawn towards a common one. That
there are more than r directions is tested on what is left once the links among the first r are
taken out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ...core.lanczos import largest_value
from ..subspace.cca import Metric, Penalty, SensorSpace, by_dataset, components, metric_of
from ..subspace.correlated import pairwise_bases
from .averages import AverageCovariances
from .covariances import GroupCovariances
from .evidence import NO_EVIDENCE, Evidence, SignFlipTest, joined, z_scores

LANCZOS_STEPS = 10
"""Every surrogate gets as many as the data, so the test is valid however far they converge."""

COMMON_FILTER = Penalty(loading=0.05, pull=10)
"""The second view, where the datasets have the same channels."""

STRONG_COMPONENTS = Penalty(loading=0.1)
"""The second view elsewhere: it favours the directions of large variance."""

RANKS_AT_ONCE = 6
"""So many ranks are ranked among the same surrogates; then as many again as have passed."""

Covariances = GroupCovariances | AverageCovariances


class Correlations(NamedTuple):
    evidence: Evidence
    filters: Array
    """(M, counted, rows): directions of the signals that the test found."""


def count_correlations(
    groups: Covariances, sensors: SensorSpace, most: int, test: SignFlipTest, parts: int = 1
) -> Correlations:
    """Test one rank after another, up to `most`, until one fails.

    A direction has two `parts` in complex signals. Surrogates that still hold the first directions
    are a stricter standard for the later ones, so new ones are drawn only when a rank fails.
    """
    roots = LargestRoots.of(groups, sensors)
    n_groups, n_datasets = groups.n_groups, len(groups.whitening)
    projector = np.zeros((2, *groups.whitening.shape), np.float32)
    evidence, observed = NO_EVIDENCE, roots.observed(projector[:1])[0]
    view = 0
    while evidence.n_sources < most:
        null = test.null(observed, partial(roots.flipped, projector), (n_groups, n_datasets))
        latest = test.evidence(observed[None], null)
        evidence = joined(evidence, latest)
        if latest.n_sources == 0:
            break
        if evidence.n_sources == 1:
            view = int(z_scores(observed, null).argmax())
        while evidence.n_sources < most:
            n_passed = evidence.n_sources
            ranks = np.arange(n_passed, min(max(2 * n_passed, RANKS_AT_ONCE + 1), most))
            projectors, statistics = roots.remainders(parts * ranks)
            further = test.evidence(statistics, null)
            evidence = joined(evidence, further.take(slice(further.n_sources)))
            if further.n_sources < len(ranks):  # the first that failed gets surrogates of its own
                projector, observed = projectors[further.n_sources], statistics[further.n_sources]
                break
    ordered = evidence._replace(p_value=np.maximum.accumulate(evidence.p_value))
    return Correlations(ordered, roots.filters(evidence.n_sources, view) @ groups.whitening)


@dataclass(frozen=True)
class LargestRoots:
    """The leading eigenvalue in each view, for the data and for its surrogates."""

    groups: Covariances
    views: list[Metric]

    @classmethod
    def of(cls, groups: Covariances, sensors: SensorSpace) -> "LargestRoots":
        n_datasets, rows, _ = groups.whitening.shape
        identity = np.broadcast_to(np.eye(rows), (n_datasets, rows, rows))
        penalty = COMMON_FILTER if sensors.is_common else STRONG_COMPONENTS
        views = [metric_of(identity, sensors, own) for own in (Penalty(), penalty)]
        return cls(groups, [Metric(*(x.astype(np.float32) for x in view)) for view in views])

    @cached_property
    def links(self) -> Array:
        return self.groups.total

    def observed(self, projectors: Array) -> Array:
        """(K, views): the statistics of the data, past each of the (K, M, rows, rows)."""

        def linked(filters: Array) -> Array:
            return (filters.reshape(-1, len(self.links)) @ self.links).reshape(filters.shape)

        return self._statistics(linked, (projectors, projectors), (len(projectors), 1))[:, 0]

    def flipped(self, projector: Array, signs: Array) -> Array:
        """(S, views): those of the surrogates with these `signs`, past each view's `projector`."""
        return self._statistics(self.groups.flipped(signs), projector, (len(signs),))

    def filters(self, count: int, view: int) -> Array:
        """(M, count, rows): the leading components in one `view`."""
        n_datasets, rows, _ = self.groups.whitening.shape
        if count == 0:
            return np.empty((n_datasets, 0, rows))
        found = components(self.links, self.views[view], count)
        return found.reshape(count, n_datasets, rows).swapaxes(0, 1)

    def remainders(self, ranks: Array) -> tuple[Array, Array]:
        """For each of `ranks` and views, a projector onto as many directions, and what it leaves.

        Any directions give a valid test if they hold the first sources. So several estimates are
        tried, and the one that leaves least is taken: the free filters, the
        penalized ones, their patterns, and the directions of the squared correlations.
        """
        n_datasets, rows, _ = self.groups.whitening.shape
        top = ranks.max()
        free, penalized = (self.filters(top, view).astype(np.float32) for view in (0, 1))
        patterns = penalized.swapaxes(0, 1).reshape(top, -1) @ self.links
        patterns = patterns.reshape(top, n_datasets, rows).swapaxes(0, 1)
        summed = np.linalg.qr(np.stack([free, penalized, patterns]).mT).Q.mT
        pairwise = pairwise_bases(self.links, n_datasets, ranks)[:, None]
        bases = np.hstack([np.broadcast_to(summed, (len(ranks), *summed.shape)), pairwise])
        bases = bases * (np.arange(top) < ranks[:, None])[:, None, None, :, None]
        projectors = bases.mT @ bases
        statistics = self.observed(projectors.reshape(-1, n_datasets, rows, rows))
        statistics = statistics.reshape(*bases.shape[:2], -1)
        best = statistics.argmin(axis=1)
        return projectors[np.arange(len(ranks))[:, None], best], statistics.min(axis=1)

    def _statistics(
        self,
        linked: Callable[[Array], Array],
        projectors: Array | tuple[Array, Array],
        batch: tuple[int, ...],
    ) -> Array:
        """(*batch, views). `linked` multiplies (*batch, M * rows) filters by the links.

        Free filters may still link the first directions of one dataset to the rest of another,
        which has more sources. Penalized ones serve where the first directions are known only
        roughly, so they must avoid them altogether.
        """
        _, penalized = self.views
        free_projectors, penalized_projectors = projectors
        is_whole = not free_projectors.any()  # nothing has been taken out yet

        def inside(filters: Array) -> Array:
            return by_dataset(filters, free_projectors)

        def outside(filters: Array) -> Array:
            return filters if is_whole else filters - by_dataset(filters, penalized_projectors)

        def free_operator(filters: Array) -> Array:
            if is_whole:
                return linked(filters)
            whole, among_first = linked(np.stack([filters, inside(filters)]))
            return whole - inside(among_first)

        def penalized_operator(x: Array) -> Array:
            return penalized.coordinates(outside(linked(outside(penalized.filters(x)))))

        free = largest_value(free_operator, (*batch, len(self.links)), LANCZOS_STEPS)
        # With more rows than samples, all correlations are 1, and only rounding would differ.
        free = np.minimum(free, len(self.groups.whitening) - 1)
        loaded = largest_value(penalized_operator, (*batch, penalized.size), LANCZOS_STEPS)
        return np.stack([free, loaded], axis=-1)
