"""Model files: an NPZ archive of plain arrays and one JSON header. Nothing is pickled."""

import contextlib
import json
import numbers
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...core.checks import check_memory

DAMAGE = (zipfile.BadZipFile, EOFError, IndexError, KeyError, TypeError, ValueError)


def write_archive(
    path: str | os.PathLike[str],
    kind: str,
    version: int,
    params: dict[str, Any],
    facts: Mapping[str, Any],
    arrays: Mapping[str, Any],
) -> None:
    """Replace `path` in one step, so that an interruption leaves the old file or the new."""
    seed = params["random_state"]
    params = params | {"random_state": seed if isinstance(seed, numbers.Integral) else None}
    header = {"format": kind, "version": version, "params": params, **facts}
    text = json.dumps(header, default=lambda x: x.tolist())
    with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".") as folder:
        draft = Path(folder) / "model.npz"
        np.savez(draft, header=text, **arrays)
        draft.replace(path)


@contextlib.contextmanager
def open_archive(
    path: str | os.PathLike[str], versions: Mapping[str, int]
) -> Iterator[tuple[dict[str, Any], Any]]:
    """The header and the arrays of a file. `versions` has the newest one of each accepted format.

    An entry that the caller misses, or cannot use, is reported as damage to the file.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            check_memory(sum(entry.file_size for entry in archive.infolist()), "It", "")
        with np.load(path, allow_pickle=False) as stored:
            header = json.loads(stored["header"].item())
            kind, version = header["format"], header["version"]
            if 1 <= version <= versions.get(kind, 0):
                yield header, stored
                return
    except DAMAGE as error:
        raise ValueError(
            f"{path} is not a whole JBSS model ({error}). "
            "Pass a file that save or tt-jbss separate wrote."
        ) from error
    if kind not in versions:
        raise ValueError(f"{path} holds a {kind}. Open it with the load method of that class.")
    raise ValueError(
        f"{path} has the format {kind} {version}, and this tt_jbss reads up to {versions[kind]}. "
        "Upgrade tt_jbss."
    )
