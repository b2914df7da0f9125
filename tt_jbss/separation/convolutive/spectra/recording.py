"""Check a recording, and give its live microphones with no offset and at one level."""

from typing import Any, NamedTuple

import numpy as np

from ....core import backend
from ....core.backend import Array, Tensor, check_readable, namespace, to_backend, to_host
from ....core.checks import as_tensor, warn
from ....core.chunks import CHUNK, first_not_finite, map_reduce, spans
from ....core.errors import InputError, InputTypeError, InputWarning
from . import stft

MOST_MICROPHONES = 128
"""More rows than this are taken for the samples of an array that needs transposing."""

BLOCK = 1024
"""The samples over which a level is measured: about a speech sound."""

SILENCE = 1e-4
"""A block is silent if it has less than this share of the power of the loud ones."""

COPY = 1e-6
"""A channel copies another if that leaves less than this share of its power unexplained."""

HISS_LEVEL, HISS_SPREAD = 1e-2, 2.0
"""A microphone only hisses if it has less than that share of the loudest one's power, and if its
loud blocks are within that factor of its quiet ones."""

QUIET_AND_LOUD = 0.1, 0.9
"""The quantiles of those blocks, which a click or a short gap does not move."""

DROPPED, HEARD, MOST_DROPPED = 1e-6, 1e-2, 0.05
"""A microphone has dropped out of a block if it has that share of the loudest one's power, while
that one has this share of its usual power. The last share of such blocks does little harm."""


class Levels(NamedTuple):
    """What a fit keeps of the channels."""

    microphones: Array
    """The live ones."""
    deviations: Array
    """Theirs."""


class MeasuredAudio(NamedTuple):
    """Audio, and what one pass over it has measured."""

    audio: Tensor
    means: Array
    covariance: Array
    powers: Array
    """(channels, blocks)."""

    def sounding(self, levels: Levels) -> Array:
        """Which blocks are not silent."""
        powers = levels.deviations**-2 @ self.powers[levels.microphones]
        return powers >= SILENCE * np.quantile(powers[powers >= powers.mean() / 2], 0.5)

    def spectra(self, levels: Levels, hop: int, frames: slice) -> Tensor:
        """The spectra of a run of frames of the live microphones, at unit variance."""
        x = stft.excerpt(self.audio, frames, hop, self.means)
        if len(levels.microphones) < len(x):
            x = x[to_backend(levels.microphones, x)]
        x = backend.astype(x * to_backend(1 / levels.deviations[:, None], x), np.float32)
        return stft.analyse(x, hop=hop)


def as_signals(x: Any, name: str, rows: str) -> Tensor:
    """Check that `x` is a real (rows, samples) array."""
    check_readable(x, name)
    x = backend.detach(as_tensor(x, name))
    if backend.is_complex(x):
        raise InputTypeError("$argument is complex. Pass sound as real samples.", argument=name)
    if x.ndim != 2 or not 0 < x.shape[0] <= min(x.shape[1], MOST_MICROPHONES):
        raise InputError(
            f"$argument has the shape {tuple(x.shape)}. Pass ({rows}, samples), with at most "
            f"{MOST_MICROPHONES} {rows}. What soundfile reads needs transposing.",
            argument=name,
        )
    return x


