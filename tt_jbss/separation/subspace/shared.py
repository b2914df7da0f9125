"""The shared subspace: which directions of each dataset the others share, and how many there are.

Correlated directions are counted first. What they leave is searched for tones, and then for shared
envelopes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint
from ...core.errors import InputError
from ..algebra import apart, within
from ..cumulants.moments import products
from ..data.signals import Signals
from ..significance.counting import count_correlated, count_white
from ..significance.evidence import LEVEL, N_REJECTED, NO_EVIDENCE, Evidence, SignFlipTest, joined
from ..significance.request import Request
from ..trials.events import condition_weights
from .cca import Penalty, SensorSpace, sensor_space
from .correlated import CrossValidated, MultisetCCA
from .envelopes import modulated
from .excerpts import unbroken_excerpt
from .folds import Folds, best_penalty, folds_of
from .tones import Tones, describe_tones, without_tones
from .whitening import Whitened

TONAL_SHARE = 0.5
"""A direction with less of its variance in tones is left to the search for envelopes."""

NEAR_STRENGTH = 3
"""Where a count is given, an envelope of this strength goes before a correlation that failed."""

MIN_ENVELOPED = 512
"""Fewer samples hold too few frames to count envelopes by."""


class Candidates(NamedTuple):
    filters: Array
    """(M, candidates, rows)."""
    evidence: Evidence


@dataclass(frozen=True)
class Estimator:
    """Multiset CCA of signals without their tones, under the penalty that held-out folds choose."""

    signals: Signals
    frequencies: Array
    sensors: SensorSpace
    conditions: Array | None
    """As in `Request`."""

    @cached_property
    def toneless(self) -> tuple[Signals, Tones]:
        return without_tones(self.signals, self.frequencies)

    @cached_property
    def folds(self) -> Folds:
        notched, tones = self.toneless
        return folds_of(notched, tones.own)

    def fitted(self, rank: int) -> CrossValidated:
        notched, tones = self.toneless
        covariance = self.folds.whole() if notched.is_wide else notched.covariance + tones.own
        if self.conditions is not None:
            covariance = _between_averages(covariance, notched, self.conditions)
        penalty = Penalty()
        if rank:
            penalty = best_penalty(self.folds, self.sensors, rank)
        analysis = MultisetCCA(covariance, len(notched.arrays), self.sensors, penalty, rank)
        return CrossValidated(analysis, self.folds)


@dataclass(frozen=True)
class Shared:
    """The directions that are to be separated."""

    estimator: Estimator
    correlated: CrossValidated
    others: Array
    """(M, n, rows): the filters of tones and of envelopes."""
    evidence: Evidence
    test: str
    """The test, in words."""

    @property
    def analysis(self) -> MultisetCCA:
        return self.correlated.analysis

    @property
    def tones(self) -> Tones:
        return self.estimator.toneless[1]

    def filters(self, fold: int | None = None) -> Array:
        """(M, R, rows); or as they would be without the samples of one `fold`."""
        if self.analysis.rank == 0:
            return self.others
        if fold is None:
            correlated = self.correlated.directions.filters
        else:
            correlated = self.correlated.filters_without(fold)
        return np.concatenate([correlated[: len(self.others)], self.others], axis=1)


def find_shared(whitened: Whitened, excerpt: Signals, request: Request) -> Shared:
    """As many directions as pass the test or, if it is given, the best `n_sources`."""
    signals, ranks, dewhitening = whitened[:3]
    n_datasets, rows = len(ranks), int(ranks.max())
    most = min(request.n_sources or rows, rows)
    count = count_correlated(whitened, excerpt, most, request)
    n_correlated = count.evidence.n_sources
    sensors = sensor_space(dewhitening, request.channels)
    suffices = (
        n_correlated == rows and request.conditions is None
    ) or excerpt.n_samples == signals.n_samples
    estimator = Estimator(
        excerpt if suffices else signals, count.tones, sensors, request.conditions
    )

    correlated = None
    tonal = enveloped = Candidates(np.zeros((n_datasets, 0, rows)), NO_EVIDENCE)
    if n_correlated < most:
        patterns = tonal.filters
        if n_correlated:
            correlated = estimator.fitted(n_correlated)
            patterns = correlated.directions.patterns[:n_datasets]
        tonal = _tonal(excerpt, complement(patterns, ranks), estimator.toneless[1], request.test)
        patterns = np.hstack([patterns, tonal.filters[:, : tonal.evidence.n_sources]])
        if patterns.shape[1] < min(most, np.sort(ranks)[-2]):
            unbroken = unbroken_excerpt(whitened, excerpt)
            if unbroken is not None and (request.n_sources or unbroken.n_samples >= MIN_ENVELOPED):
                rest = complement(patterns, ranks)
                enveloped = _enveloped(unbroken, rest, count.tones, request.test)

    tests = [count.evidence, tonal.evidence, enveloped.evidence]
    counts = np.diff(np.cumsum([test.n_sources for test in tests]).clip(max=most), prepend=0)
    evidence = _in_order(tests, counts)
    if request.n_sources:
        nearly = (enveloped.evidence.strength[counts[2] :] > NEAR_STRENGTH).sum()
        counts[2] += min(nearly, most - counts.sum())
        counts[0] += most - counts.sum()
    elif counts[0] + counts[2] == 0:
        rejected = _in_order([count.evidence, enveloped.evidence], np.zeros(2, int))
        raise nothing_shared(rejected, count.tones, request)
    if correlated is None or correlated.analysis.rank != counts[0]:
        correlated = estimator.fitted(int(counts[0]))
    others = np.hstack([tonal.filters[:, : counts[1]], enveloped.filters[:, : counts[2]]])
    return Shared(estimator, correlated, others, evidence, request.test.describe(count.blocks))


def nothing_shared(rejected: Evidence, tones: Array, request: Request) -> InputError:
    """The refusal, which has the `rejected` candidates as its attribute ``evidence``."""
    exception = f" but {describe_tones(tones, request.sample_rate)}" if len(tones) else ""
    advice = "Check that they are aligned in time and are long enough"
    if request.conditions is not None:
        advice = (
            "Averages were compared, since the events pair no single trials. If they were recorded "
            "together, give those that belong together one code of their own in events[:, 2]"
        )
    error = InputError(
        f"Nothing is shared between the datasets{exception}: the best candidate has "
        f"p = {rejected.p_value.min():.2g}, and needs {LEVEL}. {advice}, or pass $argument to "
        "separate them anyway.",
        argument="n_sources",
    )
    vars(error)["evidence"] = rejected
    return error


def orthonormal(filters: Array, ranks: Array) -> Array:
    """(M, R, rows) orthonormal rows with the span of `filters`; zero beyond a dataset's rank."""
    live = np.arange(filters.shape[1]) < ranks[:, None]
    return adjoint(np.linalg.qr(adjoint(filters)).Q) * live[..., None]


