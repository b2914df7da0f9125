"""`tt_cpd_batch`: the paper's stages and ALS for many small tensors at once, on their device."""

import math
from collections.abc import Collection

import numpy as np

from ..core import backend
from ..core.backend import Tensor, compiled, matched, namespace, to_backend, to_host
from ..core.boundary import entry, not_differentiated
from ..core.checks import Seed, as_generator, as_tensor, check_count, check_number, warn
from ..core.chunks import chunk_size, first_not_finite
from ..core.errors import ConvergenceWarning, InputTypeError, refusal
from .constraints.base import Constraint
from .factors import Factors, random_factors
from .inputs import check_rank
from .operands.layout import splits
from .options import Tolerance, as_stop, signed_constraints
from .solvers.stopping import SETTLED, Stop
from .stack_fit import N_STARTS, fit_stack
from .stages.cores import N_PENCILS, draw_probes

STACK_NUMBERS = 2**23
"""The numbers that the tensors of one chunk and their largest intermediate results hold."""


@entry
def tt_cpd_batch(
    tensors: Tensor,
    rank: int,
    *,
    non_negative: bool | Collection[int] = False,
    l2_reg: float = 0.0,
    n_iter_max: int = 1000,
    tol: Tolerance = "auto",
    random_state: Seed = None,
) -> tuple[Tensor, list[Tensor]]:
    """CP decompositions of many tensors of one shape, far faster than one by one.

    Each tensor gets the three stages of `tt_cpd` and then ALS until it has settled. All of it runs
    on the input's device, in its precision, and can be compiled by ``jax.jit``. The result for a
    tensor does not depend on the others.

    Parameters
    ----------
    tensors : tensor of shape (B, I_1, ..., I_N), with N >= 3
        Real or complex. Under ``jax.jit`` their values cannot be checked, and a tensor that holds
        NaN gets a model of NaN.
    rank : int
    non_negative, l2_reg, n_iter_max, random_state
        As for `tt_cpd`.
    tol : float, "auto" or None
        Likewise. "auto" ends once a sweep gains less than 0.001% of the error.

    Returns
    -------
    weights : tensor of shape (B, R)
        Descending for each tensor.
    factors : list of tensors of shapes (B, I_n, R)
        With unit columns, but for components whose weight is zero.

    Examples
    --------
    >>> import numpy as np
    >>> from tt_jbss import datasets, tt_cpd_batch
    >>> tensors = np.stack([datasets.random_tensor((4, 5, 6), 2)[0] for _ in range(100)])
    >>> weights, factors = tt_cpd_batch(tensors, 2, random_state=0)
    >>> np.allclose(np.einsum("br,bir,bjr,bkr->bijk", weights, *factors), tensors)
    True
    """
    tensors, stop_gradient = not_differentiated(as_tensor(tensors, "tensors"), "tt_cpd_batch")
    _check(tensors)
    shape, dtype = tuple(tensors.shape[1:]), backend.float_dtype(tensors)
    rank, rng = check_rank(check_count(rank, "rank"), shape), as_generator(random_state)
    stop = as_stop(check_count(n_iter_max, "n_iter_max"), tol)
    if tol == "auto":
        stop = SETTLED._replace(max_sweeps=stop.max_sweeps)
    like = backend.astype(tensors[:1, 0, 0, 0], dtype)
    probes = matched(draw_probes(1, rank, rng), like)
    guesses = [matched(x, like) for x in random_factors(shape, rank, N_STARTS, dtype, rng)]

    weights, factors, is_unsettled = _fit_by_chunks(
        tensors,
        probes,
        guesses,
        constraints=tuple(signed_constraints(non_negative, len(shape), dtype)),
        l2_reg=check_number(l2_reg, "l2_reg"),
        stop=stop,
        length=max(1, chunk_size(tensors, STACK_NUMBERS) // _numbers_held(shape, rank)),
    )
    if not backend.is_traced(weights):
        _report(to_host(weights), to_host(is_unsettled) & bool(tol), stop)
    return stop_gradient((weights, factors))


@compiled
def _fit_by_chunks(
    tensors: Tensor,
    probes: Tensor,
    guesses: Factors,
    *,
    constraints: tuple[Constraint, ...],
    l2_reg: float,
    stop: Stop,
    length: int,
) -> tuple[Tensor, list[Tensor], Tensor]:
    """`fit_stack` on at most `length` tensors at a time. The last chunk is filled with repeats."""
    xp, count = namespace(tensors), len(tensors)
    n_chunks = math.ceil(count / length)
    indices = np.arange(n_chunks * math.ceil(count / n_chunks)) % count

    def fit(_: None, chosen: Tensor) -> tuple[None, tuple[Tensor, ...]]:
        chunk = backend.astype(tensors[chosen], backend.float_dtype(tensors))
        weights, factors, is_unsettled = fit_stack(
            chunk, probes, guesses, constraints, l2_reg, stop
        )
        return None, (weights, is_unsettled, *factors)

    _, parts = backend.scan(fit, None, to_backend(indices.reshape(n_chunks, -1), tensors))
    weights, is_unsettled, *factors = (xp.reshape(x, (-1, *x.shape[2:]))[:count] for x in parts)
    return weights, factors, is_unsettled


def _numbers_held(shape: tuple[int, ...], rank: int) -> int:
    """For one tensor: its copies, a partial product, and the pencils of its cores."""
    split = splits(shape)[0]
    longer_side = max(math.prod(shape[:split]), math.prod(shape[split:]))
    return 3 * math.prod(shape) + rank * longer_side + N_PENCILS * rank**2 * len(shape) * max(shape)


def _check(tensors: Tensor) -> None:
    shape = tuple(tensors.shape)
    if backend.is_lazy(tensors):
        problem = "is a Dask array. Compute it, or pass one block at a time."
        raise refusal("tensors", problem, InputTypeError)
    if len(shape) < 4 or not all(shape):
        remedy = "Stack one or more tensors of order 3 or more along a new first axis."
        raise refusal("tensors", f"has shape {shape}. {remedy}")
    if backend.is_traced(tensors):
        return
    backend.check_readable(tensors, "tensors")
    index = first_not_finite(tensors)
    if index is not None:
        problem = f"has NaN or infinity in tensor {index[0]}, at index {index[1:]}"
        raise refusal("tensors", f"{problem}. Fill it, or fit that one by tt_cpd with a mask.")


def _report(weights: np.ndarray, is_unsettled: np.ndarray, stop: Stop) -> None:
    overflowed = np.flatnonzero(~np.isfinite(weights).all(axis=1))
    if len(overflowed):
        problem = f"has a norm that overflows its precision, in tensor {overflowed[0]}"
        raise refusal("tensors", f"{problem}. Scale it down.")
    if is_unsettled.any():
        message = (
            f"ALS stopped at n_iter_max={stop.max_sweeps} for {is_unsettled.sum()} of the tensors, "
            f"first for tensor {is_unsettled.argmax()}. Raise $argument or tol, or lower the rank."
        )
        warn(ConvergenceWarning(message, argument="n_iter_max"))
