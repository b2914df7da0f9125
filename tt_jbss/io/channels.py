"""Which columns of a file are signals, and which are its clock, its markers and other sensors."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.backend import Array
from .clocks import is_clock
from .files import QUOTED

TIME, MARKER = "time", "marker"
TIME_NAME = re.compile(r"\W*(time(stamp)?s?|date(time)?)(?![a-z\d])", re.IGNORECASE)
MARKER_NAME = re.compile(
    r"\W*(markers?|trig(gers?)?|events?|stim?|status|labels?|annotations?)(?![a-z])", re.IGNORECASE
)
FEW_CODES, MOST_CODES = 8, 256
"""A marker has a few codes, or up to a byte's worth that seldom change."""
SELDOM = 0.1
"""The share of samples at which such a marker may change."""
REPEATS = 4
"""The times that each of a few codes must come on average, or a short signal would pass for one."""


class Channels(NamedTuple):
    """The columns of a file, sorted into signals and the rest."""

    used: list[int]
    names: list[str]
    """Of the columns used."""
    left_out: dict[str, str]
    """The reason for each other column, by name."""
    chosen: bool = False
    """Whether the user said which to use."""

    @property
    def n_columns(self) -> int:
        return len(self.used) + len(self.left_out)

    @property
    def are_named(self) -> bool:
        return not all(name.isdigit() for name in self.names)

    def of(self, rows: Array) -> Array:
        """The used ones among the `rows` of all channels. If all are used, nothing is copied."""
        return rows if self.used == list(range(len(rows))) else rows[self.used]

    def reasons(self) -> str:
        """The columns that are left out, grouped by their reason."""
        groups = collections.defaultdict(list)
        for name, reason in self.left_out.items():
            groups[reason].append(name[:QUOTED])
        return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in groups.items())


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for each column. One without a name goes by its number."""
    names = [cell.strip() or str(i) for i, cell in enumerate(header)]
    counts = collections.Counter(names)
    return [name if counts[name] == 1 else f"{name} #{i}" for i, name in enumerate(names)]


def choose_channels(
    path: Path,
    names: Sequence[str],
    wanted: Sequence[str] | Channels | None,
    roles: Sequence[str | None] = (),
    beside: Sequence[str] = (),
) -> Channels:
    """The `wanted` columns or else the signals: those that have none of the other `roles`.

    `beside` is what other datasets want of the same file.
    """
    if isinstance(wanted, Channels):
        used = _find_again(path, names, wanted)
    else:
        used = None if wanted is None else _find_all(path, names, wanted, beside)
    if used is None:
        left_out = {name: role for name, role in zip(names, roles, strict=False) if role}
        used = [i for i, name in enumerate(names) if name not in left_out]
    else:
        left_out = {names[i]: "not chosen" for i in np.setdiff1d(range(len(names)), used)}
    channels = Channels(used, [names[i] for i in used], left_out, wanted is not None)
    if not used:
        raise ValueError(f"{path} has no signal, only {channels.reasons()}. Choose with --columns.")
    return channels


def role_by_name(name: str) -> str | None:
    return TIME if TIME_NAME.match(name) else MARKER if MARKER_NAME.match(name) else None


def role_by_values(values: Array) -> str | None:
    """Tell a marker or a clock from a signal. A flat column counts as a signal."""
    if len(values) < FEW_CODES or values.dtype.kind == "c" or not np.isfinite(values).all():
        return None
    values = values.astype(float, copy=False)
    if not (changes := np.count_nonzero(np.diff(values))):
        return None
    if (values == np.rint(values)).all():
        few = min(FEW_CODES, len(values) // REPEATS)
        if len(np.unique(values)) <= (MOST_CODES if changes < SELDOM * len(values) else few):
            return MARKER
    return TIME if is_clock(values) else None


def _find_again(path: Path, names: Sequence[str], earlier: Channels) -> list[int] | None:
    """The columns of an earlier file. Mere numbers mean the same only in a file as wide."""
    if earlier.are_named and not all(name.isdigit() for name in names):
        return _find_all(path, names, earlier.names)
    if len(names) == earlier.n_columns:
        return earlier.used
    if earlier.chosen:
        raise ValueError(
            f"{path} has {len(names)} columns, and the fit took {', '.join(earlier.names)} of "
            f"{earlier.n_columns}. Say with --columns which those are now."
        )
    return None


def _find_all(
    path: Path, names: Sequence[str], entries: Sequence[str], beside: Sequence[str] = ()
) -> list[int]:
    positions = {name.casefold(): i for i, name in enumerate(names)}
    positions |= {name: i for i, name in enumerate(names)}
    # Some caps call their channels 1, 2, 3. A file's lists are all names, or all counted from 0.
    by_name = all(e in positions or e.casefold() in positions for e in (*entries, *beside))
    found: list[int] = []
    for entry in entries:
        numbers = None if by_name else re.fullmatch(r"(\d+)(?:-(\d+))?", entry)
        span = range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1) if numbers else range(0)
        if span and span[-1] < len(names):
            found += span
        elif (position := positions.get(entry, positions.get(entry.casefold()))) is not None:
            found.append(position)
        else:
            raise ValueError(
                f"{path} has no column {entry!r}. Give --columns numbers from 0 to "
                f"{len(names) - 1}, or names from: {', '.join(names)}."
            )
    return list(dict.fromkeys(found))
