"""Make recordings from several files into datasets whose samples line up."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ..separation.data.mne_data import read_mne
from .eeg import MNERecording, as_raw
from .recording import Recording

CLOCK_TOLERANCE = 5e-3
"""How far a rate that is estimated from time stamps may be off."""


def common_rate(recordings: Sequence[Recording]) -> float | None:
    """The one sample rate of the recordings that have any. A stated rate beats an estimate."""
    known = sorted((r for r in recordings if r.sample_rate), key=lambda r: r.rate_is_estimate)
    for first, other in itertools.product(known[:1], known):
        tolerance = CLOCK_TOLERANCE if other.rate_is_estimate else 1e-6
        if not math.isclose(first.sample_rate or 0, other.sample_rate or 0, rel_tol=tolerance):
            hint = " If a time column misleads, pass --sample-rate." * other.rate_is_estimate
            raise ValueError(
                f"The sample rates differ: {first.path} has {first.sample_rate:g} Hz and "
                f"{other.path} has {other.sample_rate:g} Hz. Resample them to one rate.{hint}"
            )
    return known[0].sample_rate if known else None


def match_lengths(recordings: Sequence[Recording], *, trim: bool) -> None:
    """Refuse unequal lengths, or `trim` the ends to the shortest. Epochs are paired instead."""
    epoched = [r for r in recordings if isinstance(r, MNERecording) and r.n_epochs]
    if epoched and len(epoched) < len(recordings):
        raise ValueError(
            f"{epoched[0].path} holds epochs, but not every file does. Epoch them all."
        )
    if epoched:
        return
    shortest = min(recordings, key=lambda recording: recording.n_samples)
    for recording in recordings:
        if (excess := recording.n_samples - shortest.n_samples) and not trim:
            raise ValueError(
                f"The lengths differ: {recording.path} has {recording.n_samples:,} samples and "
                f"{shortest.path} has {shortest.n_samples:,}. If they start together, "
                "pass --trim to cut all to the shortest."
            )
        if excess:
            recording.n_samples -= excess
            recording.notes.append(f"Samples trimmed from its end: {excess:,}.")


def as_datasets(recordings: Sequence[Recording], sample_rate: float | None) -> list[Any]:
    """What JBSS takes: all arrays or, if any file is MNE's, all MNE objects.

    How these line up is added to the recordings' notes.
    """
    datasets = [recording.dataset() for recording in recordings]
    if sample_rate is None or not any(isinstance(r, MNERecording) for r in recordings):
        return datasets
    datasets = [
        dataset if isinstance(recording, MNERecording) else as_raw(dataset, sample_rate)
        for recording, dataset in zip(recordings, datasets, strict=True)
    ]
    usable = read_mne(datasets, [dataset.ch_names[:1] for dataset in datasets]).usable
    for recording in recordings:
        if isinstance(recording, MNERecording) and recording.n_epochs:
            n_common = len(usable) * recording.n_epochs // recording.n_samples
            recording.notes.append(f"The files are paired on their {n_common} common epochs.")
        if not usable.all():
            recording.notes.append(f"Samples in a bad segment of any file: {(~usable).sum():,}.")
    return datasets
