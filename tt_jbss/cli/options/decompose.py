"""The options of ``tt-jbss decompose``."""

import argparse
from functools import partial
from pathlib import Path

from .common import add_output, add_seed, whole


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tensor", type=Path, metavar="TENSOR", help="an NPY, NPZ or MAT file")
    add("--rank", type=_count, required=True, metavar="R|auto", help="the number of components")
    add_output(parser, required=False)
    add("--variable", metavar="NAME", help="the array to take from an NPZ or MAT file")
    add("--mask-nan", action="store_true", help="treat NaN and infinity as missing")
    add_modes = partial(add, type=_modes, metavar="MODE", action="extend")
    add_modes("--non-negative", nargs="*", help="constrain these modes, or all if none is named")
    add("--l2-reg", type=float, default=0.0, metavar="X", help="a ridge on the factors")
    add("--init", type=Path, metavar="FILE", help="start from an earlier result")
    add_modes("--fixed-modes", nargs="+", help="keep these factors of --init")
    add("--n-starts", type=_count, default="auto", metavar="N|auto", help="default: by need")
    add_seed(parser)


def _count(text: str) -> int | str:
    return text if text == "auto" else whole(1)(text)


def _modes(text: str) -> list[int]:
    return [whole(0)(part) for part in text.strip(",").split(",")]
