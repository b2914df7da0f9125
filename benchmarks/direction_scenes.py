"""Talkers at known directions: recorded, in simulated rooms, and walking past each other."""

from typing import NamedTuple

import numpy as np
import pyroomacoustics as pra
import soundfile
from scipy.signal import fftconvolve, resample_poly

from tt_jbss import doa

from .harness import DATA

RATE, SPEED = 16_000, 343
SQUARE = 0.02285 * np.array([(1, 1, 0), (-1, 1, 0), (-1, -1, 0), (1, -1, 0)])
SIMULATED = {
    "square, 4.6 cm": SQUARE,
    "the square, tilted by 50°": SQUARE @ [[1, 0, 0], [0, 0.643, 0.766], [0, 0, 0]],
    "tetrahedron, 8.5 cm": 0.03 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]),
    "ring of 6, 30 cm": doa.circular_array(6, 0.15) @ np.eye(2, 3),
    **{
        f"line of 4, {d} cm apart": doa.linear_array(4, d / 100) @ np.eye(2, 3) for d in (4, 12, 20)
    },
}
EARS = doa.linear_array(2, 0.19)
"""Sound goes round a head, so its ears act as if they were further apart than they are."""


class Scene(NamedTuple):
    audio: np.ndarray
    """(microphones, samples)."""
    azimuths: np.ndarray


def groups(rng, n_rooms):
    """The name, the positions and the scenes of each array."""
    yield "recorded square, 4.6 cm", SQUARE, list(recorded_square())
    yield "recorded line of 5, 8 cm apart", doa.linear_array(5, 0.08)[::-1], list(recorded_line())
    yield "dummy head in an office", EARS, [s for _ in range(2 * n_rooms) for s in office(rng)]
    for name, microphones in SIMULATED.items():
        yield name, microphones, [s for _ in range(n_rooms) for s in shoebox(rng, microphones)]


def recorded_square():
    """Each recording whole, and its halves."""
    for azimuths in ([180], [180, 225], [180, 225, 270]):
        audio = soundfile.read(DATA / f"array/az{'_'.join(map(str, azimuths))}.wav")[0].T
        yield from (Scene(part, azimuths) for part in (audio, *np.array_split(audio, 2, axis=1)))


def recorded_line():
    images = [soundfile.read(DATA / f"rooms/line5_image_az{a}.flac")[0].T for a in (0, 60)]
    for audio, azimuths in zip([*images, sum(images)], ([0], [60], [0, 60]), strict=True):
        yield from (Scene(part, azimuths) for part in np.array_split(audio, 2, axis=1))


def office(rng):
    azimuths = 5 * np.round(_apart(rng, 2, -55, 55) / 5).astype(int)
    return _one_by_one(rng, np.load(DATA / "rooms/surrey_office.npy")[azimuths // 5 + 18], azimuths)


def shoebox(rng, microphones):
    """A random room by the image method. Talkers are 1.2 to 2 m away; above all but a line."""
    size = rng.uniform([5.5, 5, 2.7], [8, 6.5, 3.3])
    absorption, order = pra.inverse_sabine(rng.uniform(0.3, 0.6), size)
    room = pra.ShoeBox(size, RATE, materials=pra.Material(absorption), max_order=min(order, 30))
    centre = np.array([*(size[:2] / 2 + rng.uniform(-0.3, 0.3, 2)), 1.2])
    room.add_microphone_array((centre + microphones - microphones.mean(axis=0)).T)
    line = np.linalg.matrix_rank(microphones - microphones[0]) == 1
    azimuths = _apart(rng, 3, *((-65, 65) if line else (0, 335)))
    for a, e in np.radians([azimuths, rng.uniform(0, 0 if line else 30, 3)]).T:
        towards = np.array([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e)])
        room.add_source(centre + rng.uniform(1.2, 2) * towards)
    room.compute_rir()
    length = min(len(response) for own in room.rir for response in own)
    responses = np.array([[response[:length] for response in own] for own in room.rir])
    return _one_by_one(rng, responses.swapaxes(0, 1), azimuths)


def crossing(rng, microphones, rt60):
    """Audio of two talkers who pass each other, and their (2, samples) azimuths."""
    length = int(RATE * rng.uniform(5, 10))
    times = np.linspace(0, 1, length) - rng.uniform(0.4, 0.6)
    paths = rng.uniform(-15, 15) + np.outer(rng.uniform(50, 100, 2) * [1, -1], times)
    audio = 0.03 * rng.standard_normal((len(microphones), length))
    for voice, path in zip(_voices(rng, 2, length), np.radians(paths), strict=True):
        leads = microphones[:, :2] @ [np.cos(path), np.sin(path)] / SPEED * RATE
        fine = resample_poly(voice, 8, 1)
        audio += np.interp(8 * (np.arange(length) + leads), np.arange(len(fine)), fine)
        if rt60:
            audio += fftconvolve(voice[None], _diffuse(rng, microphones, rt60), axes=1)[:, :length]
    return audio, paths


def _diffuse(rng, microphones, rt60, n_waves=24):
    """Responses of unit power: decaying noise from all round, after the first 4 ms."""
    times = np.arange(2 * int(RATE * rt60 / 2)) / RATE
    tails = rng.standard_normal((n_waves, len(times))) * 1e-3 ** (times / rt60) * (times > 0.004)
    towards = rng.standard_normal((3, n_waves))
    leads = (
        microphones @ (towards / np.linalg.norm(towards, axis=0))[: microphones.shape[1]] / SPEED
    )
    shifts = np.exp(2j * np.pi * leads[..., None] * np.fft.rfftfreq(len(times), 1 / RATE))
    responses = np.fft.irfft((shifts * np.fft.rfft(tails)).sum(axis=1))
    return responses / np.linalg.norm(responses[0])


def _apart(rng, count, low, high, gap=25):
    """Random angles in random order, with at least `gap` between any two."""
    tight = np.sort(rng.uniform(low, high - gap * (count - 1), count))
    return rng.permutation(tight + gap * np.arange(count))


def _voices(rng, count, length):
    for file in rng.choice(sorted(DATA.glob("audio/speech*")), count, replace=False):
        voice = soundfile.read(file)[0]
        voice = voice[rng.integers(len(voice) - length) :][:length]
        yield voice / voice.std()


def _one_by_one(rng, responses, azimuths, length=5 * RATE):
    """The scene with its first talker, with its first two, and so on, at 20 dB."""
    voices = np.array(list(_voices(rng, len(responses), length)))
    images = fftconvolve(voices[:, None], responses, axes=2)[..., :length]
    noise = 0.1 * images[0].std() * rng.standard_normal(images[0].shape)
    return [
        Scene(audio + noise, azimuths[: n + 1]) for n, audio in enumerate(images.cumsum(axis=0))
    ]
