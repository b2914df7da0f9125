"""Samples are chosen by *runs*: the ascending (start, stop) of each stretch."""

import numpy as np

from ...core.backend import Array


def true_runs(flags: Array) -> Array:
    """The runs in which `flags` is True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def length(runs: Array) -> int:
    return int((runs[:, 1] - runs[:, 0]).sum())


def indices(runs: Array) -> Array:
    """Every sample in `runs`."""
    lengths = runs[:, 1] - runs[:, 0]
    return np.arange(lengths.sum()) + np.repeat(runs[:, 1] - np.cumsum(lengths), lengths)


def locate(chosen: Array, runs: Array) -> Array:
    """Where `runs` lie in the arrays, if they are counted in the samples of the `chosen` runs."""
    if runs.tolist() == [[0, length(chosen)]]:
        return chosen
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
