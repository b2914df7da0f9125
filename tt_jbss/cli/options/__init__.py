"""The options of every subcommand. These import no numerical library, so --help is instant."""

import argparse
from typing import NoReturn

from ..console import complain
from . import apply, decompose, demo, locate, separate


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain("error", f"{message}. See {self.prog} --help.")
        self.exit(2)


def build_parser() -> Parser:
    parser = Parser(
        prog="tt-jbss",
        description="Separate and locate the sources of recordings, and decompose tensors.",
        epilog="Sources, datasets and columns are numbered from 0.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, summary in [
        ("demo", demo.add_options, "mix some talkers, separate them again, and score the result"),
        (
            "separate",
            separate.add_options,
            "find the sources that recordings share, and write a report",
        ),
        (
            "apply",
            apply.add_options,
            "use a saved model on new recordings, or remove sources from them",
        ),
        ("locate", locate.add_options, "find the directions of talkers, and follow them over time"),
        ("decompose", decompose.add_options, "compute the CP decomposition of a tensor"),
    ]:
        sentence = f"{summary[0].upper()}{summary[1:]}."
        add_options(commands.add_parser(name, help=summary, description=sentence))
    return parser
