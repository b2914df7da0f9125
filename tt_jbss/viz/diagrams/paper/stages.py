"""One run of Ji & Liu's three stages, with everything in between kept for drawing."""

import itertools
from typing import Any, NamedTuple

from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor

from ....core.backend import Array, to_backend, to_host
from ....core.boundary import without_gradient
from ....core.checks import Seed, as_generator, check_count
from ....decomposition import CoreFactors, tt_svd
from ....decomposition.inputs import host_cores
from ....decomposition.search.initial import UNREFINED
from ....decomposition.stages.conversion import convert
from ....decomposition.stages.cores import draw_probes


class Stages(NamedTuple):
    """What `run_stages` finds, on the tensor's backend.

    Examples
    --------
    >>> from tt_jbss import datasets, viz
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> len(viz.run_stages(tensor, 3, random_state=0).cores)
    2
    """

    train: TTTensor
    """G_1 ... G_N."""
    cores: list[CoreFactors]
    """The CP forms of G_2 ... G_(N-1), each in an order and scale of its own."""
    aligned: list[CoreFactors]
    """The same, all in the order of the first."""
    cp: CPTensor
    """The factors of eq. 19-21, not normalized."""

    def links(self, *, aligned: bool = False) -> list[Array]:
        """R_nᵀ L_(n+1) for each pair of neighbouring inner cores, on the host.

        Parameters
        ----------
        aligned : bool
            Take the cores after their alignment.

        Returns
        -------
        list of (rank, rank) NumPy arrays
        """
        pairs = itertools.pairwise(self.aligned if aligned else self.cores)
        return [to_host(left.outgoing.mT @ right.incoming) for left, right in pairs]


@without_gradient
def run_stages(tensor: Any, rank: int, *, random_state: Seed = None) -> Stages:
    """Run TT-SVD, CP-ALS of each core and alignment, and keep the result of each.

    This is for the figures. To decompose a tensor, use `tt_cpd`, which also takes the shapes that
    the paper does not.

    Parameters
    ----------
    tensor : tensor or TTTensor
        Of order 3 or more, with its first and last modes at least `rank` wide.
    rank : int
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    Stages

    Examples
    --------
    >>> import numpy as np
    >>> from tt_jbss import datasets
    >>> from tt_jbss.viz import run_stages
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> stages = run_stages(tensor, 3, random_state=0)
    >>> np.allclose(stages.links(aligned=True), np.eye(3))
    True
    """
    rank, rng = check_count(rank, "rank"), as_generator(random_state)
    train = tensor if isinstance(tensor, TTTensor) else tt_svd(tensor, rank, random_state=rng)
    if len(train) < 3 or set(train.rank[1:-1]) != {rank}:
        raise ValueError(
            f"The train has shape {train.shape} and ranks {train.rank}, but the stages need "
            f"three modes or more and every bond at rank {rank}. Pass a rank that the tensor has "
            "and that its end modes can hold, or draw the result of tt_cpd."
        )
    found = convert(
        [core[None] for core in host_cores(train)], draw_probes(1, rank, rng), UNREFINED
    )

    def one_by_one(forms: CoreFactors) -> list[CoreFactors]:
        return [
            CoreFactors(*(to_backend(x, train[0]) for x in (incoming, factor[:size], outgoing)))
            for size, incoming, factor, outgoing in zip(
                train.shape[1:-1], *(matrices[0] for matrices in forms), strict=True
            )
        ]

    cores, aligned = one_by_one(found.cores), one_by_one(found.aligned)
    cp = CPTensor((None, [to_backend(factor[0].T, train[0]) for factor in found.factors]))
    return Stages(train, cores, aligned, cp)


def check_stages(stages: Stages, *, min_order: int = 3) -> Stages:
    if not isinstance(stages, Stages):
        raise TypeError(f"stages is a {type(stages).__name__}. Pass viz.run_stages(tensor, rank).")
    if len(stages.train) < min_order:
        raise ValueError("A train of order 3 has one inner core. Pass a tensor of order 4 or more.")
    return stages
