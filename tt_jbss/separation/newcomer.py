"""The filters of one more dataset, by ridge regression onto the sources of the others.

For each source t the filter w minimizes ‖t - w x‖² + λ ‖w - α g‖² over w and α, where x holds the
standardized channels, and g is the group's mean filter if they have the same channels. Blocked
cross-validation chooses λ.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.backend import Array, Tensor, adjoint
from ..core.checks import check_finite
from ..core.errors import refusal
from ..core.linalg import TINY, abs_squared
from ..core.precision import to_double
from .data.inputs import as_arrays, as_list, check_shapes, check_trials
from .data.recordings import Recordings
from .data.signals import Signals
from .results.sources import Maps, Sources
from .subspace.folds import fold_runs, strongest_as_good
from .subspace.preparation.epochs import epoch_breaks
from .subspace.whitening import RANK_TOL
from .trials.events import condition_weights
from .trials.meeting import meet
from .trials.pairing import pair_trials

N_FOLDS = 5
"""If fewer epochs give fewer, each fold is scored in several pieces."""

STANDARD_ERRORS = 3
"""By so many, the pieces' mean correlation must exceed 0. About 1 in 50 does by chance."""

PENALTIES = np.logspace(-8, 0, 9)
"""The values of λ, for each sample: from plain regression to little but the mean filter."""


class Newcomer(NamedTuple):
    maps: Maps
    sharing: Array
    """(R,): each source's held-out correlation with its target; 0 if it may be chance."""


def regression_data(
    data: Recordings, sources: Sequence[Tensor], n_sources: int
) -> tuple[Array, Array]:
    """A newcomer's usable samples, and the sum of the group's `sources` there."""
    group = as_arrays(as_list(sources), "sources")
    their_trials = sources._trials if isinstance(sources, Sources) else None
    if data.trials is not None and their_trials is not None:
        first_epochs = [own.signals[:, 0] for own in their_trials]
        _check_sources(first_epochs, n_sources, data.trials[0].signals.shape[2])
        check_trials(data.trials)
        people = [*their_trials, *data.trials]
        meeting = meet(people, pair_trials(people))
        *group, channels = meeting.arrays
        usable = meeting.is_present[-1]
        if meeting.conditions is not None:  # each part meets the group's whole average
            weights = condition_weights(meeting.conditions)
            parts = np.sum(group, axis=0).reshape(n_sources, len(meeting.conditions), -1)
            group = [(weights.T @ weights @ parts).reshape(n_sources, -1)]
    else:
        channels, usable = data.arrays[0], data.usable
        _check_sources(group, n_sources, channels.shape[1])
        if data.trials is not None:
            usable = data.trials[0].is_good.ravel()
    chosen = slice(None) if usable is None else usable
    channels, targets = to_double(channels)[:, chosen], to_double(sum(group))[:, chosen]
    check_shapes(data, channels.shape[1])
    check_finite(channels, "recording")
    check_finite(targets, "sources")
    return channels, targets


def _check_sources(group: Sequence[Tensor], n_sources: int, n_samples: int) -> None:
    for own in group:
        if tuple(own.shape) != (n_sources, n_samples):
            problem = f"has the shape {tuple(own.shape)}, where {n_sources, n_samples} is needed"
            remedy = "Pass what transform gives for the group, over the samples of the recording."
            raise refusal("sources", f"{problem}. {remedy}")


