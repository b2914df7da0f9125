"""The shared subspace: which directions of each dataset the others share, and how many there are.

Correlated directions are found first. What they leave is searched for tones, and then for shared
envelopes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint
from ...core.errors import InputError
from ..algebra import within
from ..data.signals import Signals
from .cca import Penalty, SensorSpace, sensor_space
from .correlated import PLAIN, MultisetCCA
from .envelopes import modulated
from .folds import Folds, best_penalty, folds_of
from .surrogates import NO_EVIDENCE, Evidence, joined
from .tones import Tones, shared_lines, shared_rhythm, without_tones
from .whitening import Whitened

TONAL = 0.2  # a direction with a lower share of tones is left to the search for envelopes
NEARLY = 3  # deviations; where a count is given, such an envelope beats a correlation that failed
MAX_RHYTHMS = 2  # each costs a new analysis
N_REJECTED = 3  # of each test's candidates that fail, these stay in the evidence


class Candidates(NamedTuple):
    filters: Array
    """(M, candidates, rows)."""
    evidence: Evidence


class Search(NamedTuple):
    """A search for correlated directions."""

    analysis: MultisetCCA
    evidence: Evidence
    tones: Tones
    folds: Folds
    n_placed: int
    """How many leading directions are sources as they stand; see `best_penalty`."""


@dataclass(frozen=True)
class Shared:
    """The directions that are to be separated."""

    search: Search
    n_correlated: int
    others: Array
    """(M, n, rows): the filters of tones and of envelopes."""
    evidence: Evidence

    @property
    def tones(self) -> Tones:
        return self.search.tones

    @cached_property
    def pairwise(self) -> bool:
        analysis, n = self.search.analysis, self.n_correlated
        return 0 < n < self.others.shape[2] and analysis.is_pairwise(n)

    @property
    def n_placed(self) -> int:
        return 0 if self.pairwise else min(self.search.n_placed, self.n_correlated)

    def filters(self, fold: int | None = None) -> Array:
        """(M, R, rows); or as they would be without the samples of one `fold`."""
        analysis = self.search.analysis
        if fold is not None:
            training = self.search.folds.training[fold]
            analysis = replace(analysis, covariance=training, most=max(self.n_correlated, 1))
        correlated = analysis.directions(self.n_correlated, self.pairwise).filters
        return np.concatenate([correlated[: len(self.others)], self.others], axis=1)


def find_shared(
    whitened: Whitened,
    excerpt: Signals,
    n_sources: int | None,
    channels: list[Array] | None,
    sample_rate: float | None,
    rng: np.random.Generator,
) -> Shared:
    """As many directions as pass their tests or, if it is given, the best `n_sources`."""
    signals, ranks, dewhitening = whitened
    m, rows = len(ranks), int(ranks.max())
    most, sensors = min(n_sources or rows, rows), sensor_space(dewhitening, channels)
    lines = shared_lines(signals, ranks, sample_rate)
    is_whole = excerpt.n_samples == signals.n_samples
    search = _search(excerpt, sensors, most, lines, MAX_RHYTHMS * is_whole, rng)
    if not is_whole and search.evidence.n_sources < rows:  # else the excerpt has shown all there is
        search = _search(signals, sensors, most, lines, 0, rng)

    tonal = enveloped = Candidates(np.zeros((m, 0, rows)), NO_EVIDENCE)
    if (n := search.evidence.n_sources) < most:
        pairwise = n > 0 and search.analysis.is_pairwise(n)
        patterns = search.analysis.directions(n, pairwise).patterns[:m]
        plain = 0 if len(lines) else PLAIN  # lines in the spectra are tones beyond doubt
        tonal = _tonal(excerpt, complement(patterns, ranks), search.tones, plain, rng)
        patterns = np.hstack([patterns, tonal.filters[:, : tonal.evidence.n_sources]])
        if patterns.shape[1] < min(most, np.sort(ranks)[-2]):
            rest = complement(patterns, ranks)
            toneless, _ = without_tones(excerpt, search.tones.frequencies)
            filters, evidence = modulated(toneless.project(rest), np.asarray(rest.any(axis=2)), rng)
            enveloped = Candidates(filters @ rest, evidence)

    tests = [search.evidence, tonal.evidence, enveloped.evidence]
    counts = np.diff(np.cumsum([test.n_sources for test in tests]).clip(max=most), prepend=0)
    evidence = _in_order(tests, counts)
    if n_sources:  # envelopes that nearly passed fill the places that are left, then correlations
        nearly = (enveloped.evidence.strength[counts[2] :] > NEARLY).sum()
        counts[2] += min(nearly, most - counts.sum())
        counts[0] += most - counts.sum()
    elif counts[0] + counts[2] == 0:
        raise _nothing_shared(evidence.take(slice(counts[1], None)), search.tones, sample_rate)
    others = np.hstack([tonal.filters[:, : counts[1]], enveloped.filters[:, : counts[2]]])
    return Shared(search, int(counts[0]), others, evidence)


def _search(
    signals: Signals,
    sensors: SensorSpace,
    most: int,
    lines: Array,
    n_rhythms: int,
    rng: np.random.Generator,
) -> Search:
    """If the first direction to fail is a steady rhythm, notch it too, if that shows more."""
    m, (notched, tones) = len(signals.arrays), without_tones(signals, lines)
    folds = folds_of(notched, tones.own)
    penalty, n_placed, is_void = best_penalty(folds, sensors)
    analysis = MultisetCCA(notched.covariance + tones.own, m, sensors, penalty, most)
    search = Search(analysis, analysis.test(notched, rng, is_void=is_void), tones, folds, n_placed)
    n = search.evidence.n_sources
    # A rhythm would hold on held-out samples, so a void analysis has none.
    may_be_rhythm = not (is_void or len(signals.cuts)) and np.isrealobj(folds.training)
    if n_rhythms and n < most and may_be_rhythm:
        doubtful = analysis.directions(n + 1, pairwise=False).filters[:, -1:]
        if len(rhythm := shared_rhythm((doubtful @ notched.read())[:, 0])):
            again = _search(signals, sensors, most, np.append(lines, rhythm), n_rhythms - 1, rng)
            return again if again.evidence.n_sources > n else search
    return search


def _nothing_shared(rejected: Evidence, tones: Tones, sample_rate: float | None) -> InputError:
    hum = f" but {tones.describe(sample_rate)}" * bool(len(tones.frequencies))
    return InputError(
        f"Nothing is shared between the datasets{hum}: the best candidate stands "
        f"{rejected.strength[0]:.1f} deviations above chance, and needs "
        f"{rejected.threshold[0]:.1f}. Check that they are aligned in time and are long enough, or "
        "pass $argument to separate them anyway.",
        argument="n_sources",
    )


def orthonormal(filters: Array, ranks: Array) -> Array:
    """(M, R, rows) orthonormal rows with the span of `filters`; zero beyond a dataset's rank."""
    live = np.arange(filters.shape[1]) < ranks[:, None]
    return adjoint(np.linalg.qr(adjoint(filters)).Q) * live[..., None]


