"""The part of a pass that runs beside the data: on its device, or on a Dask worker.

Samples are chosen by *runs*: the ascending (start, stop) of each stretch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, compiled, namespace, to_host
from ...core.chunks import map_reduce


def true_runs(flags: Array) -> Array:
    """The runs in which `flags` is True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def length(runs: Array) -> int:
    return int((runs[:, 1] - runs[:, 0]).sum())


def locate(chosen: Array, runs: Array) -> Array:
    """Where `runs` lie in the arrays, if they are counted in the samples of the `chosen` runs."""
    runs = runs[runs[:, 1] > runs[:, 0]]
    if len(chosen) == 1:
        return runs + chosen[0, 0]
    ends = np.cumsum(chosen[:, 1] - chosen[:, 0])
    shifts, located = chosen[:, 1] - ends, []
    for start, stop in runs:
        first, last = np.searchsorted(ends, [start, stop - 1], side="right")
        part = chosen[first : last + 1].copy()
        part[0, 0], part[-1, 1] = start + shifts[first], stop + shifts[last]
        located.append(part)
    return np.concatenate(located) if located else np.empty((0, 2), int)


def narrowed(arrays: Sequence[Tensor], runs: Array, slack: int) -> tuple[Any, Array]:
    """Just the part of Dask arrays that one task needs, and `runs` within it.

    Gaps of up to `slack` samples stay in, since each cut adds to the task graph.
    """
    gaps = runs[:, 0] - np.append(0, runs[:-1, 1])
    opens = gaps > slack
    opens[0] = True
    spans = np.stack([runs[opens, 0], runs[np.roll(opens, -1), 1]], axis=1)
    return _cut(arrays, spans), runs - np.cumsum(gaps * opens)[:, None]


def read(arrays: Sequence[Tensor], runs: Array, offset: Any, projection: Any) -> Array:
    """The samples in `runs`, on the host."""
    with backend.double_precision(arrays):
        maps = _beside(offset, arrays), _beside(projection, arrays)
        return to_host(_prepare(_cut(arrays, runs), *maps))


def sweep(
    arrays: Sequence[Tensor], runs: Array, *args: Any, kernel: Any, piece: int, joined: int
) -> list[Array]:
    """Apply `kernel` to each piece of the samples in `runs`, and reduce its results."""
    n_samples = length(runs)

    def result(start: int) -> list[Array]:
        located = locate(runs, np.array([[start, min(start + piece, n_samples)]]))
        x = _prepare(_cut(arrays, located), offset, projection)
        return [to_host(part) for part in kernel(x, *rest)]

    with np.errstate(all="ignore"), backend.double_precision(arrays):  # NaN shows in the sums
        offset, projection, *rest = (_beside(x, arrays) for x in args)
        return map_reduce(result, zip(range(0, n_samples, piece)), joined=joined)


def _cut(arrays: Sequence[Tensor], runs: Array) -> Any:
    """The samples in `runs`: views if they are consecutive."""
    if len(runs) > 1 and backend.owner(arrays[0]) != "numpy":  # one gather, whatever the runs
        index = np.concatenate([np.arange(start, stop) for start, stop in runs])
        index = backend.to_backend(index, arrays[0])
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
def _prepare(pieces: Any, offset: Tensor | None, projection: Tensor | None) -> Tensor:
    if not isinstance(pieces, np.ndarray):
        xp, width = namespace(pieces[0]), max(x.shape[0] for x in pieces)
        dtype = np.complex128 if any(map(backend.is_complex, pieces)) else np.float64
        pieces = xp.stack([_pad(backend.astype(x, dtype), width) for x in pieces])
    if offset is not None:
        pieces = pieces - offset
    return pieces if projection is None else projection @ pieces


def _pad(x: Tensor, n_rows: int) -> Tensor:
    if x.shape[0] == n_rows:
        return x
    xp = namespace(x)
    return xp.concat([x, xp.broadcast_to(xp.zeros_like(x[:1]), (n_rows - x.shape[0], x.shape[1]))])


def _beside(x: Any, arrays: Sequence[Tensor]) -> Any:
    """A host array, or a named tuple of them, on the device of `arrays`, in its own precision."""
    if x is None or isinstance(arrays[0], np.ndarray):
        return x
    if isinstance(x, tuple):
        return type(x)(*(_beside(part, arrays) for part in x))
    return backend.to_backend(x, backend.astype(arrays[0][:1, :0].real, np.float64))
