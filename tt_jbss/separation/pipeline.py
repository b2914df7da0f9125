"""The stages of a separation, in order."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.backend import Array, adjoint
from ..core.checks import check_memory
from ..core.errors import InputError
from .algebra import invert, patterns
from .cumulants.mixing import anchored_mixing, papers_mixing
from .cumulants.tying import tie
from .cumulants.underdetermined import GROUP, coupled_mixing
from .data.signals import Signals
from .refinement.choice import refine
from .refinement.likelihood import without_private
from .refinement.newton import normalize
from .results.ambiguity import ambiguous_groups, parted_by_spectra
from .results.axes import costs_sharing, is_reproduced
from .results.separation import Diagnosis, Separation
from .results.sharing import held_out_sharing, sharing
from .results.subgroups import split_subgroups
from .results.wiener import scaled_with_sources
from .significance.evidence import SignFlipTest
from .significance.request import Request
from .subspace.excerpts import representative_excerpt
from .subspace.preparation.drift import shunning_drift
from .subspace.shared import Shared, find_shared, orthonormal
from .subspace.whitening import Whitened

MAX_COUPLED_ROWS = 12  # the coupled fit is slow beyond this
# Roughly the numbers held for a pair of sources: Newton's systems for each pair of datasets or,
# if that is more, the products of a chunk of samples.
NEWTON_NUMBERS = 40
CHUNK_NUMBERS = 4096


@dataclass(frozen=True)
class Pipeline:
    """The checked arguments of `JBSS`, and the stages that they steer."""

    n_sources: int | None
    order: int | None
    n_blocks: int
    whiten: bool
    refine: bool
    n_iter_max: int
    tol: float
    rng: np.random.Generator
    test: SignFlipTest
    channels: list[Array] | None = None
    """Each dataset's channels, numbered alike, if the datasets have the same ones."""
    sample_rate: float | None = None
    conditions: Array | None = None
    """If the epochs are partial averages, the condition of each."""
    announce: Callable[[str], None] = lambda stage: None

    def separate(self, whitened: Whitened) -> Separation:
        """Find the shared directions, separate them, and put the sources in a fixed order."""
        signals, ranks = whitened.signals, whitened.ranks
        excerpt, itemsize = representative_excerpt(signals, ranks), whitened.dewhitening.itemsize
        _check_rank(self.n_sources or 1, ranks, itemsize)

        self.announce("finding what is shared")
        request = Request(
            self.n_sources, self.test, self.channels, self.sample_rate, self.conditions
        )
        shared = find_shared(whitened, excerpt, request)
        rank = self.n_sources or shared.evidence.n_sources
        _check_rank(rank, ranks, itemsize)
        basis = orthonormal(shared.filters(), ranks)
        if rank >= ranks.max():
            basis = np.tile(np.eye(ranks.max(), dtype=basis.dtype), (len(ranks), 1, 1))
        solve = self._with_enough_rows if rank <= ranks.min() else self._with_too_few_rows
        separation = solve(whitened, excerpt, shared, basis, rank)
        merits = separation.sharing.mean(axis=1)
        if separation.diagnosis.method == "cca":  # the axes know their order better than few folds
            n_axes = shared.analysis.rank
            merits[:n_axes] = np.sort(merits[:n_axes])[::-1]
        return separation.in_order(whitened, merits)

    def _with_enough_rows(
        self, whitened: Whitened, excerpt: Signals, shared: Shared, basis: Array, rank: int
    ) -> Separation:
        signals, ranks, dewhitening = whitened[:3]
        unmixing, diagnosis = orthonormal(shared.filters(), ranks), Diagnosis("cca")
        if rank > 1:
            parts = *_narrowed(signals, excerpt, basis), dewhitening @ adjoint(basis)
            rotation, of_rotation = self._determined(*parts)
            if not self._prefers_axes(shared, excerpt, rotation @ basis):
                unmixing, diagnosis = rotation @ basis, of_rotation
        if self.refine and rank < ranks.max() and self.conditions is None:
            unmixing = without_private(signals, excerpt, unmixing)
        strengths = held_out_sharing(shared, unmixing, excerpt, ranks)
        unmixing, strengths, evidence = split_subgroups(
            excerpt, ranks, unmixing, strengths, shared.evidence, self.n_sources, self.test
        )
        mixing = np.linalg.pinv(unmixing)
        unmixing = shunning_drift(whitened, unmixing, mixing)
        return Separation(
            mixing, unmixing, strengths, diagnosis, evidence, shared.tones, shared.test
        )

    def _prefers_axes(self, shared: Shared, excerpt: Signals, unmixing: Array) -> bool:
        """Whether the canonical axes are more shared, and the data do not support the rotation."""
        if shared.analysis.rank == 0 or not (self.refine and self.whiten and self.order is None):
            return False
        if unmixing.shape[1] == unmixing.shape[2]:  # nothing private can have misled the rotation
            return False
        if not costs_sharing(shared.analysis, unmixing):
            return False
        is_tone = shared.tones.are_in(unmixing)  # which either half would give again
        if is_tone.all():
            return False
        are_scarce = shared.analysis.penalty.pull > 0
        return not is_reproduced(excerpt.project(unmixing[:, ~is_tone]), are_scarce)

    def _with_too_few_rows(
        self, whitened: Whitened, excerpt: Signals, shared: Shared, basis: Array, rank: int
    ) -> Separation:
        signals, ranks, dewhitening = whitened[:3]
        parts = *_narrowed(signals, excerpt, basis), dewhitening @ adjoint(basis)
        mixing, diagnosis = self._underdetermined(*parts, ranks, rank)
        mixing, sources = scaled_with_sources(parts[1], mixing, ranks)
        pattern = patterns(Signals.of(sources).covariance)[None]
        mixing, strengths = adjoint(basis) @ mixing, sharing(pattern, pattern, [sources])
        unmixing = np.linalg.pinv(mixing)
        return Separation(
            mixing, unmixing, strengths, diagnosis, shared.evidence, shared.tones, shared.test
        )

    def _determined(
        self, signals: Signals, excerpt: Signals, dewhitening: Array
    ) -> tuple[Array, Diagnosis]:
        """The unmixing of datasets that have a row for each source."""
        rank = dewhitening.shape[2]
        self.announce("decomposing the cumulants")
        if self.order is None and self.whiten:
            mixing = anchored_mixing(excerpt if self.refine else signals, self.rng)
        else:
            mixing = self._papers_mixing(signals, dewhitening, rank)

        self.announce("refining")
        if not self.refine:
            return normalize(signals, invert(mixing)), Diagnosis()
        fit, method = refine(signals, excerpt, mixing, self.n_iter_max, self.tol)
        ambiguous = ambiguous_groups(excerpt.project(fit.unmixing), fit, signals.n_samples)
        unmixing, ambiguous = parted_by_spectra(
            excerpt, fit.unmixing, ambiguous, self.n_iter_max, self.tol
        )
        return normalize(signals, unmixing), Diagnosis(method, fit.n_iter, fit.change, ambiguous)

    def _underdetermined(
        self, signals: Signals, excerpt: Signals, dewhitening: Array, ranks: Array, rank: int
    ) -> tuple[Array, Diagnosis]:
        """The mixing when some have fewer rows. Two that do not are enough to tie the rest to."""
        wide = np.flatnonzero(ranks >= rank).tolist()
        if len(wide) >= 2:
            parts = signals.subset(wide), excerpt.subset(wide), dewhitening[wide]
            unmixing, diagnosis = self._determined(*parts)
            return tie(signals, dict(zip(wide, np.linalg.inv(unmixing), strict=True))), diagnosis

        self.announce("decomposing the cumulants")
        if wide and rank > MAX_COUPLED_ROWS:  # the one wide dataset is the anchor
            return anchored_mixing(signals, self.rng), Diagnosis()
        mixing = self._papers_mixing(signals, dewhitening, rank)
        self.announce("refining")
        if not self.refine:
            return mixing, Diagnosis()
        mixing, n_iter, unique = coupled_mixing(signals, mixing, self.rng)
        ambiguous = () if unique else (tuple(range(rank)),)
        return mixing, Diagnosis("cross-dataset", n_iter, ambiguous=ambiguous)

    def _papers_mixing(self, signals: Signals, dewhitening: Array, rank: int) -> Array:
        raw = None if self.whiten else dewhitening
        return papers_mixing(signals, rank, self.order, self.n_blocks, raw, self.rng)


