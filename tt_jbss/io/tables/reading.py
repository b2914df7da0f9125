"""From a text table to a recording. pandas parses the cells."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..channels import TIME, choose_channels, column_names
from ..clocks import read_clock
from ..files import check_size
from ..recording import ReadOptions
from . import columns
from .layout import COMMENT, TableLayout, find_layout
from .recording import TableRecording

BYTES_PER_CHARACTER = 8
"""A bound on memory: a cell of two characters becomes a double, which is copied once."""


def read_table(path: Path, options: ReadOptions) -> TableRecording:
    check_size(path, BYTES_PER_CHARACTER * path.stat().st_size)
    frame, layout = _parse(path, options)
    notes = [f"Lines skipped above the numbers: {layout.n_skipped}."] if layout.n_skipped else []
    frame = _without_blanks_and_comments(frame, layout, notes)
    lines = frame.index.to_numpy()
    if transposed := layout.header is None and frame.shape[1] > len(frame) and _all_numbers(frame):
        frame = frame.T.set_axis(range(len(frame)), axis=1)
        notes.append("It has more columns than rows, so each row is read as a channel.")
    frame.columns = names = _names(path, frame, layout)
    roles = columns.roles(frame)
    channels = choose_channels(path, names, options.columns, roles, options.all_columns)
    clocks = {
        i: names[i] for i, role in enumerate(roles) if role == TIME and i not in channels.used
    }
    empty = frame[channels.names].isna().all(axis=1).to_numpy()
    if 0 < empty.sum() < len(frame) and (clocks or "text" in roles):  # events, or lost samples
        frame, lines = frame[~empty], lines[~empty]
        notes.append(f"Rows skipped that hold no signal: {empty.sum():,}.")
    for name in channels.names:
        columns.check_numbers(path, frame[name], layout.decimal)
    for name in clocks.values():
        if options.columns is None:
            columns.check_clock(path, frame[name], layout.decimal)
    numbers = [columns.as_numbers(frame[name], layout.decimal) for name in channels.names]
    if layout.sample_rate and not options.sample_rate:
        notes.append("The rate is stated above the numbers.")
    recording = TableRecording(
        path=path,
        channels=channels,
        length=len(frame),
        sample_rate=options.sample_rate or layout.sample_rate,
        notes=notes,
        layout=layout,
        encoding=options.encoding,
        values=np.array(numbers, float),
        lines=lines,
        transposed=transposed,
        time_columns={} if transposed else clocks,
    )
    units, times = dict(zip(names, layout.units, strict=False)), list(clocks.values())
    counters = (frame[name].to_numpy(float) for name in times if columns.is_numeric(frame[name]))
    recording.set_clock(read_clock(columns.stamps(frame, times, units, layout.decimal), counters))
    return recording


def _parse(path: Path, options: ReadOptions) -> tuple[Any, TableLayout]:
    """A DataFrame of every column, indexed by line number."""
    pandas = columns.pandas()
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
                names=range(layout.width),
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
        raise _irregular(path, detail) from error
    if not frame.index.equals(pandas.RangeIndex(len(frame))) or frame.index.name is not None:
        raise _irregular(path, f"line {layout.first_row + 1} has more cells than the others")
    frame.index += layout.first_row + 1
    return frame, layout


def _irregular(path: Path, detail: str) -> ValueError:
    return ValueError(
        f"{path} is not a regular table ({detail}). Mend that line, or pass --skip-rows or "
        "--delimiter."
    )


def _without_blanks_and_comments(frame: Any, layout: TableLayout, notes: list[str]) -> Any:
    filled = frame.notna().any(axis=1)
    if n_empty := int((~filled.loc[: filled[::-1].idxmax()]).sum()):
        notes.append(f"Empty lines skipped in the table: {n_empty}.")
    if columns.is_numeric(frame[0]):
        return frame[filled]
    comments = frame[0].map(lambda cell: bool(COMMENT.match(str(cell))))  # Arrow cannot look ahead
    if not comments.any():
        return frame[filled]
    notes.append(f"Comments skipped in the table: {comments.sum()}.")
    frame = frame[filled & ~comments]
    numbers = frame.apply(columns.as_numbers, decimal=layout.decimal)
    return frame.apply(lambda c: numbers[c.name] if numbers[c.name].count() == c.count() else c)


def _names(path: Path, frame: Any, layout: TableLayout) -> list[str]:
    """A name for each column. A delimiter that ends each line adds a column with neither."""
    header, width = layout.header or [], frame.shape[1]
    if header and frame.iloc[:, len(header) :].notna().any(axis=None):
        counted = columns.is_numeric(frame[0]) and (np.diff(frame[0]) == 1).all()
        if not (counted and width == len(header) + 1):
            raise ValueError(
                f"{path} has {len(header)} cells in its header and {width} in line "
                f"{frame.index[0]}. Mend them, or pass --delimiter, or --skip-rows to start below "
                "the header."
            )
        header = ["", *header]  # R gives its row numbers no name
    return column_names((header + [""] * width)[:width])


def _all_numbers(frame: Any) -> bool:
    return all(dtype.kind in "iuf" for dtype in frame.dtypes) and frame.notna().all(axis=None)
