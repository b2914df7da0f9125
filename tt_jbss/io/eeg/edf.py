"""What MNE does not pass on from an EDF or BDF file: each signal's rate, and each record's time."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.backend import Array

BLOCK = 256
"""The bytes of header for the file, and for each signal."""
ANNOTATIONS = ("EDF Annotations", "BDF Annotations")


class Header(NamedTuple):
    n_stated: int
    """The records that the header gives: -1 if the recorder never wrote their number."""
    n_records: int
    """The whole records in the file."""
    duration: float
    """Of a record, in seconds."""
    rates: list[float]
    """Of each signal, in hertz."""
    units: list[str]
    onsets: Array | None
    """In seconds from the stated start: of each record if there may be gaps, else the first's."""


def read_header(path: Path) -> Header:
    """The fields, as the EDF+ specification lays them out."""
    with path.open("rb") as file:
        top = file.read(BLOCK).decode("latin1")
        n_signals = int(_text(top[252:]))
        table = file.read(BLOCK * n_signals).decode("latin1")

        def column(start: int, width: int) -> list[str]:
            starts = range(start * n_signals, (start + width) * n_signals, width)
            return [_text(table[at : at + width]) for at in starts]

        labels, units, counts = column(0, 16), column(96, 8), [int(n) for n in column(216, 8)]
        offsets = (3 if top.startswith("\xff") else 2) * np.cumsum([0, *counts])
        n_records = int((path.stat().st_size - file.tell()) // offsets[-1])
        onsets = None
        if notes := [i for i, label in enumerate(labels) if label in ANNOTATIONS]:
            first, stamps = file.tell() + offsets[notes[0]], []
            for k in range(n_records if top[192:197] in ("EDF+D", "BDF+D") else min(n_records, 1)):
                file.seek(first + k * offsets[-1])
                stamps.append(re.match(rb"[-+]\d+\.?\d*", file.read(32)))
            onsets = np.array([float(s[0]) for s in stamps if s]) if all(stamps) else None
    signals = [i for i in range(n_signals) if i not in notes]
    duration = float(_text(top[244:252])) or 1.0
    rates, units = [counts[i] / duration for i in signals], [units[i] for i in signals]
    return Header(int(_text(top[236:244])), n_records, duration, rates, units, onsets)


def _text(field: str) -> str:
    return field.partition("\0")[0].strip()
