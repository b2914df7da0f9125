"""A recording that MNE reads: continuous, in epochs, or averaged."""

import math
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.backend import Array
from ...separation.data.mne_data import write_mne
from ..channels import choose_channels
from ..clocks import Clock, as_ticks
from ..files import check_size, cut_short, parsing, require
from ..recording import ReadOptions, Recording
from . import edf
from .opening import form_of, header_of, is_edf, is_fif, listening, open_content
from .roles import data_channels, roles

BREAK = re.compile("boundary|New Segment")
"""How EEGLAB and BrainVision mark a place where the recording was cut or paused."""
ELECTRODE = re.compile(r"^eeg[ ._-]?|\.+$|-(ref|le|avg|[am][12])$")
"""What labels add to the name of an electrode, as in "EEG Fp1-REF" and "Cz.."."""
STANDARD_NAMES = 0.8
"""The share of names that must be standard. A few of BioSemi's A1 to H32 are so by accident."""


@dataclass(kw_only=True)
class MNERecording(Recording):
    content: Any
    """The loaded Raw, Epochs or Evoked, with every channel."""
    picked: Any
    """The same with the chosen channels only, at their own rate."""
    conditions: list[Any]
    """All the Evoked in the file, if it holds those."""

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.content, _mne().io.BaseRaw)

    @property
    def bad_channels(self) -> list[str]:
        return [name for name in self.channels.names if name in self.content.info["bads"]]

    def all_signals(self) -> Array:
        return as_array(self.picked)

    def usable(self) -> Array | slice:
        notes = self.picked.annotations if self.is_continuous else None
        if not notes:
            return slice(None)
        usable = np.ones(self.length, bool)
        for note in notes:
            if note["description"].lower().startswith("bad"):
                ends = note["onset"] - self.picked.first_time + np.array([0, note["duration"]])
                usable[slice(*np.rint(ends * self.sample_rate).clip(0).astype(int))] = False
        return usable

    def dataset(self) -> Any:
        if self.n_samples == self.length:
            return self.picked
        raw = _mne().io.RawArray(self.signals(), self.picked.info, verbose="error")
        bad = np.ones(self.length, bool)
        bad[self.usable()] = False
        edges = np.flatnonzero(np.diff(bad[self.kept], prepend=False, append=False))
        starts, stops = edges.reshape(-1, 2).T / raw.info["sfreq"]
        raw.annotations.append(starts, stops - starts, ["BAD"] * len(starts))
        return raw

    def pairing(self, n_paired: int) -> dict[str, str]:
        if self.is_continuous or self.conditions:
            return {}
        return {"Paired": f"{n_paired // len(self.content.times)} common epochs"}

    def write_sources(self, folder: Path, stem: str, sources: Array) -> None:
        if isinstance(self.content, _mne().BaseEpochs):  # only those that all files have
            sources = sources.reshape(len(sources), -1, len(self.content.times)).swapaxes(0, 1)
        np.save(folder / f"{stem}.sources.npy", sources)

    def write_cleaned(self, folder: Path, stem: str, signals: Array) -> None:
        mne, names = _mne(), self.channels.names
        if self.sample_rate != self.content.info["sfreq"]:
            # MNE has brought every channel to the highest rate in the file. So it does the change.
            up, down = self.content.n_times, self.length
            change = mne.filter.resample(
                signals - self.all_signals(), up, down, npad=0, verbose=False
            )
            signals = self.content.get_data(self.channels.used) + change
        if self.conditions:
            cleaned = self.content.copy()
            cleaned.data[self.channels.used] = signals
            conditions = [cleaned if old is self.content else old for old in self.conditions]
            mne.write_evokeds(folder / f"{stem}.cleaned-ave.fif", conditions, verbose="error")
        else:
            path = folder / f"{stem}.cleaned-{'raw' if self.is_continuous else 'epo'}.fif"
            write_mne(self.content, names, signals).save(path, fmt="double", verbose="error")


