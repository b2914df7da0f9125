"""A recording in a text table. Results are made from the file's own text, so that cells keep it."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from ...core.backend import Array
from ..recording import Recording
from .cells import NUMBER, as_text, is_formula, split_row
from .layout import TableLayout


@dataclass(kw_only=True)
class TableRecording(Recording):
    layout: TableLayout
    encoding: str
    values: Array
    """(chosen channels, samples)."""
    lines: Array
    """The line, from 1, of each sample; or of each channel, if the table is `transposed`."""
    line_breaks: dict[int, int]
    """By the line at which a row starts, the line breaks inside its quoted cells, if any."""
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
            writer.writerow(map(as_text, names))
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
                row = split_row(text, delimiter)
                if delimiter == mark and not any(map(is_formula, row)):
                    new.write(text)
                else:
                    writer.writerow(map(as_text, row))
            for line, row in self._rows(old):
                is_sample = line in samples
                for i in others if is_sample else range(len(row)):
                    row[i : i + 1] = map(as_text, row[i : i + 1])  # the row may end before it
                if is_sample:
                    text = numbers % tuple(signals[:, samples[line]].tolist())
                    cleaned = text.replace(".", layout.decimal).split()
                    for i, cell in zip(places, cleaned, strict=True):
                        row[i] = cell
                writer.writerow(row)

    def _rows(self, file: TextIO) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row from the first sample on, as typed, with its line from 1."""
        file.seek(0)
        lines = itertools.islice(enumerate(file, 1), self.layout.first_row, None)
        for line, text in lines:
            for _ in range(self.line_breaks.get(line, 0)):
                text += next(lines)[1]
            yield line, split_row(text, self.layout.delimiter)

    def _times(self, row: Sequence[str]) -> list[Any]:
        times = (row[i].strip() if i < len(row) else "" for i in self.time_columns)
        return [t.replace(",", ".") if NUMBER.fullmatch(t) else as_text(t) for t in times]
