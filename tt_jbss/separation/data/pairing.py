"""Which epochs of two recordings belong together.

No one field of an Epochs object says so. Onsets move with cropping, resampling and concatenation;
the place in the list of events moves when a trigger is missed; and separate recordings share only
their event codes. So each proposes a pairing, and the proposals are checked against one another.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.backend import Array
from ...core.errors import InputError

JITTER_SECONDS, JITTER_SAMPLES = 0.02, 2.5  # how far two devices may time one trigger apart
APART = 8  # the nearest onsets are at least so many jitters apart, so that none is mistaken
STEADY = 0.8  # the share of intervals that agree if a clock jumps only between concatenated blocks
CLEAR = 1.5  # the factor by which one proposal must beat the next
DEVIATIONS = 6  # and the further margin, for few channels
MEETINGS = 3  # times as many onsets as meet by chance show a common clock
N_VOTERS = 64  # epochs whose distances to all others vote for the offset between two clocks
LOADING = 1e-3  # keeps the whitening of a rank-deficient recording finite
PLACE, RHYTHM, CODE = "place among the events", "rhythm", "event code"
REMEDY = (
    "Give the epochs that belong together one event code of their own in events[:, 2], or pass "
    "arrays with the epochs end to end in matching order."
)


class Events(NamedTuple):
    """What is known about each epoch of a recording."""

    seconds: Array
    places: Array
    """In the list of events, before any was dropped."""
    codes: Array
    names: Array
    signals: Array
    """(channels, epochs, samples)."""


def pair_epochs(recordings: Sequence[Any], arrays: Sequence[Array]) -> list[Array]:
    """For each dataset, the epochs that have a partner in all others, in the first one's order."""
    events = [_events(epochs, x) for epochs, x in zip(recordings, arrays, strict=True)]
    jitter = max(JITTER_SECONDS, JITTER_SAMPLES / recordings[0].info["sfreq"])
    for own in events:  # as in an EpochsArray, onsets may be mere numbers, a sample apart
        jitter = np.diff(np.unique(own.seconds)).min(initial=APART * jitter) / APART
    partners = [np.arange(len(events[0].seconds))]
    for m in range(1, len(events)):
        proposals = _proposals(events[0], events[m], jitter)
        same_list = len(recordings[0].drop_log) == len(recordings[m].drop_log)
        partners.append(_chosen(proposals, events[0], events[m], m, same_list))
    order = np.argsort(events[0].seconds, kind="stable")
    common = order[np.min(partners, axis=0)[order] >= 0]
    if len(common) == 0:
        raise ValueError(f"The datasets have no epoch in common. {REMEDY}")
    return [own[common] for own in partners]


def _events(epochs: Any, signals: Array) -> Events:
    # Events count the samples of the raw recording, also after resampling and decimation.
    seconds = epochs.events[:, 0] / getattr(epochs, "_raw_sfreq", epochs.info["sfreq"])
    codes, names = epochs.events[:, 2], {code: name for name, code in epochs.event_id.items()}
    named = np.array([names.get(code, str(code)) for code in codes])
    by_epoch = signals.reshape(len(signals), len(codes), -1)
    return Events(seconds, np.asarray(epochs.selection), codes, named, by_epoch)


def _proposals(a: Events, b: Events, jitter: float) -> dict[str, Array]:
    """By each clue that holds, the partner in `b` of each epoch in `a`, or -1."""
    # Annotations are numbered anew in each recording, so names count before numbers.
    labels = (a.names, b.names) if np.isin(a.names, b.names).any() else (a.codes, b.codes)
    by_code, by_place = _by_key(*labels), _by_key(a.places, b.places)
    by_clock, timed = _by_clock(a.seconds, b.seconds, jitter), {}
    if _is_steady(a.seconds[by_place >= 0] - b.seconds[by_place[by_place >= 0]], jitter):
        timed[PLACE] = by_place
    timed |= by_clock
    agreeing = {
        clue: partners
        for clue, partners in timed.items()
        if by_code.max() < 0 or (labels[0] == labels[1][partners])[partners >= 0].mean() >= STEADY
    }
    # Codes that disagree with the times are either other stimuli, or each person's own answers.
    return agreeing or {CODE: by_code} | timed


