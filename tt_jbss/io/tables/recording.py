"""A recording in a text table. Results are made from the file's own text, so that cells keep it."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ...core.backend import Array
from ..channels import TIME, choose_channels, column_names
from ..clocks import read_clock
from ..files import check_size
from ..recording import ReadOptions, Recording
from . import columns
from .layout import COMMENT, NUMBER, Layout, cells, find_layout

FORMULA = re.compile(r"\s*[=@]|\s*[-+]+[^-+]|[\t\r]")
BYTES_PER_CHARACTER = 8
"""A bound on memory: a cell of two characters becomes a double, which is copied once."""


@dataclass(kw_only=True)
class TableRecording(Recording):
    layout: Layout
    encoding: str
    values: Array
    """(chosen channels, samples)."""
    lines: Array
    """The line, from 1, of each sample; or of each channel, if the table is `transposed`."""
    transposed: bool
    time_columns: dict[int, str]
    """Names by position."""

    def all_signals(self) -> Array:
        return self.values

    def write_sources(self, folder: Path, stem: str, sources: Array) -> None:
        names = [*self.time_columns.values(), *(f"source_{r}" for r in range(len(sources)))]
        with (
            self.path.open(encoding=self.encoding) as old,
            (folder / f"{stem}.sources.csv").open("w", encoding="utf-8") as new,
        ):
            wanted = set(self.lines[self.kept].tolist()) if self.time_columns else set()
            rows = (row for line, row in self._rows(old) if line in wanted)
            times = map(self._times, rows) if wanted else itertools.repeat([])
            writer = csv.writer(new, lineterminator="\n")
            writer.writerow(map(_as_text, names))
            writer.writerows(t + y.tolist() for t, y in zip(times, sources.T, strict=False))

    def write_cleaned(self, folder: Path, stem: str, signals: Array) -> None:
        layout = self.layout
        mark = ";" if layout.delimiter == ";" or layout.decimal == "," != layout.delimiter else ","
        lines, places = self.lines, self.channels.used
        if self.transposed:
            lines, places, signals = lines[places], list(range(self.length)), signals.T
        samples = dict(zip(lines.tolist(), range(len(lines)), strict=True))
        with (
            self.path.open(encoding=self.encoding) as old,
            (folder / f"{stem}.cleaned.csv").open("w", encoding=self.encoding) as new,
        ):
            writer = csv.writer(new, delimiter=mark, lineterminator="\n")
            for n, text in enumerate(itertools.islice(old, layout.first_row)):
                delimiter = layout.delimiter if n in layout.tabular else mark
                row = cells(text.lstrip("\ufeff"), delimiter)
                if delimiter == mark and not any(map(_is_formula, row)):
                    new.write(text)
                else:
                    writer.writerow(map(_as_text, row))
            for line, row in self._rows(old):
                row = list(map(_as_text, row))
                if line in samples:
                    for place, value in zip(
                        places, signals[:, samples[line]].tolist(), strict=True
                    ):
                        row[place] = f"{value:.15g}".replace(".", layout.decimal)
                writer.writerow(row)

    def _rows(self, file: TextIO) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row from the first sample on, as typed, with its line from 1."""
        delimiter, first_row = self.layout.delimiter, self.layout.first_row
        file.seek(0)
        lines: Iterable[str] = itertools.islice(file, first_row, None)
        lines = (line.lstrip("\ufeff") for line in lines)
        if delimiter == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        else:  # a blank after a delimiter is kept, unless it would hide a quote
            lines = (
                re.sub(f'(?<={re.escape(delimiter)}) +"', '"', s) if ' "' in s else s for s in lines
            )
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " ")
        return enumerate(reader, first_row + 1)

    def _times(self, row: Sequence[str]) -> list[Any]:
        times = (row[i].strip() if i < len(row) else "" for i in self.time_columns)
        return [t.replace(",", ".") if NUMBER.fullmatch(t) else _as_text(t) for t in times]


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
    channels = choose_channels(path, names, options.columns, roles.__getitem__)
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


def _parse(path: Path, options: ReadOptions) -> tuple[Any, Layout]:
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


def _without_blanks_and_comments(frame: Any, layout: Layout, notes: list[str]) -> Any:
    filled = frame.notna().any(axis=1)
    if n_empty := int((~filled.loc[: filled[::-1].idxmax()]).sum()):
        notes.append(f"Empty lines skipped in the table: {n_empty}.")
    if columns.is_numeric(frame[0]):
        return frame[filled]
    comments = frame[0].astype(str).str.match(COMMENT.pattern, na=False)
    if not comments.any():
        return frame[filled]
    notes.append(f"Comments skipped in the table: {comments.sum()}.")
    frame = frame[filled & ~comments]
    numbers = frame.apply(columns.as_numbers, decimal=layout.decimal)
    return frame.apply(lambda c: numbers[c.name] if numbers[c.name].count() == c.count() else c)


def _names(path: Path, frame: Any, layout: Layout) -> list[str]:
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


def _is_formula(cell: str) -> bool:
    return bool(FORMULA.match(cell)) and not NUMBER.fullmatch(cell.strip())


def _as_text(cell: str) -> str:
    """The cell, with an apostrophe before it if a spreadsheet would run it."""
    return f"'{cell}" if _is_formula(cell) else cell
