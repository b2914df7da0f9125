"""Notice new audio whose channels are in another order than those of the fit.

The phase differences between the microphones are a fingerprint of each source. Some loud frames are
matched with the model's under the given order, and under the likely mistakes: two channels swapped,
all of them rotated, or reversed. An order is better only if it is so across the frequencies.
"""

import numpy as np

from ...core.backend import Array, to_host
from ...core.errors import InputError
from ...microphones.recording import BLOCK, MeasuredAudio
from .model import RoomModel, SpatialModel
from .spectra.moments import ROUNDING, packed

FRAMES_COMPARED = 12
"""The loudest of each of so many parts of the audio."""

BANDS = 32
"""On a compact array an order shows only in the higher ones, so fewer leave too few that tell."""

MOST_BINS_PER_BAND = 16
MOST_PAIRS_PER_BAND = 512
"""The bins are spread over the lower half of the model's. Many microphones need only a few."""

MOST_SWAPS = 64
"""Of many channels, only those that match worst are swapped with the others."""

SIGNIFICANT_T_VALUE = 4.0
"""Of a gain in the match, over the bands."""


def check_order(recording: MeasuredAudio, room: RoomModel) -> None:
    """Refuse audio that clearly fits the model better in another order."""
    if recording.audio.shape[1] < room.window:
        return
    given = np.arange(len(room.levels.microphones))
    per_band = np.clip(MOST_PAIRS_PER_BAND // len(given) ** 2, 1, MOST_BINS_PER_BAND)
    bins = np.linspace(1, len(room.model.sources) // 2, BANDS * per_band).astype(int)
    heard, known = _heard(recording, room, bins), _known(room, bins)
    frames = packed(heard).reshape(len(heard), BANDS, -1).swapaxes(0, 1)
    as_given = _matches(frames, known, given)
    orders = _mistakes(given, _worst_first(heard, known)[: max(MOST_SWAPS // len(given), 1)])
    gains = np.array([_matches(frames, known, order) - as_given for order in orders])
    errors = gains.std(axis=1, ddof=1) / BANDS**0.5
    significant = gains.mean(axis=1) > SIGNIFICANT_T_VALUE * errors + ROUNDING
    if significant.any():
        live = room.levels.microphones
        best = orders[int((significant * gains.mean(axis=1)).argmax())]
        raise InputError(
            f"$channel is not where it was in the fit: the channels {live.tolist()} fit the model "
            f"better as {live[best].tolist()}. Pass them in the order of the fit or, if the "
            "microphones or the talkers have moved, fit again.",
            channel=int(live[(best != given).argmax()]),
        )


def _heard(recording: MeasuredAudio, room: RoomModel, bins: Array) -> Array:
    """(frames, bins, M, M): the phase differences, weighted by their amplitude in their band."""
    levels = room.levels.deviations**-2 @ recording.powers[room.levels.microphones]
    parts = np.array_split(np.arange(len(levels)), min(FRAMES_COMPARED, len(levels)))
    frames = sorted({int(part[levels[part].argmax()]) * BLOCK // room.hop + 1 for part in parts})
    spectra = [recording.spectra(room.levels, room.hop, slice(t, t + 1)) for t in frames]
    vectors = np.array([to_host(frame)[bins, :, 0] for frame in spectra])
    sizes = abs(vectors).mean(axis=2).reshape(len(frames), BANDS, -1)
    weights = sizes / (sizes.mean(axis=(0, 2), keepdims=True) + ROUNDING**4)
    phases = vectors / (abs(vectors) + ROUNDING**4) * np.sqrt(weights).reshape(len(frames), -1, 1)
    return phases[..., None] * phases[..., None, :].conj()


def _known(room: RoomModel, bins: Array) -> Array:
    """(sources, bins, M, M): the coherences."""
    model = SpatialModel(*(part[bins] for part in room.model))
    cross = model.cross_spectra(np.arange(len(room.levels.microphones))).swapaxes(0, 1)
    scales = (np.einsum("nfii->nfi", cross).real + ROUNDING**4) ** -0.5
    return cross * scales[..., None] * scales[..., None, :]


def _matches(frames: Array, known: Array, order: Array) -> Array:
    """(bands,): the match of packed (bands, frames, ...) `frames`, each with its best source."""
    places = np.argsort(order)
    sources = packed(known[..., places[:, None], places]).reshape(len(known), BANDS, -1)
    table = frames @ sources.transpose(1, 2, 0)
    return table[:, np.arange(frames.shape[1]), table.sum(axis=0).argmax(axis=1)].sum(axis=1)


def _worst_first(heard: Array, known: Array) -> Array:
    """The channels, by how well their phases to the others match the sources."""
    table = np.einsum("tfij,nfij->tni", heard, known.conj(), optimize=True).real
    best = table.sum(axis=2).argmax(axis=1)
    return np.argsort(table[np.arange(len(heard)), best].sum(axis=0))


def _mistakes(given: Array, suspects: Array) -> list[Array]:
    """The orders that undo a reversal, a rotation, or a swap of one of the `suspects`."""
    orders = [given[::-1], *(np.roll(given, shift) for shift in given[1:])]
    for k, suspect in enumerate(suspects):
        for other in np.delete(given, suspects[: k + 1]):
            swapped = given.copy()
            swapped[[suspect, other]] = other, suspect
            orders.append(swapped)
    return orders