def read_eeg(path: Path, options: ReadOptions) -> MNERecording:
    notes: list[str] = []
    source = header_of(path)
    with listening(path, notes) as mne:
        content = open_content(mne, source, options)
        conditions = content if isinstance(content, list) else []
        content = _condition(path, conditions, options) if conditions else content
        n_epochs = len(content.events) if isinstance(content, mne.BaseEpochs) else 0
        shape = (
            len(content.ch_names),
            n_epochs or 1,
            getattr(content, "n_times", 0) or len(content.times),
        )
        check_size(path, 8 * math.prod(map(int, shape)))
        with parsing(path, form_of(path)):
            header = edf.read_header(path) if is_edf(path) else None
        _check_whole(source, content, header, notes)
        if not conditions:
            with parsing(path, form_of(path)):
                content.load_data()
        found = roles(mne, content.info, header, typed=is_fif(path))
        channels = choose_channels(path, content.ch_names, options.columns, found.__getitem__)
        ticks = _close_gaps(mne, path, content, header, options) if header else None
        picked = _pick(mne, path, content, channels.used, header, options)
    recording = MNERecording(
        path=path,
        channels=channels,
        length=(n_epochs or 1) * len(picked.times),
        sample_rate=picked.info["sfreq"],
        notes=notes + [f"It has {n_epochs} epochs."] * bool(n_epochs),
        variable=content.comment if conditions else None,
        content=content,
        picked=picked,
        conditions=conditions,
    )
    if _place_electrodes(mne, picked):
        recording.notes.append("The electrodes are placed by their names in the 10-05 system.")
    if conditions:
        recording.notes.append(f"It is the average of the condition {content.comment}.")
    if recording.is_continuous:
        recording.clock = _clock(picked, header, ticks)
        _mark_padding(recording)
        _name_breaks(recording)
    if (n_bad := recording.length - len(np.arange(recording.length)[recording.usable()])) > 0:
        recording.notes.append(f"Samples in bad segments, which are not fitted: {n_bad:,}.")
    return recording


def as_raw(signals: Array, sample_rate: float) -> Any:
    """Wrap (channels, samples) signals, so that they can be fitted beside Raw objects."""
    info = _mne().create_info(len(signals), sample_rate, "eeg")
    return _mne().io.RawArray(signals, info, verbose="error")


def as_array(dataset: Any) -> Array:
    """The (channels, samples) signals of an array or an MNE object, with epochs end to end."""
    if isinstance(dataset, np.ndarray):
        return dataset
    signals = dataset[:][0] if isinstance(dataset, _mne().io.BaseRaw) else dataset.get_data()
    return np.hstack(signals) if signals.ndim == 3 else signals


def _mne() -> Any:
    return require("mne", "Reading EEG")


def _condition(path: Path, conditions: list[Any], options: ReadOptions) -> Any:
    names = [evoked.comment for evoked in conditions]
    wanted = options.variable or options.usual_variable
    if wanted in names:
        return conditions[names.index(wanted)]
    if len(names) == 1 and options.variable is None:
        return conditions[0]
    raise ValueError(
        f"{path} holds the conditions {', '.join(map(str, names))}. Choose one with --variable."
    )


def _check_whole(path: Path, content: Any, header: edf.Header | None, notes: list[str]) -> None:
    """MNE takes the length of these formats from the file's size, whatever the header says."""
    if header and not header.n_stated <= header.n_records > 0:
        raise cut_short(path)
    if header and header.n_stated != header.n_records:
        notes.append(f"Its header does not count its {header.n_records:,} records. All are read.")
    if path.suffix.lower() == ".vhdr":
        text = path.read_text("latin1")
        stated = re.search(r"(?m)^DataPoints=(\d+)", text)
        if content.n_times < (int(stated[1]) if stated else 1):
            raise cut_short(path)
        if (
            "DataFormat=BINARY" in text
            and Path(content.filenames[0]).stat().st_size % content.n_times
        ):
            raise cut_short(path)  # it ends within a sample


