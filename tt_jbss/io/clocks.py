"""What time stamps and sample counters say: the rate, the start, and the samples that were lost.

The model is ``stamp = start + period * tick + jitter``, fitted by least squares. A tick is the
number that a sample would have if none had been lost. A stamp that comes late is made up for by
those after it, and a loss is not: that tells jitter from a gap.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..core.backend import Array

SECONDS_PER = dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0)
SECONDS_PER |= dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3)
SECONDS_PER |= dict.fromkeys(["us", "µs", "μs", "usec", "micros", "microseconds"], 1e-6)
SECONDS_PER |= dict.fromkeys(["ns", "nsec", "nanos", "nanoseconds"], 1e-9)
SECONDS_PER |= dict.fromkeys(["min", "minutes"], 60.0)
UNIX_TIMES = (6e8, 4e9)
"""The years 1989 to 2096, in seconds. The size of such a stamp tells its unit."""
LIKELY_RATES = (9.9, 2e5)
"""A unit that no name gives is believed only between these rates, in hertz. Milliseconds that
are read as seconds give less, and days give more."""
CLOCK_TOLERANCE = 5e-3
"""How far a rate from time stamps may be off. A clock with half this error gives none."""
SAME_RATE = 1e-6
"""How far a stated rate may be off: a file may hold it in single precision."""
REGULAR = 0.9
"""The share of a counter's steps that are equal."""
ONE_WAY = 0.5
"""A clock gets further than this share of the way that it goes. A signal keeps turning back."""
LONG_CYCLE = 500
"""A ramp of fractions is a sawtooth signal, unless it takes this many samples to wrap."""
STEADY = 0.35
"""The periods by which a step may fall short in a clock whose stamps are only rounded."""
LONG = 0.5001
"""The periods by which a step must be long to round to a lost sample. Exactly half is not."""
BURSTS = 1.5
"""Stamps come in bursts if the period over a long stretch is this many times their usual step."""
LAST_DIGIT = 1e-3
"""A period this many decades from a power of ten may be the last digit of rounded stamps."""
CATCH_UP = 256
"""The samples within which a late stamp is made up for."""
LATENESS = (1.5, 0.25)
"""What stamps make up varies, so a gap must exceed this multiple of it by this many periods."""
STRETCHES = 16
"""Jitter wanders, so its effect is judged by the means of this many stretches."""
MISCOUNT = 1.1
"""A counter is not believed if its gaps leave this many times the jitter in the stamps."""
ROW_NUMBERS = 5e-7
"""A clock without a unit only numbers its rows if its period is 1, but for this much rounding."""
SIGNIFICANT = 3
"""The standard errors by which a clock must differ from another, or from a whole rate, to count."""
CRYSTAL = 1e-4
"""Crystals are good to about 100 parts in a million."""


class Clock(NamedTuple):
    """When a recording's samples were taken."""

    ticks: Array | None = None
    """Each sample's number, from 0, counting the lost ones too. None if none was lost."""
    start: float | None = None
    """The time of the first sample, in seconds if `unit` is known."""
    period: float = 1.0
    """In the unit of `start`."""
    precision: float = 0.0
    """The standard error of `start`, and of the time of the last sample."""
    is_rough: bool = False
    """Whether `start` is rounded to a second."""
    is_loose: bool = False
    """Whether `start` says little: the file was cropped, or it only numbers its rows."""
    unit: str | None = "seconds"
    rate: float | None = None
    name: str = ""
    """The column that gave it."""

    def contradicts(self, rate: float) -> bool:
        """Whether the clock runs at another `rate`: in its unit or, if it has none, in any."""
        if self.rate:
            return abs(self.rate / rate - 1) > CLOCK_TOLERANCE
        if self.start is None or self.is_loose:
            return False
        periods = (self.period * seconds for seconds in SECONDS_PER.values())
        return all(abs(period * rate - 1) > CLOCK_TOLERANCE for period in periods)

    def pace(self) -> str:
        """How fast it runs, as the end of a sentence."""
        if self.rate:
            return f"gives {self.rate:g} Hz"
        return f"steps by {self.period:g}"


class Regression(NamedTuple):
    """Stamps against ticks, by least squares."""

    ticks: Array | None
    period: float
    intercept: float
    jitter: float
    precision: float


