"""Which reader takes which file. soundfile and MNE keep the lists of what they read."""

from pathlib import Path

from .arrays.recording import read_array
from .arrays.variables import ARRAY_SUFFIXES
from .audio import AUDIO_SUFFIXES, read_audio
from .eeg.reading import read_eeg
from .files import check_file
from .recording import ReadOptions, Recording
from .tables.reading import read_signal_table

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
LOOSE_SUFFIXES = (".txt", ".dat", ".asc")
"""Mostly tables, but some devices that MNE knows use them too."""


def read_recording(path: str | Path, options: ReadOptions | None = None) -> Recording:
    """Read the dataset in a file. The end of its name tells its format."""
    path, options = Path(path), options or ReadOptions()
    suffix = path.suffix.lower()
    if path.is_dir() and suffix not in ("", *ARRAY_SUFFIXES, *TABLE_SUFFIXES, *LOOSE_SUFFIXES):
        return read_eeg(path, options)  # CTF and EGI keep a recording in a folder
    check_file(path)
    if suffix in ARRAY_SUFFIXES:
        return read_array(path, options)
    if suffix in TABLE_SUFFIXES:
        return read_signal_table(path, options)
    if suffix in LOOSE_SUFFIXES:
        return _read_table_or_eeg(path, options)
    if suffix in AUDIO_SUFFIXES:
        return read_audio(path, options)
    return read_eeg(path, options)


def _read_table_or_eeg(path: Path, options: ReadOptions) -> Recording:
    try:
        return read_signal_table(path, options)
    except ValueError as as_table:
        try:
            return read_eeg(path, options)
        except (ValueError, ImportError) as as_eeg:
            if isinstance(as_table.__cause__, UnicodeError):  # no text, so perhaps a device's file
                raise ValueError(f"{as_table} If it is EEG: {as_eeg}") from as_eeg
            raise as_table from None
