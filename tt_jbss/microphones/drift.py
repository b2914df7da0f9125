"""The drift of each microphone's clock against the first, by robust regression of delay on time.

A clock that is fast by ε delays the sound by εL between two segments that lie L apart. As in the
double-cross-correlation processor (Chinaev, Thüne & Enzner, 2021), that delay d is where the
correlation of their signatures peaks. The estimate minimizes

    Σ wᵢ ρ(dᵢ - εLᵢ)

over pairs of segments, where w is their similarity and ρ is Tukey's biweight. So a pair with two
different talkers, or with a lost stretch between them, is an outlier. Neighbouring segments give
the start, and each estimate tells where to seek the peaks of pairs that are further apart.
"""

from typing import NamedTuple

import numpy as np

from ..core.backend import Array
from .repairs import Drift
from .signatures import LEAST_POWER, Framing, Signatures, scale_direct_sound, weighted_median
from .stft import phasors

TRIED_DRIFTS = np.linspace(-500e-6, 500e-6, 51)
"""For the start. Quartz clocks differ by under 100 ppm."""

LEAST_SIMILARITY_SCORE = 5.0
"""The standard errors by which neighbouring signatures must be alike. Those of noise are not."""

DIRECT_SOUND_WEIGHT = 0.5
"""Against 1 for the echoes. Neighbouring talkers have nearly the same direct sound."""

LAGS_PER_DOUBLING = 3
"""Lags grow geometrically, so the cost is nearly linear in the length of the recording."""

BIWEIGHT_REACH = 4.685 / 0.6745
"""In median absolute deviations: the usual one, which is 95% efficient for Gaussian errors."""

LEAST_SCATTER_SECONDS = 1e-6
"""No delay is taken to be more exact than this."""

HARMLESS_SLIP_SECONDS = 20e-6
"""By this much clocks may part over a whole recording. It is 7 mm of a talker's movement."""

LEAST_T_VALUE = 4.0
"""The standard errors of the regression that a drift must reach."""

LEAST_SIGN_SCORE = 2.0
"""And those of the sign test, which a few changes of talker that mimic a drift do not pass."""

SIGN_TEST_LAG_SHARE = 1 / 3
"""Of the recording. Pairs that are further apart often have different talkers."""

SAME_CLOCK_TOLERANCE = 1 / 3
"""Drifts that differ by less than this share are taken for one, until that one is removed."""


class Pairs(NamedTuple):
    """Pairs of segments, with the time and the delay between them in samples."""

    lags: Array
    delays: Array
    weights: Array


def update_drifts(
    known: tuple[Drift, ...], signatures: Signatures, channels: Array
) -> tuple[Drift, ...]:
    """Refine the `known` drifts, which are removed from `signatures`, and append any that are left.

    The `channels` are those of the signatures. Where they drift alike, they are one device.
    """
    framing, n_segments = signatures.framing, signatures.coherences.shape[1]
    seconds = n_segments * framing.segment / framing.rate
    coherences = scale_direct_sound(signatures.coherences, framing, DIRECT_SOUND_WEIGHT)
    starts, has_signature = _start(coherences, framing)
    rates, errors = _refined(starts, coherences, framing)
    rates *= has_signature
    drifts = []
    for drift in known:
        rows = np.isin(channels, drift.channels)
        correction = np.average(rates[rows], weights=errors[rows] ** -2)
        drifts.append(drift._replace(rate=drift.rate + float(correction)))
        rates[rows] -= correction

    untried = (abs(rates) * seconds > HARMLESS_SLIP_SECONDS) & (abs(rates) > LEAST_T_VALUE * errors)
    while untried.any():
        clearest = rates[np.argmax(untried * abs(rates) / errors)]
        rows = abs(rates - clearest) < SAME_CLOCK_TOLERANCE * abs(clearest)
        rate = float(np.average(rates[rows], weights=errors[rows] ** -2))
        if _sign_test(coherences[rows], framing, rate) > LEAST_SIGN_SCORE:
            drifts.append(Drift(tuple(channels[rows].tolist()), rate))
        untried &= ~rows
        rates[rows] = 0
    return tuple(drifts)


