"""The options of ``tt-jbss demo``."""

import argparse
from pathlib import Path

from .common import add_seed


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "clips", nargs="*", type=Path, metavar="AUDIO", help="two or more clips (default: built-in)"
    )
    add("--backend", choices=["numpy", "pytorch", "jax"], default="numpy", help="default: numpy")
    add("--out", type=Path, default=Path(), metavar="DIR", help="for the figure (default: .)")
    add_seed(parser)
