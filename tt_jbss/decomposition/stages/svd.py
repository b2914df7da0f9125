"""TT-SVD of a dense tensor, through a sketch of its squarest unfolding."""

from collections.abc import Sequence

import numpy as np
from tensorly.tt_tensor import TTTensor

from ...core.backend import Array, Tensor, quiet_host, to_backend
from ...core.checks import Seed, as_generator, check_count, check_number
from ..boundary import check_dense
from ..operands.layout import piece_shape, storage_order
from ..operands.unfolding import Unfolding
from ..starts.grouping import splits
from .sketch import Sketch, sketch
from .train import Truncation, from_sketch, truncate

PATIENCE = 100.0
"""No refinement follows, so the sketch must converge to well within the noise."""

FIRST_WIDTH = 8


@quiet_host()
def tt_svd(
    tensor: Tensor,
    rank: int | Sequence[int] | None = None,
    *,
    tol: float | None = None,
    random_state: Seed = None,
) -> TTTensor:
    """Decompose a dense tensor into a tensor train, by rank or by tolerance.

    The tensor is read only through thin matrix products: one if its ranks are within `rank`, and a
    few more in noise, where the result is as accurate as that of the exact TT-SVD.

    Parameters
    ----------
    tensor : tensor of order N >= 2
    rank : int or sequence of N + 1 ints, optional
        The most that each bond may have; a sequence starts and ends with 1, as in TensorLy. A bond
        comes out narrower where the shape, or an exactly lower rank, leaves nothing to hold.
    tol : float, optional
        The relative error allowed. If `rank` is given too, it caps the bonds and comes first.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    TTTensor

    Examples
    --------
    >>> from tt_jbss import datasets
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> tt_svd(tensor, 2).rank, tt_svd(tensor, tol=1e-10).rank
    ((1, 2, 2, 2, 1), (1, 3, 3, 3, 1))
    """
    tensor, rng = check_dense(tensor, min_order=2), as_generator(random_state)
    if rank is None and tol is None:
        raise TypeError("tt_svd needs a rank, or tol= for the relative error allowed.")
    ranks = _check_ranks(rank, tensor.ndim)
    unfolding = natural_unfolding(tensor)
    cap = ranks[unfolding.split - 1] if unfolding.order[0] == 0 else ranks[-unfolding.split]
    if tol is None:
        assert cap is not None
        found, budget = sketch(unfolding, cap, rng, patience=PATIENCE), None
    else:
        tol = check_number(tol, "tol", high=1.0)
        found = _sketch_within(unfolding, tol, cap, rng)
        budget = max(tol**2 * (found.energy + found.tail) - found.tail, 0.0)
    cores = truncate(from_sketch(found.in_order(unfolding.order)), Truncation(ranks, budget))
    cores[-1] = cores[-1] * unfolding.scale
    return TTTensor([to_backend(np.ascontiguousarray(core), tensor) for core in cores])


def natural_unfolding(tensor: Tensor, mask: Tensor | None = None) -> Unfolding:
    """The squarest unfolding that keeps neighbours together: backwards for Fortran order."""
    order = tuple(range(tensor.ndim))
    stored = [n for n in storage_order(tensor) if tensor.shape[n] > 1]
    if len(stored) > 1 and stored == sorted(stored, reverse=True):
        order = order[::-1]
    return Unfolding(tensor, order, splits([piece_shape(tensor)[n] for n in order])[0], mask=mask)


def sketch_spectra(found: Sketch, unfolding: Unfolding) -> list[Array]:
    """The singular values at each bond of the sketch of a `natural_unfolding`."""
    rule = Truncation([2 * len(found.values)] * (len(found.shape) - 1))
    truncate(from_sketch(found.in_order(unfolding.order)), rule)
    return [values * unfolding.scale for values in rule.spectra]


def _sketch_within(
    unfolding: Unfolding, tol: float, cap: int | None, rng: np.random.Generator
) -> Sketch:
    """Widen the sketch until what it leaves out is within one bond's share of the error."""
    width, widest = FIRST_WIDTH, cap or min(unfolding.sides)
    while True:
        found = sketch(unfolding, min(width, widest), rng)
        share = tol**2 * (found.energy + found.tail) / (len(unfolding.shape) - 1)
        if width >= widest or found.tail <= share:
            return found
        width *= 3


def _check_ranks(rank: int | Sequence[int] | None, order: int) -> list[int | None]:
    """The cap on each of the inner bonds."""
    if not isinstance(rank, (list, tuple, np.ndarray)):
        return [None if rank is None else check_count(rank, "rank")] * (order - 1)
    ranks = [check_count(r, "each rank") for r in rank]
    if len(ranks) != order + 1 or ranks[0] != 1 or ranks[-1] != 1:
        raise ValueError(
            f"rank is {ranks}. For a tensor of order {order}, pass one int, or {order + 1} that "
            "start and end with 1."
        )
    return [*ranks[1:-1]]
