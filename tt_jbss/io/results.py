"""What the results for a recording are called: its stem, then one of these endings."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .output import ANY_NUMBER, as_pattern

SOURCES: tuple[str, ...] = (".sources.wav", ".sources.npy", ".sources.mat", ".sources.csv")
SOURCES += (f".source-{ANY_NUMBER}.wav",)
CLEANED: tuple[str, ...] = (".cleaned.wav", ".cleaned.npy", ".cleaned.npz", ".cleaned.mat")
CLEANED += (".cleaned.csv", ".cleaned-raw.fif", ".cleaned-epo.fif", ".cleaned-ave.fif")
CLEANED += (f".cleaned-raw-{ANY_NUMBER}.fif", f".cleaned-epo-{ANY_NUMBER}.fif")  # parts above 2 GB


def result_names(stems: Iterable[str], endings: Sequence[str]) -> list[str]:
    """Every name that results with these `endings` may take, for `staging`."""
    return [stem + ending for stem in stems for ending in endings]


def stray_results(folder: Path, stems: Sequence[str]) -> list[str]:
    """The files in `folder` that are named like results, but not for any of the `stems`."""
    endings = as_pattern(SOURCES + CLEANED)
    matches = (re.fullmatch(f"(.+)(?:{endings})", path.name) for path in sorted(folder.iterdir()))
    return [match[0] for match in matches if match and match[1] not in stems]