def complement(patterns: Array, ranks: Array) -> Array:
    """(M, rows - R, rows): orthonormal filters that see none of the (M, R, rows) `patterns`."""
    _, n, rows = patterns.shape
    live = np.arange(n, rows) < ranks[:, None]
    return adjoint(np.linalg.qr(adjoint(patterns), "complete").Q)[:, n:] * live[..., None]


def tested_alone(
    sources: Signals, rng: np.random.Generator, plain: float = PLAIN
) -> tuple[MultisetCCA, Evidence]:
    """Test a few white rows of each dataset, which need no penalty."""
    covariance = sources.covariance
    sensors = SensorSpace(within(covariance), False)
    analysis = MultisetCCA(covariance, len(sources.arrays), sensors, Penalty(), covariance.shape[1])
    return analysis, analysis.test(sources, rng, plain)


def _tonal(
    excerpt: Signals, rest: Array, tones: Tones, plain: float, rng: np.random.Generator
) -> Candidates:
    """Test the directions of the `rest` that hold tones."""
    shares, vectors = np.linalg.eigh(rest @ within(tones.own)[: len(rest)] @ adjoint(rest))
    holding = shares[:, ::-1] > TONAL
    n = min(np.sort(holding.sum(axis=1))[-2], 2 * len(tones.frequencies))  # a sine and a cosine
    basis = (adjoint(vectors)[:, ::-1] * holding[..., None])[:, :n] @ rest
    if n == 0:
        return Candidates(basis, NO_EVIDENCE)
    analysis, evidence = tested_alone(excerpt.project(basis), rng, plain)
    return Candidates(analysis.directions(n, True).filters @ basis, evidence)


def _in_order(tests: list[Evidence], counts: Array) -> Evidence:
    """The candidates that passed, then the first of each test that did not, strongest first."""
    passed = [test.take(slice(n)) for test, n in zip(tests, counts, strict=True)]
    rest = [test.take(slice(n, n + N_REJECTED)) for test, n in zip(tests, counts, strict=True)]
    # A rank is reached only through those before it, so it is no stronger than they are.
    weakest = [
        np.array([own.strength[: k + 1].argmin() for k in range(len(own[0]))], int) for own in rest
    ]
    rejected = joined(*(own.take(k) for own, k in zip(rest, weakest, strict=True)))
    return joined(*passed, rejected.take(np.argsort(-rejected.strength)))
