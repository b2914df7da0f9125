"""Checks on recordings as users pass them."""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, to_backend, to_host
from ...core.checks import as_tensor, check_count
from .mne_data import is_mne, read_mne

MAX_CHANNELS = 16_384
SAMPLES_PER_CHANNEL = 5
MIN_SAMPLES = 64


class Recordings(NamedTuple):
    """Arrays or MNE objects, as tensors. The lists have one entry per dataset."""

    arrays: list[Tensor]
    """(channels, samples), with every sample."""
    paired: list[Array | slice]
    """The samples that line up across the datasets."""
    usable: Array | None = None
    """Which of the paired samples lie outside bad segments."""
    channel_names: list[list[str]] | None = None
    sample_rate: float | None = None

    def aligned(self) -> list[Tensor]:
        return [
            x if isinstance(samples, slice) else x[:, samples]
            for x, samples in zip(self.arrays, self.paired, strict=True)
        ]


def read(recordings: Any, names: list[list[str]] | None = None, *, least: int = 2) -> Recordings:
    """Check `recordings`. MNE objects give the channels in `names`, or else all good ones."""
    if not (isinstance(recordings, (list, tuple)) and any(map(is_mne, recordings))):
        arrays = as_datasets(recordings, least=least)
        return Recordings(arrays, [slice(None)] * len(arrays))
    _check_enough(len(recordings), "recordings", least)
    data = read_mne(recordings, names)
    arrays = [to_backend(x) for x in data.arrays]
    return Recordings(arrays, data.paired, data.usable, data.channel_names, data.sample_rate)


def as_datasets(recordings: Any, *, name: str = "recordings", least: int = 2) -> list[Tensor]:
    """A list of at least `least` (channels, samples) tensors of one length."""
    if backend.owner(recordings) is not None:
        if as_tensor(recordings, name).ndim != 3:
            raise ValueError(
                f"{name} is one array of shape {tuple(recordings.shape)}. Pass a list with a "
                "(channels, samples) array for each dataset, or one (datasets, channels, samples)."
            )
    elif not isinstance(recordings, (list, tuple)):
        raise TypeError(
            f"{name} is a {type(recordings).__name__}. "
            "Pass a list with a (channels, samples) array for each dataset."
        )
    arrays = [as_tensor(x, f"dataset {m}") for m, x in enumerate(recordings)]
    _check_enough(len(arrays), name, least)
    for m, x in enumerate(arrays):
        if x.ndim != 2 or 0 in x.shape:
            raise ValueError(
                f"dataset {m} has shape {tuple(x.shape)}. Pass a (channels, samples) array."
            )
    lengths = [x.shape[1] for x in arrays]
    for m, length in enumerate(lengths):
        if length != lengths[0]:
            for k in (0, m):
                _check_orientation(arrays[k], k)
            raise ValueError(
                f"The lengths are unequal: dataset {m} has {length} samples and dataset 0 has "
                f"{lengths[0]}. Align them in time and trim all to {min(lengths)} samples."
            )
    return arrays


def as_indices(values: Any, count: int, name: str) -> list[int]:
    """One index or several, each below `count`."""
    listed = sorted(values) if isinstance(values, Set) else np.ravel(values).tolist()
    indices = [check_count(v, f"each index in {name}", minimum=0) for v in listed]
    if max(indices, default=0) >= count:
        raise ValueError(f"{name} holds {max(indices)}. Pass indices from 0 to {count - 1}.")
    return indices


def check_shapes(arrays: Sequence[Tensor], n_samples: int) -> None:
    """Refuse datasets that are transposed, too short or too wide to fit a model to."""
    for m, x in enumerate(arrays):
        _check_orientation(x, m)
        needed = max(SAMPLES_PER_CHANNEL * x.shape[0], MIN_SAMPLES)
        if n_samples < needed:
            raise ValueError(
                f"dataset {m} has too few samples: {n_samples} for {x.shape[0]} channels. "
                f"Pass at least {needed}, or fewer channels."
            )
    widest = max(x.shape[0] for x in arrays)
    if len(arrays) * widest > MAX_CHANNELS:
        raise ValueError(
            f"{len(arrays)} datasets of up to {widest} channels are above the limit of "
            f"{MAX_CHANNELS} channels in all. Reduce each to its leading principal components."
        )


def check_samples(arrays: Sequence[Tensor], runs: Any = None) -> None:
    """Name the first NaN or infinity, if there is one in the (start, stop) `runs` of samples."""
    for m, x in enumerate(arrays):
        step = max(2**20 // x.shape[0], 1)
        for start, stop in [(0, x.shape[1])] if runs is None else runs:
            for t in range(start, stop, step):
                piece = to_host(x[:, t : min(t + step, stop)]).T
                for sample, channel in np.argwhere(~np.isfinite(piece))[:1]:
                    value = "NaN" if np.isnan(piece[sample, channel]) else "infinity"
                    raise ValueError(
                        f"dataset {m} has {value} in channel {channel} at sample {t + sample}. "
                        "Interpolate it, drop the channel, or cut that stretch from all datasets."
                    )


def _check_enough(n_datasets: int, name: str, least: int) -> None:
    if n_datasets < least:
        raise ValueError(
            f"{name} holds {'one dataset' if n_datasets else 'no dataset'}. Pass at least {least}; "
            "copies of a single recording at different lags count as several."
        )


def _check_orientation(x: Tensor, m: int) -> None:
    if x.shape[0] > x.shape[1]:
        raise ValueError(
            f"dataset {m} has {x.shape[0]} channels but only {x.shape[1]} samples, so it looks "
            "transposed. Signals are (channels, samples): pass its transpose, x.T."
        )
