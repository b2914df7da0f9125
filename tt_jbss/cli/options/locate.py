"""The options of ``tt-jbss locate``."""

import argparse
from pathlib import Path

from .common import whole


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("signals", type=Path, metavar="FILE", help="a recording with a channel for each microphone")
    add(
        "--microphones",
        type=Path,
        required=True,
        metavar="POSITIONS",
        help="a text table with a row of x, y and perhaps z for each channel",
    )
    add("--n-sources", type=whole(1), metavar="N", help="default: all that have support")
    add("--out", type=Path, metavar="DIR", help="write their track here, as a table and a picture")
    add("--overwrite", action="store_true", help="replace earlier results")
    add(
        "--band",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the frequencies to listen to, in hertz (default: those of the sources)",
    )
    add("--speed", type=float, default=343.0, metavar="M/S", help="of sound (default: 343)")
    add = parser.add_argument_group("reading the files").add_argument
    add(
        "--unit",
        choices=["m", "cm", "mm", "in", "ft"],
        help="of positions that state none (default: m)",
    )
    add(
        "--columns",
        type=lambda text: [entry.strip() for entry in text.split(",")],
        metavar="LIST",
        help="the channels that are microphones, as in 1-4 (default: all)",
    )
    add("--sample-rate", type=float, metavar="HZ", help="for tables and arrays that state none")
    add("--encoding", default="utf-8", metavar="NAME", help="of text files (default: utf-8)")
