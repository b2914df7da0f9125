"""Which columns of a file are signals, and which are its clock and its markers."""

import collections
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.backend import Array

TIME, MARKER = "time", "marker"
TIME_NAME = re.compile(r"\W*(time(stamp)?s?|date(time)?)(?![a-z\d])", re.IGNORECASE)
MARKER_NAME = re.compile(
    r"\W*(markers?|trig(gers?)?|events?|stim?|status|labels?|annotations?)(?![a-z])", re.IGNORECASE
)
SECONDS_PER = {"ms": 1e-3, "msec": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "us": 1e-6}
SECONDS_PER |= {"µs": 1e-6, "μs": 1e-6, "micros": 1e-6, "ns": 1e-9, "min": 60.0}


class Channels(NamedTuple):
    """The columns of a file, sorted into signals and the rest."""

    used: list[int]
    names: list[str]
    """Of the columns used."""
    left_out: dict[str, str]
    """The reason for each other column, by name."""

    def reasons(self) -> str:
        """The columns that are left out, grouped by their reason."""
        groups = collections.defaultdict(list)
        for name, reason in self.left_out.items():
            groups[reason].append(name[:60])
        return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in groups.items())


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for each column. One without a name goes by its number."""
    names = [cell.strip() or str(i) for i, cell in enumerate(header)]
    counts = collections.Counter(names)
    return [name if counts[name] == 1 else f"{name} #{i}" for i, name in enumerate(names)]


def choose_channels(
    path: Path,
    names: Sequence[str],
    wanted: Sequence[str] | None,
    role: Callable[[int], str | None] = lambda column: None,
) -> Channels:
    """The `wanted` columns or else the signals: those to which `role` gives no other role."""
    if wanted is None:
        left_out = {name: reason for i, name in enumerate(names) if (reason := role(i))}
        used = [i for i, name in enumerate(names) if name not in left_out]
    else:
        used = list(dict.fromkeys(i for entry in wanted for i in _find(path, names, entry)))
        left_out = {name: "not chosen" for i, name in enumerate(names) if i not in used}
    channels = Channels(used, [names[i] for i in used], left_out)
    if not used:
        raise ValueError(f"{path} has no signal, only {channels.reasons()}. Choose with --columns.")
    return channels


def role_by_name(name: str) -> str | None:
    return TIME if TIME_NAME.match(name) else MARKER if MARKER_NAME.match(name) else None


def role_by_values(values: Array) -> str | None:
    """Tell a marker or a clock from a signal. A flat column counts as a signal."""
    if len(values) < 8 or values.dtype.kind == "c" or not np.isfinite(values).all():
        return None
    values = values.astype(float, copy=False)
    steps = np.diff(values)
    if not steps.any():
        return None
    if (values == np.rint(values)).all():
        # A marker has a few codes, or up to a byte's worth that seldom change.
        most_codes = 256 if np.count_nonzero(steps) < 0.1 * len(steps) else min(8, len(steps) // 4)
        if len(np.unique(values)) <= most_codes:
            return MARKER
        if np.mean(steps == 1) > 0.9:  # a counter, which may wrap
            return TIME
    return TIME if _runs_one_way(values) else None


def rate_of_clock(name: str, times: Array) -> tuple[float, str] | None:
    """The sample rate that a time column implies, and a note on it. None for a mere counter."""
    times = times.astype(float)
    lag = max(len(times) // 16, 1)  # long enough to average out jitter, too short to span most gaps
    if not _runs_one_way(times) or (step := np.median(times[lag:] - times[:-lag]) / lag) <= 0:
        return None
    unit = next((w for w in re.findall(r"[^\W\d_]+", name.lower()) if w in SECONDS_PER), None)
    if step == 1 and unit is None:
        return None
    rate = float(1 / (step * SECONDS_PER[unit] if unit else step))
    rate = float(round(rate)) if abs(rate - round(rate)) < 1e-3 * rate else rate
    return rate, f"The rate comes from column {name}, read in {unit or 'seconds'}."


def _runs_one_way(values: Array) -> bool:
    """A clock may jitter and step back, but unlike a signal it ends far from where it began."""
    return bool(abs(values[-1] - values[0]) > 0.5 * abs(np.diff(values)).sum())


def _find(path: Path, names: Sequence[str], entry: str) -> Sequence[int]:
    if entry in names:
        return [names.index(entry)]
    if numbers := re.fullmatch(r"(\d+)(?:-(\d+))?", entry):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if first <= last < len(names):
            return range(first, last + 1)
    raise ValueError(
        f"{path} has no column {entry!r}. Give --columns numbers from 0 to {len(names) - 1}, "
        f"or names from: {', '.join(names)}."
    )
