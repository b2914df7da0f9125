"""Sound, in any container that soundfile reads.

A header may be wrong about the length: a recorder that streams or crashes never fills it in, and
a broken copy ends early. So a file is read to its end, and the header is checked against that.
"""

import contextlib
import io
import mimetypes
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from ..core.backend import Array
from .channels import choose_channels
from .files import check_size, cut_short, parsing
from .recording import ReadOptions, Recording

PEAK = 0.9
"""Sources have no scale of their own, so they are written loud, but short of clipping."""
BLOCK = 2**14
"""Frames read at once, so that turning them into rows needs no second copy of the file."""
UNKNOWN = 2**62
"""A length or size from here up means that the header gives none."""
PLACEHOLDER = 2**24
"""Recorders that write to a pipe claim 2 or 4 GB of data, or up to this many bytes less."""
HEAD, TAIL = 2**16, 2**11
"""The bytes in which a header is looked for, and those that a decoder may leave unread."""
SAMPLE_BYTES = {"PCM_S8": 1, "PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3}
SAMPLE_BYTES |= {"PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
PLAIN_CONTAINERS = {"WAV": "LITTLE", "WAVEX": "LITTLE", "RF64": "LITTLE"}
PLAIN_CONTAINERS |= {"AIFF": "BIG", "AU": "BIG", "CAF": "BIG"}
"""Those whose samples may run on past the stated end, with their usual byte order."""
CLAIMED_BYTES = re.compile(r"(?:data|SSND|riff|Data Size|BODY) *: (\d+) \(should be (\d+)\)")
CLAIMED_FRAMES = re.compile(r"(?:Frames +:|sample_count -i) (\d+)")
ENDS_EARLY = re.compile("truncated|lacks an end-of-stream|Junk after the last page")
"""libsndfile reads what is left of a truncated file, and only logs the loss in these words."""


@dataclass(kw_only=True)
class AudioRecording(Recording):
    frames: Array
    """(samples, all channels)."""

    def all_signals(self) -> Array:
        return self.channels.of(self.frames.T)

    def write_sources(self, folder: Path, stem: str, sources: Array) -> None:
        peaks = abs(sources).max(axis=1, keepdims=True)
        audible = sources * (PEAK / np.where(peaks > 0, peaks, 1))
        self._write(folder / f"{stem}.sources.wav", audible.T, "PCM_24")
        for r, source in enumerate(audible):  # in the form that every player takes
            self._write(folder / f"{stem}.source-{r}.wav", source, "PCM_16")

    def write_cleaned(self, folder: Path, stem: str, signals: Array) -> None:
        frames = self.frames.astype(np.float32, order="C")
        frames[:, self.channels.used] = signals.T
        # Removing a source can raise the peak, which integers would clip.
        self._write(folder / f"{stem}.cleaned.wav", frames, "FLOAT")

    def _write(self, path: Path, frames: Array, subtype: str) -> None:
        container = "WAV" if frames.size * SAMPLE_BYTES[subtype] < 2**32 - HEAD else "RF64"
        try:
            soundfile.write(path, frames, self.sample_rate, subtype, format=container)
        except soundfile.LibsndfileError as error:
            raise OSError(f"{path.name}: {error.error_string.rstrip('.')}") from error


class Stream(soundfile.SoundFile):
    """A sound file that is read forward only, since seeking needs the length."""

    def seekable(self) -> bool:
        return False


class LenientFile(io.BufferedReader):
    """A file for libsndfile, which a cut header sends before the start and which takes no error."""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with contextlib.suppress(OSError, ValueError, OverflowError):
            return super().seek(offset, whence)
        return self.tell()


def is_audio(path: Path) -> bool:
    """Whether the name is that of a sound file or, failing that, the content."""
    kind = mimetypes.guess_type(path.name)[0] or ""
    if path.suffix[1:].upper() in soundfile.available_formats() or kind.startswith("audio/"):
        return True
    with contextlib.suppress(soundfile.LibsndfileError), _quiet():
        # EEGLAB's files are MAT files, and bare samples can look like the start of an MP3 frame.
        return soundfile.info(path).format not in ("MAT4", "MAT5", "MP3", "HTK", "MPC2K")
    return False


def read_audio(path: Path, options: ReadOptions) -> AudioRecording:
    notes = []
    with _quiet(), _opened(path) as file:
        head = file.read(HEAD).decode("latin1")
        file.seek(0)
        with parsing(path, "audio"):
            sound = Stream(file)
        with sound:
            data_start = file.tell()
            signals = _read_to_end(path, sound)
            if (rest := _beyond_header(path, file, sound, data_start)) is not None:
                signals = np.hstack([signals, rest])
                notes.append(f"Samples read beyond the end in its header: {rest.shape[1]:,}.")
            _check_whole(path, sound, head, signals.shape[1])
    if signals.size == 0:
        raise ValueError(f"{path} holds no samples. Copy or export it again.")
    return AudioRecording(
        path=path,
        channels=choose_channels(path, [str(i) for i in range(len(signals))], options.columns),
        length=signals.shape[1],
        sample_rate=sound.samplerate,
        notes=notes,
        frames=signals.T,
    )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Keep the MP3 decoder, which prints its own warnings, off standard error."""
    saved = os.dup(2)
    with Path(os.devnull).open("w") as nowhere, warnings.catch_warnings(record=True) as caught:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)


def _opened(path: Path) -> BinaryIO:
    """The file. A streamed CAF gives its size as -1, which libsndfile refuses, so it is set."""
    with path.open("rb") as file:
        head = file.read(HEAD)
        if head.startswith(b"caff") and (at := head.find(b"data" + b"\xff" * 8)) > 0:
            check_size(path, size := path.stat().st_size)
            filled = head[: at + 4] + (size - at - 12).to_bytes(8) + head[at + 12 :]
            return LenientFile(io.BytesIO(filled + file.read()))
    return LenientFile(io.FileIO(path))


def _read_to_end(path: Path, sound: soundfile.SoundFile) -> Array:
    """(channels, samples), however many there turn out to be."""
    stated = sound.frames if sound.frames < UNKNOWN else 0
    check_size(path, 8 * stated * sound.channels)
    signals, n_read = np.empty((sound.channels, stated)), 0
    while True:
        with parsing(path, "audio"):
            block = sound.read(min(BLOCK, sound.frames - n_read), always_2d=True).T
        if (stop := n_read + block.shape[1]) == n_read:
            return signals[:, :n_read]
        if stop > signals.shape[1]:
            check_size(path, 8 * stop * sound.channels)
            signals = np.pad(signals, [(0, 0), (0, stop)])
        signals[:, n_read:stop], n_read = block, stop


def _check_whole(path: Path, sound: soundfile.SoundFile, head: str, n_read: int) -> None:
    log = sound.extra_info
    sizes = [(int(claimed), int(found)) for claimed, found in CLAIMED_BYTES.findall(log)]
    frames = [sound.frames]
    if sound.format == "MP3" and not re.search("Xing|Info|VBRI", head):
        frames = []  # without one of these tags the length is a guess
    elif sound.subtype in SAMPLE_BYTES:
        frames += map(int, CLAIMED_FRAMES.findall(head if sound.format == "NIST" else log))
    if any(_is_placeholder(claimed) for claimed, _ in sizes):
        return
    if (
        ENDS_EARLY.search(log)
        or any(found + 1 < claimed for claimed, found in sizes)  # the pad byte is often left off
        or any(n_read < claimed < UNKNOWN for claimed in frames)
    ):
        raise cut_short(path)


def _is_placeholder(n_bytes: int) -> bool:
    return n_bytes >= UNKNOWN or any(0 <= top - n_bytes <= PLACEHOLDER for top in (2**31, 2**32))


def _beyond_header(
    path: Path, file: BinaryIO, sound: soundfile.SoundFile, data_start: int
) -> Array | None:
    """The samples after the stated end. Compressed ones cannot be read, and get a warning."""
    if sound.format not in PLAIN_CONTAINERS or sound.subtype not in SAMPLE_BYTES:
        rest = file.read(HEAD)
        if len(rest) > TAIL and not re.search(b"APETAGEX|ID3|LIST|id3 ", rest[:TAIL]):
            warnings.warn(
                f"{path} goes on after the {sound.frames / sound.samplerate:.1f} s that its header "
                "gives, and only those were read. To use it all, convert it to WAV.",
                stacklevel=1,
            )
        return None
    width = SAMPLE_BYTES[sound.subtype] * sound.channels
    n_bytes = file.seek(0, os.SEEK_END) - (end := data_start + width * sound.frames)
    check_size(path, 8 * sound.channels * (sound.frames + n_bytes // width))
    file.seek(end)
    rest = file.read()
    # Metadata is a tag, or a chunk: four letters and a size, of which one end is a zero.
    if n_bytes <= max(width, 8) or re.match(rb"\0?(ID3|TAG|[\w ]{4}(\0|...\0))", rest, re.DOTALL):
        return None
    order = PLAIN_CONTAINERS[sound.format] if sound.endian == "FILE" else sound.endian
    layout = (sound.samplerate, sound.channels, sound.subtype, order, "RAW")
    with Stream(io.BytesIO(rest), "r", *layout) as bare:
        return _read_to_end(path, bare)
