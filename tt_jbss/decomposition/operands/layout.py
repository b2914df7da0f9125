"""How a large tensor lies in memory, and the chunks in which it can be read."""

import math

from ...core.backend import Tensor, is_lazy, strides
from ...core.chunks import CHUNK

FEW_CHUNKS = 256
"""Dask schedules up to this many tasks in little time, however small they are."""


def storage_order(tensor: Tensor) -> tuple[int, ...]:
    """The modes from the slowest in memory to the fastest."""
    steps = strides(tensor) or [0] * tensor.ndim
    return tuple(sorted(range(tensor.ndim), key=lambda n: -abs(steps[n])))


def is_contiguous(tensor: Tensor) -> bool:
    """Whether any unfolding of `tensor` is a view of it."""
    shape, steps = tensor.shape, strides(tensor)
    return steps is None or all(
        size == 1 or steps[n] == math.prod(shape[n + 1 :]) for n, size in enumerate(shape)
    )


def chunk_shape(tensor: Tensor) -> tuple[int, ...]:
    """The shape of what one product sees: a chunk of a Dask array, or else the whole."""
    return tensor.chunksize if is_lazy(tensor) else tuple(tensor.shape)


def coarsen(tensor: Tensor) -> Tensor:
    """Join the chunks of a Dask array if they are so small that scheduling would take the time."""
    if (
        is_lazy(tensor)
        and tensor.npartitions > FEW_CHUNKS
        and math.prod(tensor.chunksize) < CHUNK // 4
    ):
        return tensor.rechunk("auto", block_size_limit=CHUNK * tensor.itemsize)
    return tensor
