"""Write results so that none is overwritten unasked, and none is left half-written."""

import collections
import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

ANY_NUMBER = "\0"
"""In the name of a result, this stands for a number that is not known yet. No path holds it."""


class OutputFolder:
    """A context in which results are written to `staging`, and moved to `folder` if all goes well.

    Entering it refuses a folder that holds any of `names`, so that no work is done in vain.
    With `overwrite`, the files called `outdated` are removed too, unless they are inputs.
    """

    def __init__(
        self,
        folder: Path,
        names: Iterable[str],
        *,
        inputs: Sequence[Path],
        overwrite: bool,
        outdated: Iterable[str] = (),
    ) -> None:
        self.folder, self.inputs, self.overwrite = folder, inputs, overwrite
        # Case is ignored for `names`, because some file systems ignore it.
        self.pattern = re.compile(as_pattern(names), re.IGNORECASE)
        self.outdated = re.compile(as_pattern(outdated if overwrite else ()))

    def __enter__(self) -> Self:
        if self.folder.exists() and not self.folder.is_dir():
            raise NotADirectoryError(f"{self.folder} is a file. Give --out a folder.")
        self.created = [path for path in (self.folder, *self.folder.parents) if not path.exists()]
        if not self.created:
            self._replaceable()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.staging = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=self.folder))
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if error_type is None:
                self._publish()
        finally:
            shutil.rmtree(self.staging)
            with contextlib.suppress(OSError):  # a folder that now holds results stays
                for folder in self.created:
                    folder.rmdir()

    def _replaceable(self) -> list[Path]:
        """The results of an earlier run. It is an error if there is one that must stay."""
        earlier = sorted(p for p in self.folder.iterdir() if self.pattern.fullmatch(p.name))
        inputs = {path.resolve() for path in self.inputs}
        for path in earlier:
            if path.resolve() in inputs or path.is_dir():
                what = "a folder" if path.is_dir() else "an input"
                raise FileExistsError(
                    f"{path} is {what}, and in a result's way. Choose another --out."
                )
            if not self.overwrite:
                raise FileExistsError(f"{path} exists. Pass --overwrite, or choose another --out.")
        return earlier

    def _publish(self) -> None:
        fresh = {path.name for path in self.staging.iterdir()}
        inputs = {path.resolve() for path in self.inputs}
        outdated = (p for p in self.folder.iterdir() if self.outdated.fullmatch(p.name))
        for path in {*self._replaceable(), *outdated}:
            if path.name not in fresh and path.is_file() and path.resolve() not in inputs:
                path.unlink()
        for name in fresh:
            (self.staging / name).replace(self.folder / name)


def as_pattern(names: Iterable[str]) -> str:
    """A regular expression for any of the `names`."""
    return "|".join(re.escape(name).replace(ANY_NUMBER, r"\d+") for name in names)


def unique_stems(paths: Sequence[Path]) -> list[str]:
    """A name for each file's results: its stem, with its folder or position if stems coincide."""
    plain = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    foldered = [f"{p.absolute().parent.name}_{stem}" for p, stem in zip(paths, plain, strict=True)]
    counts = collections.Counter(stem.casefold() for stem in plain)
    stems = [a if counts[a.casefold()] == 1 else b for a, b in zip(plain, foldered, strict=True)]
    if len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    return [f"{stem}_{m}" for m, stem in enumerate(plain)]
