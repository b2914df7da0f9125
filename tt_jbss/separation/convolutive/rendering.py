"""Apply the model of a room to a recording of any length, one chunk of frames at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
from tqdm import tqdm

from ...core import backend
from ...core.backend import Array, Tensor, namespace, to_backend, to_host
from ...core.chunks import CHUNK, spans
from . import stft
from .pipeline import Room
from .recording import Recording


def talkers(recording: Recording, room: Room, rows: Array, verbose: bool) -> Tensor:
    """(rows, talkers, samples): the talkers at the live microphones in `rows`."""
    parts = (
        _waves(images, room.levels.deviations[rows], samples, recording)
        for samples, _, images in _images(recording, room, rows, verbose)
    )
    return _joined(parts, recording.audio.shape[1])


def remix(
    recording: Recording, room: Room, given: Tensor, row: int, removed: Array, verbose: bool
) -> Tensor:
    """The recording less the `removed` talkers, and with the edits that the others were `given`.

    An edit is what differs from the talker at microphone `row`. It reaches the other microphones
    by the talker's relative transfer function.
    """
    live, deviations = room.levels
    kept = np.ones(room.model.n_talkers)
    kept[removed] = 0
    covariances = room.model.covariances()
    transfer = covariances[..., row] / covariances[..., row, row, None] * kept[:, None]
    placement = np.eye(len(recording.audio))[:, live]
    edits = talkers(recording, room, np.array([row]), verbose)[0]
    edits = (given - edits) * (1 / float(deviations[row]))

    def parts() -> Iterator[Tensor]:
        for samples, frames, images in _images(recording, room, np.arange(len(live)), verbose):
            edit = stft.excerpt(edits, frames, room.hop, np.zeros(len(kept)))
            edit = stft.analyse(backend.astype(edit, np.float32), hop=room.hop)
            gone = namespace(images).sum(images * to_backend(1 - kept[:, None, None], images), 1)
            change = to_backend(transfer.mT, edit) @ edit - gone
            waves = _waves(change[:, None], deviations, samples, recording)[:, 0]
            original = recording.audio[:, samples]
            original = to_host(original) if backend.is_lazy(original) else original
            yield (
                backend.astype(original, backend.float_dtype(waves))
                + to_backend(placement, waves) @ waves
            )

    return _joined(parts(), recording.audio.shape[1])


def _images(
    recording: Recording, room: Room, rows: Array, verbose: bool
) -> Iterator[tuple[slice, slice, Tensor]]:
    """Each chunk's samples, the frames that cover them, and the spectra of the images there."""
    hop, model = room.hop, None
    step = hop * max(CHUNK // (hop * len(recording.audio) * len(rows)), 4 * stft.OVERLAP)
    chunks = spans(recording.audio.shape[1], step)
    for samples in tqdm(chunks, "filtering", unit="chunk", disable=not verbose):
        frames = slice(samples.start // hop, stft.n_frames(samples.stop, hop))
        spectra = recording.spectra(room.levels, hop, frames)
        model = model or type(room.model)(*(to_backend(x, spectra) for x in room.model))
        yield samples, frames, model.images(spectra, to_backend(rows, spectra))


def _waves(images: Tensor, deviations: Array, samples: slice, recording: Recording) -> Tensor:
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
        whole[..., start : (start := start + part.shape[-1])] = part
    return whole
