"""From a recording to a model of its room, and from that model to the talkers.

The frequency bins are the datasets of a joint separation. Each is whitened and separated, the
outputs of neighbours are aligned, and a full-rank model refines them on all microphones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from ...core.backend import Array, Tensor, namespace, to_backend, to_host
from ...core.errors import InputError
from ...core.linalg import abs_squared
from . import clustering, diagonal, stft
from .alignment import align, reordered
from .iva import iva_step
from .moments import BAND, Whitening, frame_products, output_powers, whitening
from .recording import BLOCK, Levels, Recording

MOST_TALKERS = 8
MOST_COMPONENTS = 8
MOST_FRAMES = 384
RUN = 8
LEAST_SECONDS = 0.5
HOP_UNIT = 64


class Room(NamedTuple):
    """All that `images` needs."""

    levels: Levels
    hop: int
    model: diagonal.Diagonalized | clustering.Clustered

    @property
    def n_talkers(self) -> int:
        return len(self.model[2])


def choose_hop(n_samples: int, rate: float, enough: bool) -> int:
    """A long window holds more of the echo, and a short one leaves more frames to learn from."""
    seconds = n_samples / rate
    window = min(0.14 * seconds**0.5, 0.7) * (1 if enough else 0.4)
    return HOP_UNIT * next_fast_len(max(round(window * rate / stft.OVERLAP / HOP_UNIT), 1), True)


def check_length(recording: Recording, rate: float) -> None:
    seconds = recording.audio.shape[1] / rate
    if seconds < LEAST_SECONDS or recording.audio.shape[1] < 2 * BLOCK:
        raise InputError(
            f"The audio is too short: {seconds:.2g} s at {rate:g} Hz. Pass at least "
            f"{max(LEAST_SECONDS, 2 * BLOCK / rate):.2g} s; 10 s or more separate well."
        )


def fit_room(
    recording: Recording,
    levels: Levels,
    rate: float,
    n: int | None,
    rng: np.random.Generator,
    announce: Callable[[str], None],
) -> Room:
    m = len(levels.microphones)
    hop = choose_hop(recording.audio.shape[1], rate, n is None or n <= m)
    spectra = _sample(recording, levels, hop)
    white = whitening(spectra, MOST_COMPONENTS)
    spectra = to_backend(white.forward, spectra) @ spectra
    products = frame_products(spectra)
    announce("separating")
    if n is None:
        powers = abs_squared(white.backward).sum(axis=1)
        n = max(2, int(np.sum(np.median(powers / powers[:, :1], axis=0) > 0.02)))
    if n > m:
        announce("refining")
        return Room(levels, hop, clustering.fit(products, white, n, rng))
    start = _separated(products if n == spectra.shape[1] else frame_products(spectra[:, :n]), white)
    announce("refining")
    return Room(levels, hop, diagonal.fit(products, white, start))


def _sample(recording: Recording, levels: Levels, hop: int) -> Tensor:
    total = stft.n_frames(recording.audio.shape[1], hop)
    if total <= MOST_FRAMES:
        return recording.spectra(levels, hop, slice(0, total))
    starts = np.linspace(0, total - RUN, MOST_FRAMES // RUN).astype(int).tolist()
    runs = [recording.spectra(levels, hop, slice(t, t + RUN)) for t in starts]
    return namespace(runs[0]).concat(runs, axis=-1)


PLAN = [(0, 0)] * 8 + [(BAND, 0)] * 8 + [None] + [(BAND, 1)] * 3 + [None]


def _separated(products: Tensor, white: Whitening) -> Array:
    bins, n = len(products), round(products.shape[1] ** 0.5)
    filters = to_backend(np.tile(np.eye(n, dtype=complex)[..., None], bins), products)
    for step in PLAN:
        if step:
            filters = iva_step(filters, products, band=step[0] or bins, reach=step[1])
            continue
        host = to_host(filters).transpose(2, 0, 1)
        sizes = abs_squared(white.backward[..., :n] @ np.linalg.inv(host)).sum(axis=1)
        powers = to_host(output_powers(filters, products, 1)).swapaxes(0, 1) * sizes[
            ..., None
        ].astype(np.float32)
        host = reordered(host, align(powers / powers.sum(axis=1, keepdims=True)))
        filters = to_backend(stft.permuted(host, 1, 2, 0), products)
    return host
