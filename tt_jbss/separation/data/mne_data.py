"""From MNE's Raw and Epochs objects to arrays, and back. MNE is never imported from here."""

import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.backend import Array, to_host
from ...core.checks import check_memory

Recording: TypeAlias = Any
"""An ``mne.io.Raw`` or an ``mne.Epochs``."""

DATA_TYPES = dict.fromkeys(["meg", "eeg", "csd", "seeg", "ecog", "dbs", "fnirs"], True)


class MNEData(NamedTuple):
    """Recordings as arrays, and how they line up. The lists have one entry per dataset."""

    arrays: list[Array]
    """(channels, samples): the good data channels with every sample, epochs end to end."""
    channel_names: list[list[str]]
    paired: list[Array | slice]
    """The samples of each array that line up across the datasets."""
    usable: Array
    """Over the paired samples: False where any dataset has a bad segment."""
    sample_rate: float


def is_mne(recording: object) -> bool:
    """Whether `recording` is an MNE Raw or Epochs object."""
    mne = sys.modules.get("mne")
    return mne is not None and isinstance(recording, (mne.io.BaseRaw, mne.BaseEpochs))


def read_mne(
    recordings: Sequence[Recording], channel_names: Sequence[Sequence[str]] | None = None
) -> MNEData:
    """Take the signals of `recordings`, which are all Raw or all Epochs.

    Each gives its good data channels, or exactly its entry of `channel_names`. Raw objects are
    paired by position, and epochs by the sample of their event.
    """
    _check_alike(recordings)
    wanted = [None] * len(recordings) if channel_names is None else channel_names
    picks = [
        _pick(r, names, m) for m, (r, names) in enumerate(zip(recordings, wanted, strict=True))
    ]
    for m, (recording, pick) in enumerate(zip(recordings, picks, strict=True)):
        n_bytes = 8 * len(pick) * _n_samples(recording)
        check_memory(n_bytes, f"The signals of dataset {m}", "Crop or resample the recording.")
    paired: list[Array | slice]
    if _is_epochs(recordings[0]):
        # Loading applies the rejection criteria, and so changes the events: it is done on a copy.
        recordings = [r if r.preload else _loaded_copy(r) for r in recordings]
        paired = list(_pair_epochs(recordings))
    else:
        _check_lengths(recordings)
        paired = [slice(None)] * len(recordings)
    bad = [_bad_samples(r)[samples] for r, samples in zip(recordings, paired, strict=True)]
    return MNEData(
        arrays=[_signals(r, pick) for r, pick in zip(recordings, picks, strict=True)],
        channel_names=[[r.ch_names[i] for i in p] for r, p in zip(recordings, picks, strict=True)],
        paired=paired,
        usable=~np.any(bad, axis=0),
        sample_rate=float(recordings[0].info["sfreq"]),
    )


def write_mne(recording: Recording, channel_names: Sequence[str], array: Any) -> Recording:
    """A copy of `recording` with the named channels replaced by the (channels, samples) `array`."""
    copy, signals = _loaded_copy(recording), to_host(array)
    pick = [copy.ch_names.index(name) for name in channel_names]
    if _is_epochs(copy):
        epochs = signals.reshape(len(pick), len(copy), -1).swapaxes(0, 1)
        copy.get_data(copy=False)[:, pick] = epochs
    else:
        copy[pick, :] = signals
    return copy


def _is_epochs(recording: Recording) -> bool:
    return isinstance(recording, sys.modules["mne"].BaseEpochs)


def _n_samples(recording: Recording) -> int:
    if _is_epochs(recording):
        return len(recording.events) * len(recording.times)
    return int(recording.n_times)


def _loaded_copy(recording: Recording) -> Recording:
    with sys.modules["mne"].use_log_level("warning"):
        return recording.copy().load_data()


def _signals(recording: Recording, pick: list[int]) -> Array:
    data = recording.get_data(picks=pick, verbose="warning")
    return data.swapaxes(0, 1).reshape(len(pick), -1) if _is_epochs(recording) else data


