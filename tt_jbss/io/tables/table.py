"""From a text file to a table of named columns. pandas parses the cells."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from ..channels import column_names
from ..files import check_size, parsing
from ..recording import ReadOptions
from . import columns
from .cells import as_pattern, ends_in_quotes, split_row
from .layout import COMMENT, EMPTY, TableLayout, find_layout

BYTES_PER_CHARACTER = 8
"""A bound on memory: a cell of two characters becomes a double, which is copied once."""


class Table(NamedTuple):
    """A file's rows, without its titles, comments and empty lines."""

    frame: Any
    """A DataFrame of every column, indexed by the line at which each row starts, from 1."""
    layout: TableLayout
    notes: list[str]
    """What was skipped."""


def read_table(path: Path, options: ReadOptions) -> Table:
    check_size(path, BYTES_PER_CHARACTER * path.stat().st_size)
    try:
        with path.open(encoding=options.encoding) as file:
            layout = find_layout(path, file, options)
            file.seek(0)
            return _parse(path, file, layout)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding} text. If it is a table, pass --encoding, "
            "such as cp1252 or utf-16."
        ) from error


def numbered_rows(path: Path, file: TextIO, layout: TableLayout) -> Iterator[tuple[int, str]]:
    """The text of each row, title or comment, with the line at which it starts, from 1.

    A quoted cell may run over several lines, but not if it holds a row's worth of delimiters: it
    is then what lies between two lone quotation marks, such as ditto marks.
    """
    lines = enumerate(file, 1)
    for line, text in lines:
        is_row = line > layout.first_row and not COMMENT.match(text)
        while is_row and ends_in_quotes(text, layout.delimiter):
            _, continuation = next(lines, (line, ""))
            swallowed = text.rpartition('"')[2] + continuation.partition('"')[0]
            n_delimiters = len(re.findall(as_pattern(layout.delimiter), swallowed))
            if not continuation or n_delimiters >= layout.width - 1:
                raise _irregular(path, f"a quotation mark is left open in line {line}")
            text += continuation
        yield line, text


def _parse(path: Path, file: TextIO, layout: TableLayout) -> Table:
    """pandas gets the rows alone, and none that is too wide, so it has nothing to skip."""
    rows, lines = io.BytesIO(), []
    n_skipped = len(layout.above) - (layout.header is not None)
    for line, text in numbered_rows(path, file, layout):
        if line <= layout.first_row:
            continue
        if EMPTY.fullmatch(text) or COMMENT.match(text):
            n_skipped += 1
            continue
        n_cells = len(split_row(text, layout.delimiter))
        if n_cells > layout.width:
            raise _irregular(path, f"line {line} has {n_cells} cells, not {layout.width}")
        rows.write(text.encode())
        lines.append(line)
    rows.seek(0)
    with parsing(path, "a table"):
        frame = columns.pandas().read_csv(
            rows,
            sep={" ": r"\s+"}.get(layout.delimiter, layout.delimiter),
            decimal=layout.decimal,
            names=range(layout.width),
            skipinitialspace=True,
            low_memory=False,
        )
        frame.index = lines
    frame.columns = _names(path, frame, layout)
    notes = []
    if n_skipped:
        notes.append(f"Titles, comments and empty lines skipped: {n_skipped:,}.")
    return Table(frame, layout, notes)


def _irregular(path: Path, detail: str) -> ValueError:
    return ValueError(
        f"{path} is not a regular table ({detail}). Mend that line, or pass --skip-rows or "
        "--delimiter."
    )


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