def complement(patterns: Array, ranks: Array) -> Array:
    """(M, rows - R, rows): orthonormal filters that see none of the (M, R, rows) `patterns`."""
    _, n, rows = patterns.shape
    live = np.arange(n, rows) < ranks[:, None]
    return adjoint(np.linalg.qr(adjoint(patterns), "complete").Q)[:, n:] * live[..., None]


def _between_averages(covariance: Array, parts: Signals, conditions: Array) -> Array:
    """The `covariance` of partial averages, but between datasets that of the whole averages."""
    x = parts.read()
    averages = condition_weights(conditions) @ x.reshape(*x.shape[:2], len(conditions), -1)
    (between,) = products(averages.reshape(*x.shape[:2], -1))
    return np.where(apart(len(x), len(x))[:, None, :, None], between / x.shape[2], covariance)


def _tonal(excerpt: Signals, rest: Array, tones: Tones, test: SignFlipTest) -> Candidates:
    """Test the directions of the `rest` that hold tones."""
    if len(tones.frequencies) == 0:
        return Candidates(rest[:, :0], NO_EVIDENCE)
    shares, vectors = np.linalg.eigh(rest @ within(tones.own)[: len(rest)] @ adjoint(rest))
    holding = shares[:, ::-1] > TONAL_SHARE
    n = min(np.sort(holding.sum(axis=1))[-2], 2 * len(tones.frequencies))  # a sine and a cosine
    basis = (adjoint(vectors)[:, ::-1] * holding[..., None])[:, :n] @ rest
    if n == 0:
        return Candidates(basis, NO_EVIDENCE)
    sources = excerpt.project(basis)
    sensors = SensorSpace(within(sources.covariance), False)
    analysis = MultisetCCA(sources.covariance, len(rest), sensors, Penalty(), n)
    filters = analysis.directions(pairwise=True).filters @ basis
    return Candidates(filters, count_white(sources, test, 1 / tones.frequencies.min()))


def _enveloped(excerpt: Signals, rest: Array, tones: Array, test: SignFlipTest) -> Candidates:
    """Test the directions of the `rest` for envelopes."""
    toneless, _ = without_tones(excerpt, tones)
    filters, evidence = modulated(toneless.project(rest), np.asarray(rest.any(axis=2)), test)
    return Candidates(filters @ rest, evidence)


def _in_order(tests: list[Evidence], counts: Array) -> Evidence:
    """The candidates that passed, then the first of each test that did not, likeliest first."""
    passed = [test.take(slice(n)) for test, n in zip(tests, counts, strict=True)]
    failed = [test.take(slice(n, n + N_REJECTED)) for test, n in zip(tests, counts, strict=True)]
    rejected = joined(*failed)
    return joined(*passed, rejected.take(np.lexsort([-rejected.strength, rejected.p_value])))
