"""What every reader takes and gives."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..core.backend import Array
from .channels import Channels, rate_of_clock


class ReadOptions(NamedTuple):
    """What the user may say about a file. Each reader takes what applies to its format."""

    columns: Sequence[str] | None = None
    """Names, numbers from 0, or ranges such as ``"1-5"``."""
    variable: str | None = None
    sample_rate: float | None = None
    """For files that state none."""
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0


@dataclass(kw_only=True)
class Recording(abc.ABC):
    """One file's dataset. Each format's subclass also writes results in a matching form."""

    path: Path
    channels: Channels
    n_samples: int
    """How many samples are used, from the first. Lowering it trims the recording."""
    sample_rate: float | None
    rate_is_estimate: bool = False
    notes: list[str] = field(default_factory=list)
    """Whatever the reader decided that the user should know."""

    @abc.abstractmethod
    def dataset(self) -> Any:
        """The chosen channels as JBSS takes them: (channels, samples), or an MNE object."""

    @abc.abstractmethod
    def write_sources(self, path: Path, sources: Array) -> None:
        """Write (sources, samples) signals."""

    @abc.abstractmethod
    def write_cleaned(self, path: Path, signals: Array) -> None:
        """Write the recording with its chosen channels replaced by (channels, samples) signals."""

    def estimate_rate(self, clocks: Mapping[str, Array]) -> None:
        """If the sample rate is unknown, take it from the first time column that gives one."""
        for name, times in clocks.items():
            if self.sample_rate is None and (found := rate_of_clock(name, times)):
                self.sample_rate, self.rate_is_estimate = found[0], True
                self.notes.append(found[1])

    def facts(self) -> dict[str, str]:
        """What was read, by label."""
        length = f"{self.n_samples:,} samples"
        if self.sample_rate:
            length += f" at {self.sample_rate:g} Hz ({self.n_samples / self.sample_rate:.1f} s)"
        else:
            length += ", at an unknown rate"
        names, left_out = self.channels.names, self.channels.left_out
        facts = {
            "Length": length,
            "Used": f"{', '.join(names)} ({len(names)} of {len(names) + len(left_out)})",
            "Left out": self.channels.reasons(),
            "Notes": " ".join(self.notes),
        }
        return {label: text for label, text in facts.items() if text}