def is_clock(values: Array) -> bool:
    """A clock may jitter, step back and wrap, but unlike a signal it keeps going one way."""
    steps, wraps = _steps(values)
    if wraps.any():
        whole = bool((values == np.rint(values)).all())
        if not (whole or wraps.mean() < 1 / LONG_CYCLE) or np.mean(steps < 0) > 1 - REGULAR:
            return False
        if whole and np.mean(steps > 0) < 1 - REGULAR:  # codes that count up, trial after trial
            return False
    return bool(abs(steps.sum()) > ONE_WAY * abs(steps).sum())


def read_clock(
    columns: Iterable[tuple[str, Array]], counters: Iterable[Array] = ()
) -> Clock | None:
    """The best clock among named time `columns`. The `counters` may say which samples were lost.

    The columns are taken one by one until one gives a rate. A missing stamp is NaN.
    """
    counted = next(filter(None, map(_count, counters)), None)
    found: list[Clock] = []
    for name, stamps in columns:
        if (clock := _fit(name, stamps, counted)) and clock.rate:
            return clock
        found += [clock] if clock else []
    return min(found, key=lambda clock: (clock.start is None, clock.is_loose), default=None)


def gaps(ticks: Array | None) -> tuple[Array, Array]:
    """The samples after which some are lost, and how many."""
    lost = np.zeros(0, int) if ticks is None else np.diff(ticks) - 1
    return np.flatnonzero(lost), lost[lost != 0]


def as_ticks(steps: Array) -> Array | None:
    """The ticks of samples that are `steps` periods apart."""
    whole = np.rint(steps).astype(np.int64).clip(1)
    return np.r_[0, whole.cumsum()] if (whole > 1).any() else None


def _steps(values: Array) -> tuple[Array, Array]:
    """The steps of a clock, with a usual one wherever it wraps; and where that is."""
    steps = np.diff(values)
    wraps = steps < -0.5 * np.ptp(values)
    if wraps.any() and (steps > 0).any():
        forward = steps[steps > 0]
        steps[wraps] = forward[forward < 2 * np.median(forward)].mean()
    return steps, wraps


def _count(values: Array) -> tuple[Array, float] | None:
    """The steps of a sample counter in samples, and the samples after which it wraps."""
    steps = np.diff(values)
    if not len(steps) or not (values == np.rint(values)).all():
        return None
    step = np.median(steps)  # OpenBCI counts in twos with 16 channels
    cycle = np.ptp(values) + step
    if step not in (1, 2) or np.mean(steps % cycle == step) < REGULAR:
        return None
    return (steps % cycle / step).clip(1), cycle / step


def _fit(name: str, stamps: Array, counted: tuple[Array, float] | None) -> Clock | None:
    known = np.isfinite(stamps)  # some devices stamp only a packet's first sample
    if known.any() and np.median(stamps[known]) > UNIX_TIMES[0]:
        known &= stamps != 0
    if len(rows := np.flatnonzero(known)) < 3:
        return None
    first, (steps, wraps) = stamps[rows[0]], _steps(stamps[rows])
    times = np.r_[0, steps.cumsum()]
    if np.mean(steps == 0) > 0.5:  # others repeat its stamp, or count whole seconds
        fresh = np.flatnonzero(steps) + 1
        rows, times = rows[fresh], times[fresh]
    if len(rows) < 3 or steps.sum() <= ONE_WAY * abs(steps).sum():
        return None
    apart = np.ones(len(stamps) - 1)
    apart[rows[1:] - 1] += _lost(rows, times)
    line = _regress(rows, times, as_ticks(apart))
    if counted is not None:
        recounted = _regress(rows, times, as_ticks(_reconcile(apart, *counted)))
        line = recounted if recounted.jitter <= MISCOUNT * line.jitter else line
    if (period := line.period) <= 0:
        return None
    unit = _unit(name, first, period)
    scale, error = SECONDS_PER[unit] if unit else 1.0, 2 * line.precision / np.ptp(times)
    error += float(wraps.sum() * np.std(steps) / len(steps) / period)  # each wrap's step is a guess
    if 2 * error >= CLOCK_TOLERANCE:  # it may even be a signal that drifts
        return Clock(None if counted is None else line.ticks, unit=None, name=name)
    return Clock(
        ticks=line.ticks,
        start=None if wraps.any() else float(first + line.intercept) * scale,
        period=period * scale,
        precision=line.precision * scale,
        is_loose=unit is None and abs(period - 1) < ROW_NUMBERS,
        unit=unit,
        rate=_tidy(1 / (period * scale), error) if unit else None,
        name=name,
    )


