"""The files of a command, read, checked and lined up."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .. import io
from .console import progress, say_facts


def shared_options(args: Namespace) -> io.ReadOptions:
    """What the user said about all files."""
    return io.ReadOptions(
        sample_rate=args.sample_rate,
        delimiter=args.delimiter,
        decimal=args.decimal,
        encoding=args.encoding,
        skip_rows=args.skip_rows,
        header=args.header,
    )


def read_options(args: Namespace) -> list[io.ReadOptions]:
    """What the user said about each of ``args.files``."""
    shared = shared_options(args)
    lists, variables = _for_each(args, "columns"), _for_each(args, "variable")
    given = list(zip(args.files, lists, variables, strict=True))
    return [
        shared._replace(
            columns=columns,
            variable=variable,
            all_columns=[entry for other, own, _ in given if other == path for entry in own or ()],
        )
        for path, columns, variable in given
    ]


def read_files(args: Namespace, options: Sequence[io.ReadOptions]) -> list[io.Recording]:
    pairs = progress(list(zip(args.files, options, strict=True)), "Reading")
    return [io.read_recording(path, own) for path, own in pairs]


def line_up(
    args: Namespace, recordings: Sequence[io.Recording], shifts: Sequence[int] = ()
) -> float | None:
    """Check the recordings, line them up, and say what was read. Gives their sample rate."""
    for recording in recordings:
        recording.check_finite()
    sample_rate = io.common_rate(recordings)
    io.line_up(recordings, trim=args.trim, by_clocks=not args.ignore_clocks, shifts=shifts)
    io.check_distinct(recordings)
    for recording in recordings:
        say_facts(str(recording.path), recording.facts())
    return sample_rate


def _for_each(args: Namespace, option: str) -> list[Any]:
    given = getattr(args, option) or [None]
    if len(given) not in (1, len(args.files)):
        raise ValueError(
            f"--{option} is given {len(given)} times for {len(args.files)} files. "
            "Give it once for all, or once for each."
        )
    return given * (len(args.files) // len(given))
