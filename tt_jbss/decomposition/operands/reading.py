"""The choice of how to read an array: on the host, whole where it lies, or in chunks."""

import math
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Tensor, namespace, to_host
from ...core.chunks import CHUNK, boxes, map_chunks
from ...core.linalg import power_of_two_below
from ..factors import Modes
from .chunked import Chunked, cleaned, not_finite
from .dense import Dense
from .layout import is_contiguous


def read(
    tensor: Tensor,
    order: Modes,
    split: int,
    *,
    scale: float,
    mask: Tensor | None = None,
    precision: np.dtype | None = None,
) -> Chunked:
    """The operand for `tensor` times `mask` over `scale`. Their axes are the modes in `order`."""
    precision = backend.float_dtype(tensor) if precision is None else precision
    if backend.belongs_on_host(tensor):
        precision = np.promote_types(precision, np.float64)
    if backend.is_lazy(tensor):
        return Chunked(tensor, order, split, scale=scale, mask=mask, precision=precision)
    is_half = backend.own_resolution(tensor) > np.finfo(precision).eps
    is_typed = backend.dtype_of(tensor) == precision and not is_half
    if mask is None and is_typed and is_contiguous(tensor):
        return Dense(tensor, order, split, scale=scale)
    if math.prod(tensor.shape) > CHUNK:
        return Chunked(tensor, order, split, scale=scale, mask=mask, precision=precision)
    copy = cleaned(tensor, mask, precision).reshape(-1).reshape(tensor.shape)
    return Dense(copy, order, split, scale=scale)


def arranged(x: Tensor, order: Modes) -> Tensor:
    """`x` with its modes in `order`, and on the host if it is small."""
    is_one_chunk = backend.is_lazy(x) and math.prod(x.shape) <= CHUNK
    if is_one_chunk or backend.belongs_on_host(x):
        x = to_host(x)
    if order == tuple(range(x.ndim)):
        return x
    return namespace(x).permute_dims(x, order)


def safe_scale(tensor: Tensor, mask: Tensor | None, order: Modes) -> float:
    """A power of 2 that brings the entries to where their squares are safe; 1 if they are there.

    The whole tensor is read only if a fibre from its middle leaves that in doubt.
    """
    limit = float(np.finfo(backend.float_dtype(tensor)).max) ** 0.1
    box: tuple[Any, ...] = ()
    if not backend.belongs_on_host(tensor):
        box = (*(size // 2 for size in tensor.shape[:-1]), ...)
    sample = [None if x is None else to_host(x[box]) for x in (tensor, mask)]
    if 1 / limit < _chunk_largest(*sample) < limit:
        return 1.0
    calls = ((tensor[box], None if mask is None else mask[box]) for box in boxes(tensor))
    largest = float(np.max(list(map_chunks(_chunk_largest, calls))))
    if not math.isfinite(largest):
        raise not_finite(tensor, mask, order)
    if not largest or 1 / limit < largest < limit:
        return 1.0
    return power_of_two_below(largest)


def _chunk_largest(x: Tensor, mask: Tensor | None) -> float:
    return float(abs(cleaned(x, mask, backend.float_dtype(x), 0)).max())
