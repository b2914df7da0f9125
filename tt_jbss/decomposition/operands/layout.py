"""How a large tensor lies in memory, and the chunks in which it can be read."""

import math

import numpy as np

from ...core.backend import Tensor, is_lazy, strides
from ...core.chunks import CHUNK

FEW_CHUNKS = 256
"""Dask schedules up to this many tasks in little time, however small they are."""


def storage_order(tensor: Tensor) -> tuple[int, ...]:
    """The modes from the slowest in memory to the fastest."""
    steps = [-abs(step) for step in strides(tensor) or [0] * tensor.ndim]
    return tuple(sorted(range(tensor.ndim), key=steps.__getitem__))


def is_contiguous(tensor: Tensor) -> bool:
    """Whether any unfolding of `tensor` is a view of it."""
    if isinstance(tensor, np.ndarray):
        return tensor.flags.c_contiguous
    return tensor.is_contiguous() if hasattr(tensor, "is_contiguous") else True


def chunk_shape(tensor: Tensor) -> tuple[int, ...]:
    """The shape of what one product sees: a chunk of a Dask array, or else the whole."""
    return tensor.chunksize if is_lazy(tensor) else tuple(tensor.shape)


def coarsen(tensor: Tensor) -> Tensor:
    """Join the chunks of a Dask array if they are so small that scheduling would take the time."""
    has_many = is_lazy(tensor) and tensor.npartitions > FEW_CHUNKS
    if has_many and math.prod(tensor.chunksize) < CHUNK // 4:
        return tensor.rechunk("auto", block_size_limit=CHUNK * tensor.itemsize)
    return tensor
