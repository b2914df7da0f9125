"""How a large tensor lies in memory, and the pieces in which it can be read."""

import itertools
import math
from typing import TypeAlias

from ...core.backend import Tensor, is_lazy, strides

Box: TypeAlias = tuple[slice, ...]

PIECE = 2**21
"""The entries in a piece that has to be converted, masked or subtracted from."""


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


def piece_shape(tensor: Tensor) -> tuple[int, ...]:
    """The shape of what one product sees: a chunk of a Dask array, or else the whole."""
    return tensor.chunksize if is_lazy(tensor) else tuple(tensor.shape)


def coarsen(tensor: Tensor) -> Tensor:
    """Join the chunks of a Dask array if they are so small that scheduling would take the time."""
    if is_lazy(tensor) and tensor.npartitions > 256 and math.prod(tensor.chunksize) < PIECE // 4:
        return tensor.rechunk("auto", block_size_limit=PIECE * tensor.itemsize)
    return tensor


def boxes(tensor: Tensor) -> list[Box]:
    """The chunks of a Dask array; for any other, runs of at most `PIECE` entries."""
    shape = tensor.shape
    if is_lazy(tensor):
        edges = [[0, *itertools.accumulate(sizes)] for sizes in tensor.chunks]
    else:
        steps = [max(1, PIECE // math.prod(shape[n + 1 :])) for n in range(len(shape))]
        edges = [[*range(0, size, step), size] for size, step in zip(shape, steps, strict=True)]
    spans = [[slice(a, b) for a, b in itertools.pairwise(cuts) if a < b] for cuts in edges]
    return list(itertools.product(*spans))