def read(audio: Any) -> MeasuredAudio:
    """Check (microphones, samples) `audio`, and measure it."""
    audio = as_tensor(audio, "audio")
    if audio.ndim == 1 or (audio.ndim == 2 and 1 in audio.shape):
        raise InputError(
            "The audio is mono, with one channel. Talkers are told apart by where they are, "
            "which takes at least 2 microphones."
        )
    audio = as_signals(audio, "audio", "microphones")
    m, length = audio.shape
    origin = to_host(stft.samples(audio, slice(1)))
    calls = ((audio[:, span], origin) for span in spans(length, CHUNK // m // BLOCK * BLOCK))
    with backend.quiet_host(), np.errstate(over="ignore", invalid="ignore"):
        powers, sums, gram = map_reduce(_measured, calls, joined=1)
    if not np.isfinite(gram).all():
        if (index := first_not_finite(audio)) is None:
            raise InputError("The audio is so large that its squares overflow. Scale it down.")
        raise InputError(
            f"$channel has NaN or infinity at sample {index[1]}. Fill the gap with zeros, "
            "or cut it out of all channels.",
            channel=index[0],
        )
    shift = sums / length
    covariance = gram / length - np.outer(shift, shift)
    return MeasuredAudio(audio, origin[:, 0] + shift, covariance, powers.T)


def live_levels(recording: MeasuredAudio) -> Levels:
    """Refuse silence and copied channels, and name the dead microphones."""
    variances = np.diag(recording.covariance)
    if not (variances > 0).any():
        raise InputError("The audio is silent: every channel is constant. Check the recording.")
    quiet, loud = np.quantile(recording.powers, QUIET_AND_LOUD, axis=1)
    steady = loud <= HISS_SPREAD * quiet
    hisses = steady & (quiet > 0) & (variances < HISS_LEVEL * variances[~steady].max(initial=0))
    dead = (variances <= 0) | hisses
    live = np.flatnonzero(~dead)
    if len(live) < 2:
        raise InputError(
            "$channel is dead, which leaves one microphone. Separation takes at least 2.",
            channel=int(np.argmax(dead)),
        )
    deviations = np.sqrt(variances[live])
    correlations = recording.covariance[np.ix_(live, live)] / np.outer(deviations, deviations)
    if len(copies := np.argwhere(np.triu(correlations**2 > 1 - COPY, 1))):
        first, second = live[copies[0]]
        raise InputError(
            f"$channel is identical to an earlier one (index {first}), up to its gain. "
            "Leave the copy out: separation takes at least 2 different microphones.",
            channel=int(second),
        )
    for channel in np.flatnonzero(dead).tolist():
        instead = " The talkers are as the first live microphone hears them." * (channel == 0)
        message = f"$channel is dead, and is left out.{instead}"
        warn(InputWarning(message, channel=channel))
    return Levels(live, deviations)


def check_dropouts(recording: MeasuredAudio, levels: Levels) -> None:
    """Filters that cancel a talker need every microphone: name one that fails while others hear."""
    powers = recording.powers[levels.microphones] / levels.deviations[:, None] ** 2
    heard = powers[:, powers.max(axis=0) > HEARD]
    counts = (heard < DROPPED * heard.max(axis=0)).sum(axis=1)
    count, channel = counts.max(), int(levels.microphones[counts.argmax()])
    if count == heard.shape[1] > 0:
        raise InputError(
            "$channel is dead, and the model needs it. Fit again on this audio.", channel=channel
        )
    if count > MOST_DROPPED * heard.shape[1]:
        message = (
            f"$channel drops out during {count / heard.shape[1]:.0%} of the sound, which harms the "
            "separation. Leave it out, or cut those passages from all channels."
        )
        warn(InputWarning(message, channel=channel))


def _measured(chunk: Tensor, origin: Array) -> tuple[Array, Array, Array]:
    """The variances of a chunk's blocks, and its sums and products about `origin`."""
    chunk = backend.astype(chunk, origin.dtype)
    xp, chunk = namespace(chunk), stft.permuted(chunk - to_backend(origin, chunk), 0, 1)
    count = chunk.shape[1] // BLOCK
    blocks = chunk[:, : count * BLOCK].reshape(len(chunk), count, BLOCK)
    powers = xp.vecdot(blocks, blocks) / BLOCK - xp.mean(blocks, axis=-1) ** 2
    parts = powers.mT, xp.sum(chunk, axis=1), chunk @ chunk.mT
    powers, sums, gram = (to_host(part).astype(float) for part in parts)
    return powers, sums, gram
