"""EDF, BDF and FIF files, through MNE."""

import math
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.backend import Array
from ..separation.data.mne_data import DATA_TYPES, is_mne, read_mne, write_mne
from .channels import choose_channels, role_by_name
from .files import check_size, cut_short, parsing, require
from .recording import ReadOptions, Recording

TRUNCATION = re.compile("Number of records from the header does not match|Invalid tag with only")
"""MNE reads what is left of a truncated file, with one of these warnings."""


@dataclass(kw_only=True)
class MNERecording(Recording):
    content: Any
    """The loaded Raw or Epochs, with every channel."""
    n_epochs: int | None

    def dataset(self) -> Any:
        picked = self._trimmed().pick(self.channels.used, verbose="error")
        # JBSS takes good data channels only, but those that the user chose count whatever they are.
        picked.info["bads"] = []
        others = set(picked.ch_names) - set(_data_channels(picked))
        if others:
            picked.set_channel_types(dict.fromkeys(others, "eeg"), verbose="error")
        return picked

    def write_sources(self, path: Path, sources: Array) -> None:
        if self.n_epochs:  # only those that all files have
            sources = sources.reshape(len(sources), -1, len(self.content.times)).swapaxes(0, 1)
        np.save(path, sources)

    def write_cleaned(self, path: Path, signals: Array) -> None:
        cleaned = write_mne(self._trimmed(), self.channels.names, signals)
        cleaned.save(path, fmt="double", verbose="error")

    def _trimmed(self) -> Any:
        copy = self.content.copy()
        return copy if self.n_epochs else copy.crop(tmax=copy.times[self.n_samples - 1])


def read_eeg(path: Path, options: ReadOptions) -> MNERecording:
    mne = require("mne", f"Reading {path}")
    with mne.use_log_level("error"):
        content, notes = _open(mne, path)
        epoched = isinstance(content, mne.BaseEpochs)
        shape = (len(content.events), len(content.times)) if epoched else (int(content.n_times),)
        check_size(path, 8 * len(content.ch_names) * math.prod(shape))
        with parsing(path, _form(path)):
            content.load_data()
    names, data_channels = content.ch_names, _data_channels(content)

    def role(i: int) -> str | None:
        if names[i] in content.info["bads"]:
            return "marked bad"
        return (
            role_by_name(names[i])
            if names[i] in data_channels
            else mne.channel_type(content.info, i)
        )

    channels = choose_channels(path, names, options.columns, role)
    notes += [f"It has {shape[0]} epochs."] if epoched else _mark_padding(content, channels.used)
    return MNERecording(
        path=path,
        channels=channels,
        n_samples=math.prod(shape),
        sample_rate=content.info["sfreq"],
        notes=notes,
        content=content,
        n_epochs=shape[0] if epoched else None,
    )


def as_raw(signals: Array, sample_rate: float) -> Any:
    """Wrap (channels, samples) signals, so that they can be fitted beside Raw objects."""
    mne = require("mne", "Reading EEG")
    info = mne.create_info(len(signals), sample_rate, "eeg")
    return mne.io.RawArray(signals, info, verbose="error")


def as_array(dataset: Any) -> Array:
    """The (channels, samples) signals of an array or an MNE object."""
    return read_mne([dataset]).arrays[0] if is_mne(dataset) else dataset


def _form(path: Path) -> str:
    return "FIF" if path.suffix.lower() == ".gz" else path.suffix[1:].upper()


def _open(mne: Any, path: Path) -> tuple[Any, list[str]]:
    """Read the header alone. Give the Raw or Epochs, and what MNE said of it."""
    with warnings.catch_warnings(record=True) as caught, parsing(path, _form(path)):
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "This filename .* does not conform")
        if _form(path) == "FIF" and mne.what(path) == "epochs":
            content = mne.read_epochs(path, preload=False, verbose="warning")
        else:
            content = mne.io.read_raw(path, verbose="warning")
    remarks = [str(warning.message) for warning in caught if warning.category is RuntimeWarning]
    if any(map(TRUNCATION.match, remarks)):
        raise cut_short(path)
    return content, [f"MNE warns: {' '.join(remark.split())}" for remark in remarks]


def _data_channels(content: Any) -> list[str]:
    mne = require("mne", "Reading EEG")
    picks = mne.pick_types(content.info, ref_meg=False, exclude=(), **DATA_TYPES)
    return [content.ch_names[i] for i in picks]


def _mark_padding(raw: Any, picks: list[int]) -> list[str]:
    """EDF fills its last record with zeros. Mark them as a bad segment, and say so."""
    live = raw.get_data(picks).any(axis=0)
    if (n_zeros := int(live[::-1].argmax())) < 2:
        return []
    rate = raw.info["sfreq"]
    raw.annotations.append(
        raw.first_time + (len(live) - n_zeros) / rate, n_zeros / rate, "BAD_padding"
    )
    return [f"The last {n_zeros} samples are zero, and count as a bad segment."]
