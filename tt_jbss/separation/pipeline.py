"""The stages of a separation, in order."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.backend import Array, adjoint
from ..core.checks import check_memory
from ..core.errors import InputError
from .algebra import invert
from .cumulants.mixing import anchored_mixing, papers_mixing
from .cumulants.tying import tie
from .cumulants.underdetermined import GROUP, coupled_mixing, scaled_with_sources
from .data.signals import Signals
from .refinement.choice import refine
from .refinement.likelihood import without_private
from .refinement.newton import normalize
from .results.ambiguity import ambiguous_groups
from .results.sharing import phases, sharing
from .subspace.shared import Evidence, shared_basis
from .subspace.whitening import Whitened

EXCERPT = 2**14  # samples for the early stages, unless the channels are many
EXCERPT_PER_ROW = 256
MAX_COUPLED_ROWS = 12  # the coupled fit is slow beyond this


class Diagnosis(NamedTuple):
    """How a result was reached."""

    method: str = "cumulant"
    n_iter: int = 0
    change: float = 0.0
    """As in `Fit`: not 0 only if the limit on steps ended the refinement."""
    ambiguous: tuple[tuple[int, ...], ...] = ()


class Separation(NamedTuple):
    """A result, in the whitened coordinates of each dataset."""

    mixing: Array
    """(M, rows, R)."""
    unmixing: Array
    """(M, R, rows)."""
    sharing: Array
    diagnosis: Diagnosis
    evidence: Evidence | None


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
    announce: Callable[[str], None] = lambda stage: None

    def separate(self, whitened: Whitened) -> Separation:
        """Find the shared directions, separate them, and put the sources in a fixed order."""
        signals, ranks = whitened.signals, whitened.ranks
        excerpt = signals.excerpt(max(EXCERPT, EXCERPT_PER_ROW * ranks.max()))

        self.announce("finding what is shared")
        basis, rank, evidence = shared_basis(signals, excerpt, ranks, self.n_sources)
        _check_rank(rank, ranks, signals.covariance.itemsize)
        shared = signals.project(basis), excerpt.project(basis), whitened.colouring @ adjoint(basis)

        if rank <= ranks.min():
            unmixing, diagnosis = self._determined(*shared)
            unmixing = unmixing @ basis
            if self.refine and rank < ranks.max():
                unmixing = without_private(signals, excerpt, unmixing)
            mixing, sources = np.linalg.pinv(unmixing), excerpt.project(unmixing).read()
            strengths = sharing(signals.project(unmixing).covariance, sources)
        else:
            mixing, diagnosis = self._underdetermined(*shared, ranks, rank)
            mixing, sources = scaled_with_sources(shared[1], mixing, ranks)
            mixing = adjoint(basis) @ mixing
            unmixing = np.linalg.pinv(mixing)
            strengths = sharing(Signals.of(sources).covariance, sources)
        return _in_order(Separation(mixing, unmixing, strengths, diagnosis, evidence), whitened)

    def _determined(
        self, signals: Signals, excerpt: Signals, colouring: Array
    ) -> tuple[Array, Diagnosis]:
        """The unmixing of datasets that have a row for each source."""
        rank = colouring.shape[2]
        self.announce("decomposing the cumulants")
        if self.order is None and self.whiten:
            mixing = anchored_mixing(excerpt if self.refine else signals, self.rng)
        else:
            mixing = self._papers_mixing(signals, colouring, rank)

        self.announce("refining")
        if not self.refine or rank == 1:
            return normalize(signals, invert(mixing)), Diagnosis()
        fit, method = refine(signals, excerpt, mixing, self.n_iter_max, self.tol)
        ambiguous = ambiguous_groups(excerpt.project(fit.unmixing), fit, signals.n_samples)
        return fit.unmixing, Diagnosis(method, fit.n_iter, fit.change, ambiguous)

    def _underdetermined(
        self, signals: Signals, excerpt: Signals, colouring: Array, ranks: Array, rank: int
    ) -> tuple[Array, Diagnosis]:
        """The mixing when some have fewer rows. Two that do not are enough to tie the rest to."""
        wide = np.flatnonzero(ranks >= rank).tolist()
        if len(wide) >= 2:
            parts = signals.subset(wide), excerpt.subset(wide), colouring[wide]
            unmixing, diagnosis = self._determined(*parts)
            return tie(signals, dict(zip(wide, np.linalg.inv(unmixing), strict=True))), diagnosis

        self.announce("decomposing the cumulants")
        if wide and rank > MAX_COUPLED_ROWS:  # the one wide dataset is the anchor
            return anchored_mixing(signals, self.rng), Diagnosis()
        mixing = self._papers_mixing(signals, colouring, rank)
        self.announce("refining")
        if not self.refine:
            return mixing, Diagnosis()
        mixing, n_iter, unique = coupled_mixing(signals, mixing, self.rng)
        ambiguous = () if unique else (tuple(range(rank)),)
        return mixing, Diagnosis("cross-dataset", n_iter, ambiguous=ambiguous)

    def _papers_mixing(self, signals: Signals, colouring: Array, rank: int) -> Array:
        raw = None if self.whiten else colouring
        return papers_mixing(signals, rank, self.order, self.n_blocks, raw, self.rng)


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
        itemsize * rank**2 * max(40 * len(ranks) ** 2, 4096),
        f"Separating {rank} sources in {len(ranks)} datasets",
        "Pass a lower n_sources, or fewer datasets.",
    )


def _in_order(result: Separation, whitened: Whitened) -> Separation:
    """The most strongly shared source first, each with one sign in all datasets."""
    order = np.argsort(-result.sharing.mean(axis=1), kind="stable")
    mixing, unmixing = result.mixing[:, :, order], result.unmixing[:, order]
    turn = phases(whitened.signals.project(unmixing).covariance, whitened.colouring @ mixing)
    groups = [np.flatnonzero(np.isin(order, g)).tolist() for g in result.diagnosis.ambiguous]
    return result._replace(
        mixing=mixing * turn[:, None, :],
        unmixing=unmixing * turn[..., None].conj(),
        sharing=result.sharing[order],
        diagnosis=result.diagnosis._replace(ambiguous=tuple(sorted(map(tuple, groups)))),
    )