def _close_gaps(
    mne: Any, path: Path, raw: Any, header: edf.Header, options: ReadOptions
) -> Array | None:
    """The time of each record, if there are gaps. MNE closes those, so annotations must move."""
    if header.onsets is None or len(header.onsets) < 2:
        return None
    onsets, duration = header.onsets - header.onsets[0], raw.duration / header.n_records
    if not len(after := np.flatnonzero(np.diff(onsets) - duration > 0.5 / raw.info["sfreq"])):
        return None
    notes = mne.read_annotations(path, encoding=options.encoding)
    record = (np.searchsorted(onsets, notes.onset, "right") - 1).clip(0)
    notes.onset = record * duration + (notes.onset - onsets[record]).clip(max=duration)
    notes.append((after + 1) * duration, np.zeros(len(after)), ["EDGE boundary"] * len(after))
    raw.set_annotations(notes, emit_warning=False)
    return onsets


def _pick(
    mne: Any,
    path: Path,
    content: Any,
    used: list[int],
    header: edf.Header | None,
    options: ReadOptions,
) -> Any:
    names = [content.ch_names[i] for i in used]
    if header and max(header.rates[i] for i in used) < content.info["sfreq"] * (1 - 1e-9):
        chosen = {"include": names, "exclude_after_unique": True, "encoding": options.encoding}
        picked = mne.io.read_raw(path, preload=True, verbose="error", **chosen)
        picked.reorder_channels(names).set_annotations(content.annotations, verbose="error")
    else:
        picked = content.copy().pick(used, verbose="error")
    # JBSS takes good data channels only, but those that the user chose count whatever they are.
    picked.info["bads"] = []
    data = data_channels(mne, picked.info)
    if others := [name for i, name in enumerate(names) if i not in data]:
        picked.set_channel_types(dict.fromkeys(others, "eeg"), verbose="error")
    return picked


def _place_electrodes(mne: Any, picked: Any) -> bool:
    """Give standard positions, for scalp maps, to EEG that has none and has standard names."""
    channels = [picked.info["chs"][i] for i in mne.pick_types(picked.info, eeg=True)]
    if not channels or any(np.nan_to_num(channel["loc"][:3]).any() for channel in channels):
        return False
    with mne.use_log_level("error"):
        montage = mne.channels.make_standard_montage("standard_1005")
        montage.apply_trans(mne.channels.compute_native_head_t(montage))
    places = {name.lower(): xyz for name, xyz in montage.get_positions()["ch_pos"].items()}
    found = [places.get(ELECTRODE.sub("", channel["ch_name"].lower())) for channel in channels]
    if np.mean([xyz is not None for xyz in found]) < STANDARD_NAMES:
        return False
    for channel, xyz in zip(channels, found, strict=True):
        channel["loc"][:3] = np.nan if xyz is None else xyz
    return True


def _clock(raw: Any, header: edf.Header | None, onsets: Array | None) -> Clock:
    rate, date, ticks = raw.info["sfreq"], raw.info["meas_date"], None
    if onsets is not None:
        per_record = raw.n_times // len(onsets)
        ticks = as_ticks(np.diff((onsets[:, None] * rate + np.arange(per_record)).ravel()))
    start = None if date is None else date.timestamp() + raw.first_time
    if start is not None and header and header.onsets is not None:
        start += header.onsets[0]
    return Clock(ticks, start, 1 / rate, resolution=float(start is not None and start % 1 == 0))


def _mark_padding(recording: MNERecording) -> None:
    """EDF fills its last record with zeros. Mark them as a bad segment, and say so."""
    raw, live = recording.picked, np.asarray(recording.all_signals().any(axis=0))
    if (n_zeros := int(live[::-1].argmax())) > 1:
        rate = raw.info["sfreq"]
        start = raw.first_time + (len(live) - n_zeros) / rate
        raw.annotations.append(start, n_zeros / rate, "BAD_padding")
        recording.notes.append(f"The last {n_zeros} samples are zero, and count as a bad segment.")


def _name_breaks(recording: MNERecording) -> None:
    raw = recording.picked
    times = [n["onset"] - raw.first_time for n in raw.annotations if BREAK.match(n["description"])]
    if inside := [time for time in times if raw.times[1] < time < raw.times[-2]]:
        warnings.warn(
            f"{recording.path} was cut or paused at {inside[0]:.2f} s (discontinuities in all: "
            f"{len(inside)}). It lines up with the other files only if they have the same gaps.",
            stacklevel=1,
        )
