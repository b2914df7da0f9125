"""The options of ``tt-jbss separate``."""

import argparse
from pathlib import Path

from .common import add_output, add_seed, whole
from .reading import add_reading

FORMATS = "sound; NPY, NPZ or MAT; CSV or another text table; EDF, FIF or whatever else MNE reads"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help=f"one dataset each: {FORMATS}")
    add_output(parser, required=True)
    add("--n-sources", type=whole(1), metavar="R", help="default: estimated from the data")
    add(
        "--model",
        choices=["auto", "instantaneous", "convolutive"],
        default="auto",
        help="convolutive is for sound with delays and echoes, as in a room "
        "(default: chosen from the data for sound, and else instantaneous)",
    )
    add_seed(parser)
    add_reading(parser)
