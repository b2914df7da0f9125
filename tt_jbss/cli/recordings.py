"""What `separate` and `apply` share: reading the files, speaking of them, and writing sources."""

import contextlib
import re
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import io
from ..core.backend import Array
from .console import complain, progress, say_facts


class Inputs(NamedTuple):
    """The files of a command, read and lined up."""

    recordings: list[io.Recording]
    datasets: list[Any]
    sample_rate: float | None


def read_inputs(args: Namespace, columns: Sequence[Sequence[str] | None]) -> Inputs:
    """Read ``args.files``, each with its entry of `columns`, and say what was read."""
    options = io.ReadOptions(**{name: getattr(args, name) for name in io.ReadOptions._fields})
    recordings = [
        io.read_recording(path, options._replace(columns=chosen))
        for path, chosen in progress(list(zip(args.files, columns, strict=True)), "Reading")
    ]
    rate = io.common_rate(recordings)
    io.match_lengths(recordings, trim=args.trim)
    datasets = io.as_datasets(recordings, rate)
    for recording in recordings:
        say_facts(str(recording.path), recording.facts())
    return Inputs(recordings, datasets, rate)


def chosen_columns(args: Namespace) -> list[Sequence[str] | None]:
    """The user's choice of columns for each file."""
    given = args.columns or [None]
    if len(given) not in (1, len(args.files)):
        raise ValueError(
            f"--columns is given {len(given)} times for {len(args.files)} files. "
            "Give it once for all, or once for each."
        )
    return given * (len(args.files) // len(given))


def source_names(paths: Sequence[Path]) -> list[str]:
    """The files that `write_sources` may write."""
    names = []
    for path, stem in zip(paths, io.unique_stems(paths), strict=True):
        names += [stem + io.format_of(path).sources, f"{stem}.source-{io.ANY_NUMBER}.wav"]
    return names


def write_sources(folder: Path, stem: str, recording: io.Recording, sources: Array) -> None:
    recording.write_sources(folder / (stem + io.format_of(recording.path).sources), sources)
    if isinstance(recording, io.AudioRecording):
        for r, source in enumerate(sources):
            io.write_mono(folder / f"{stem}.source-{r}.wav", source, recording.sample_rate)


@contextlib.contextmanager
def in_users_words(recordings: Sequence[io.Recording]) -> Iterator[list[str]]:
    """Around calls of JBSS: reword its errors and warnings. The list receives the warnings."""
    cautions: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        try:
            yield cautions
        except (ValueError, TypeError) as error:
            raise ValueError(reword(str(error), recordings)) from error
    cautions += dict.fromkeys(reword(str(warning.message), recordings) for warning in caught)
    for caution in cautions:
        complain("warning", caution)


def reword(message: str, recordings: Sequence[io.Recording]) -> str:
    """Put files for "dataset 2", names for "channel 3", and options for arguments."""
    message = message.replace("n_sources=", "--n-sources ").replace("n_sources", "--n-sources")
    message = message.replace(" Raise n_iter_max.", "")  # the command line has no such option
    mentioned = {int(m) for m in re.findall(r"\b[Dd]ataset (\d+)", message)}
    # A channel's number means something only where one dataset is spoken of.
    owners = [r for m, r in enumerate(recordings) if mentioned == {m}]

    def replace(match: re.Match[str]) -> str:
        word, index = match[1], int(match[2])
        if word.lower() == "dataset" and index < len(recordings):
            return str(recordings[index].path)
        if word.lower() == "channel" and owners and index < len(owners[0].channels.names):
            return f"{word} {owners[0].channels.names[index]}"
        return match[0]

    return re.sub(r"\b([Dd]ataset|[Cc]hannel) (\d+)", replace, message)
