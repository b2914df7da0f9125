"""From what the user passed to an operand: checks, and the choice of how to read it."""

import math
from typing import Any

import numpy as np
from tensorly.tt_tensor import TTTensor

from ..core import backend
from ..core.backend import Array, Tensor, to_host
from ..core.checks import as_tensor, check_finite, check_memory
from ..core.chunks import CHUNK
from ..core.errors import Complaint, InputError, InputTypeError
from .operands.base import Operand
from .operands.dense import Dense
from .operands.layout import chunk_shape, coarsen, storage_order
from .operands.masked import Masked
from .operands.train import Train
from .starts.algebraic import needed_rank
from .starts.grouping import chain_groups, choose_unfolding, splits


def refusal(argument: str, problem: str, kind: type[Complaint] = InputError) -> Complaint:
    """An error whose message begins with the name of `argument`."""
    return kind(f"$argument {problem}", argument=argument)


def check_input(tensor: Any, mask: Any = None, *, min_order: int = 3) -> tuple[Any, Tensor | None]:
    """A dense tensor or a TTTensor, and its mask. No entry of the tensor is read."""
    if not isinstance(tensor, TTTensor):
        tensor = check_dense(tensor, min_order=min_order)
        return tensor, None if mask is None else _check_mask(mask, tensor)
    if mask is not None:
        raise refusal("mask", "is given, but a TTTensor has no missing entries. Drop it.")
    _check_shape(tuple(tensor.shape), min_order)
    return tensor, None


def as_operand(tensor: Any, mask: Tensor | None, rank: int | None = None) -> Operand:
    """The operand for a fit at `rank`. Without one, it keeps the user's neighbours together."""
    shape = tuple(tensor.shape)
    if rank is not None:
        size = 128 * rank * (rank * len(shape) + sum(shape) // 16)
        check_memory(size, f"Fitting at rank {rank}", "Ask for a lower rank.")
    if isinstance(tensor, TTTensor):
        train = Train(host_cores(tensor))
        train.like, train.resolution = (
            tensor[0],
            float(np.finfo(backend.float_dtype(tensor[0])).eps),
        )
        if not rank or chain_groups(shape, needed_rank(train, rank)) or math.prod(shape) > CHUNK:
            return train
        # Too short to hold the rank between its ends. As one block, its modes can be reordered.
        tensor = backend.detach(tensor.to_tensor())
    stored, chunk = storage_order(tensor), chunk_shape(tensor)
    if rank is not None:
        order, split = choose_unfolding(shape, rank, stored, chunk)
    else:
        long = [n for n in stored if shape[n] > 1]
        backwards = len(long) > 1 and long == sorted(long, reverse=True)  # Fortran order
        order = tuple(sorted(stored, reverse=backwards))
        split = splits([chunk[n] for n in order])[0]
    return Dense(tensor, order, split) if mask is None else Masked(tensor, order, split, mask=mask)


def host_array(x: Any, name: str) -> Array:
    """A small finite tensor of the active backend, on the host in double precision."""
    array = to_host(as_tensor(x, name))
    check_finite(array, name)
    return array.astype(np.promote_types(array.dtype, np.float64), copy=False)


def host_cores(train: TTTensor) -> list[Array]:
    cores = [host_array(core, f"core {n}") for n, core in enumerate(train)]
    dtype = np.result_type(*{core.dtype for core in cores})
    return [core.astype(dtype, copy=False) for core in cores]


def check_dense(tensor: Any, *, min_order: int) -> Tensor:
    """A dense tensor of the active backend, less its gradient history."""
    if hasattr(tensor, "to_tensor"):
        problem = f"is a {type(tensor).__name__}, not a dense array. Pass tensor.to_tensor()."
        raise refusal("tensor", problem, InputTypeError)
    if backend.is_traced(tensor := as_tensor(tensor, "tensor")):
        problem = "is being traced by JAX. Call this outside jit, grad and vmap."
        raise refusal("tensor", problem, InputTypeError)
    _check_shape(tuple(tensor.shape), min_order)
    return coarsen(backend.detach(tensor))


def _check_shape(shape: tuple[int, ...], min_order: int) -> None:
    if len(shape) < min_order:
        advice = "For a matrix, use an SVD." if len(shape) == 2 else "Reshape it."
        raise refusal("tensor", f"has shape {shape}, but needs {min_order} modes or more. {advice}")
    if not all(size > 0 for size in shape):  # Dask gives NaN for sizes that it does not know
        raise refusal("tensor", f"has shape {shape}. Every mode needs a known size of at least 1.")


def _check_mask(mask: Any, tensor: Tensor) -> Tensor:
    """The mask as booleans of the tensor's shape."""
    mask = backend.detach(as_tensor(mask, "mask"))
    if backend.is_lazy(mask) and not backend.is_lazy(tensor):
        mask = to_host(mask)
    xp, shape = backend.namespace(mask), tuple(tensor.shape)
    if mask.ndim > len(shape) or any(
        n not in (1, size) for n, size in zip(mask.shape[::-1], shape[::-1], strict=False)
    ):
        raise refusal("mask", f"has shape {tuple(mask.shape)}. Give it the tensor's, {shape}.")
    if backend.dtype_of(mask).kind != "b":
        if not bool(xp.all((mask == 0) | (mask == 1))):
            raise refusal("mask", "must hold 1 or True where observed, and 0 elsewhere.")
        mask = mask != 0
    if not bool(xp.any(mask)):
        raise refusal("mask", "hides every entry. Use True for the entries that were observed.")
    return xp.broadcast_to(mask, shape)
