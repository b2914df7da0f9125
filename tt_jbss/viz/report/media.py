"""Signals and figures as elements of a page, each with its data inside it."""

import base64
import io
from typing import Any

import numpy as np
import scipy.fft
import soundfile

from ...core.backend import Array
from ..peaks import envelope, over_peak

COLUMNS = 700
"""Of a waveform or a spectrogram: about one a pixel."""
FRAME, HIGHEST = 0.032, 8000
"""A spectrogram's frame in seconds, and its top in hertz. Speech is read at these."""
FRAMES_PER_COLUMN = 4
"""The most that are averaged, so that an hour of sound costs no more than a minute."""
RANGE = 55
"""Decibels from full ink to none."""
FULL_INK = 0.999
"""The quantile that counts as the peak: a click must not bleach the rest."""
INKS = np.array([[255, 255, 255], [158, 208, 240], [0, 114, 178], [5, 25, 60]])
SHADES = 32
"""More cannot be told apart, and would make the page larger."""


def waveform(signal: Array) -> str:
    """An outline that runs right along the signal's maxima, and back along its minima."""
    bins = min(COLUMNS, len(signal))
    _, low, high = envelope(signal, bins)
    edge = np.r_[high, low[::-1]]
    x, y = np.r_[:bins, bins - 1 : -1 : -1], np.rint(-99 * _unit_peak(edge)).astype(int)
    outline = " ".join(map(str, np.column_stack([x, y]).ravel().tolist()))
    return (
        f'<svg viewBox="0 -100 {bins} 200" preserveAspectRatio="none" aria-hidden="true">'
        f'<path d="M{outline}Z"/></svg>'
    )


def spectrogram(signal: Array, rate: int, label: str) -> str:
    """The power of the whole signal by time and frequency, in decibels below its peak."""
    from PIL import Image

    size = min(max(round(FRAME * rate), 2), len(signal))
    per_column = int(np.clip(2 * len(signal) // (size * COLUMNS), 1, FRAMES_PER_COLUMN))
    starts = np.linspace(0, len(signal) - size, COLUMNS * per_column).astype(int)
    frames = np.lib.stride_tricks.sliding_window_view(signal, size)[starts]
    spectra = scipy.fft.rfft(_unit_peak(frames).astype(np.float32) * np.hanning(size + 2)[1:-1])
    powers = abs(spectra[:, : round(HIGHEST * size / rate) + 1]) ** 2
    powers = powers.reshape(COLUMNS, per_column, -1).mean(axis=1).T[::-1]
    levels = 10 * np.log10(powers / (np.quantile(powers, FULL_INK) or 1) + 1e-30)
    image = Image.fromarray(np.rint((1 + levels / RANGE).clip(0, 1) * (SHADES - 1)).astype("u1"))
    ramp = np.linspace(0, len(INKS) - 1, SHADES)
    palette = np.column_stack([np.interp(ramp, range(len(INKS)), part) for part in INKS.T])
    image.putpalette(palette.astype("u1").tobytes())
    image.save(file := io.BytesIO(), "PNG")
    return f'<img alt="Spectrogram: {label}" src="{_address("image/png", file)}">'


def player(signal: Array, rate: int, label: str) -> str:
    soundfile.write(file := io.BytesIO(), 0.9 * _unit_peak(signal), rate, "PCM_16", format="WAV")
    return f'<audio controls aria-label="{label}" src="{_address("audio/wav", file)}"></audio>'


def picture(figure: Any, label: str) -> str:
    """A matplotlib figure, which is then closed."""
    import matplotlib.pyplot as plt

    figure.savefig(file := io.BytesIO(), format="png", dpi=144)
    plt.close(figure)
    width = round(96 * figure.get_figwidth())  # CSS has 96 pixels to the inch
    return f'<img class="figure" alt="{label}" width="{width}" src="{_address("image/png", file)}">'


def _unit_peak(signal: Array) -> Array:
    return over_peak(signal - signal.mean())


def _address(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getbuffer()).decode()}"
