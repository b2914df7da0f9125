"""The short-time Fourier transform, with a Hann window that spans three hops.

Frame t covers the hops t - 2 to t, and the signal is zero outside its samples. Spectra are
(bins, channels, frames) in single precision. They lack the bin at 0 Hz, which holds no sound.
SciPy's transform is not used because it takes NumPy arrays only.
"""

import numpy as np

from ....core import backend
from ....core.backend import Array, Tensor, compiled, namespace, to_backend, to_host

OVERLAP = 3
"""The fewest hops in a Hann window at which its squares add up to a constant."""


def n_frames(n_samples: int, hop: int) -> int:
    """The frames that hold any of so many samples."""
    return -(-n_samples // hop) + OVERLAP - 1


def samples(signals: Tensor, span: slice) -> Tensor:
    """A span of (channels, samples) `signals`, in memory and in floating point."""
    part = to_host(signals[:, span]) if backend.is_lazy(signals) else signals[:, span]
    return backend.astype(part, backend.float_dtype(part))


def excerpt(signals: Tensor, frames: slice, hop: int, means: Array) -> Tensor:
    """The samples of a run of `frames` less their `means`, with zeros where there are none."""
    start, stop = (frames.start + 1 - OVERLAP) * hop, frames.stop * hop
    inside = samples(signals, slice(max(start, 0), stop))
    before = max(-start, 0)
    after = stop - start - before - inside.shape[1]
    head, tail = (to_backend(np.zeros((len(inside), n)), inside) for n in (before, after))
    centred = inside - to_backend(means[:, None], inside)
    return namespace(inside).concat([head, centred, tail], axis=1)


@compiled
def analyse(signals: Tensor, *, hop: int) -> Tensor:
    """The spectra of the frames that lie wholly within (channels, samples) `signals`."""
    xp, hops = namespace(signals), signals.reshape(len(signals), -1, hop)
    count = hops.shape[1] + 1 - OVERLAP
    frames = xp.concat([hops[:, k : k + count] for k in range(OVERLAP)], axis=-1)
    spectra = xp.fft.rfft(frames * _window(OVERLAP * hop, frames), norm="ortho")
    return permuted(spectra[..., 1:], 2, 0, 1)


@compiled
def synthesise(spectra: Tensor) -> Tensor:
    """(channels, samples), by overlap-add: the hops that all their frames cover."""
    xp, (bins, channels, frames) = namespace(spectra), spectra.shape
    rows = xp.permute_dims(spectra, (1, 2, 0))
    waves = xp.fft.irfft(xp.concat([xp.zeros_like(rows[..., :1]), rows], axis=-1), norm="ortho")
    waves = waves * (_window(2 * bins, waves) * (8 / 3 / OVERLAP))  # Hann's mean square is 3/8
    hops = waves.reshape(channels, frames, OVERLAP, -1)
    first, *rest = (hops[:, OVERLAP - 1 - k : frames - k, k] for k in range(OVERLAP))
    return sum(rest, first).reshape(channels, -1)


def permuted(x: Tensor, *axes: int) -> Tensor:
    """`x` with its axes in this order, and laid out so in memory."""
    moved = namespace(x).permute_dims(x, axes)
    return moved.reshape(-1).reshape(moved.shape)


def _window(length: int, like: Tensor) -> Tensor:
    return to_backend(np.sin(np.pi * np.arange(length) / length) ** 2, like)
