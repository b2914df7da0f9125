"""The two kinds of model behind one interface: from recordings to sources, and back."""

import abc
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..core.backend import Array
from ..separation import JBSS, ConvolutiveJBSS
from ..separation.convolutive.detection import is_convolutive
from ..separation.convolutive.estimator import FORMAT as ROOM_FORMAT
from ..separation.data.archive import open_archive
from ..separation.data.storage import FORMAT
from .console import is_interactive, say
from .origins import Origin, recall

LAGS = (0, 1, 2)
"""Copies of a lone sound file at these lags serve as its datasets."""


class Separator(abc.ABC):
    """A fitted model. In its methods `order` says which of the fitted files the recordings are."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    @abc.abstractmethod
    def sample_rate(self) -> float | None:
        """That of the fit."""

    @abc.abstractmethod
    def origins(self, n_given: int) -> list[Origin]:
        """The files of the fit, as far as the model knows them."""

    @abc.abstractmethod
    def check(self, recordings: Sequence[io.Recording], order: list[int]) -> None:
        """Refuse recordings that do not have the channels of the fit."""

    @abc.abstractmethod
    def sources(self, recordings: Sequence[io.Recording], order: list[int]) -> Sequence[Array]:
        """The (sources, kept samples) of each recording."""

    @abc.abstractmethod
    def cleaned(
        self,
        recordings: Sequence[io.Recording],
        order: list[int],
        sources: Sequence[Array],
        exclude: Sequence[int],
    ) -> list[tuple[io.Recording, Array]]:
        """Each recording and its signals less the sources in `exclude`."""


class Instantaneous(Separator):
    """`JBSS`, with a dataset for each file."""

    @classmethod
    def fit(
        cls, args: Namespace, recordings: Sequence[io.Recording], rate: float | None
    ) -> "Instantaneous":
        datasets = io.as_datasets(recordings, rate)
        if len(datasets) == 1:
            datasets = [np.roll(datasets[0], lag, axis=1) for lag in LAGS]
        model = JBSS(args.n_sources, random_state=args.seed, verbose=is_interactive()).fit(datasets)
        names = [recording.channels.names for recording in recordings]
        model.channel_names_, model.sample_rate_ = names * (len(datasets) // len(names)), rate
        return cls(model)

    @property
    def sample_rate(self) -> float | None:
        return self.model.sample_rate_

    def origins(self, n_given: int) -> list[Origin]:
        named = self.model.channel_names_ or [[] for _ in self.model.mixing_]
        channels = (io.Channels(list(range(len(names))), names, {}) for names in named)
        return recall(self.model) or [Origin(channels=c if c.are_named else None) for c in channels]

    def check(self, recordings: Sequence[io.Recording], order: list[int]) -> None:
        for recording, m in zip(recordings, order, strict=True):
            if len(recording.channels.used) != (n_fitted := len(self.model.mixing_[m])):
                raise ValueError(
                    f"{recording.path} gives {len(recording.channels.used)} channels, and dataset "
                    f"{m} of the model has {n_fitted}. Check the order of the files, or pass "
                    "--columns."
                )
        self.model.channel_names_ = None  # the channels are chosen, and in the model's order

    def sources(self, recordings: Sequence[io.Recording], order: list[int]) -> Sequence[Array]:
        # The plain inverse amplifies sensor noise, which listeners mind more than crosstalk.
        noisy = self.model.method_ == "cross-dataset" and all_sound(recordings)
        datasets = io.as_datasets(recordings, io.common_rate(recordings))
        return self.model.transform(datasets, datasets=order, wiener=noisy or None)

    def cleaned(
        self,
        recordings: Sequence[io.Recording],
        order: list[int],
        sources: Sequence[Array],
        exclude: Sequence[int],
    ) -> list[tuple[io.Recording, Array]]:
        if all(recording.n_samples == recording.length for recording in recordings):
            signals = self.model.inverse_transform(sources, exclude=exclude)
            return list(zip(recordings, map(io.as_array, signals), strict=True))
        # A sample that the other files lack must not be lost, so each file is cleaned by itself.
        alone = [([r.whole()], [m]) for r, m in zip(recordings, order, strict=True)]
        return [self.cleaned(*own, self.sources(*own), exclude)[0] for own in alone]


class Convolutive(Separator):
    """`ConvolutiveJBSS`, with the channels of all files as the microphones of one room."""

    @classmethod
    def fit(
        cls, args: Namespace, recordings: Sequence[io.Recording], rate: float | None
    ) -> "Convolutive":
        if rate is None or not recordings[0].is_continuous:
            raise ValueError(
                "The convolutive model takes continuous sound at a known rate. Pass sound files, "
                "or --sample-rate."
            )
        options = {"sample_rate": rate, "random_state": args.seed, "verbose": is_interactive()}
        return cls(ConvolutiveJBSS(args.n_sources, **options).fit(_microphones(recordings)))

    @property
    def sample_rate(self) -> float | None:
        return self.model.sample_rate

    def origins(self, n_given: int) -> list[Origin]:
        return recall(self.model) or [Origin()] * n_given

    def check(self, recordings: Sequence[io.Recording], order: list[int]) -> None:
        given = [len(recording.channels.used) for recording in recordings]
        fitted = [len(origin.channels.used) for origin in recall(self.model) if origin.channels]
        complete = order == list(range(len(order))) and sum(given) == self.model.n_microphones_
        if not complete or given != (fitted or given):
            counts = " + ".join(map(str, fitted or [self.model.n_microphones_]))
            raise ValueError(
                f"A model of a room needs all its {counts} microphones, in the order of the fit, "
                f"and the files give {' + '.join(map(str, given))}. Pass every file, or --columns."
            )

    def sources(self, recordings: Sequence[io.Recording], order: list[int]) -> Sequence[Array]:
        """Each file gets the talkers as its first live microphone hears them."""
        live, starts = self.model.microphones_, [0, *_ends(recordings)[:-1]]
        first = [next((i for i in live if i >= start), live[0]) for start in starts]
        return self.model.transform(_microphones(recordings), microphone=first)

    def cleaned(
        self,
        recordings: Sequence[io.Recording],
        order: list[int],
        sources: Sequence[Array],
        exclude: Sequence[int],
    ) -> list[tuple[io.Recording, Array]]:
        audio = self.model.inverse_transform(
            sources[0], exclude=exclude, audio=_microphones(recordings)
        )
        cleaned = []
        for recording, own in zip(recordings, np.split(audio, _ends(recordings)), strict=False):
            if recording.n_samples < recording.length:  # the rest lacks microphones, and stays
                own, changed = recording.all_signals().copy(), own
                own[:, recording.kept] = changed
            cleaned.append((recording, own))
        return cleaned


def fit(args: Namespace, recordings: Sequence[io.Recording], rate: float | None) -> Separator:
    """Fit the kind of model that the user asks for or, to sound, the one that suits it."""
    kind = args.model
    if kind == "auto" and all_sound(recordings):
        echoes = is_convolutive([recording.signals() for recording in recordings])
        kind = "convolutive" if echoes else "instantaneous"
        finding = "delays or echoes" if echoes else "no delays and no echoes"
        say(f"The sound has {finding}, so the model is {kind}. --model chooses otherwise.")
    if kind == "convolutive":
        return Convolutive.fit(args, recordings, rate)
    return Instantaneous.fit(args, recordings, rate)


def load(path: Path) -> Separator:
    """The model in a file, of either kind."""
    io.check_file(path)
    if _format_of(path) == ROOM_FORMAT:
        return Convolutive(ConvolutiveJBSS.load(path))
    return Instantaneous(JBSS.load(path))


def all_sound(recordings: Sequence[io.Recording]) -> bool:
    return all(isinstance(recording, io.AudioRecording) for recording in recordings)


def _format_of(path: Path) -> str:
    any_version = dict.fromkeys([ROOM_FORMAT, FORMAT], sys.maxsize)
    with open_archive(path, any_version) as (header, _):
        return header["format"]


def _microphones(recordings: Sequence[io.Recording]) -> Array:
    signals = [recording.signals() for recording in recordings]
    return signals[0] if len(signals) == 1 else np.vstack(signals)


def _ends(recordings: Sequence[io.Recording]) -> list[int]:
    """Where each file's channels end among the microphones."""
    return np.cumsum([len(recording.channels.used) for recording in recordings]).tolist()
