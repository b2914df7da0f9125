"""What MNE does not pass on from an EDF or BDF file, through edfio: rates, units and gaps."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.backend import Array
from ..files import parsing, require

LONGEST_HEADER = 256 * 10_000
"""In bytes: 256 for the file, and for each of up to 9,999 signals."""
PREFIXES = {"": 1.0, "m": 1e-3, "milli": 1e-3, "n": 1e-9, "nano": 1e-9}
PREFIXES |= dict.fromkeys(["u", "µ", "micro", "âµ", "î¼", "\x83ê"], 1e-6)
"""In lower case. The last three are µ in UTF-8 and Shift JIS, since a header is read as Latin-1."""


class Header(NamedTuple):
    duration: float
    """Of a record, in seconds."""
    rates: list[float]
    """Of each signal, in hertz."""
    units: list[str]
    onsets: Array
    """In seconds from the stated start: of each record if there may be gaps, else the first's."""


def read_header(path: Path) -> Header:
    edfio = require("edfio", f"Reading {path}")
    with parsing(path, path.suffix[1:].upper()):
        edf = _read(edfio, path, LONGEST_HEADER)
        if edf.reserved.startswith(("EDF+D", "BDF+D")):
            onsets = _record_onsets(_read(edfio, path, path.stat().st_size))
        else:
            onsets = _record_onsets(edf)[:1]
    rates = [signal.sampling_frequency for signal in edf.signals]
    units = [signal.physical_dimension.strip() for signal in edf.signals]
    return Header(edf.data_record_duration, rates, units, onsets)


def in_volts(unit: str) -> float | None:
    """The size of a unit such as "uv", "nV" or "microV". None if it is no voltage."""
    prefix, replaced = re.subn(r" ?v(ol(ts?)?)?$", "", unit.lower())
    if not replaced:
        return None
    return PREFIXES.get(prefix)


def missed_scales(raw: Any, header: Header) -> dict[str, float]:
    """By channel, the factor to volts that MNE left out: it knows few spellings of a unit."""
    applied = raw._raw_extras[0]["units"]
    channels = zip(raw.ch_names, raw.get_channel_types(), header.units, applied, strict=True)
    scales = {}
    for name, kind, unit, gain in channels:
        size = in_volts(unit)
        if kind != "stim" and size not in (None, gain):
            scales[name] = size / gain
    return scales


def _read(edfio: Any, path: Path, n_bytes: int) -> Any:
    """The start of the file, as edfio reads it. It would load all of a BDF, and warn of a part."""
    read = {".edf": edfio.read_edf, ".bdf": edfio.read_bdf}[path.suffix.lower()]
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        content = file.read(n_bytes).replace(b"\0", b" ")  # some devices pad fields with nulls
        return read(content, header_encoding="latin1")


def _record_onsets(edf: Any) -> Array:
    """When each record starts. edfio has no public name for the signal that says so."""
    clock = next(iter(edf._annotation_signals), None)
    if clock is None or edf.num_data_records == 0:
        return np.zeros(1)
    records = clock.digital.reshape(edf.num_data_records, -1)
    return np.array([float(row.tobytes().partition(b"\x14")[0].strip() or 0) for row in records])