def _pick(recording: Recording, names: Sequence[str] | None, m: int) -> list[int]:
    if names is None:
        pick = sys.modules["mne"].pick_types(recording.info, ref_meg=False, **DATA_TYPES)
        if len(pick) == 0:
            raise ValueError(
                f"There is no good data channel in dataset {m}. Give its signals a type such as "
                "'eeg' with set_channel_types, or take them out of info['bads']."
            )
        return pick.tolist()
    for name in names:
        if name not in recording.ch_names:
            raise ValueError(
                f"The channel {name!r} is missing from dataset {m}. "
                "Pass the channels of the fit, with the datasets in the same order."
            )
        if name in recording.info["bads"]:
            raise ValueError(
                f"The channel {name!r} is needed, but it is marked bad in dataset {m}. "
                "Repair it with interpolate_bads, or fit without it."
            )
    return [recording.ch_names.index(name) for name in names]


def _check_alike(recordings: Sequence[Recording]) -> None:
    kinds = ["Epochs" if _is_epochs(r) else "Raw" if is_mne(r) else "an array" for r in recordings]
    for m, kind in enumerate(kinds):
        if kind != kinds[0]:
            raise TypeError(
                f"The recordings are of different kinds: dataset 0 is {kinds[0]} and dataset {m} "
                f"is {kind}. Pass all as Raw, all as Epochs or all as arrays."
            )
    rates = [recording.info["sfreq"] for recording in recordings]
    for m, rate in enumerate(rates):
        if not np.isclose(rate, rates[0], rtol=1e-6):  # FIF keeps the rate in single precision
            raise ValueError(
                f"The sample rates differ: dataset 0 has {rates[0]:g} Hz and dataset {m} has "
                f"{rate:g} Hz. Resample them to one rate."
            )


def _check_lengths(raws: Sequence[Recording]) -> None:
    for m, raw in enumerate(raws):
        if raw.n_times != raws[0].n_times:
            raise ValueError(
                f"The lengths differ: dataset 0 has {raws[0].n_times} samples and dataset {m} has "
                f"{raw.n_times}. Crop them to the stretch that was recorded together."
            )


def _pair_epochs(recordings: Sequence[Recording]) -> list[Array]:
    """For each dataset, the samples of the epochs that all datasets have, in order of onset."""
    window, half_step = recordings[0].times, 0.5 / recordings[0].info["sfreq"]
    for m, epochs in enumerate(recordings):
        if len(epochs.times) != len(window) or abs(epochs.times[0] - window[0]) > half_step:
            raise ValueError(
                f"The epochs of dataset 0 run from {window[0]:g} to {window[-1]:g} s, and those of "
                f"dataset {m} from {epochs.tmin:g} to {epochs.tmax:g} s. Crop them to one window."
            )
    onsets = [epochs.events[:, 0] for epochs in recordings]
    common = functools.reduce(np.intersect1d, onsets)
    if len(common) == 0:
        raise ValueError(
            "The datasets have no epoch in common. Epochs are paired by events[:, 0]: "
            "give those that belong together the same sample there."
        )
    rows = [np.intersect1d(own, common, return_indices=True)[1] for own in onsets]
    return [(row[:, None] * len(window) + np.arange(len(window))).ravel() for row in rows]


def _bad_samples(recording: Recording) -> Array:
    """Which samples lie under an annotation that starts with "bad", as MNE has it."""
    if _is_epochs(recording):
        start, stretches = recording.tmin, recording.get_annotations_per_epoch()
    else:
        notes = recording.annotations
        start = recording.first_time
        stretches = [zip(notes.onset, notes.duration, notes.description, strict=True)]
    bad = np.zeros(_n_samples(recording), bool)
    for stretch, annotations in zip(bad.reshape(len(stretches), -1), stretches, strict=True):
        for onset, duration, description in annotations:
            if description.lower().startswith("bad"):
                ends = (onset - start + np.array([0, duration])) * recording.info["sfreq"]
                stretch[slice(*np.rint(ends).clip(0).astype(int))] = True
    return bad
