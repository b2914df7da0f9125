"""Apply the model of a room to a recording of any length or to a stream, in chunks of frames."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from tqdm import tqdm

from ...core import backend
from ...core.backend import Array, Tensor, namespace, to_backend, to_host
from ...core.chunks import CHUNK, spans
from ...microphones import stft
from ...microphones.recording import MeasuredAudio
from . import version_1
from .model import RoomModel
from .wiener import Filter

LEAST_HOPS = 4 * stft.OVERLAP
"""In a chunk, since the frames that straddle its ends are computed twice."""


def talkers(recording: MeasuredAudio, room: RoomModel, rows: Array, verbose: bool) -> Tensor:
    """(rows, talkers, samples): the talkers at the live microphones in `rows`."""
    parts = (waves for _, waves in chunks_of_talkers(recording, room, rows, verbose))
    return _joined(parts, recording.audio.shape[1])


def chunks_of_talkers(
    recording: MeasuredAudio, room: RoomModel, rows: Array, verbose: bool
) -> Iterator[tuple[slice, Tensor]]:
    """Consecutive spans of samples, each with its part of the `talkers`."""
    for samples, _, images in _images(recording, room, rows, verbose):
        yield samples, _waves(images, room.levels.deviations[rows], samples, recording)


def streamed(blocks: Iterator[Tensor], room: RoomModel, row: int) -> Iterator[Tensor]:
    """The (talkers, samples) at the live microphone `row`, as the `blocks` of a stream arrive."""
    first = next(blocks, None)
    if first is None:
        return
    (live, deviations), dtype = room.levels, backend.float_dtype(first)
    wiener = _filter(room, np.array([row]), first)

    def standardized(block: Tensor) -> Tensor:
        x = stft.samples(block, slice(None))
        centred = x[to_backend(live, x)] - to_backend(room.offsets[:, None], x)
        return backend.astype(centred * to_backend(1 / deviations[:, None], x), np.float32)

    def separated(spectra: Tensor) -> Tensor:
        return wiener.images(spectra)[:, :, 0]

    signals = map(standardized, itertools.chain([first], blocks))
    for waves in stft.filter_blocks(signals, room.hop, separated):
        yield backend.astype(waves, dtype) * float(deviations[row])


def nearest_row(recording: MeasuredAudio, room: RoomModel, given: Tensor, verbose: bool) -> int:
    """The live microphone whose talkers explain most of the `given` ones, or the first in a tie.

    Each hop of each talker gets its own gain, so a muted or a louder passage does not mislead.
    """
    rows = np.arange(len(room.levels.microphones))
    explained = np.zeros(len(rows))
    for samples, waves in chunks_of_talkers(recording, room, rows, verbose):
        target = to_host(stft.samples(given, samples))
        hops = np.arange(0, target.shape[1], room.hop)
        for row in rows.tolist():
            found = to_host(waves[row]).astype(float)
            products = np.add.reduceat(found * target, hops, axis=1)
            energies = np.add.reduceat(found * found, hops, axis=1)
            explained[row] += np.sum(products**2 / (energies + np.finfo(float).tiny))
    return int(explained.argmax())


def remix(
    recording: MeasuredAudio,
    room: RoomModel,
    given: Tensor,
    row: int,
    removed: Array,
    verbose: bool,
) -> Tensor:
    """The recording less the `removed` talkers, and with the edits that the others were `given`.

    An edit is what differs from the talker at microphone `row`. It reaches the other microphones
    by the talker's relative transfer function.
    """
    (live, deviations), length = room.levels, recording.audio.shape[1]
    kept = ~np.isin(np.arange(room.model.n_talkers), removed)
    cross = room.model.cross_spectra(np.array([row]))[:, :-1, :, 0]
    transfer = np.zeros((room.window // 2, *cross.shape[1:]), cross.dtype)
    transfer[..., row] = 1
    transfer[: len(cross)] = cross / cross[..., row, None]
    transfer = (transfer * kept[:, None]).mT
    placement = np.eye(len(recording.audio))[:, live]

    def edited() -> Iterator[Tensor]:
        for samples, found in chunks_of_talkers(recording, room, np.array([row]), verbose):
            edit = stft.samples(given, samples) - found[0]
            yield backend.astype(edit / float(deviations[row]), np.float32)

    def remixed(edits: Tensor) -> Iterator[Tensor]:
        for samples, frames, images in _images(recording, room, np.arange(len(live)), verbose):
            edit = stft.excerpt(edits, frames, room.hop, np.zeros(len(kept)))
            change = to_backend(transfer, images) @ stft.analyse(edit, hop=room.hop)
            change = change - sum(images[:, n] for n in np.flatnonzero(~kept).tolist())
            waves = _waves(change[:, None], deviations, samples, recording)[:, 0]
            yield recording.samples(samples) + to_backend(placement, waves) @ waves

    return _joined(remixed(_joined(edited(), length)), length)


def _filter(room: RoomModel, rows: Array, audio: Tensor) -> Filter | version_1.Filter:
    """For the backend of the `audio`, and in single precision."""
    if room.version_1 is not None:
        return version_1.Filter(room.version_1, rows)
    return Filter.of(room.model, rows, backend.astype(stft.samples(audio, slice(1)), np.float32))


def _images(
    recording: MeasuredAudio, room: RoomModel, rows: Array, verbose: bool
) -> Iterator[tuple[slice, slice, Tensor]]:
    """Each chunk's samples, the frames that cover them, and the spectra of the images there."""
    hop, wiener = room.hop, _filter(room, rows, recording.audio)
    step = hop * max(CHUNK // (hop * len(recording.audio) * len(rows)), LEAST_HOPS)
    chunks = spans(recording.audio.shape[1], step)
    for samples in tqdm(chunks, "filtering", unit="chunk", disable=not verbose):
        frames = slice(samples.start // hop, stft.n_frames(samples.stop, hop))
        yield samples, frames, wiener.images(recording.spectra(room.levels, hop, frames))


def _waves(images: Tensor, deviations: Array, samples: slice, recording: MeasuredAudio) -> Tensor:
    """(rows, talkers, samples) in the recording's units, from (bins, talkers, rows, frames)."""
    bins, n, rows, frames = images.shape
    waves = stft.synthesise(images.reshape(bins, n * rows, frames)).reshape(n, rows, -1)
    waves = namespace(waves).permute_dims(waves[..., : samples.stop - samples.start], (1, 0, 2))
    waves = backend.astype(waves, backend.float_dtype(recording.audio))
    return waves * to_backend(deviations[:, None, None], waves)


def _joined(parts: Iterable[Tensor], length: int) -> Tensor:
    """The parts end to end. Where arrays can be written to, each is dropped once it is copied."""
    parts = iter(parts)
    first = next(parts)
    xp, start = namespace(first), first.shape[-1]
    if backend.is_compiled(first) or start == length:
        return xp.concat([first, *parts], axis=-1)
    whole = xp.empty((*first.shape[:-1], length), dtype=first.dtype, device=first.device)
    whole[..., :start] = first
    for part in parts:
        whole[..., start : start + part.shape[-1]] = part
        start += part.shape[-1]
    return whole
