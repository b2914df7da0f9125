"""One pass over data of any size: cut it in chunks, run a kernel beside each, reduce the results.

A chunk is read where it lies: in memory, on a device, on disk or on a Dask worker. Only what the
kernel returns travels.
"""

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import backend
from .backend import Tensor, is_lazy, namespace

Box: TypeAlias = tuple[slice, ...]

CHUNK = 2**21
"""The entries in a chunk that is converted, masked or subtracted from: 16 MB of doubles."""

ACCELERATED = 16
"""Chunks on an accelerator are so many times larger: there the calls take the time."""

LONGEST_SUM = 2**17
"""A GPU may add the samples of a chunk one by one. In single precision, 10⁶ squares lose 0.2%."""


def chunk_size(x: Tensor, entries: int) -> int:
    """The entries of a chunk beside `x`, given those that suit a CPU."""
    return entries * ACCELERATED if backend.on_accelerator(x) else entries


def chunk_length(x: Tensor, samples: int) -> int:
    """Likewise the samples of a chunk that is summed over."""
    return min(chunk_size(x, samples), max(samples, LONGEST_SUM))


def spans(length: int, step: int) -> list[slice]:
    """Consecutive slices of at most `step` that cover `length`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def boxes(tensor: Tensor, entries: int = CHUNK) -> list[Box]:
    """The chunks of a Dask array; for any other, runs of the `chunk_size` of `entries`."""
    shape = tensor.shape
    if is_lazy(tensor):
        edges = [itertools.pairwise([0, *itertools.accumulate(sizes)]) for sizes in tensor.chunks]
        return list(itertools.product(*([slice(a, b) for a, b in own if a < b] for own in edges)))
    entries = chunk_size(tensor, entries)
    steps = [max(1, entries // (math.prod(shape[n + 1 :]) or 1)) for n in range(len(shape))]
    return list(itertools.product(*map(spans, shape, steps)))


def map_chunks(kernel: Callable[..., Any], calls: Iterable[Sequence[Any]]) -> Iterator[Any]:
    """Yield ``kernel(*arguments)`` for each of `calls`.

    Arguments that are Dask arrays, or lists of them, reach the kernel as NumPy arrays on the
    worker that holds them.
    """
    deferred: list[Any] = []
    for arguments in calls:
        if deferred or is_lazy(backend.first_leaf(arguments)):
            deferred.append(sys.modules["dask"].delayed(kernel)(*map(_delayed, arguments)))
        else:
            yield kernel(*arguments)
    if deferred:
        yield from sys.modules["dask"].compute(*deferred)


def map_reduce(
    kernel: Callable[..., Sequence[Tensor]], calls: Iterable[Sequence[Any]], *, joined: int = 0
) -> list[Tensor]:
    """Add up the tuples that `map_chunks` yields, but concatenate their first `joined` parts."""
    results = map_chunks(kernel, calls)
    first = next(results)
    rows, totals = [first[:joined]], list(first[joined:])
    for result in results:
        rows.append(result[:joined])
        totals = [total + part for total, part in zip(totals, result[joined:], strict=True)]
    columns = zip(*rows, strict=True)
    return [p[0] if len(p) == 1 else namespace(p[0]).concat(p) for p in columns] + totals


def first_not_finite(tensor: Tensor, mask: Tensor | None = None) -> tuple[int, ...] | None:
    """The index of the first NaN or infinity, among the entries that `mask` keeps."""
    cuts = boxes(tensor)
    calls = ((tensor[box], None if mask is None else mask[box]) for box in cuts)
    for box, position in zip(cuts, map_chunks(_position, calls), strict=True):
        if position is not None:
            within = np.unravel_index(position, [span.stop - span.start for span in box])
            return tuple(span.start + int(i) for span, i in zip(box, within, strict=True))
    return None


def _position(chunk: Tensor, mask: Tensor | None) -> int | None:
    xp = namespace(chunk)
    fine = xp.isfinite(chunk) if mask is None else xp.isfinite(chunk) | (mask == 0)
    return None if bool(xp.all(fine)) else int(backend.to_host(fine).argmin())


def _delayed(x: Any) -> Any:
    """Dask arrays as their chunks. Passed whole, each would have its graph optimized on its own."""
    if isinstance(x, list):
        return [_delayed(item) for item in x]
    if not is_lazy(x):
        return x
    chunks = x.to_delayed(optimize_graph=False)
    join = sys.modules["dask"].delayed(np.block)
    return chunks.item() if chunks.size == 1 else join(chunks.tolist())
