"""WAV, FLAC and other sound files, through soundfile."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from ..core.backend import Array
from .channels import choose_channels
from .files import check_size, cut_short, parsing
from .recording import ReadOptions, Recording

PEAK = 0.9
UNKNOWN_SIZE = 0x7FFF0000
"""Recorders that write to a pipe claim about 2 or 4 GB of data."""


@dataclass(kw_only=True)
class AudioRecording(Recording):
    frames: Array
    """(samples, all channels)."""

    def dataset(self) -> Array:
        return np.ascontiguousarray(self.frames.T[self.channels.used, : self.n_samples])

    def write_sources(self, path: Path, sources: Array) -> None:
        _write(path, _audible(sources).T, self.sample_rate, "PCM_24")

    def write_cleaned(self, path: Path, signals: Array) -> None:
        frames = self.frames[: self.n_samples].copy()
        frames[:, self.channels.used] = signals.T
        # Removing a source can raise the peak, which integers would clip.
        _write(path, frames, self.sample_rate, "FLOAT")


def read_audio(path: Path, options: ReadOptions) -> AudioRecording:
    with parsing(path, "audio"):
        info = soundfile.info(path)
    # libsndfile reads what is left of a truncated WAV or AIFF file, and only logs the loss.
    sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", info.extra_info)
    if sizes and int(sizes[2]) < int(sizes[1]) < UNKNOWN_SIZE:
        raise cut_short(path)
    if info.frames == 0:
        raise ValueError(f"{path} holds no samples. Copy or export it again.")
    check_size(path, 8 * info.frames * info.channels)
    with parsing(path, "audio"):
        frames, rate = soundfile.read(path, always_2d=True)
    if len(frames) < info.frames:
        raise cut_short(path)
    channels = choose_channels(path, [str(i) for i in range(info.channels)], options.columns)
    return AudioRecording(
        path=path, channels=channels, n_samples=len(frames), sample_rate=rate, frames=frames
    )


def write_mono(path: Path, signal: Array, sample_rate: float | None) -> None:
    """Write one signal to listen to, in the form that every player takes."""
    _write(path, _audible(signal), sample_rate, "PCM_16")


def _audible(signals: Array) -> Array:
    peaks = abs(signals).max(axis=-1, keepdims=True)
    return signals * (PEAK / np.where(peaks > 0, peaks, 1))


def _write(path: Path, frames: Array, sample_rate: float | None, subtype: str) -> None:
    try:
        soundfile.write(path, frames, sample_rate, subtype)
    except soundfile.LibsndfileError as error:
        raise OSError(f"{path.name} cannot be written: {error.error_string}") from error
