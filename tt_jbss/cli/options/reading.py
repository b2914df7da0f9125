"""The options that say how to read recordings."""

import argparse
import math

from .common import whole


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the files").add_argument
    add(
        "--columns",
        action="append",
        type=lambda text: [entry.strip() for entry in text.split(",")],
        metavar="LIST",
        help="the columns or channels to use, as in AF7,AF8 or 1-5,8; give it once for all files, "
        "or once for each (default: all but time and markers)",
    )
    add("--trim", action="store_true", help="cut all recordings to the shortest")
    add(
        "--ignore-clocks",
        action="store_true",
        help="pair the samples by their position, whatever the files' clocks or sounds say",
    )
    add("--sample-rate", type=_rate, metavar="HZ", help="for tables and arrays that state none")
    add(
        "--variable",
        action="append",
        metavar="NAME",
        help="the array to take from an NPZ or MAT file, as in x or EEG.data, or the condition "
        "from a file of averages; give it once for all files, or once for each",
    )
    add(
        "--encoding",
        type=_encoding,
        default="utf-8",
        metavar="NAME",
        help="of tables and of EDF annotations (default: utf-8)",
    )
    add = parser.add_argument_group("text tables").add_argument
    add("--delimiter", type=_delimiter, metavar="CHAR", help="a character, 'tab' or 'space'")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark: . or ,")
    add("--skip-rows", type=whole(0), default=0, metavar="N", help="lines above the table")


def _rate(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of hertz")


def _delimiter(text: str) -> str:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(delimiter) != 1 or not delimiter.isascii():
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, 'tab' or 'space'")
    return delimiter


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
    return text
