"""Sparse tensors as other libraries hold them, recognized by their attributes and checked."""

import math
from typing import Any

import numpy as np

from ..core import backend
from ..core.backend import Tensor, to_backend, to_host
from ..core.checks import is_sparse
from ..core.errors import InputTypeError, refusal
from ..core.linalg import power_of_two_below
from .operands.nonzeros import Coordinates
from .operands.sparse import Sparse
from .operands.sparse_half import GroupMask, SparseHalf


def as_coordinates(tensor: Any) -> Coordinates | None:
    """The entries of a sparse tensor of SciPy, pydata, PyTorch or pyttb; None for all else."""
    if isinstance(tensor, Coordinates):
        return tensor
    like = None
    if hasattr(tensor, "subs") and hasattr(tensor, "vals"):  # pyttb
        indices, values = tensor.subs.reshape(-1, len(tensor.shape)).T, tensor.vals.ravel()
    elif hasattr(tensor, "asformat"):  # SciPy and pydata
        _check_fill_value(getattr(tensor, "fill_value", 0))
        listed = tensor.asformat("coo")
        indices, values = listed.coords, listed.data
    elif backend.owner(tensor) == "pytorch" and is_sparse(tensor):
        indices, like = _from_pytorch(tensor)
        values = to_host(like)
    else:
        return None
    if values.dtype.kind not in "biufc":
        raise refusal("tensor", f"holds {values.dtype} values. Pass numbers.", InputTypeError)
    if backend.owner(like) != backend.active():
        like = to_backend(np.zeros(0, backend.float_dtype(values)))
    indices = [x if x.dtype.kind == "i" else x.astype(np.int64) for x in indices]
    entries = Coordinates(indices, values, tuple(map(int, tensor.shape)), like)
    _check_indices(entries)
    return entries


def sparse_operand(entries: Coordinates, mask: GroupMask | None = None) -> Sparse:
    """The operand for the entries that a mask leaves, or all. Their largest is near 1."""
    values = entries.values
    extremes = [values.real.min(initial=0), values.real.max(initial=0)]
    if values.dtype.kind == "c":
        extremes += [values.imag.min(initial=0), values.imag.max(initial=0)]
    largest = float(abs(np.array(extremes, float)).max())
    if not math.isfinite(largest):
        index = tuple(int(x[np.isfinite(values).argmin()]) for x in entries.indices)
        raise refusal("tensor", f"has NaN or infinity at index {index}. Remove that entry.")
    scale = power_of_two_below(largest)
    operand = Sparse(entries, scale) if mask is None else SparseHalf(entries, scale, mask)
    operand.log_scale = math.log(scale)
    return operand


def _from_pytorch(tensor: Tensor) -> tuple[Any, Tensor]:
    """Its indices on the host, and its values where they lie."""
    if tensor.dense_dim():
        problem = "is sparse in some modes and dense in others. Pass tensor.to_dense().to_sparse()."
        raise refusal("tensor", problem, InputTypeError)
    listed = tensor.detach().to_sparse_coo()
    listed = backend.astype(listed, backend.float_dtype(listed)).coalesce()  # integers could wrap
    return to_host(listed.indices()), listed.values()


def _check_fill_value(value: Any) -> None:
    if value != 0:
        problem = f"is sparse with a fill value of {value}, but its other entries must be zeros"
        raise refusal("tensor", f"{problem}. Pass it dense, with a mask if those are missing.")


def _check_indices(entries: Coordinates) -> None:
    for mode, (indices, size) in enumerate(zip(entries.indices, entries.shape, strict=True)):
        for index in (indices.min(), indices.max()) if len(indices) else ():
            if not 0 <= index < size:
                problem = f"has the index {index} in mode {mode}, which runs from 0 to {size - 1}"
                raise refusal("tensor", f"{problem}. Correct it, or enlarge the shape.")
