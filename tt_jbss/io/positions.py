"""The positions of microphones, from a small text table, a JSON list or a NumPy file."""

import collections
import csv
import json
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.backend import Array
from .files import QUOTED, check_file, parsing

MOST_BYTES = 10**6
"""Room for 20,000 microphones. A larger file is something else."""
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
SPELLINGS = {"mm": "mm|millimet[er]+s?", "cm": "cm|centimet[er]+s?", "m": "m|met[er]+s?"}
SPELLINGS |= {"in": "in|inch(?:es)?", "ft": "ft|f[eo]+t"}
UNIT = "|".join(f"(?P<{name}>{words})" for name, words in SPELLINGS.items())
LENGTH = re.compile(rf"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(?:{UNIT})?")
STATED_UNIT = re.compile(rf"(?:\bin |\bunits?\W*|[(\[_/]|\b[xyz]\W)(?:{UNIT})\b(?! \w)")
"""As in "positions in mm", "unit: cm" and "x (mm)", but not in "a 65 mm array"."""
AXIS = re.compile(r"(?:^|[\W_]|pos|mic|coord)([xyz])(?:$|[\W_]|pos|coord|[cm]?m$)")
POLAR = re.compile(r"azim|elev|angle|radius|theta|phi\b|deg\b|°")
CHANNEL = re.compile(r"ch|mic|sensor|id\b|index|n[or]\b|num|name|label")
SUMMARY = re.compile(r"(?:total|sum|mean|average)\b")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def numeric(self) -> tuple[int, ...]:
        """The places of the cells that are lengths."""
        return tuple(i for i, cell in enumerate(self.cells) if LENGTH.fullmatch(cell))


def read_positions(path: Path, unit: str | None = None, encoding: str = "utf-8") -> Array:
    """(microphones, 2 or 3) positions in metres. `unit` is for a file that states none."""
    check_file(path)
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is too large for a list of positions. Is it the recording?")
    above, header, body = _table(path, _lines(path, encoding))
    if header is None and (
        len(body) <= 3 < len(body[0].numeric) - _is_counted(body) or all(map(_axes, body))
    ):
        header, body = _transposed(body)
    scale = _metres(path, [*above, header] if header else above, body, unit)
    columns, channel = _named(path, header, body) if header else _unnamed(path, above, body, scale)
    positions = np.zeros((len(body), 3))
    for axis, i in columns.items():
        positions[:, "xyz".index(axis)] = [_number(row.cells[i]) for row in body]
    positions = positions[_order(body, channel), : 3 if "z" in columns else 2]
    return scale * positions


def _lines(path: Path, encoding: str) -> list[str]:
    """The file as lines of text, in lower case and without brackets around the numbers."""
    if path.suffix.lower() == ".npy":
        with parsing(path, "a NumPy array"):
            return [_joined(row) for row in np.load(path, mmap_mode="r").tolist()]
    try:
        text = unicodedata.normalize("NFKC", path.read_text(encoding=encoding)).lower()
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as CSV, or pass --encoding, such as cp1252 "
            "or utf-16."
        )
    text = text.translate(str.maketrans("−–", "--", "\ufeff"))
    if path.suffix.lower() == ".json":
        with parsing(path, "JSON"):
            return _json_lines(json.loads(text))
    text = re.sub(r"\((\d*\.\d+)\)", r"-\1", text)  # a spreadsheet's negative number
    text = re.sub(r"(?<=\d)[\])], *[\[(]", "\n", text)
    return [
        re.sub(r"^\W*?[\[(]+(?=[-+ .\d])|(?<=[\d. ])[\])]+[,;]?\s*$", "", line).strip(" ")
        for line in text.splitlines()
    ]


def _json_lines(value: Any) -> list[str]:
    """A list of lists or of objects; or an object that holds such lists, and perhaps a unit."""
    if isinstance(value, list):
        if isinstance(value[0], dict):
            return [_joined(list(value[0]))] + [_joined([v[k] for k in value[0]]) for v in value]
        return list(map(_joined, value))
    lists = {key: item for key, item in value.items() if isinstance(item, list)}
    notes = [f"{key}: {item}" for key, item in value.items() if isinstance(item, str)]
    if len(lists) == 1:
        return notes + _json_lines(*lists.values())
    return notes + [_joined([key, *item]) for key, item in lists.items()]


def _joined(cells: Any) -> str:
    return "\t".join(map(str, cells if isinstance(cells, list) else [cells]))


def _table(path: Path, lines: list[str]) -> tuple[list[Row], Row | None, list[Row]]:
    """The rows above the microphones, the header and theirs, by the delimiter that suits best."""
    with parsing(path, "a table"):
        tables = {mark: _split(lines, mark) for mark in "\t;|, "}
    mark = max(tables, key=lambda mark: sum(len(row.numeric) for row in tables[mark]))
    rows = [row for row in tables[mark] if not SUMMARY.match(row.cells[0])]
    shapes = collections.Counter(row.numeric for row in rows if row.numeric)
    if not shapes:
        raise ValueError(f"{path} holds no positions. Give a row of x, y and z for each channel.")
    shape = max(shapes, key=lambda shape: (shapes[shape] * len(shape), len(shape)))
    body = [row for row in rows if row.numeric == shape]
    above = [row for row in rows if row.line < body[0].line]
    header = next((row for row in above[::-1] if len(_axes(row)) >= min(len(shape), 2)), None)
    for row in rows:
        inside = row.line > (header.line if header else body[0].line - 2)
        damaged = inside and row.numeric != shape and not {*shape}.isdisjoint(row.numeric)
        split = mark == "," and any(re.fullmatch(r"0\d+", cell) for cell in row.cells[1:])
        if damaged or (split and row.numeric):
            quote = lines[row.line - 1][:QUOTED]
            raise ValueError(
                f"{path}, line {row.line}: {quote!r} is not a position like the others. "
                "Give every microphone the same coordinates, with points for decimals."
            )
    return above, header, body


