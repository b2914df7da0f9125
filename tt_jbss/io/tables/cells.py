"""The cells of a row as they were typed, and as a spreadsheet may safely get them."""

import re

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
IN_QUOTES = r'"(?:[^"]|"")*+"'
FORMULA = re.compile(r"\s*[=@]|\s*[-+]+[^-+]|[\t\r]")
"""How a cell starts that a spreadsheet would run."""


def split_row(row: str, delimiter: str) -> list[str]:
    """The text of each cell. A space for `delimiter` stands for any run of blanks.

    The cells are those that pandas finds. But pandas and the csv module drop blanks after a
    delimiter, and the marks in a cell such as ``"go" now``.
    """
    row = row.lstrip("\ufeff").removesuffix("\n")
    if not row:
        return []
    if delimiter == " " and '"' not in row:
        return list(filter(None, row.replace("\t", " ").split(" ")))
    if delimiter == " ":
        typed = re.findall(rf"{IN_QUOTES}[^ \t]*|[^ \t]+", row)
    elif '"' in row:
        mark = re.escape(delimiter)
        typed = re.findall(rf"{mark}((?: *{IN_QUOTES})?[^{mark}]*)", delimiter + row)
    else:
        return row.split(delimiter)
    return [_unquoted(cell) for cell in typed]


def ends_in_quotes(row: str, delimiter: str) -> bool:
    """Whether the row's last cell opens a quotation, and does not close it."""
    if '"' not in row:
        return False
    closing_marks = re.findall(rf'(?:^|{as_pattern(delimiter)}) *"(?:[^"]|"")*+("?)', row)
    return "" in closing_marks


def as_pattern(delimiter: str) -> str:
    """A regular expression for what stands between two cells."""
    if delimiter == " ":
        return "[ \t]+"
    return re.escape(delimiter)


def is_formula(cell: str) -> bool:
    return bool(FORMULA.match(cell)) and not NUMBER.fullmatch(cell.strip())


def as_text(cell: str) -> str:
    """The cell, with an apostrophe before it if a spreadsheet would run it."""
    if is_formula(cell):
        return f"'{cell}"
    return cell


def _unquoted(cell: str) -> str:
    if '"' in cell and re.fullmatch(IN_QUOTES, cell.strip()):
        return cell.strip()[1:-1].replace('""', '"')
    return cell
