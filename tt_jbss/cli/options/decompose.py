"""The options of ``tt-jbss decompose``."""

import argparse
from pathlib import Path

from .common import add_output, add_seed, whole


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tensor", type=Path, metavar="TENSOR", help="an NPY, NPZ or MAT file")
    add("--rank", type=_rank, required=True, metavar="R|auto", help="the number of components")
    add_output(parser, required=False)
    add("--variable", metavar="NAME", help="the array to take from an NPZ or MAT file")
    add("--mask-nan", action="store_true", help="treat NaN and infinity as missing")
    add_seed(parser)


def _rank(text: str) -> int | str:
    return text if text == "auto" else whole(1)(text)
