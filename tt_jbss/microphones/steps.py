"""Sudden changes in a device: a stretch of samples that is lost, and a step in gain.

Each segment gets a *pattern*: its signature, with the log gain of each bin added to the phase. A
delay d and a log gain g in the device multiply every pattern by exp(i(κg - ωd)). So at each
boundary between segments, the sum of the earlier patterns is correlated with that of the later
ones. Whoever speaks on both sides gives a peak, whose place is d and whose phase is κg. The sums
first run over a few seconds, which finds a step within someone's turn and gives its time. Then they
run over the whole recording, which finds one between two turns.

A new talker gives such a peak too, by their direct sound. So a step counts only if the echoes alone
show it. Where there are hardly any, it must be one that no talker could cause.

A talker who joins in from one side tilts the levels of the mixture, but not those of the bins in
which one place is heard alone. So a step in gain counts only if their median takes it too.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from ..core.backend import Array, to_host
from . import stft
from .recording import BLOCK, Levels, MeasuredAudio
from .repairs import GainStep, Loss
from .signatures import (
    LEAST_POWER,
    Framing,
    Signatures,
    relative_to_first,
    scale_direct_sound,
    weighted_median,
)
from .stft import phasors

GAIN_AS_PHASE = 3.0
"""κ, in radians a neper. With more, the patterns of one place would match less well."""

LAG_OVERSAMPLING = 3
"""Of the correlation. A gain is read only if its peak is at lag 0, since a delay turns it too."""

SIGNIFICANT_MATCH = 12.0
"""The standard errors by which patterns must match. The echoes of different places stay below."""

SAME_SCENE_COSINE = 0.5
"""Whole patterns that are this alike are of one place, or are of places without echoes."""

LONGEST_TALKER_DELAY = 0.004
"""In seconds: the most that a change of talker adds to the delay within an array of 70 cm."""

HARMLESS_LOG_GAIN = np.log(10 ** (1.5 / 20))
"""1.5 dB. The level at one microphone changes by up to that when a talker turns their head."""

SAME_GAIN_TOLERANCE = 1 / 3
"""Two log gains that differ by less than this share are taken for one."""

NOISE_FLOOR_QUANTILE = 0.1
"""Of the powers in a frequency bin over time. Speech leaves each bin empty more often than that."""

NOISE_FLOOR_BINS = BLOCK // 8
"""A quarter of the bins of a block."""

NOISE_FLOOR_SECONDS = 8.0
"""On either side of a step, in which the noise floor is measured."""

NEARBY_SEGMENTS = 3
"""On either side of a boundary, in the first search: about the length of a short turn."""

SEGMENTS_SEARCHED = 2
"""On either side of the best boundary, for the time of a step."""

SEARCH_OVERLAP = 8
"""The frames of that search that hold each sample."""


class Changes(NamedTuple):
    """How later patterns differ from earlier ones. Each field is (rows, boundaries).

    Patterns are relative to the first microphone, so there is a row for each of the others.
    """

    delays: Array
    """In samples."""
    log_gains: Array
    matches: Array
    """The height of the peak of the correlation."""
    undelayed_matches: Array
    """The correlation without a delay."""
    errors: Array
    """The standard error of a match between unrelated patterns."""
    cosines: Array
    """The match, from 0 to 1."""


def find_step(
    recording: MeasuredAudio, levels: Levels, signatures: Signatures
) -> Loss | GainStep | None:
    """The clearest step, if there is one. More can be found once it is mended."""
    framing = signatures.framing
    whole = signatures.coherences * phasors(GAIN_AS_PHASE * signatures.log_gains)
    echoes, n_segments = scale_direct_sound(whole, framing, 0), whole.shape[1]

    nearby = _Search(recording, levels, signatures, echoes, NEARBY_SEGMENTS)
    anywhere = np.ones(nearby.changes.delays.shape, bool)
    step = nearby.loss(anywhere) or nearby.gain_step(anywhere, needs_noise_floor=True)
    if step is not None:
        return step

    overall = _Search(recording, levels, signatures, echoes, n_segments)
    step = overall.loss(anywhere) or overall.gain_step(anywhere, needs_noise_floor=False)
    if step is not None:
        return step

    direct = _Search(recording, levels, signatures, whole, n_segments)
    same_scene = direct.changes.cosines > SAME_SCENE_COSINE
    beyond_talkers = abs(direct.changes.delays) > LONGEST_TALKER_DELAY * framing.rate
    loss = direct.loss(same_scene & beyond_talkers)
    return loss or direct.gain_step(same_scene, needs_noise_floor=True)


class _Search:
    """From the changes of `patterns` at all boundaries to one step, its channels and its time.

    At each boundary, up to `reach` segments before it are compared with as many after it.
    """

    def __init__(
        self,
        recording: MeasuredAudio,
        levels: Levels,
        signatures: Signatures,
        patterns: Array,
        reach: int,
    ) -> None:
        self.recording = recording
        self.levels = levels
        self.patterns = patterns
        self.reach = reach
        self.signatures = signatures
        self.framing = signatures.framing
        microphones = zip(patterns, signatures.log_gains, strict=True)
        changes = [_changes(own, gains, self.framing, reach) for own, gains in microphones]
        self.changes = Changes(*np.stack(changes, axis=1))

    def loss(self, mask: Array) -> Loss | None:
        """The loss that spoils the match most, where the (rows, boundaries) `mask` is true."""
        changes, framing = self.changes, self.framing
        improvements = changes.matches - changes.undelayed_matches
        significant = mask & (improvements > SIGNIFICANT_MATCH * changes.errors)
        if not significant.any():
            return None
        row, boundary = _place_of_maximum(improvements * significant)
        delay = changes.delays[row, boundary]
        is_delayed = abs(changes.delays[:, boundary] - delay) <= framing.size / framing.n_bins
        is_delayed &= improvements[:, boundary] > changes.errors[:, boundary]
        time = self._time(is_delayed, boundary, -framing.frequencies * delay)

        resolution = framing.size // framing.n_bins
        tried = round(delay) + np.arange(-resolution, resolution + 1)
        turns = phasors(np.outer(framing.frequencies, tried))
        delay = int(tried[(self._products_across(is_delayed, time) @ turns).real.argmax()])

        # Samples are lost, and not gained: if these channels fall behind, the others lost some.
        has_lost = _with_reference(is_delayed)
        if delay > 0:
            has_lost = ~has_lost
        return Loss(self._channels(has_lost), time, abs(delay))

    def gain_step(self, mask: Array, *, needs_noise_floor: bool) -> GainStep | None:
        """The step in gain that explains the most, where the (rows, boundaries) `mask` is true.

        With `needs_noise_floor` it counts only if the noise floor takes the same step.
        """
        changes, matches = self.changes, self.changes.undelayed_matches
        significant = mask & (matches > SIGNIFICANT_MATCH * changes.errors)
        significant &= abs(changes.log_gains) > HARMLESS_LOG_GAIN
        if not significant.any():
            return None
        row, boundary = _place_of_maximum(matches * changes.log_gains**2 * significant)
        change = changes.log_gains[row, boundary]
        has_changed = _is_same_gain(changes.log_gains[:, boundary], change)
        time = self._time(has_changed, boundary, np.array(GAIN_AS_PHASE * change))
        change = float(_log_gain(self._products_across(has_changed, time).sum(), near=change))
        if abs(change) < HARMLESS_LOG_GAIN:
            return None
        rises, weights = self.signatures.rises_of_places(has_changed, time, self.reach)
        if not _is_same_gain(weighted_median(rises.ravel(), weights.ravel()), change):
            return None

        # The noise floor does not depend on the talker, and tells which device has changed.
        has_changed = _with_reference(has_changed)
        floors = self._noise_floor_changes(time)
        floor_change, others_change = floors[has_changed].mean(), floors[~has_changed].mean()
        if needs_noise_floor and not _is_same_gain(floor_change - others_change, change):
            return None
        if _is_same_gain(others_change, -change):
            has_changed, change = ~has_changed, -change
        return GainStep(self._channels(has_changed), time, math.exp(change))

    def _channels(self, chosen: Array) -> tuple[int, ...]:
        return tuple(self.levels.microphones[chosen].tolist())

    def _products_across(self, rows: Array, time: int) -> Array:
        """The later patterns times the conjugate earlier ones, less the segment of `time`."""
        patterns = self.patterns[rows]
        segment = np.clip(time // self.framing.segment, 1, patterns.shape[1] - 2)
        before = patterns[:, :segment][:, -self.reach :].sum(axis=1)
        after = patterns[:, segment + 1 :][:, : self.reach].sum(axis=1)
        return (after * before.conj()).sum(axis=0)

    def _noise_floor_changes(self, time: int) -> Array:
        """The log gain of each microphone's noise floor at `time`.

        It is the median over the quietest bins, which hold the least of the room's sound.
        """
        reach = round(NOISE_FLOOR_SECONDS * self.framing.rate)
        floors = []
        for span in (slice(max(time - reach, 0), time), slice(time, time + reach)):
            samples = to_host(self.recording.standardized(self.levels, span))
            whole_block = np.pad(samples, [(0, 0), (0, max(BLOCK - samples.shape[1], 0))])
            amplitudes = abs(stft.frame_spectra(whole_block, BLOCK, BLOCK))
            floor = np.quantile(amplitudes, NOISE_FLOOR_QUANTILE, axis=1)
            floors.append(np.log(floor + LEAST_POWER))
        before, after = floors
        quietest = np.argsort((before + after).sum(axis=0))[:NOISE_FLOOR_BINS]
        return np.median((after - before)[:, quietest], axis=1)

    def _time(self, rows: Array, boundary: int, phases: Array) -> int:
        """The time near a boundary from which the patterns of single frames turn by `phases`."""
        framing, change = self.framing, phasors(phases)
        before, after = before_and_after(self.patterns[rows], self.reach)
        old = before[:, boundary] + after[:, boundary] * change.conj()

        start = max(boundary + 1 - SEGMENTS_SEARCHED, 0) * framing.segment
        stop = (boundary + 1 + SEGMENTS_SEARCHED) * framing.segment
        hop = framing.size // SEARCH_OVERLAP
        spectra = framing.spectra(self.recording, self.levels, slice(start, stop), hop)
        coherences, gains = (own[rows] for own in relative_to_first(spectra[:, :, None]))
        frames = coherences * phasors(GAIN_AS_PHASE * gains)
        favours_old = np.vecdot((old - old * change)[:, None], frames).real.sum(axis=0)
        last_old = int(np.cumsum(favours_old).argmax())
        return start + last_old * hop + (framing.size + hop) // 2


def before_and_after(values: Array, reach: int) -> tuple[Array, Array]:
    """The sums of (..., segments, bins) `values` over `reach` segments beside each boundary."""
    n_segments = values.shape[-2]
    running = np.insert(np.cumsum(values, axis=-2), 0, 0, axis=-2)
    boundaries = np.arange(1, n_segments)
    starts, stops = np.clip([boundaries - reach, boundaries + reach], 0, n_segments)
    middle = running[..., 1:-1, :]
    return middle - running[..., starts, :], running[..., stops, :] - middle


def signed_lag(lag: Array | np.integer, period: int) -> Array:
    """A lag of a circular correlation, from -period / 2 to period / 2."""
    return np.asarray((lag + period // 2) % period - period // 2)


def _changes(patterns: Array, log_gains: Array, framing: Framing, reach: int) -> Changes:
    """Those of one microphone, given its (segments, bins) patterns."""
    before, after = before_and_after(patterns, reach)
    products = after * before.conj()
    n_lags = scipy.fft.next_fast_len(LAG_OVERSAMPLING * framing.n_bins)
    correlations = scipy.fft.ifft(products, n_lags, norm="forward")
    heights = abs(correlations)
    peaks, matches = heights.argmax(axis=1), heights.max(axis=1)
    errors = np.sqrt(np.vecdot(products, products).real / 2 + LEAST_POWER)
    norms = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)

    # The phase of the correlation gives the log gain but for whole turns. A rough value gives
    # those: the mean rise in log gain over all pairs of an earlier and a later pattern, each
    # weighted by its term in the correlation, so that only those that match count.
    undelayed = correlations[:, 0]
    gains_before, gains_after = before_and_after(patterns * log_gains, reach)
    weighted_later = np.vecdot(before, gains_after)
    weighted_earlier = np.vecdot(gains_before, after)
    weighted_rises = weighted_later - weighted_earlier
    # This divides by the sum of the weights, `undelayed`, but tends to 0 where that is only noise.
    rough = (weighted_rises * undelayed.conj()).real / (abs(undelayed) ** 2 + errors**2)
    return Changes(
        delays=signed_lag(peaks, n_lags) * (framing.size / n_lags),
        log_gains=np.where(peaks == 0, _log_gain(undelayed, near=rough), 0),
        matches=matches,
        undelayed_matches=abs(undelayed),
        errors=errors,
        cosines=matches / (norms + LEAST_POWER),
    )


def _log_gain(correlations: Array, near: Array) -> Array:
    """The log gains that the phases of `correlations` stand for, as `near` as can be to a guess."""
    return near + np.angle(correlations * np.exp(-1j * GAIN_AS_PHASE * near)) / GAIN_AS_PHASE


def _with_reference(rows: Array) -> Array:
    """A mask over all microphones, from one over the rows. The first, the reference, is unset."""
    return np.append(False, rows)


def _place_of_maximum(table: Array) -> tuple[int, int]:
    return divmod(int(table.argmax()), table.shape[1])


def _is_same_gain(log_gains: Array, log_gain: float) -> Array:
    return abs(log_gains - log_gain) < SAME_GAIN_TOLERANCE * abs(log_gain)
