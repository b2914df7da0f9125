"""The options of ``tt-jbss apply``."""

import argparse
from pathlib import Path

from .common import add_output, whole
from .reading import add_reading


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="the model.npz that separate wrote")
    add("files", nargs="+", type=Path, metavar="FILE", help="in the order of the fit")
    add_output(parser, required=True)
    add(
        "--exclude",
        nargs="*",
        type=whole(0),
        metavar="N",
        help="also write each recording without these sources",
    )
    add(
        "--datasets",
        nargs="+",
        type=whole(0),
        metavar="N",
        help="which of the model's datasets the files are (default: all)",
    )
    add_reading(parser)
