"""The epochs of one recording, and what is known of their events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.backend import Array
from ..algebra import inverse_cholesky

LOADING = 1e-3
"""Of the mean variance. It keeps the whitening of a rank-deficient recording finite."""

WHITENING_TRIALS = 32
"""So many trials give a covariance that is good enough to compare recordings by."""


@dataclass(frozen=True)
class Trials:
    """Each array has an entry for each epoch."""

    signals: Array
    """(channels, epochs, samples), on the host."""
    is_good: Array
    """(epochs, samples): False under an annotation that starts with "bad"."""
    seconds: Array
    """The onsets, on the recording's own clock."""
    places: Array
    """In the list of events, before any was dropped."""
    codes: Array
    names: Array
    n_events: int
    """The length of that list."""
    sample_rate: float

    def __len__(self) -> int:
        return len(self.seconds)

    def take(self, epochs: Array | slice) -> "Trials":
        by_epoch = ("is_good", "seconds", "places", "codes", "names")
        taken = {name: getattr(self, name)[epochs] for name in by_epoch}
        return replace(self, signals=self.signals[:, epochs], **taken)

    def centred(self, epochs: Array | slice = slice(None)) -> Array:
        """(channels, epochs, samples), each less its own mean, with zeros for the bad samples."""
        is_good, signals = self.is_good[epochs], self.signals[:, epochs]
        if is_good.all():
            return signals - signals.mean(axis=2, keepdims=True)
        signals = np.where(is_good, signals, 0)
        means = signals.sum(axis=2) / is_good.sum(axis=1).clip(1)
        return (signals - means[..., None]) * is_good

    def white(self, epochs: Array) -> Array:
        """(epochs, rows, samples): these epochs, whitened, and each of norm 1."""
        return _unit_trials(self._whitening, self._finite(epochs))

    def white_steps(self, epochs: Array) -> Array:
        """The same for the steps between samples, which are nearly independent of each other."""
        return _unit_trials(self._step_whitening, np.diff(self._finite(epochs)))

    def _finite(self, epochs: Array | slice) -> Array:
        return np.nan_to_num(self.centred(epochs), posinf=0, neginf=0)

    @cached_property
    def _whitening(self) -> Array:
        return _whitening_of(self._finite(slice(WHITENING_TRIALS)))

    @cached_property
    def _step_whitening(self) -> Array:
        return _whitening_of(np.diff(self._finite(slice(WHITENING_TRIALS))))


def conditions(people: Sequence[Trials]) -> list[Array]:
    """The condition of each epoch, numbered alike for all.

    MNE numbers annotations anew in each recording, so names count before codes.
    """
    labels = [own.names for own in people]
    if not all(np.isin(own, labels[0]).any() for own in labels):
        labels = [own.codes for own in people]
    _, numbers = np.unique(np.concatenate(labels), return_inverse=True)
    return np.split(numbers, np.cumsum([len(own) for own in people])[:-1])


def condition_weights(labels: Array) -> Array:
    """(conditions, epochs): orthonormal rows that average the epochs with each label."""
    members = np.unique(labels)[:, None] == labels
    return members / np.sqrt(members.sum(axis=1, keepdims=True))


def repetitions(labels: Array) -> Array:
    """How many earlier entries have each entry's label."""
    order = np.argsort(labels, kind="stable")
    counts = np.empty(len(labels), int)
    counts[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return counts


def _whitening_of(signals: Array) -> Array:
    rows = signals.reshape(len(signals), -1)
    scale = 1 / (np.linalg.norm(rows, axis=1) + np.finfo(np.float32).tiny)
    rows = rows * scale[:, None]
    return inverse_cholesky(rows @ rows.T + LOADING * np.eye(len(rows))) * scale


def _unit_trials(whitening: Array, signals: Array) -> Array:
    white = np.tensordot(whitening, signals, 1).swapaxes(0, 1)
    norms = np.linalg.norm(white, axis=(1, 2), keepdims=True)
    return (white / np.where(norms > 0, norms, 1)).astype(np.float32)
