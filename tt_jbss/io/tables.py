"""CSV and other text tables, through pandas: a row per sample, a column per channel."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.backend import Array
from .channels import MARKER, TIME, choose_channels, column_names, role_by_name, role_by_values
from .files import check_size, require
from .recording import ReadOptions, Recording
from .table_layout import Layout, find_layout

DATE_OR_CLOCK = r"\d+[-/]\w+[-/]\d+|\d\d?\.\d\d?\.\d\d|\d+:\d\d|\d\d?,? \d{4}$|\d [A-Za-z]+ \d{4}"
FORMULA = re.compile(r"^(?=\s*[-=+@]|[\t\r])")
BYTES_PER_CHARACTER = 8
"""A bound on memory: a cell of two characters becomes a double, which is copied once."""


@dataclass(kw_only=True)
class TableRecording(Recording):
    frame: Any
    """A DataFrame of every column, indexed by line number."""
    time_columns: list[str]

    def dataset(self) -> Array:
        signals = self.frame[self.channels.names].iloc[: self.n_samples]
        return np.ascontiguousarray(signals.to_numpy(float).T)

    def write_sources(self, path: Path, sources: Array) -> None:
        clocks = self.frame[self.time_columns].iloc[: self.n_samples]
        _write(path, clocks.assign(**{f"source_{r}": row for r, row in enumerate(sources)}))

    def write_cleaned(self, path: Path, signals: Array) -> None:
        frame = self.frame.iloc[: self.n_samples].copy()
        frame[self.channels.names] = signals.T
        _write(path, frame)


def read_table(path: Path, options: ReadOptions) -> TableRecording:
    check_size(path, BYTES_PER_CHARACTER * path.stat().st_size)
    frame, layout = _parse(path, options)
    notes = [f"Lines skipped above the numbers: {layout.n_skipped}."] if layout.n_skipped else []
    filled = frame.notna().any(axis=1)
    if n_empty := int((~filled.loc[: filled[::-1].idxmax()]).sum()):
        notes.append(f"Empty lines skipped in the table: {n_empty}.")
    frame = frame[filled]
    if layout.header is None and frame.shape[1] > len(frame) and _all_numbers(frame):
        frame = frame.T.set_axis(range(len(frame)), axis=1)
        notes.append("It has more columns than rows, so each row is read as a channel.")
    frame.columns = names = _names(path, frame, layout)
    roles = [_role(frame[name]) for name in names]
    channels = choose_channels(path, names, options.columns, roles.__getitem__)
    clocks = [names[i] for i, role in enumerate(roles) if role == TIME and i not in channels.used]
    for name in channels.names:
        _check_numbers(path, frame[name], layout)
    if options.columns is None:
        for name in clocks:
            _check_clock(path, frame[name], layout)
    recording = TableRecording(
        path=path,
        channels=channels,
        n_samples=len(frame),
        sample_rate=options.sample_rate,
        notes=notes,
        frame=frame,
        time_columns=clocks,
    )
    recording.estimate_rate({name: _times(frame[name]) for name in clocks})
    return recording


def _pandas() -> Any:
    return require("pandas", "Reading a text table")


def _parse(path: Path, options: ReadOptions) -> tuple[Any, Layout]:
    pandas = _pandas()
    try:
        with path.open(encoding=options.encoding) as file:
            layout = find_layout(path, file, options)
            file.seek(0)
            for _ in range(layout.first_row):  # skiprows would heed a stray quote in a title
                file.readline()
            frame = pandas.read_csv(
                file,
                sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
                decimal=layout.decimal,
                header=None,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding} text. If it is a table, pass --encoding, "
            "such as cp1252 or utf-16."
        ) from error
    except csv.Error as error:
        raise ValueError(f"{path} cannot be read as a table: {error}.") from error
    except pandas.errors.ParserError as error:
        detail = str(error).rpartition("error: ")[2].strip()
        detail = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + layout.first_row), detail)
        raise ValueError(
            f"{path} is not a regular table ({detail}). Mend that line, or pass --skip-rows or "
            "--delimiter."
        ) from error
    frame.index += layout.first_row + 1
    return frame, layout


def _names(path: Path, frame: Any, layout: Layout) -> list[str]:
    """A name for each column. A delimiter that ends each line adds a column with neither."""
    header, width = layout.header or [], frame.shape[1]
    if header and (any(header[width:]) or frame.iloc[:, len(header) :].notna().any(axis=None)):
        raise ValueError(
            f"{path} has {len(header)} cells in its header and {width} in line {frame.index[0]}. "
            "Mend them, or pass --delimiter, or --skip-rows to start below the header."
        )
    return column_names((header + [""] * width)[:width])


def _is_numeric(column: Any) -> bool:
    return column.dtype.kind in "iuf"


def _all_numbers(frame: Any) -> bool:
    return all(dtype.kind in "iuf" for dtype in frame.dtypes) and frame.notna().all(axis=None)


def _role(column: Any) -> str | None:
    """Why a column is no signal. One that is partly numbers has no excuse, and is refused later."""
    if role := role_by_name(column.name):
        return role
    filled = column.dropna()
    if filled.empty:
        return "empty"
    if _is_numeric(column):
        sparse = len(filled) < len(column) / 2 and (filled % 1 == 0).all()
        return MARKER if sparse else role_by_values(filled.to_numpy())
    if _looks_like_date(filled).mean() > 0.5:
        return TIME
    return None if filled.astype(str).str.match(r"\W*\d").mean() > 0.1 else "text"


def _check_numbers(path: Path, column: Any, layout: Layout) -> None:
    numbers = column
    if not _is_numeric(column):
        text = column.astype(str)
        swapped = text.str.translate(str.maketrans(",.", ".,")) if layout.decimal == "," else text
        numbers = _pandas().to_numeric(swapped, errors="coerce")
    _refuse(path, column, ~np.isfinite(numbers.to_numpy(float)), "a number")


def _check_clock(path: Path, column: Any, layout: Layout) -> None:
    """A row without a time, such as a row of totals, is not a sample."""
    if column.isna().mean() > 0.5:  # some devices stamp only the first sample of each packet
        return
    if _is_numeric(column) or (dates := _looks_like_date(column)).mean() <= 0.5:
        _check_numbers(path, column, layout)
    else:
        _refuse(path, column, ~dates, "a time")


def _looks_like_date(column: Any) -> Array:
    return column.astype(str).str.contains(DATE_OR_CLOCK, na=False).to_numpy(bool)


def _times(column: Any) -> Array:
    """A time column as numbers: seconds for ISO dates, and NaN for other text."""
    if _is_numeric(column):
        return column.to_numpy()
    dates = _pandas().to_datetime(column, format="ISO8601", errors="coerce", utc=True)
    return (dates - dates.min()).dt.total_seconds().to_numpy()


def _refuse(path: Path, column: Any, wrong: Array, expected: str) -> None:
    if not wrong.any():
        return
    line = column.index[wrong.argmax()]
    value = "nothing (or NaN)" if column.isna()[line] else repr(str(column[line])[:40])
    remedy = "Mend or remove that line, or leave the column out with --columns."
    if re.fullmatch(r"[-+\d ]*\d,\d[\d ,]*|\d+ [-\d]+", str(column[line])):
        remedy = "If its commas mark decimals, pass --decimal , (and --delimiter, if need be)."
    raise ValueError(
        f"{path}, line {line}: column {column.name} has {value}, not {expected}. {remedy}"
    )


def _write(path: Path, frame: Any) -> None:
    """Write plain CSV, with an apostrophe before any text that a spreadsheet would run."""

    def as_text(cell: object) -> object:
        return FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    frame = frame.apply(lambda column: column if _is_numeric(column) else column.map(as_text))
    frame.rename(columns=as_text).to_csv(path, index=False)
