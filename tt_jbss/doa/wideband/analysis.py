"""From samples to spectra, for one array and sample rate: the short-time Fourier transform."""

from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import as_strided

from ...core import backend
from ...core.backend import Array, Tensor, adjoint
from ...core.checks import check_memory, check_number
from ...core.errors import InputError
from ..arrays import Geometry
from .manifold import MOST_POINTS, Manifold
from .patches import HISTORY, SEGMENT, Patches, preference, select

LEAST_RATE, LEAST_SPEED = 10, 1e-3
"""Far below any real ones. They keep a hop at a sample or more, and wavenumbers finite."""
FRAME_SECONDS = 0.016
"""Short enough that an onset is over before most of a room's echoes arrive."""
CROSSINGS = 4
"""A frame lasts at least this many crossings of the array, so all microphones hear the same."""
FRAME_SIZES = (32, 2**15)
"""In samples. A shorter frame has too few bins, and a longer one suggests a wrong unit."""
TOP = 0.95
"""The share of the Nyquist frequency above which converters let aliases in."""
FIRST_BIN = 2
"""A constant offset leaks into the bins below."""
ROUNDING = 0.5 * float(np.finfo(np.float32).eps)
"""The most that a constant of 1 leaks into those above by rounding, for each sample of a frame.
It is the same on all microphones, so silence at an offset would pass for a wave from broadside."""
FRAMES_SUMMED = 2
"""The frames of each segment that enter the covariances, which serve only to find faults."""


class Analysis:
    """Checked settings, and what follows from them.

    Attributes
    ----------
    gains : (microphones,) array
        1 for a sound microphone, -1 for an inverted one, and 0 for one that is left out.
    size : int
        The samples in a frame.
    hop, margin : int
        n segments take ``n * hop + margin`` samples.
    spacing : float
        The wavenumber between one bin and the next.
    manifold : Manifold
    """

    def __init__(self, microphones: Any, sample_rate: Any, band: Any, speed: Any) -> None:
        geometry = Geometry.of(microphones, "microphones")
        self.positions = geometry.positions
        self.rate = check_number(sample_rate, "sample_rate", low=LEAST_RATE)
        self.speed = check_number(speed, "speed", low=LEAST_SPEED)
        self.size = _frame_size(geometry.aperture, self.rate, self.speed)
        self.hop, self.margin = SEGMENT * self.size // 2, (HISTORY + 2) * self.size // 2
        self.spacing = 2 * np.pi * self.rate / (self.size * self.speed)
        self.bins = _bins(band, self.rate, self.size)
        n = geometry.n_sensors  # the covariances of each bin, and the responses of a few
        n_bytes = self.size * n * (32 * n + MOST_POINTS)
        check_memory(n_bytes, "Searching this array", "Are its positions in metres?")
        self._window = np.hanning(self.size + 1)[:-1].astype(np.float32)
        self.use(np.ones(n, np.int8))

    def use(self, gains: Array) -> None:
        """Take new `gains`, and search the array that they leave."""
        self.gains = gains
        self.manifold = Manifold(self.positions[gains != 0], self.spacing, self.bins.stop)
        wavenumbers = self.spacing * np.arange(self.bins.start, self.bins.stop)
        self._preferred = preference(self.manifold, wavenumbers)

    def n_segments(self, n_samples: int) -> int:
        return max(n_samples - self.margin, 0) // self.hop

    def listen(self, samples: Tensor) -> tuple[Patches, Array]:
        """The patches of whole segments, and the (bins, microphones, microphones) covariances."""
        samples = backend.to_host(samples)
        samples = samples if self.gains.all() else samples[self.gains != 0]
        peak = max(float(samples.max()), -float(samples.min()))
        scaled = np.empty(samples.shape, np.float32)
        np.multiply(samples, self.gains[self.gains != 0, None] / (peak or 1.0), out=scaled)
        halves = scaled.reshape(len(scaled), -1, self.size // 2)
        frames = as_strided(halves, (len(halves), halves.shape[1] - 1, self.size), halves.strides)
        spectra = scipy.fft.rfft(frames * self._window, overwrite_x=True)
        floor = ROUNDING * self.size
        patches = select(spectra, self.bins, self.spacing, self._preferred, floor)
        summed = spectra[:, HISTORY + 1 :: SEGMENT // FRAMES_SUMMED]
        some = np.ascontiguousarray(summed.transpose(2, 0, 1))
        some[:FIRST_BIN] = some[abs(some) < floor] = 0
        return patches, (some @ adjoint(some)).astype(complex) * (peak * peak)


def _frame_size(aperture: float, rate: float, speed: float) -> int:
    wanted = max(FRAME_SECONDS * rate, CROSSINGS * aperture / speed * rate, FRAME_SIZES[0])
    if wanted > FRAME_SIZES[1]:
        raise InputError(
            f"The array is {aperture:.3g} m across, which at {rate:g} Hz needs frames of over "
            f"{FRAME_SIZES[1]} samples. Give its positions in metres, or resample to a lower rate."
        )
    return 2 * scipy.fft.next_fast_len(round(wanted / 2), real=True)


def _bins(band: Any, rate: float, size: int) -> slice:
    if band is None:
        return slice(FIRST_BIN, int(TOP * size / 2))
    if np.shape(band) != (2,):
        raise InputError("$argument must be (low, high), in hertz.", argument="band")
    low, high = (check_number(edge, "band") for edge in band)
    first, last = round(low * size / rate), round(high * size / rate)
    bins = slice(max(first, FIRST_BIN), min(last + 1, size // 2))
    if low > high or bins.start >= bins.stop:
        raise InputError(
            f"$argument is {low:g} to {high:g} Hz, which holds no frequency bin. Pass a band "
            f"between {FIRST_BIN * rate / size:.3g} and {rate / 2:g} Hz.",
            argument="band",
        )
    return bins