def _regress(rows: Array, times: Array, ticks: Array | None) -> Regression:
    x = (rows if ticks is None else ticks[rows]).astype(float)
    period, intercept = np.polyfit(x, times, 1).tolist()
    residuals = times - intercept - period * x
    means = [part.mean() for part in np.array_split(residuals, min(len(x), STRETCHES))]
    precision = 2 * float(np.std(means)) / len(means) ** 0.5  # at the ends, twice the middle's
    precision += 0 if ticks is None else float(residuals.std()) / 2  # a gap's size is as unsure
    return Regression(ticks, period, intercept, float(residuals.std()), precision)


def _lost(rows: Array, times: Array) -> Array:
    """How many samples are missing between each stamp and the next."""
    steps, apart = np.diff(times), np.diff(rows)
    period = np.median(steps / apart)
    excess = (steps - apart * period) / (period if period > 0 else np.nan)
    long = excess > LONG
    in_bursts = _period_over(len(rows) // 4, rows, times) > BURSTS * period
    if in_bursts or not excess.min() > -STEADY or long.mean() > 1 - REGULAR:
        return _lost_under_jitter(rows, times)
    # No stamp is early, so each long step is a gap; unless all are due to rounding.
    straight = times - rows * (times[-1] - times[0]) / (rows[-1] - rows[0])
    last_digit = abs(np.log10(period) - np.rint(np.log10(period))) < LAST_DIGIT
    if last_digit and long.sum() > STRETCHES and np.ptp(straight) < 2 * period:
        return np.zeros(len(steps))
    period = steps[~long].sum() / apart[~long].sum()
    return np.where(long, np.rint(steps / period) - apart, 0)


def _lost_under_jitter(rows: Array, times: Array) -> Array:
    """A gap is a lasting rise in the stamps' lateness, well above what they ever make up."""
    lost = np.zeros(len(rows) - 1)
    if (period := _period_over(len(rows) // STRETCHES, rows, times)) <= 0:
        return lost
    lateness, reach = times - period * rows, max(CATCH_UP // int(np.median(np.diff(rows))), 2)
    blocks = np.pad(lateness, (0, -len(rows) % reach), "edge").reshape(-1, reach)
    made_up = np.quantile((np.maximum.accumulate(blocks, axis=1) - blocks).max(axis=1), REGULAR)
    least = LATENESS[0] * made_up + LATENESS[1] * period
    jumps = np.flatnonzero(np.diff(lateness) > least) + 1
    bounds = np.r_[0, jumps, len(rows)]
    for before, at, after in zip(bounds, jumps, bounds[2:], strict=False):
        earlier = lateness[max(at - reach, before) : at]
        shift = lateness[at : min(at + reach, after)].min() - earlier.min()
        lost[at - 1] = np.rint(shift / period) if shift > least else 0
    return lost


def _period_over(lag: int, rows: Array, times: Array) -> float:
    """The median period over `lag` stamps, which averages out jitter and ignores a few gaps."""
    lag = max(lag, min(CATCH_UP, len(rows) // 4), 1)
    return float(np.median((times[lag:] - times[:-lag]) / (rows[lag:] - rows[:-lag])))


def _reconcile(timed: Array, counted: Array, cycle: float) -> Array:
    """A counter knows each loss exactly but for whole cycles, which the stamps give."""
    return counted + cycle * np.rint((timed - counted) / cycle).clip(0)


def _unit(name: str, first: float, period: float) -> str | None:
    """The unit that the name gives or, if the rate is then a likely one, the values' own."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", name).lower())
    if named := [word for word in words if word in SECONDS_PER]:
        return named[-1]
    since_1970 = (
        unit
        for unit in ("milliseconds", "microseconds", "nanoseconds")
        if UNIX_TIMES[0] < first * SECONDS_PER[unit] < UNIX_TIMES[1]
    )
    unit = next(since_1970, "seconds")
    return unit if LIKELY_RATES[0] < 1 / (period * SECONDS_PER[unit]) < LIKELY_RATES[1] else None


def _tidy(rate: float, error: float) -> float:
    """The whole number of hertz that a device's crystal was cut for, if the rate is that close."""
    tolerance = max(SIGNIFICANT * error, CRYSTAL)
    return float(round(rate) if abs(rate - round(rate)) < tolerance * rate else f"{rate:.7g}")
