"""From what the user passed to an operand: checks, and the choice of how to read it."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from tensorly.tt_tensor import TTTensor

from ..core import backend
from ..core.backend import Array, Tensor, check_readable, to_host
from ..core.checks import as_tensor, check_finite, check_memory, check_number
from ..core.chunks import CHUNK
from ..core.errors import InputTypeError, refusal
from .masks import check_mask, unwrap
from .operands.base import Operand
from .operands.dense import Dense
from .operands.layout import chunk_shape, coarsen, storage_order
from .operands.masked import Masked
from .operands.train import Train
from .solvers import updates
from .solvers.updates import PLAIN, Objective
from .starts.algebraic import needed_rank
from .starts.grouping import chain_groups, choose_unfolding, splits

LOG_RIDGE = 100
"""A ridge of e to this power leaves a model of zeros. A far larger one would overflow."""


def check_input(tensor: Any, mask: Any = None, *, min_order: int = 3) -> tuple[Any, Tensor | None]:
    """A dense tensor or a TTTensor, and its mask. No entry of the tensor is read."""
    if not isinstance(tensor, TTTensor):
        tensor, masks = unwrap(tensor, mask)
        tensor = check_dense(tensor, min_order=min_order)
        checked = [check_mask(mask, tensor) for mask in masks]
        if len(checked) == 2:
            return tensor, check_mask(checked[0] * checked[1], tensor)
        return tensor, checked[0] if checked else None
    if mask is not None:
        raise refusal("mask", "is given, but a TTTensor has no missing entries. Drop it.")
    check_shape(tuple(tensor.shape), min_order)
    return tensor, None


def as_operand(tensor: Any, mask: Tensor | None, rank: int | None = None) -> Operand:
    """The operand for a fit at `rank`. Without one, it keeps the user's neighbours together."""
    shape = tuple(tensor.shape)
    if rank is not None:
        size = _bytes_needed(shape, rank, masked=mask is not None)
        check_memory(size, f"Fitting at rank {rank}", "Ask for a lower rank.")
    if isinstance(tensor, TTTensor):
        train = Train(host_cores(tensor))
        train.like = tensor[0]
        train.resolution = float(np.finfo(backend.float_dtype(train.like)).eps)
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
        split = splits(tuple(chunk[n] for n in order))[0]
    return Dense(tensor, order, split) if mask is None else Masked(tensor, order, split, mask=mask)


def _bytes_needed(shape: tuple[int, ...], rank: int, *, masked: bool) -> int:
    """Roughly, for the factors and some 16 normal matrices a mode, in double precision."""
    numbers = rank * (sum(shape) + 16 * rank * len(shape))
    if masked:  # each pair of components meets the longer side of an unfolding, and each row
        n = splits(shape)[0]
        numbers += rank**2 * (max(math.prod(shape[:n]), math.prod(shape[n:])) + 4 * sum(shape))
    return 8 * numbers


def as_objective(operand: Operand, non_negative: Any, fixed_modes: Any, l2_reg: float) -> Objective:
    """The arguments of `tt_cpd` that change the model, in the operand's order and units."""
    if non_negative is False and fixed_modes is None and l2_reg == 0:
        return PLAIN
    order = len(operand.shape)
    if isinstance(non_negative, (bool, np.bool)):
        non_negative = range(order * bool(non_negative))
    rules = dict.fromkeys(_check_modes(non_negative, "non_negative", order), updates.non_negative)
    if rules and operand.dtype.kind == "c":
        raise refusal("non_negative", "needs a real tensor. Pass abs(tensor), or drop it.")
    frozen = _check_modes(fixed_modes, "fixed_modes", order)
    if len(frozen) == order:
        raise refusal("fixed_modes", "leaves nothing to fit. Free at least one mode.")
    rules |= dict.fromkeys(frozen, updates.fixed)
    # The free factors share the scale that the tensor was divided by.
    log_unit = operand.log_scale * (2 / (order - len(frozen)) - 2)
    ridge = check_number(l2_reg, "l2_reg") and math.exp(min(math.log(l2_reg) + log_unit, LOG_RIDGE))
    chosen = tuple(rules.get(mode, updates.least_squares) for mode in operand.order)
    return Objective(chosen if rules else (), ridge)


def _check_modes(modes: Any, name: str, order: int) -> set[int]:
    """Modes, with negative ones counted from the end."""
    found: list[Any] = (
        [] if modes is None else list(modes) if isinstance(modes, Iterable) else [None]
    )
    for mode in found:
        if (
            isinstance(mode, bool)
            or not isinstance(mode, Integral)
            or not -order <= int(mode) < order
        ):
            raise refusal(name, f"is {modes!r}. Pass a list of modes from 0 to {order - 1}.")
    return {int(mode) % order for mode in found}


def host_array(x: Any, name: str) -> Array:
    """A small finite tensor of the active backend, on the host in double precision."""
    check_readable(x := backend.detach(as_tensor(x, name)), name)
    array = to_host(x)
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