def largest_slip(old: tuple[Drift, ...], new: tuple[Drift, ...], seconds: float) -> float:
    """The most by which an update of the drifts moves a sample of a recording, in seconds."""
    old_rates = [drift.rate for drift in old] + [0.0] * (len(new) - len(old))
    changes = (abs(drift.rate - rate) for drift, rate in zip(new, old_rates, strict=True))
    return max(changes, default=0.0) * seconds


def _start(coherences: Array, framing: Framing) -> tuple[Array, Array]:
    """Each microphone's drift at which neighbouring signatures agree best, and whether they do."""
    neighbours = (coherences[:, 1:] * coherences[:, :-1].conj()).sum(axis=1)
    tried = phasors(np.outer(framing.frequencies, TRIED_DRIFTS * framing.segment))
    similarities = (neighbours @ tried).real
    errors = np.linalg.norm(neighbours, axis=1) / 2**0.5
    is_significant = similarities.max(axis=1) > LEAST_SIMILARITY_SCORE * errors
    return TRIED_DRIFTS[similarities.argmax(axis=1)], is_significant


def _refined(drifts: Array, coherences: Array, framing: Framing) -> tuple[Array, Array]:
    """The drift of each microphone, from rough `drifts`, and its standard error."""
    n_segments = coherences.shape[1]
    pairs = _pairs(coherences, framing, 1, drifts)
    drifts = weighted_median(pairs.delays, pairs.weights) / framing.segment
    deviations = abs(pairs.delays - drifts[:, None] * pairs.lags)
    scatter = weighted_median(deviations, pairs.weights).clip(LEAST_SCATTER_SECONDS * framing.rate)
    for lag in _lags(n_segments)[1:]:
        both = zip(pairs, _pairs(coherences, framing, lag, drifts), strict=True)
        pairs = Pairs(*(np.concatenate(own, axis=-1) for own in both))
        residuals = pairs.delays - drifts[:, None] * pairs.lags
        biweights = np.maximum(1 - (residuals / (BIWEIGHT_REACH * scatter[:, None])) ** 2, 0) ** 2
        weights = pairs.weights * biweights + LEAST_POWER
        drifts = drifts + (weights * residuals) @ pairs.lags / (weights @ pairs.lags**2)
    # The pairs share their segments, so only as many of them are independent.
    usual_lags = np.sqrt(weights @ pairs.lags**2 / weights.sum(axis=1))
    return drifts, scatter / (usual_lags * np.sqrt(n_segments / 2))


def _pairs(coherences: Array, framing: Framing, lag: int, drifts: Array) -> Pairs:
    """All pairs `lag` segments apart. Each delay is a Newton step from what `drifts` predict."""
    frequencies = framing.frequencies.astype(np.float32)
    predicted = drifts[:, None] * (lag * framing.segment)
    products = coherences[:, lag:] * coherences[:, :-lag].conj()
    products *= phasors(predicted * frequencies)[:, None]
    slopes, curvatures = (products @ frequencies).imag, (products @ frequencies**2).real
    similarities = np.maximum(curvatures, 0) / (frequencies @ frequencies)
    # The arctangent bounds the step of a pair that has no peak nearby.
    usual_frequency = frequencies @ frequencies / frequencies.sum()
    delays = predicted - np.arctan2(usual_frequency * slopes, curvatures) / usual_frequency
    lags = np.full(products.shape[1], float(lag * framing.segment))
    return Pairs(lags, delays, similarities.astype(float) ** 2)


def _sign_test(coherences: Array, framing: Framing, drift: float) -> float:
    """The standard errors by which more pairs gain than lose in similarity without `drift`."""
    pair_weights = []
    for lag in _lags(int(np.ceil(SIGN_TEST_LAG_SHARE * coherences.shape[1])) + 1):
        products = (coherences[:, lag:] * coherences[:, :-lag].conj()).sum(axis=0)
        kept = products.sum(axis=1).real
        removed = (products @ phasors(drift * lag * framing.segment * framing.frequencies)).real
        pair_weights.append(np.sign(removed - kept) * np.maximum(kept, removed).clip(0))
    votes = np.concatenate(pair_weights)
    return float(votes.sum() / (np.linalg.norm(votes) + LEAST_POWER))


def _lags(n_segments: int) -> list[int]:
    count = int(LAGS_PER_DOUBLING * np.log2(n_segments)) + 1
    return np.unique(np.geomspace(1, n_segments - 1, count).round().astype(int)).tolist()