def _split(lines: list[str], mark: str) -> list[Row]:
    """The cells of each line that has any. A comment stays as words, since it may be the header."""
    rows = []
    for n, line in enumerate(lines, 1):
        text, *comment = re.split(r"#(?!\d|n/a|\w+[!/])|%|//", line, maxsplit=1)
        remark = bool(comment) and not text.strip(' \t,;"')
        text = comment[0].strip("#% ") if remark else text
        delimiter = mark if mark in text or not remark else " "
        text = " ".join(text.split()) if delimiter == " " else text
        reader = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
        cells = [cell.strip("' \t") for cell in next(reader)]
        if any(cells):
            rows.append(Row(n, [f"#{cell}" for cell in cells] if remark else cells))
    return rows


def _axes(row: Row) -> dict[str, int]:
    """The places of the cells that name x, y and z."""
    matches = ((i, AXIS.findall(cell)) for i, cell in enumerate(row.cells))
    return {found[0]: i for i, found in matches if len(found) == 1}


def _transposed(body: list[Row]) -> tuple[Row, list[Row]]:
    """A table with a row for each coordinate, turned."""
    names = [row.cells[0] if _axes(row) else axis for row, axis in zip(body, "xyz?", strict=False)]
    rows = [Row(body[0].line, [row.cells[i] for row in body]) for i in body[0].numeric]
    return Row(body[0].line, names), rows


def _named(path: Path, header: Row, body: list[Row]) -> tuple[dict[str, int], int | None]:
    """The columns of the coordinates, and of the channels if there is one, by the header."""
    columns, numeric = _axes(header), body[0].numeric
    others = [i for i in range(len(header.cells)) if i not in columns.values()]
    labels = [i for i in others if CHANNEL.search(header.cells[i])]
    words = [cell for cell in header.cells if cell and not STATED_UNIT.fullmatch(cell.strip("#)]"))]
    if not labels and len(words) == len(columns) == len(numeric):  # such as "x (mm) y (mm)"
        return dict(zip(columns, numeric, strict=True)), None
    unnamed = {*numeric} - {i for i, cell in enumerate(header.cells) if cell and cell != "?"} - {0}
    if unnamed or not {*columns.values()} <= {*numeric}:
        raise ValueError(
            f"{path}, line {header.line}: the names x, y and z do not stand above the numbers. "
            "Give each column one name, and each microphone a row."
        )
    return columns, min(labels, key=lambda i: "ch" not in header.cells[i], default=None)


def _unnamed(
    path: Path, above: list[Row], body: list[Row], scale: float
) -> tuple[dict[str, int], int | None]:
    """Likewise without a header: a count of the channels if there is one, then x, y and z."""
    numeric = body[0].numeric
    counted = _is_counted(body)
    doubtful = counted and len(numeric) in (2, 3) and scale != 1  # whole centimetres, or a count
    coordinates = numeric[1:] if counted and len(numeric) > 1 else numeric
    if doubtful or len(coordinates) > 3 or any(POLAR.search(" ".join(r.cells)) for r in above[-1:]):
        raise ValueError(
            f"{path} does not say which columns are x, y and z. Give Cartesian coordinates, under "
            "a header with those names."
        )
    axes = "y" if len(coordinates) == 1 else "xyz"
    channel = numeric[0] if coordinates != numeric else None
    return dict(zip(axes, coordinates, strict=False)), channel


def _is_counted(body: list[Row]) -> bool:
    """Whether the first numbers of the rows count them, from 0 or 1."""
    first = sorted(_number(row.cells[row.numeric[0]]) for row in body)
    return first[0] in (0, 1) and all(np.diff(first) == 1)


def _order(body: list[Row], channel: int | None) -> Array:
    """The rows by the number in their channel's cell, if each has its own; else as they stand."""
    labels = [] if channel is None else ["".join(row.cells[channel : channel + 1]) for row in body]
    numbers = [int(found[0]) for label in labels if (found := re.search(r"\d{1,9}", label))]
    return np.argsort(numbers) if len(set(numbers)) == len(body) else np.arange(len(body))


def _metres(path: Path, above: list[Row], body: list[Row], unit: str | None) -> float:
    """The size of the file's unit: as it is stated above the numbers or beside them."""
    matches = [LENGTH.fullmatch(row.cells[i]) for row in body for i in row.numeric]
    for row in above:
        matches += [found for cell in row.cells for found in STATED_UNIT.finditer(cell)]
        matches += STATED_UNIT.finditer(" ".join(row.cells))
        bare = [re.fullmatch(UNIT, cell) for cell in row.cells if cell]
        matches += bare if all(bare) else []
    stated = {found.lastgroup for found in matches if found and found.lastgroup}
    if len(units := sorted(stated | ({unit} if unit else set()))) > 1:
        raise ValueError(
            f"The positions in {path} are said to be in {' and in '.join(units)}. Use one unit."
        )
    return METRES[units[0] if units else "m"]


def _number(cell: str) -> float:
    return float(LENGTH.sub(r"\1", cell).replace(",", "."))