def fit_newcomer(channels: Array, targets: Array, mean_filters: Array | None) -> Newcomer:
    """From (I, T) `channels`, the (R, T) `targets`, and the group's (R, I) filters or None."""
    n_channels, mean = len(channels), channels.mean(axis=1)
    signals = np.vstack([channels, targets])
    signals -= signals.mean(axis=1, keepdims=True)
    peaks = np.ptp(channels.real, axis=1) + np.ptp(channels.imag, axis=1)
    signals[:n_channels] *= _inverse(peaks)[:, None]  # so that no square overflows
    pieces = np.array([[x @ adjoint(x) for x in fold] for fold in _folds(signals, n_channels)])
    deviations = np.sqrt(pieces.sum(axis=(0, 1)).diagonal().real / signals.shape[1])
    pieces *= np.outer(_inverse(deviations), _inverse(deviations)) / signals.shape[1]
    deviations, whole = peaks * deviations[:n_channels], pieces.sum(axis=(0, 1))
    prior = np.zeros((len(targets), n_channels))
    if mean_filters is not None:
        prior = mean_filters * deviations
        prior = prior * _inverse(abs(prior).max(axis=1))[:, None]

    trained = _filters(whole - pieces.sum(axis=1), prior)
    scores = _correlations(trained.repeat(pieces.shape[1], axis=0), np.concatenate(pieces))
    best, sources = strongest_as_good(scores), np.arange(len(targets))
    filters = _filters(whole[None], prior)[0, best, sources]
    maps = _maps(filters, whole[:n_channels, :n_channels], mean, deviations)
    scores = scores[:, best, sources]
    standard_errors = scores.std(axis=0, ddof=1) / len(scores) ** 0.5
    is_found = scores.mean(axis=0) > STANDARD_ERRORS * standard_errors
    return Newcomer(maps, scores.mean(axis=0).clip(0, 1) * is_found)


def _folds(signals: Array, n_channels: int) -> list[list[Array]]:
    """The pieces of each fold. Epochs that drift show by their jumps, and are held out whole."""
    channels = Signals.of(signals[None, :n_channels])
    channels = replace(channels, breaks=epoch_breaks(channels))
    folds = fold_runs(channels, N_FOLDS, stretch=channels.n_samples)
    n_pieces = math.ceil(N_FOLDS / len(folds))
    return [np.array_split(signals[:, start:stop], n_pieces, axis=1) for ((start, stop),) in folds]


def _filters(moments: Array, prior: Array) -> Array:
    """(folds, penalties, R, I), from the second moments of the channels above the targets."""
    n_channels = prior.shape[1]
    variances, axes = np.linalg.eigh(moments[:, :n_channels, :n_channels])
    variances = variances.clip(0)[:, None, None, :]
    cross = (moments[:, n_channels:, :n_channels] @ axes)[:, None]
    start = (prior @ axes)[:, None]
    ridged = variances + PENALTIES[:, None, None]
    scale = np.vecdot(start, cross / ridged) / (np.vecdot(start, start * variances / ridged) + TINY)
    pulled = PENALTIES[:, None, None] * scale.real.clip(0)[..., None] * start
    return (cross + pulled) / ridged @ adjoint(axes)[:, None]


def _correlations(filters: Array, moments: Array) -> Array:
    """(folds, penalties, R): those of the filters' outputs with their targets, in each fold."""
    n_channels = filters.shape[-1]
    own, cross = moments[:, None, :n_channels, :n_channels], moments[:, None, n_channels:]
    powers = np.vecdot(filters, filters @ own).real.clip(0)
    target_powers = moments.diagonal(0, 1, 2).real[:, None, n_channels:]
    agreement = np.vecdot(filters, cross[..., :n_channels]).real
    return agreement * _inverse(np.sqrt(powers * target_powers))


def _maps(filters: Array, covariance: Array, mean: Array, deviations: Array) -> Maps:
    """In the channels' own units and for sources of unit variance, from standardized ones."""
    variances, axes = np.linalg.eigh(covariance)
    is_kept = variances > RANK_TOL * variances[-1]
    if is_kept.sum() < len(filters):
        problem = f"has {is_kept.sum()} independent channels, fewer than the {len(filters)} sources"
        raise refusal("recording", f"{problem}. Fit it together with the others.")
    axes, roots = axes[:, is_kept][:, ::-1], np.sqrt(variances[is_kept][::-1])
    whitening = adjoint(axes / roots) * _inverse(deviations)
    unmixing = filters @ axes * roots
    unmixing *= _inverse(np.sqrt(abs_squared(unmixing).sum(axis=1)))[:, None]
    mixing = deviations[:, None] * axes * roots @ np.linalg.pinv(unmixing)
    return Maps(mean, whitening, unmixing @ whitening, mixing)


def _inverse(x: Array) -> Array:
    """1 / x, and 0 for 0."""
    return np.divide(1, x, out=np.zeros_like(x), where=x != 0)