def _narrowed(signals: Signals, excerpt: Signals, basis: Array) -> tuple[Signals, Signals]:
    """Both in the shared `basis`. The excerpt is read once, and stands in if it is the whole."""
    narrow = excerpt.project(basis)
    if basis.shape[1] < basis.shape[2]:
        narrow = narrow.excerpt()
    if excerpt.n_samples == signals.n_samples and isinstance(signals.arrays[0], np.ndarray):
        return narrow, narrow
    return signals.project(basis), narrow


def _check_rank(rank: int, ranks: Array, itemsize: int) -> None:
    """Refuse more sources, given or counted, than the channels determine or memory holds."""
    group = np.sort(ranks)[-GROUP:]

    def is_determined(n: int) -> bool:
        """Pairs of datasets give equations, which must outnumber the unknowns of a source."""
        n_equations = np.triu(np.outer(group, group) - n, 1).clip(0).sum()
        return bool(n <= group[-2] or n_equations > (group - 1).sum())

    if not is_determined(rank):
        most = next(n for n in itertools.count(1) if not is_determined(n + 1))
        raise InputError(
            f"{rank} sources are more than datasets with {group.tolist()} independent channels "
            "determine. Pass $argument or fewer, or add channels or datasets.",
            argument="n_sources",
            value=most,
        )
    check_memory(
        itemsize * rank**2 * max(NEWTON_NUMBERS * len(ranks) ** 2, CHUNK_NUMBERS),
        f"Separating {rank} sources in {len(ranks)} datasets",
        "Pass a lower n_sources, or fewer datasets.",
    )
