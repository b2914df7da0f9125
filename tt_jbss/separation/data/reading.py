"""The part of a pass that runs beside the data: on its device, or on a Dask worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, compiled, namespace, to_host
from ...core.chunks import map_reduce, spans
from ...core.precision import summing_dtype
from .correction import Line, Notch, Trend
from .runs import indices, length, locate


@dataclass(frozen=True)
class Reader:
    """How to read some samples from the part of the arrays that holds them."""

    cuts: Array
    """Their runs in that part."""
    runs: Array
    """Their runs in the whole recordings."""
    offset: Array | None
    projection: Array | None
    trend: Trend | None
    notch: Notch | None

    def corrected(self, parts: Any, runs: Array) -> Tensor:
        """The (M, rows, samples) signals, from the `parts` of the arrays that these `runs` hold."""
        line = self.trend and self.trend.line(indices(runs))
        maps = (_beside(x, parts) for x in (self.offset, line, self.projection))
        x = _prepare(parts, *maps, dtype=summing_dtype(parts))
        if self.notch is None:
            return x
        return _beside(self.notch.apply(to_host(x), indices(runs)), parts)


def read_part(arrays: Any, reader: Reader) -> Array:
    """All the samples of `reader`, on the host."""
    parts = _cut(arrays, reader.cuts)
    parts = parts if isinstance(parts, np.ndarray) else [to_host(x) for x in parts]
    return reader.corrected(parts, reader.runs)


def reduce_part(
    arrays: Any,
    reader: Reader,
    kernel: Callable[..., Any],
    args: tuple,
    chunk: int,
    joined: int,
    precision: type[np.floating],
) -> list[Array]:
    """Apply `kernel` to each chunk of them, and reduce its results in at least this `precision`."""

    def result(samples: slice) -> list[Array]:
        span = np.array([[samples.start, samples.stop]])
        cuts = locate(reader.cuts, span)
        runs = cuts if reader.runs is reader.cuts else locate(reader.runs, span)
        x = reader.corrected(_cut(arrays, cuts), runs)
        parts = map(to_host, kernel(x, *rest))
        return [part.astype(np.result_type(part, precision), copy=False) for part in parts]

    with np.errstate(all="ignore"):  # NaN shows in the sums
        rest = [_beside(x, arrays) for x in args]
        return map_reduce(result, zip(spans(length(reader.runs), chunk)), joined=joined)


def narrowed(arrays: Sequence[Tensor], runs: Array, slack: int) -> tuple[Any, Array]:
    """Just the part of Dask arrays that one task needs, and `runs` within it.

    Gaps of up to `slack` samples stay in, since each cut adds to the task graph.
    """
    gaps = runs[:, 0] - np.append(0, runs[:-1, 1])
    opens = gaps > slack
    opens[0] = True
    spans = np.stack([runs[opens, 0], runs[np.roll(opens, -1), 1]], axis=1)
    return _cut(arrays, spans), runs - np.cumsum(gaps * opens)[:, None]


def _cut(arrays: Sequence[Tensor], runs: Array) -> Any:
    """The samples in `runs`: views if they are consecutive."""
    if len(runs) > 1 and backend.owner(arrays[0]) != "numpy":  # one gather, whatever the runs
        index = backend.to_backend(indices(runs), arrays[0])
        return [namespace(x).take(x, index, axis=1) for x in arrays]
    if len(runs) > 1 and isinstance(arrays, np.ndarray):
        return np.concatenate([arrays[..., a:b] for a, b in runs.tolist()], axis=2)
    if len(runs) > 1:
        return [np.concatenate([x[:, a:b] for a, b in runs.tolist()], axis=1) for x in arrays]
    start, stop = runs[0].tolist()
    if isinstance(arrays, np.ndarray):
        return arrays[:, :, start:stop]
    return [x[:, start:stop] for x in arrays]


@compiled
def _prepare(
    parts: Any, offset: Tensor | None, trend: Line | None, projection: Tensor | None, *, dtype: Any
) -> Tensor:
    """Datasets that are listed go one at a time, so that each stays in the cache."""
    if isinstance(parts, np.ndarray):
        return _corrected(parts, offset, trend, projection, slice(None))
    xp, width = namespace(parts[0]), max(x.shape[0] for x in parts)
    padded = (_pad(backend.astype(x, dtype), width) for x in parts)
    return xp.stack([_corrected(x, offset, trend, projection, m) for m, x in enumerate(padded)])


def _corrected(
    x: Tensor, offset: Tensor | None, trend: Line | None, projection: Tensor | None, m: int | slice
) -> Tensor:
    """Dataset `m`, or all. The `projection` may be one matrix for all."""
    if offset is not None:
        x = x - offset[m]
    if trend is not None:
        x = x - trend._replace(corners=trend.corners[m]).values()
    if projection is None:
        return x
    return projection[m if len(projection) > 1 else 0] @ x


def _pad(x: Tensor, n_rows: int) -> Tensor:
    if x.shape[0] == n_rows:
        return x
    xp = namespace(x)
    return xp.concat([x, xp.broadcast_to(xp.zeros_like(x[:1]), (n_rows - x.shape[0], x.shape[1]))])


def _beside(x: Any, arrays: Sequence[Tensor]) -> Any:
    """A host array, or a named tuple of them, on the device of `arrays` and as they are summed."""
    if x is None or isinstance(arrays[0], np.ndarray):
        return x
    if isinstance(x, tuple):
        return type(x)(*(_beside(part, arrays) for part in x))
    return backend.to_backend(x, backend.astype(arrays[0][:1, :0], summing_dtype(arrays)))
