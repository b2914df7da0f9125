"""The options and types that several subcommands share."""

import argparse
from collections.abc import Callable
from pathlib import Path


def add_output(parser: argparse.ArgumentParser, *, required: bool) -> None:
    purpose = "the folder for the results" + ("" if required else " (default: .)")
    add = parser.add_argument
    add("--out", type=Path, required=required, default=Path(), metavar="DIR", help=purpose)
    add("--overwrite", action="store_true", help="replace earlier results")


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole(0), default=0, metavar="N", help="default: 0")


def whole(minimum: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {minimum} up")
        return int(text)

    return parse