def _by_key(first: Array, second: Array) -> Array:
    """Pair the k-th appearance of each key with its k-th appearance in `second`."""
    waiting = defaultdict(list)
    for index, key in reversed(list(enumerate(second.tolist()))):
        waiting[key].append(index)
    return np.array([waiting[key].pop() if waiting[key] else -1 for key in first.tolist()])


def _by_clock(first: Array, second: Array, jitter: float) -> dict[str, Array]:
    """Pairings by equal onsets, and by the one offset that fits, if the onsets are irregular."""
    order = np.argsort(second)

    def partners(offset: float) -> Array:
        index = np.searchsorted(second[order], first - offset - jitter).clip(max=len(second) - 1)
        return np.where(abs(second[order[index]] + offset - first) <= jitter, order[index], -1)

    offsets = np.sort((first[:: len(first) // N_VOTERS + 1, None] - second).ravel())
    votes = np.searchsorted(offsets, offsets + 2 * jitter) - np.arange(len(offsets))
    best = offsets[votes.argmax() + votes.max() // 2]
    found = {"onset": partners(0)}
    if votes.max() > CLEAR * votes[abs(offsets - best) > 4 * jitter].max(initial=1):
        found[RHYTHM] = partners(best)
    # Onsets count if most of them meet, or far more than would by chance.
    chance = 2 * jitter * len(first) * len(second) / (np.ptp(first) + np.ptp(second) + jitter) * 2
    enough = min(len(first) / 2, len(second) / 2, MEETINGS * (1 + chance))
    return {clue: p for clue, p in found.items() if (p >= 0).sum() >= enough}


def _is_steady(offsets: Array, jitter: float) -> bool:
    return len(offsets) > 1 and float(np.mean(abs(np.diff(offsets)) <= 2 * jitter)) >= STEADY


def _chosen(proposals: dict[str, Array], a: Events, b: Events, m: int, same_list: bool) -> Array:
    """The fullest proposal if they agree; if not, the one under which the signals are related."""
    fullest = max(proposals.values(), key=lambda partners: (partners >= 0).sum())
    distinct = {clue: p for clue, p in proposals.items() if p is fullest or _differ(p, fullest)}
    if len(distinct) == 1:
        return fullest
    white = _whitened(a.signals), _whitened(b.signals)
    scores = {clue: _dependence(*white, partners) for clue, partners in distinct.items()}
    best = max(scores, key=scores.__getitem__)
    others = [score for clue, score in scores.items() if _differ(distinct[clue], distinct[best])]
    scatter = np.sqrt(2 / (len(a.signals) * len(b.signals)))  # of a chi-square, over its mean
    if scores[best] > (CLEAR + DEVIATIONS * scatter) * max([1, *others]):
        return distinct[best]
    if RHYTHM not in distinct and (CODE in distinct or same_list and PLACE in distinct):
        return distinct[CODE if CODE in distinct else PLACE]  # regular onsets prove little
    raise InputError(
        f"The pairing of the epochs of $dataset with those of $other is ambiguous: their "
        f"{' and their '.join(distinct)} give different partners. {REMEDY}",
        dataset=m,
        other=0,
    )


def _differ(partners: Array, fuller: Array) -> bool:
    """Whether two pairings contradict each other in more than chance meetings of onsets."""
    return float(np.mean((partners == fuller)[partners >= 0])) < STEADY


def _whitened(signals: Array) -> Array:
    """The steps between samples, which are nearly independent, with unit covariance."""
    before = 0 if signals.shape[2] == 1 else signals[..., :1]
    steps = np.nan_to_num(np.diff(signals, prepend=before), posinf=0, neginf=0)
    rows = steps.reshape(len(steps), -1)
    values, vectors = np.linalg.eigh(rows @ rows.T / rows.shape[1])
    roots = np.sqrt(values + LOADING * values.mean() + np.finfo(float).tiny)
    return np.tensordot((vectors / roots).T, steps, 1)


def _dependence(a: Array, b: Array, partners: Array) -> float:
    """The mean squared cross-correlation, scaled so that independent samples give about 1."""
    kept = partners >= 0
    products = np.tensordot(a[:, kept], b[:, partners[kept]], ((1, 2), (1, 2)))
    return float((products**2).mean() / (kept.sum() * a.shape[2]))
