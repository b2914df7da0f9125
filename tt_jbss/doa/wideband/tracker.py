"""Directions of live audio, with an identity for each source."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, to_backend
from ...core.boundary import barrier, behind, entry
from ...core.checks import as_tensor, check_finite, check_number
from ...core.chunks import spans
from ...core.errors import refusal
from ...core.estimator import Estimator
from ...core.sound import SPEED_OF_SOUND
from ..snapshots import check_audio
from .analysis import COVARIANCE_FRAMES, Analysis
from .evidence import PatchEvidence
from .faults import check_copies, check_unit, correct_microphones
from .tracks import Tracks, detect

SEGMENTS_PER_INSPECTION = 8
"""Between two searches for faults: half a second."""

COVARIANCE_MEMORY = 0.7
"""What each search keeps of the covariances that the last one saw."""

LEAST_MEMORY_SECONDS = 1e-3
"""Strengths fade at the inverse of the memory, so it cannot be 0."""

FIXED_PARAMETERS = ("microphones", "sample_rate", "band", "speed")
"""Those that a running tracker cannot change."""


class Paths(NamedTuple):
    """A table with a row for each source that is present after each step of about 64 ms.

    Examples
    --------
    >>> from tt_jbss import datasets, doa
    >>> from tt_jbss.doa import DirectionTracker
    >>> talker = datasets.speech_like(1, 32_000, random_state=0)[0]
    >>> pair = doa.linear_array(2, spacing=343 / 8000)
    >>> paths = DirectionTracker(pair, sample_rate=16_000).track([talker[:-1], talker[1:]])
    >>> paths.azimuth[paths.ids == 0][-1].round()
    np.float64(30.0)
    """

    times: Tensor
    """Seconds since the start of the stream."""
    ids: Tensor
    """The identity of the source."""
    azimuth: Tensor
    """Degrees, counter-clockwise from +x."""
    elevation: Tensor | None
    """Degrees above the x-y plane; None for a line of microphones."""
    strength: Tensor
    """The recent evidence for the source, from 0 to 1."""


class DirectionTracker(Estimator):
    """Follow the sources in live audio, each under its own identity.

    Sources appear, move, cross, pause, vanish and return. Results are renewed about every 64 ms,
    however the audio is cut into blocks, and memory does not grow with time.

    Parameters
    ----------
    microphones : (microphones, 2) or (microphones, 3) positions, in metres
    sample_rate : float
        In hertz.
    band : (low, high), optional
        The frequencies to listen to, in hertz. Without it, all.
    speed : float
        The speed of the waves, in metres per second.
    memory : float
        The seconds for which a silent source stays in the results. If it returns later, near where
        it was, it has its old identity. Only this parameter can change while the tracker runs.

    Attributes
    ----------
    n_samples_seen_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from tt_jbss import datasets, doa
    >>> from tt_jbss.doa import DirectionTracker
    >>> microphones = doa.linear_array(4, spacing=343 / 8000)  # 30° is a lead of one sample each
    >>> talker = datasets.speech_like(1, 32_000, random_state=0)[0]
    >>> audio = np.stack([np.roll(talker, -k) for k in range(4)])
    >>> tracker = DirectionTracker(microphones, sample_rate=16_000)
    >>> for block in np.split(audio, 100, axis=1):
    ...     tracker = tracker.partial_fit(block)
    >>> tracker.ids_, tracker.directions_.round()
    (array([0]), array([30.]))
    """

    _analysis: Analysis
    _settings: dict[str, Any]
    _buffer: Array
    _latest: Array
    """The covariances since the last search for faults."""
    _earlier: Array
    _n_steps: int
    _stop: Tensor | None
    n_samples_seen_: int

    def __init__(
        self,
        microphones: Any,
        *,
        sample_rate: float,
        band: tuple[float, float] | None = None,
        speed: float = SPEED_OF_SOUND,
        memory: float = 2.0,
    ) -> None:
        self.microphones = microphones
        self.sample_rate = sample_rate
        self.band = band
        self.speed = speed
        self.memory = memory

    def fit(self, signals: Tensor, y: None = None) -> Self:
        """Start afresh, and listen to `signals`.

        Parameters
        ----------
        signals : (microphones, samples) tensor
        y : None
            Ignored.

        Returns
        -------
        self
        """
        vars(self).update(vars(type(self)(**self.get_params()).partial_fit(signals)))
        return self

    @entry
    def partial_fit(self, block: Tensor, y: None = None) -> Self:
        """Listen to the next block, of any length.

        A block of the wrong shape, or with NaN, is refused and changes nothing. The microphones are
        checked twice a second, as `locate` checks them: a channel that copies another is refused.

        Parameters
        ----------
        block : (microphones, samples) tensor
        y : None
            Ignored.

        Returns
        -------
        self
        """
        for _ in self._listen(block):
            pass
        return self

    @entry
    def track(self, signals: Tensor) -> Paths:
        """Listen to `signals`, which continue the stream, and give the sources after each step.

        Parameters
        ----------
        signals : (microphones, samples) tensor

        Returns
        -------
        Paths

        Examples
        --------
        >>> from tt_jbss import datasets, doa
        >>> from tt_jbss.doa import DirectionTracker
        >>> talker = datasets.speech_like(1, 32_000, random_state=0)[0]
        >>> pair = doa.linear_array(2, spacing=343 / 8000)
        >>> paths = DirectionTracker(pair, sample_rate=16_000).track([talker[:-1], talker[1:]])
        >>> print(f"{paths.azimuth[-1]:.0f}° after {paths.times[-1]:.0f} s")
        30° after 2 s
        """
        steps = [self._report() for _ in self._listen(signals)]
        columns: list[Array | None] = []
        for present, *parts in zip(self._report(), *steps, strict=True):
            if present is None or any(part is None for part in parts):
                columns.append(None)  # a line has no elevations
            else:
                columns.append(np.concatenate([present[:0], *parts]))
        return Paths(*map(self._export, columns))

    @property
    def directions_(self) -> Tensor:
        """The azimuth of each source that is present, in degrees, in the order of `ids_`."""
        return self._export(self._report().azimuth)

    @property
    def elevations_(self) -> Tensor | None:
        """Their elevations, as `locate` gives them; None for a line of microphones."""
        return self._export(self._report().elevation)

    @property
    def strengths_(self) -> Tensor:
        """Their recent evidence, from 0 to 1. It fades while a source is silent."""
        return self._export(self._report().strength)

    @property
    def ids_(self) -> Tensor:
        """Their identities, ascending. Sources are numbered from 0 as they first appear."""
        return self._export(self._report().ids)

    def _facts(self) -> dict[str, str]:
        now = self._report()
        sources = (f"{n} at {angle:.0f}°" for n, angle in zip(now.ids, now.azimuth, strict=True))
        return {
            "Sources": ", ".join(sources) or "none",
            "Heard": f"{self.n_samples_seen_ / self._analysis.rate:.1f} s",
        }

    def _listen(self, block: Tensor) -> Iterator[None]:
        """Take in a block, and pause after each step."""
        memory = check_number(self.memory, "memory", low=LEAST_MEMORY_SECONDS)
        block = self._admit(block)
        analysis = self._analysis
        for span in spans(block.shape[1], SEGMENTS_PER_INSPECTION * analysis.hop):
            self._buffer = np.concatenate([self._buffer, backend.to_host(block[:, span])], axis=1)
            self.n_samples_seen_ += span.stop - span.start
            while analysis.n_segments(self._buffer.shape[1]) > 0:
                until_inspection = SEGMENTS_PER_INSPECTION - self._n_steps % SEGMENTS_PER_INSPECTION
                count = min(analysis.n_segments(self._buffer.shape[1]), until_inspection)
                samples = self._buffer[:, : count * analysis.hop + analysis.margin]
                self._buffer = self._buffer[:, count * analysis.hop :]
                patches, covariances = analysis.listen(samples)
                self._latest = self._latest + covariances
                found = detect(PatchEvidence.of(analysis.manifold, patches))
                for n, weight in enumerate(patches.weights.sum(axis=1).tolist()):
                    self._n_steps += 1
                    self._tracks.step(found[n], weight, analysis.hop / analysis.rate, memory)
                    if self._n_steps % SEGMENTS_PER_INSPECTION == 0:
                        self._inspect()
                    yield

    def _admit(self, block: Tensor) -> Tensor:
        """Check a block, and start the stream if it is the first."""
        is_started = hasattr(self, "_tracks")
        if is_started:
            self._check_unchanged()
            analysis = self._analysis
        else:
            analysis = Analysis(self.microphones, self.sample_rate, self.band, self.speed)
        block, n = as_tensor(block, "block"), len(analysis.positions)
        stop = barrier((block, self.microphones), "DirectionTracker has no gradient")
        if tuple(block.shape) == (n,):
            block = block[:, None]
        if tuple(block.shape) != (n, 0):
            block = check_audio(block, n, "block")
            check_finite(block, "block", "The tracker is unchanged; drop or fill that block.")
        if not is_started:
            self._start(analysis, block)
        if stop is not None:
            self._stop = stop
        return block

    def _check_unchanged(self) -> None:
        for name, value in self._settings.items():
            if getattr(self, name) is not value and not np.array_equal(getattr(self, name), value):
                problem = "has changed since the tracker started. Call fit to start afresh."
                raise refusal(name, problem)

    def _start(self, analysis: Analysis, like: Tensor) -> None:
        self._analysis = analysis
        self._settings = {name: getattr(self, name) for name in FIXED_PARAMETERS}
        self._tracks = Tracks(analysis.manifold.axes)
        self._buffer = np.empty((len(analysis.positions), 0))
        self._like = to_backend(np.zeros(1), like)
        self._latest = self._earlier = np.zeros(())
        self._n_steps = self.n_samples_seen_ = 0
        self._unit_doubted = False
        self._stop = None

    def _inspect(self) -> None:
        """Seek faults in the latest samples. What was heard through a new one is void."""
        latest = self._latest
        covariances = latest + COVARIANCE_MEMORY * self._earlier
        self._latest, self._earlier = np.zeros(()), covariances
        check_copies(self._analysis, covariances)
        n_frames = SEGMENTS_PER_INSPECTION * COVARIANCE_FRAMES
        if correct_microphones(self._analysis, covariances, n_frames, latest):
            self._tracks = Tracks(self._analysis.manifold.axes, self._tracks.next_identity)
            self._earlier = np.zeros(())
        elif not self._unit_doubted:
            self._unit_doubted = check_unit(self._analysis, covariances)

    def _report(self) -> Paths:
        """The sources that are present, on the host."""
        if not hasattr(self, "_tracks"):
            raise AttributeError("The tracker has heard nothing yet. Call partial_fit first.")
        analysis, sources = self._analysis, self._tracks.present()
        manifold = analysis.manifold
        now = (self._n_steps * analysis.hop + analysis.margin) / analysis.rate
        points = np.reshape([s.estimate() for s in sources], (-1, len(manifold.axes)))
        return Paths(
            np.full(len(sources), now),
            np.array([s.identity for s in sources], int),
            *manifold.angles(points),
            np.array([-math.expm1(-s.strength) for s in sources]),
        )

    def _export(self, values: Array | None) -> Tensor:
        """A result on the backend of the stream."""
        if values is None:
            return None
        return behind(self._stop, to_backend(values, self._like))
