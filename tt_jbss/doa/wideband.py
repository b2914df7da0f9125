"""Directions in audio. A tracker follows each frequency bin, and those that hear one source vote.

Speech is sparse: most patches of time and frequency hold one talker, even when several speak. So
votes find talkers that a covariance of the whole recording would blur together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from ..core.backend import Array, Tensor, to_host
from ..core.checks import check_finite
from .arrays import Geometry
from .locator import Locator
from .snapshots import check_alive
from .spectra import is_peak

FRAME_SECONDS = 0.032
FORGETTING = 0.6
"""Per frame, in each bin's tracker: a memory of about 40 ms, shorter than a syllable."""
DOMINANCE = 0.95
"""A bin has a full vote when its largest eigenvalue holds this share of its power."""
TURNOUT = 0.05
"""In noise or echo few bins reach that. Then this share of them, the purest, have lesser votes."""
SPREAD = 5.0
"""The deviation, in degrees, of the kernel that smooths the votes."""
PIECE_CELLS = 2**16
"""The covariance entries held at once, so that memory does not grow with the recording."""


class Votes(NamedTuple):
    """One entry for each patch of time and frequency that heard a single source."""

    samples: Array
    """The sample at which its last frame ends, ascending."""
    angles: Array
    weights: Array


def cast_votes(
    signals: Tensor, geometry: Geometry, sample_rate: float, band: tuple[float, float], speed: float
) -> Votes:
    """The votes of real (sensors, samples) `signals`, for an array in metres."""
    size = 2 ** max(4, round(np.log2(FRAME_SECONDS * sample_rate)))
    frequencies = np.fft.rfftfreq(size, 1 / sample_rate)
    bins = np.flatnonzero((frequencies >= band[0]) & (frequencies <= band[1]))
    bins = bins[(bins > 0) & (bins < size // 2)]
    if bins.size == 0:
        raise ValueError(
            f"band is {band[0]:g} to {band[1]:g} Hz, which holds no frequency bin at a sample rate "
            f"of {sample_rate:g} Hz. Pass a wider band, below {sample_rate / 2:g} Hz."
        )
    if signals.shape[1] < 4 * size:
        raise ValueError(f"signals has {signals.shape[1]} samples. Pass at least {4 * size}.")
    locator = Locator.of(geometry, 2 * np.pi * frequencies[bins] / speed)
    patches, first = [], 0
    for covariances in _track_bins(_spectra(signals, size, bins)):
        skip = 0 if first else 2  # the first frames alone too often look like one source
        steps, *rest = _dominant(covariances[skip:])
        patches.append((first + skip + steps, *rest))
        first += len(covariances)
    steps, columns, vectors, trust = (np.concatenate(x) for x in zip(*patches, strict=True))
    angles, weights = locator.locate(vectors, columns)
    if not weights.any():
        raise ValueError(
            f"signals is silent between {band[0]:g} and {band[1]:g} Hz. Pass another band."
        )
    return Votes(steps * size + 3 * size // 2, angles, weights * trust)


def tally(angles: Array, weights: Array) -> Array:
    """The weight of votes in each whole degree, shared linearly between neighbours."""
    below = np.floor(angles).astype(int)
    upper = weights * (angles - below)
    return np.bincount(below % 360, weights - upper, 360) + np.bincount(
        (below + 1) % 360, upper, 360
    )


def elect(counts: Array, geometry: Geometry, n_sources: int | None) -> Array:
    """The sorted directions of the highest peaks of a `tally`; by default, all that stand out."""
    offsets = np.minimum(np.arange(360), 360 - np.arange(360))
    kernel = np.exp(-0.5 * (offsets / SPREAD) ** 2)
    density = np.fft.irfft(np.fft.rfft(counts) * np.fft.rfft(kernel))
    peaks = np.flatnonzero(is_peak(density, geometry._replace(broadside=None)))
    peaks = peaks[np.argsort(-density[peaks])]
    if n_sources is None:
        background = np.median(density[geometry.grid(1).round().astype(int) % 360])
        peaks = peaks[density[peaks] > max(0.05 * density.max(), 3 * background)]
    peaks = peaks[density[peaks] > 1e-9 * density.max()][:n_sources]
    left, middle, right = (density[(peaks + shift) % 360] for shift in (-1, 0, 1))
    return np.sort(geometry.in_view(peaks + (left - right) / (2 * (left - 2 * middle + right))))


def _spectra(signals: Tensor, size: int, bins: Array) -> Iterator[Array]:
    """Half-overlapping Hann frames, in pieces of (frames, sensors, bins)."""
    (n, length), hop = signals.shape, size // 2
    stride = size * max(16, PIECE_CELLS // (len(bins) * n**2))
    window = np.hanning(size + 1)[:-1].astype(np.float32)
    peak, swings = max(float(signals.max()), -float(signals.min())), np.zeros(n)
    if not np.isfinite(peak):
        check_finite(signals, "signals")
    for start in range(0, length - size - hop + 1, stride):
        piece = to_host(signals[:, start : start + stride + hop])
        piece = np.multiply(piece, 1 / (peak or 1.0), out=np.empty(piece.shape, np.float32))
        swings = np.maximum(swings, np.ptp(piece, axis=1))
        frames = sliding_window_view(piece, size, axis=1)[:, ::hop]
        yield scipy.fft.rfft(frames * window)[..., bins[0] : bins[-1] + 1].swapaxes(0, 1)
    check_alive(swings, "signals")


def _track_bins(spectra: Iterator[Array]) -> Iterator[Array]:
    """Each bin's weighted covariance after every two frames, in pieces of (steps, n, n, bins)."""
    previous: Array | float = 0.0
    for piece in spectra:
        older, newer = piece[:-1:2], piece[1::2]
        covariances = np.multiply(newer[:, :, None], newer[:, None].conj(), order="C")
        covariances += older[:, :, None] * (FORGETTING * older[:, None].conj())
        for covariance in covariances:
            covariance += FORGETTING**2 * previous
            previous = covariance
        yield covariances


def _dominant(covariances: Array) -> tuple[Array, Array, Array, Array]:
    """The steps, bins, principal vectors and weights of the patches that vote."""
    diagonal = np.einsum("tiif->tif", covariances).real
    power = diagonal.sum(axis=1)
    parts = covariances.view(np.float32)
    squares = np.einsum("tijf,tijf->tf", parts, parts)
    # Where one eigenvalue dominates it is close to ‖R‖, so none needs computing.
    share = np.sqrt(squares[:, ::2] + squares[:, 1::2]) / np.maximum(power, 1e-15) * (power > 1e-14)
    steps, columns = np.nonzero(share > min(DOMINANCE, np.quantile(share, 1 - TURNOUT)))
    trust = ((1 - DOMINANCE) / (1 - np.minimum(share[steps, columns], DOMINANCE))) ** 2
    chosen = covariances[steps, :, :, columns] / power[steps, columns, None, None]
    # The strongest column is one step of power iteration, and a second is enough.
    start = chosen[np.arange(len(chosen)), :, diagonal[steps, :, columns].argmax(axis=1)]
    return steps, columns, np.einsum("vij,vj->vi", chosen, start), trust
