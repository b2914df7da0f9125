"""The estimator for talkers in a room."""

import numbers
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from ...core import backend
from ...core.backend import Array, Tensor
from ...core.boundary import barrier, behind, entry, without_gradient
from ...core.checks import (
    Seed,
    as_generator,
    as_tensor,
    check_count,
    check_finite,
    check_number,
    warn,
)
from ...core.errors import InputError, InputWarning, refusal
from ...core.estimator import Estimator
from ...core.sound import HIGHEST_RATE, LOWEST_RATE
from ...microphones.faults import check_dropouts, live_microphones
from ...microphones.mending import mend
from ...microphones.recording import MeasuredAudio, as_signals, read
from ..data.archive import open_archive, write_archive
from . import pipeline, rendering, storage
from .model import RoomModel
from .order import check_order
from .storage import FORMAT, VERSION
from .survey import MOST_TALKERS
from .turns import find_turns

FACTS = ("n_microphones_", "estimated_", "doubt_", "metadata_", "provenance_", "drift_")
NO_GRADIENT = "ConvolutiveJBSS has no gradient"


@dataclass(eq=False, repr=False)
class ConvolutiveJBSS(Estimator):
    """Separate the talkers in a recording made in a room, with its delays and echoes.

    Each talker is a place in the room, with a spatial covariance at each frequency, and steady
    noise has one too. A Wiener filter gives each talker as a microphone hears them, without the
    noise. People may take turns or speak at once, but they and the microphones must stay in place.

    Parameters
    ----------
    n_sources : int, optional
        The talkers, up to 8. They may outnumber the microphones. If omitted, they are counted.
    sample_rate : float
        In hertz. With the length of the audio, it sets the window.
    random_state : int, Generator or RandomState, optional
        Used only where more talkers than microphones speak at once.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    n_sources_ : int
    n_microphones_ : int
        The channels of the audio.
    microphones_ : list of int
        Those that are not dead.
    window_ : int
        The samples in a frame.
    method_ : {"turns", "diagonalization", "clustering"}
        How the talkers were found: from the moments in which each speaks alone; from speech at
        once; or from speech at once by more talkers than microphones.
    drift_ : list of float
        For each channel, the parts per million by which its clock was found to be fast.
    estimated_ : bool
        Whether the talkers were counted.
    doubt_ : str or None
        Why the result may be worse than the mixture. The fit also gives it as a warning.
    metadata_ : dict
        Empty after a fit. What is put here, as JSON values, is saved with the model.
    provenance_ : dict
        What ``tt-jbss separate`` recorded for ``tt-jbss apply``. It is empty after `fit`.

    Examples
    --------
    >>> from tt_jbss import ConvolutiveJBSS, datasets
    >>> audio, images = datasets.room_problem(2, 3, random_state=0)
    >>> model = ConvolutiveJBSS(sample_rate=16_000)
    >>> talkers = model.fit_transform(audio)
    >>> talkers.shape
    (2, 160000)
    >>> model.inverse_transform(talkers, audio=audio, exclude=[1]).shape
    (3, 160000)
    """

    n_sources: int | None = None
    _: KW_ONLY
    sample_rate: float = 16_000
    random_state: Seed = None
    verbose: bool = False

    @without_gradient
    def fit(self, audio: Any, y: None = None) -> Self:
        """Learn the room.

        Parameters
        ----------
        audio : (microphones, samples) tensor
        y : None
            Ignored. It is there for scikit-learn.

        Returns
        -------
        ConvolutiveJBSS
            The estimator itself.
        """
        self._fit(audio)
        return self

    def transform(self, audio: Any, *, microphone: int | Sequence[int] | None = None) -> Tensor:
        """The talkers in the audio of the fit, or in new audio from the same places.

        Parameters
        ----------
        audio : (microphones, samples) tensor
        microphone : int or list of int, optional
            The channel that hears the talkers. By default it is the first that is not dead.

        Returns
        -------
        (talkers, samples) tensor
            In the units of `audio`. For a list of microphones it is (microphones, talkers,
            samples), and the talkers have one order.
        """
        return self._transform(audio, microphone)

    def fit_transform(
        self, audio: Any, y: None = None, *, microphone: int | Sequence[int] | None = None
    ) -> Tensor:
        """`fit`, then `transform`.

        Parameters
        ----------
        audio : (microphones, samples) tensor
        y : None
            Ignored. It is there for scikit-learn.
        microphone : int or list of int, optional
            As for `transform`.

        Returns
        -------
        (talkers, samples) tensor
            For a list of microphones it is (microphones, talkers, samples).
        """
        return self._transform(audio, microphone, fit=True)

    @without_gradient
    def turns(self, audio: Any) -> list[tuple[int, float, float]]:
        """Who spoke when, in the audio of the fit or in new audio from the same places.

        Parameters
        ----------
        audio : (microphones, samples) tensor

        Returns
        -------
        list of (int, float, float)
            The talker, as a row of `transform`, and the start and end in seconds. Turns are in
            the order of their starts, and may overlap. A pause of up to 0.5 s does not end one.

        Examples
        --------
        >>> from tt_jbss import ConvolutiveJBSS, datasets
        >>> voices = datasets.speech_like(2, 160_000, random_state=0)
        >>> voices[0, 96_000:] = voices[1, :96_000] = 0
        >>> audio, _ = datasets.room_problem(voices, 2, random_state=0)
        >>> turns = ConvolutiveJBSS().fit(audio).turns(audio)
        >>> len({talker for talker, start, end in turns if start > 5.9})
        1
        """
        recording = self._read(audio)
        with backend.quiet_host():
            return find_turns(recording, self._room, self.sample_rate, self.verbose)

    def stream(self, blocks: Iterable[Any], *, microphone: int | None = None) -> Iterator[Tensor]:
        """The talkers in live audio from the places of the fit, in fixed memory.

        Parameters
        ----------
        blocks : iterable of (microphones, samples) tensors
            Of any lengths. The next is taken only when more talkers are asked for.
        microphone : int, optional
            As for `transform`.

        Returns
        -------
        iterator of (talkers, samples) tensors
            Joined, they are `transform` of the joined blocks. A sample comes out less than
            `window_` samples after it went in, and the last ones when the blocks end.

        Examples
        --------
        >>> import numpy as np
        >>> from tt_jbss import ConvolutiveJBSS, datasets
        >>> audio, _ = datasets.room_problem(2, 2, random_state=0)
        >>> model = ConvolutiveJBSS().fit(audio)
        >>> np.hstack(list(model.stream(np.split(audio, 100, axis=1)))).shape
        (2, 160000)
        """
        self._check_fitted()
        if self._room.version_1 is not None:
            raise InputError(
                "This model is from a file of version 1, which lacks the microphones' offsets "
                "that a stream needs. Fit again, or use transform."
            )
        row = self._row(microphone)
        if any(self.drift_):
            channel = int(np.flatnonzero(self.drift_)[0])
            message = (
                f"$channel drifted by {self.drift_[channel]:.3g} ppm in the fit, and a stream is "
                "not mended. If it is on another device, use transform or leave that device out."
            )
            warn(InputWarning(message, channel=channel))
        parts = rendering.streamed(self._checked(blocks), self._room, row)
        return _each_as_entry(parts)

    def inverse_transform(
        self,
        talkers: Any,
        *,
        exclude: Collection[int] = (),
        audio: Any = None,
        microphone: int | None = None,
    ) -> Tensor:
        """The recording at every microphone, less the talkers in `exclude`.

        Parameters
        ----------
        talkers : (talkers, samples) tensor
            What `transform` returned. Edits to it, such as a muted passage, reach all microphones.
        exclude : list of int
            The talkers to remove, counted from 0.
        audio : (microphones, samples) tensor
            The recording of `talkers`. It is required, since they lack its noise.
        microphone : int, optional
            The one that `transform` was given, if any. Without it, talkers that are more like
            those of another microphone than those of the first are refused.

        Returns
        -------
        (microphones, samples) tensor
            All else stays as it was recorded. With nothing excluded or edited it is the recording.
        """
        self._check_fitted()
        return self._remix(talkers, exclude, audio, microphone)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which opens on any backend.

        Parameters
        ----------
        path : str or path
            The file, an NPZ archive with no pickle.
        """
        self._check_fitted()
        facts = {name: getattr(self, name) for name in FACTS} | {"method": self.method_}
        version, arrays = storage.contents_of(self._room)
        write_archive(path, FORMAT, version, self.get_params(), facts, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote.

        Parameters
        ----------
        path : str or path

        Returns
        -------
        ConvolutiveJBSS
            Fitted, and ready to `transform`.
        """
        with open_archive(path, {FORMAT: VERSION}) as (header, stored):
            header.setdefault("provenance_", {})
            header.setdefault("drift_", [0.0] * header["n_microphones_"])
            self = cls(**header["params"])
            self._keep(storage.room_of(header, stored), header["method"])
            vars(self).update({name: header[name] for name in FACTS})
        return self

    def _facts(self) -> dict[str, str]:
        dead = sorted(set(range(self.n_microphones_)) - set(self.microphones_))
        return {
            "Microphones": f"{self.n_microphones_}" + (f", of which {dead} dead" if dead else ""),
            "Sources": f"{self.n_sources_} ({'estimated' if self.estimated_ else 'given'})",
            "Method": f"convolutive, by {self.method_}",
            "Window": f"{self.window_} samples ({1000 * self.window_ / self.sample_rate:.0f} ms)",
        } | ({"Doubt": self.doubt_} if self.doubt_ else {})

    def _fit(self, audio: Any) -> MeasuredAudio:
        """Learn the room, and return the mended recording."""
        recording = read(audio)
        n = None if self.n_sources is None else check_count(self.n_sources, "n_sources")
        if n is not None and n > MOST_TALKERS:
            raise refusal("n_sources", f"is {n}. Pass at most {MOST_TALKERS}.")
        rate = check_number(self.sample_rate, "sample_rate", low=LOWEST_RATE, high=HIGHEST_RATE)
        pipeline.check_length(recording.audio.shape[1], rate)
        rng, live = as_generator(self.random_state), live_microphones(recording)
        check_dropouts(recording, recording.levels(live))
        bar = tqdm(desc="surveying", total=3, unit="stage", disable=not self.verbose)
        with bar, backend.quiet_host():

            def announce(stage: str) -> None:
                bar.set_description(stage, refresh=False)
                bar.update()

            recording = mend(recording, live, rate)
            clean = recording.for_fitting()
            room, method, doubt = pipeline.fit_room(clean, live, rate, n, rng, announce)
            bar.set_description("fitted", refresh=False)
            bar.update(bar.total - bar.n)
        self._keep(room, method)
        self.doubt_, self.drift_ = doubt, [0.0] * len(recording.audio)
        for channels, drift in recording.repairs.drifts:
            for channel in channels:
                self.drift_[channel] += 1e6 * drift
        self.n_microphones_, self.estimated_ = len(recording.audio), n is None
        self.metadata_: dict[str, Any] = {}
        self.provenance_: dict[str, Any] = {}
        if self.doubt_:
            warn(InputWarning(f"The talkers may come out worse than the mixture: {self.doubt_}."))
        return recording

    def _keep(self, room: RoomModel, method: str) -> None:
        self._room, self.n_sources_ = room, room.model.n_talkers
        self.microphones_: list[int] = room.levels.microphones.tolist()
        self.window_, self.method_ = room.window, method

    @entry
    def _transform(self, audio: Any, microphone: Any, *, fit: bool = False) -> Tensor:
        recording = self._fit(audio) if fit else self._read(audio)
        single = microphone is None or isinstance(microphone, numbers.Number)
        if single:
            rows = np.array([self._row(microphone)])
        else:
            rows = _among(microphone, self.microphones_, "microphone")
        if not len(rows):
            raise refusal("microphone", "is empty. Name at least one.")
        with backend.quiet_host():
            talkers = rendering.talkers(recording, self._room, rows, self.verbose)
        return behind(barrier(audio, NO_GRADIENT), talkers[0] if single else talkers)

    @entry
    def _remix(self, talkers: Any, exclude: Collection[int], audio: Any, microphone: Any) -> Tensor:
        stop = barrier((talkers, audio), NO_GRADIENT)
        talkers = as_signals(talkers, "talkers", "talkers")
        check_finite(talkers, "talkers")
        removed = _among(exclude, range(self.n_sources_), "exclude")
        if audio is None:
            raise InputError(
                "The talkers hold only part of their recording. Pass it as $argument, and also "
                "pass any microphone that transform was given.",
                argument="audio",
            )
        recording = self._read(audio)
        expected = self.n_sources_, recording.audio.shape[1]
        if tuple(talkers.shape) != expected:
            raise InputError(
                f"$argument has the shape {tuple(talkers.shape)}, and not {expected}. Pass all "
                "talkers at the audio's length, and name those to remove in exclude.",
                argument="talkers",
            )
        row = self._row(microphone)
        with backend.quiet_host():
            if microphone is None:
                self._check_default_microphone(recording, talkers)
            remixed = rendering.remix(recording, self._room, talkers, row, removed, self.verbose)
        return behind(stop, remixed)

    def _check_default_microphone(self, recording: MeasuredAudio, talkers: Tensor) -> None:
        """Refuse the talkers of another microphone: their difference would pass for an edit."""
        row = rendering.nearest_row(recording, self._room, talkers, self.verbose)
        if row != 0:
            default, nearest = self.microphones_[0], self.microphones_[row]
            raise InputError(
                f"The talkers are more like those at microphone {nearest} than those at {default}. "
                f"Pass the microphone that transform was given, such as $argument. If it was "
                f"given none and you changed the talkers, pass microphone={default}.",
                argument="microphone",
                value=nearest,
            )

    def _row(self, microphone: Any) -> int:
        """The position of a `microphone` among the live ones. None stands for the first."""
        if microphone is None:
            return 0
        return int(_among([microphone], self.microphones_, "microphone")[0])

    def _read(self, audio: Any) -> MeasuredAudio:
        """New audio, checked against the model and mended."""
        self._check_fitted()
        recording = read(audio)
        self._check_channels(len(recording.audio))
        check_dropouts(recording, self._room.levels)
        with backend.quiet_host():
            recording = mend(recording, self._room.levels.microphones, self.sample_rate)
            check_order(recording, self._room)
        return recording

    def _checked(self, blocks: Iterable[Any]) -> Iterator[Tensor]:
        for index, block in enumerate(blocks):
            name = f"blocks[{index}]"
            backend.check_readable(block, name)
            block = backend.detach(as_tensor(block, name))
            if block.ndim != 2 or backend.is_complex(block):
                raise refusal(name, "is no real (microphones, samples) array. Pass such blocks.")
            self._check_channels(len(block))
            if block.shape[1]:
                check_finite(block, name)
                yield block

    def _check_channels(self, count: int) -> None:
        if count != self.n_microphones_:
            raise InputError(
                f"The audio has {count} channels, and the model was fitted with "
                f"{self.n_microphones_}. Pass the same microphones, in the same order."
            )


def _each_as_entry(parts: Iterator[Tensor]) -> Iterator[Tensor]:
    """A generator's work is done as each of its `parts` is taken, so each is a call of its own."""
    take = entry(lambda: next(parts, None))
    while True:
        part = take()
        if part is None:
            return
        yield part


def _among(chosen: Any, allowed: Sequence[int], name: str) -> Array:
    """The position in `allowed` of each of `chosen`."""
    if not isinstance(chosen, Iterable):
        raise refusal(name, f"is {chosen!r}. Pass a list of indices.")
    indices = [check_count(index, name, minimum=0) for index in chosen]
    unknown = [index for index in indices if index not in allowed]
    if unknown:
        raise refusal(name, f"has {unknown[0]}. Choose from {list(allowed)}.")
    return np.array([allowed.index(index) for index in indices], int)
