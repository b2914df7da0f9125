"""The evidence for a tensor's rank, as public functions. The work is in `rank`."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..core.backend import Array, Tensor, quiet_host, to_backend
from ..core.boundary import entry, without_gradient
from ..core.checks import Seed, as_generator, check_count
from .factors import highest_rank
from .inputs import as_operand, check_input, check_rank, with_entries_if_small
from .operands.base import BatchedOperand
from .rank.selection import Selection, select_rank
from .rank.spectrum import required_spectra, widest_sketch

SHOWN_BELOW = 6
"""By default the evidence starts this many ranks below the chosen one."""

SHOWN_ABOVE = 3
"""And it ends this many above."""


class RankEvidence(NamedTuple):
    """CP fits of one tensor at several ranks. The arrays are NumPy's, on any backend.

    Examples
    --------
    >>> from tt_jbss import datasets, rank_evidence
    >>> tensor, _ = datasets.random_tensor((20, 20, 20), 3, snr=20, random_state=0)
    >>> evidence = rank_evidence(tensor, [2, 3], random_state=0)
    >>> evidence.errors[evidence.ranks == evidence.rank].round(1)
    array([0.1])
    """

    rank: int
    """What ``rank="auto"`` chooses."""
    ranks: Array
    """The ranks that were fitted, ascending. The other arrays have an entry for each."""
    errors: Array
    """The relative error on the observed entries."""
    core_consistency: Array
    """In percent. NaN where it does not apply: above the size of a mode, and for a train."""


@entry
@quiet_host()
def rank_evidence(
    tensor: Any, ranks: Iterable[int] | None = None, *, mask: Any = None, random_state: Seed = None
) -> RankEvidence:
    """The automatic rank, with the fit and the core consistency at each rank around it.

    Core consistency is near 100 while the components need no interactions, and collapses once
    some of them fit noise or residue. `viz.plot_rank` draws the result.

    Parameters
    ----------
    tensor : tensor or TTTensor, of order 3 or more
    ranks : iterable of int, optional
        The ranks to fit, besides those that the choice needs. By default, its neighbours.
    mask : tensor, optional
        As for `tt_cpd`.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    RankEvidence

    Examples
    --------
    >>> from tt_jbss import datasets, rank_evidence
    >>> tensor, _ = datasets.random_tensor((20, 20, 20), 3, snr=20, random_state=0)
    >>> evidence = rank_evidence(tensor, [2, 3], random_state=0)
    >>> evidence.rank, evidence.core_consistency[:2].round().tolist()
    (3, [100.0, 100.0])
    """
    tensor, mask = check_input(tensor, mask)
    operand = as_operand(with_entries_if_small(tensor), mask)
    selection = select_rank(operand, as_generator(random_state))
    if ranks is None:
        last = min(selection.rank + SHOWN_ABOVE, highest_rank(operand.shape))
        ranks = range(max(selection.rank - SHOWN_BELOW, 1), last + 1)
    ranks = [check_rank(check_count(rank, "each of ranks"), operand.shape) for rank in ranks]
    return evidence_of(selection, ranks)


def evidence_of(selection: Selection, ranks: list[int]) -> RankEvidence:
    ranks = sorted({*ranks, *selection.trials.fits})
    errors = np.array([selection.trials.fit(rank).error() for rank in ranks])
    consistencies = np.array([selection.trials.consistency(rank) for rank in ranks])
    return RankEvidence(selection.rank, np.array(ranks), errors, consistencies)


def in_users_units(spectra: list[Array], operand: BatchedOperand) -> list[Tensor]:
    """The singular values of an operand as those of the user's tensor, on its backend."""
    scale = math.exp(operand.log_scale) * operand.mean_weight
    return [to_backend(values * scale, operand.like) for values in spectra]


@without_gradient
def bond_spectra(tensor: Any, *, mask: Any = None, random_state: Seed = None) -> list[Tensor]:
    """The leading singular values at each bond of a tensor's train: the evidence for its rank.

    A tensor of CP rank R has at most R values at each bond above those of its noise. For a dense
    tensor they come from a sketch that is widened until the noise shows: values well above it are
    those of the full unfoldings, and values within it come out lower.

    Parameters
    ----------
    tensor : tensor or TTTensor, of order N
    mask : tensor of booleans, optional
        False where an entry is missing. Such entries count as zero here.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    list of N - 1 vectors
        Descending. Entry n is for the bond between modes n and n + 1.

    Examples
    --------
    >>> from tt_jbss import datasets
    >>> from tt_jbss.decomposition import bond_spectra
    >>> tensor, _ = datasets.random_tensor((6, 6, 6, 6), 3, snr=40, random_state=0)
    >>> middle = bond_spectra(tensor, random_state=0)[1]
    >>> int(sum(middle > 0.01 * middle[0]))
    3
    """
    operand = as_operand(*check_input(tensor, mask, min_order=2))
    sketch = widest_sketch(operand, as_generator(random_state))
    return in_users_units(required_spectra(sketch), operand)
