"""A recording in a text table. Results are made from the file's own text, so that cells keep it."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from ...core.backend import Array
from ..recording import Recording
from .layout import NUMBER, TableLayout, cells

FORMULA = re.compile(r"\s*[=@]|\s*[-+]+[^-+]|[\t\r]")
"""How a cell starts that a spreadsheet would run."""


@dataclass(kw_only=True)
class TableRecording(Recording):
    layout: TableLayout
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
        others, numbers = {*range(layout.width)} - {*places}, "%.15g " * len(places)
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
                is_sample = line in samples
                for i in others if is_sample else range(len(row)):
                    row[i : i + 1] = map(_as_text, row[i : i + 1])  # the row may end before it
                if is_sample:
                    text = numbers % tuple(signals[:, samples[line]].tolist())
                    cleaned = text.replace(".", layout.decimal).split()
                    for i, cell in zip(places, cleaned, strict=True):
                        row[i] = cell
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
            hidden = re.compile(f'(?<={re.escape(delimiter)}) +"')
            lines = (hidden.sub('"', line) if ' "' in line else line for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " ")
        return enumerate(reader, first_row + 1)

    def _times(self, row: Sequence[str]) -> list[Any]:
        times = (row[i].strip() if i < len(row) else "" for i in self.time_columns)
        return [t.replace(",", ".") if NUMBER.fullmatch(t) else _as_text(t) for t in times]


def _is_formula(cell: str) -> bool:
    return bool(FORMULA.match(cell)) and not NUMBER.fullmatch(cell.strip())


def _as_text(cell: str) -> str:
    """The cell, with an apostrophe before it if a spreadsheet would run it."""
    return f"'{cell}" if _is_formula(cell) else cell
