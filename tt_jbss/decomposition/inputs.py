"""From the tensor that the user passed to an operand: checks, and the choice of how to read it."""

import functools
import math
from typing import Any

import numpy as np
from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor
from tensorly.tucker_tensor import TuckerTensor

from ..core import backend
from ..core.backend import Array, Tensor, check_readable, to_host
from ..core.checks import as_tensor, check_finite, check_memory
from ..core.chunks import CHUNK
from ..core.errors import InputTypeError, refusal
from .factors import Modes, highest_rank
from .masks import check_mask, unwrap
from .operands.base import BatchedOperand, Operand
from .operands.custom import Custom
from .operands.kruskal import Kruskal
from .operands.layout import chunk_shape, coarsen, ends_first, splits, storage_order
from .operands.masked import Masked
from .operands.nonzeros import Coordinates
from .operands.reading import arranged, read, safe_scale
from .operands.sparse_half import GroupMask
from .operands.train import Train
from .operands.tucker import Tucker
from .sparse_inputs import as_coordinates, sparse_operand
from .stages.conversion import can_convert
from .stages.grouping import widest_bonds

FACTORIZED = (CPTensor, TTTensor, TuckerTensor)

SPARSE_COPIES = 12
"""A sparse fit holds about so many copies of its factors, with its spare components."""


def check_input(tensor: Any, mask: Any = None, *, min_order: int = 3) -> tuple[Any, Tensor | None]:
    """A dense or a factorized tensor, `Coordinates` or a checked `Operand`; and its mask.

    No entry of a dense tensor is read.
    """
    kind = type(tensor).__name__
    if not isinstance(tensor, np.ndarray):
        tensor = as_coordinates(tensor) or tensor
    if isinstance(tensor, (*FACTORIZED, Coordinates, Operand)):
        if mask is not None:
            problem = f"is given, but a {kind} has no missing entries"
            raise refusal("mask", f"{problem}. Drop it, or pass a dense tensor.")
        if isinstance(tensor, Operand) and not isinstance(tensor, BatchedOperand):
            tensor = Custom(tensor)
        check_shape(tuple(tensor.shape), min_order)
        return tensor, None
    tensor, masks = unwrap(tensor, mask)
    tensor = check_dense(tensor, min_order=min_order)
    checked = [check_mask(mask, tensor) for mask in masks]
    if len(checked) == 2:
        return tensor, check_mask(checked[0] * checked[1], tensor)
    return tensor, checked[0] if checked else None


def as_operand(
    tensor: Any, mask: Tensor | GroupMask | None, rank: int | None = None
) -> BatchedOperand:
    """The operand for a fit at `rank`. Without one, it keeps the user's neighbours together."""
    shape = tuple(tensor.shape)
    if rank is not None:
        size = _bytes_needed(shape, rank, masked=mask is not None)
        if isinstance(tensor, Coordinates):
            size *= SPARSE_COPIES
        check_memory(size, f"Fitting at rank {rank}", "Ask for a lower rank.")
    if isinstance(tensor, BatchedOperand):
        return tensor
    if isinstance(tensor, Coordinates):
        return _with_precision_of(tensor.like, sparse_operand(tensor, mask))
    if isinstance(tensor, CPTensor):
        order = tuple(range(len(shape))) if rank is None else ends_first(shape)
        weights, terms = host_array(tensor.weights, "weights"), _host_factors(tensor)
        kruskal = Kruskal(weights, [factor.T for factor in terms], order)
        return _with_precision_of(tensor.factors[0], kruskal)
    if isinstance(tensor, TuckerTensor):
        tucker = Tucker(host_array(tensor.core, "core"), _host_factors(tensor))
        return _with_precision_of(tensor.core, tucker)
    if isinstance(tensor, TTTensor):
        if rank is None or _holds(shape, rank) or math.prod(shape) > CHUNK:
            train = Train.normalized(host_cores(tensor))
            return _with_precision_of(tensor[0], train)
        # Too short to hold the rank between its ends. As one block, its modes can be reordered.
        tensor = backend.detach(tensor.to_tensor())

    order, split = _unfolding(shape, rank, storage_order(tensor), chunk_shape(tensor))
    entries = arranged(tensor, order)
    operand: BatchedOperand
    if mask is None:
        scale = safe_scale(entries, None, order)
        operand = read(entries, order, split, scale=scale)
    else:
        mask = arranged(mask, order)
        scale = safe_scale(entries, mask, order)
        operand = Masked(entries, order, split, scale=scale, mask=mask)
    operand.log_scale = math.log(scale)
    return _with_precision_of(tensor, operand)


def with_entries_if_small(tensor: Any) -> Any:
    """A small CP or Tucker tensor in dense form, since a rank is judged best by the residuals."""
    if isinstance(tensor, (CPTensor, TuckerTensor)) and math.prod(tensor.shape) <= CHUNK:
        return backend.detach(tensor.to_tensor())
    return tensor


