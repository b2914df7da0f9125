"""From a text file to a table of named columns. pandas parses the cells."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..channels import column_names
from ..files import check_size
from ..recording import ReadOptions
from . import columns
from .layout import COMMENT, TableLayout, find_layout

BYTES_PER_CHARACTER = 8
"""A bound on memory: a cell of two characters becomes a double, which is copied once."""


class Table(NamedTuple):
    """A file's rows, without its titles, comments and empty lines."""

    frame: Any
    """A DataFrame of every column, indexed by the line at which each row starts, from 1."""
    layout: TableLayout
    line_breaks: dict[int, int]
    """By the line at which a row starts, the line breaks inside its quoted cells, if any."""
    notes: list[str]
    """What was skipped."""


def read_table(path: Path, options: ReadOptions) -> Table:
    check_size(path, BYTES_PER_CHARACTER * path.stat().st_size)
    frame, layout = _parse(path, options)
    line_breaks = _number_lines(path, frame, layout)
    notes = []
    n_skipped = len(layout.above) - (layout.header is not None)
    if n_skipped:
        notes.append(f"Lines skipped above the numbers: {n_skipped}.")
    frame = _without_blanks_and_comments(frame, layout, notes)
    frame.columns = _names(path, frame, layout)
    return Table(frame, layout, line_breaks, notes)


def _parse(path: Path, options: ReadOptions) -> tuple[Any, TableLayout]:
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
    except pandas.errors.ParserError as error:
        detail = str(error).rpartition("error: ")[2].strip()
        detail = re.sub(
            r"EOF inside string starting at row (\d+)",
            lambda row: f"a quotation mark is left open in line {int(row[1]) + 1}",
            detail,
        )
        detail = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + layout.first_row), detail)
        raise _irregular(path, detail) from error
    if not frame.index.equals(pandas.RangeIndex(len(frame))) or frame.index.name is not None:
        raise _irregular(path, f"line {layout.first_row + 1} has more cells than the others")
    return frame, layout


def _number_lines(path: Path, frame: Any, layout: TableLayout) -> dict[int, int]:
    """Index the rows by their lines, and give the line breaks inside those that have any.

    A quoted cell may run over several lines, but not if it holds a row's worth of delimiters: it
    is then what lies between two lone quotation marks, such as ditto marks.
    """
    delimiter = {" ": "[ \t]+"}.get(layout.delimiter, re.escape(layout.delimiter))
    breaks, has_swallowed = np.zeros(len(frame), int), np.zeros(len(frame), bool)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        cells = frame[name].dropna().astype(str)
        cells = cells[cells.str.contains("\n", regex=False)]
        breaks[cells.index] += cells.str.count("\n").to_numpy(int)
        has_swallowed[cells.index] |= cells.str.count(delimiter).to_numpy(int) >= layout.width - 1
    frame.index += layout.first_row + 1 + breaks.cumsum() - breaks
    if has_swallowed.any():
        line = frame.index[has_swallowed.argmax()]
        raise _irregular(path, f"a quotation mark is left open in line {line}")
    return dict(zip(frame.index[breaks > 0].tolist(), breaks[breaks > 0].tolist(), strict=True))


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
                f"{frame.index[0]}. Mend them, or pass --delimiter, or --header 0 if that line is "
                "a title."
            )
        header = ["", *header]  # R gives its row numbers no name
    return column_names((header + [""] * width)[:width])