def check_rank(rank: int, shape: tuple[int, ...]) -> int:
    """Refuse a rank that no tensor of this shape needs."""
    enough = highest_rank(shape)
    if rank > enough:
        problem = f"is {rank}, but no tensor of shape {shape} needs more than {enough} components"
        raise refusal("rank", f"{problem}. Pass a lower rank.")
    return rank


def host_array(x: Any, name: str) -> Array:
    """A small finite tensor of the active backend, on the host in double precision."""
    x = backend.detach(as_tensor(x, name))
    check_readable(x, name)
    array = to_host(x)
    check_finite(array, name)
    return array.astype(np.promote_types(array.dtype, np.float64), copy=False)


def host_cores(train: TTTensor) -> list[Array]:
    cores = [host_array(core, f"core {n}") for n, core in enumerate(train)]
    dtype = np.result_type(*{core.dtype for core in cores})
    return [core.astype(dtype, copy=False) for core in cores]


def check_dense(tensor: Any, *, min_order: int) -> Tensor:
    """A dense tensor of the active backend, less its gradient history."""
    if hasattr(tensor, "ndims") and isinstance(getattr(tensor, "data", None), np.ndarray):
        tensor = backend.to_backend(tensor.data)  # a dense tensor of pyttb
    if hasattr(tensor, "to_tensor"):
        problem = f"is a {type(tensor).__name__}, not a dense array. Pass tensor.to_tensor()."
        raise refusal("tensor", problem, InputTypeError)
    tensor = backend.detach(as_tensor(tensor, "tensor"))  # under jax.grad, that has its values
    check_readable(tensor, "tensor")
    check_shape(tuple(tensor.shape), min_order)
    return coarsen(tensor)


def check_shape(shape: tuple[int, ...], min_order: int) -> None:
    if len(shape) < min_order:
        advice = "For a matrix, use an SVD." if len(shape) == 2 else "Reshape it."
        raise refusal("tensor", f"has shape {shape}, but needs {min_order} modes or more. {advice}")
    if not all(size > 0 for size in shape):  # Dask gives NaN for sizes that it does not know
        raise refusal("tensor", f"has shape {shape}. Every mode needs a known size of at least 1.")


def _host_factors(tensor: CPTensor | TuckerTensor) -> list[Array]:
    factors = [host_array(factor, f"factor {n}") for n, factor in enumerate(tensor.factors)]
    return [factor.reshape(len(factor), -1) for factor in factors]  # TensorLy allows vectors


def _with_precision_of(like: Tensor, operand: BatchedOperand) -> BatchedOperand:
    operand.like = like
    operand.resolution = max(operand.resolution, float(np.finfo(backend.float_dtype(like)).eps))
    return operand


def _holds(sizes: tuple[int, ...], rank: int) -> bool:
    """Whether the paper's stages apply to a train with modes of these sizes."""
    return can_convert(sizes, widest_bonds(sizes, rank), rank)


@functools.lru_cache
def _unfolding(shape: Modes, rank: int | None, stored: Modes, chunk: Modes) -> tuple[Modes, int]:
    """An order of the modes, as they are `stored` if possible, and how many of them make the rows.

    It is the squarest unfolding of a `chunk`, whose sides are what travels, that holds the rank.
    """
    if rank is None:
        long = [mode for mode in stored if shape[mode] > 1]
        is_fortran = len(long) > 1 and long == sorted(long, reverse=True)
        order = tuple(sorted(stored, reverse=is_fortran))
        return order, splits(tuple(chunk[mode] for mode in order))[0]

    def merit(plan: tuple[Modes, int]) -> tuple[bool, bool]:
        order, split = plan
        halves = order[:split], order[split:]
        shows_rank = all(math.prod(shape[mode] for mode in half) >= rank for half in halves)
        sizes = tuple(shape[mode] for mode in ends_first(shape, halves))
        return shows_rank, _holds(sizes, rank)

    # A long mode between short ones leaves every unfolding too narrow, unless it is moved.
    longest = max(stored, key=shape.__getitem__)
    orders = stored, (longest, *(mode for mode in stored if mode != longest))
    plans = [(order, split) for order in orders for split in splits(tuple(chunk[n] for n in order))]
    return max(plans, key=merit)


def _bytes_needed(shape: tuple[int, ...], rank: int, *, masked: bool) -> int:
    """Roughly, for the factors and some 16 normal matrices a mode, in double precision."""
    numbers = rank * (sum(shape) + 16 * rank * len(shape))
    if masked:  # each pair of components meets the longer side of an unfolding, and each row
        n = splits(shape)[0]
        numbers += rank**2 * (max(math.prod(shape[:n]), math.prod(shape[n:])) + 4 * sum(shape))
    return 8 * numbers
