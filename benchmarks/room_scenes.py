"""Talkers in measured and in simulated rooms, with what each microphone hears of each of them."""

from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import fftconvolve, resample_poly

from .harness import DATA

RATE = 16_000


class Scene(NamedTuple):
    room: str
    audio: np.ndarray
    """(microphones, samples)."""
    talkers: np.ndarray
    """(talkers, samples), as microphone 0 hears them."""
    rate: int = RATE

    def resampled(self, rate):
        audio, talkers = (resample_poly(x, rate, self.rate, axis=1) for x in self[1:3])
        return Scene(self.room, audio, talkers, rate)

    def cut(self, seconds):
        kept = slice(self.rate, self.rate + int(seconds * self.rate))
        return self._replace(audio=self.audio[:, kept], talkers=self.talkers[:, kept])

    def noisy(self, snr, rng):
        noise = 10 ** (-snr / 20) * self.audio.std() * rng.standard_normal(self.audio.shape)
        return self._replace(audio=self.audio + noise)


def office(rng, n_talkers=2, seconds=12, snr=None):
    """The two ears of a dummy head, with talkers at least 30 degrees apart."""
    responses = np.load(DATA / "rooms/surrey_office.npy")
    places = _apart(rng, n_talkers, len(responses), 6).astype(int)
    return _mixed(rng, "office, 0.32 s", _heard(rng, responses[places], seconds), snr)


def line(rng, n_microphones=5, snr=None):
    """Some of five microphones in a line, 8 cm apart, which recorded two talkers in turn."""
    images = [soundfile.read(DATA / f"rooms/line5_image_az{a}.flac")[0].T for a in (0, 60)]
    chosen = np.sort(rng.choice(5, n_microphones, replace=False))
    return _mixed(rng, "line, 0.61 s", np.array(images)[:, chosen], snr)


def shoebox(rng, n_talkers, n_microphones, seconds=12, snr=40):
    """A random room by the image method. The talkers stand around a ring of microphones."""
    import pyroomacoustics as pra

    size, reverberation = rng.uniform([5, 4.5, 2.6], [9, 7, 3.4]), rng.uniform(0.2, 0.5)
    absorption, order = pra.inverse_sabine(reverberation, size)
    room = pra.ShoeBox(size, RATE, materials=pra.Material(absorption), max_order=min(order, 40))
    centre = np.array([*(size[:2] / 2 + rng.uniform(-0.3, 0.3, 2)), 1.1])
    turns = rng.random() + np.arange(n_microphones) / n_microphones
    room.add_microphone_array((centre + rng.uniform(0.04, 0.15) * _around(turns)).T)
    for direction in _around(_apart(rng, n_talkers, 330, 30) / 360):
        room.add_source(centre + rng.uniform(0.8, 1.8) * direction + [0, 0, rng.uniform(0.1, 0.6)])
    room.compute_rir()
    length = min(len(response) for own in room.rir for response in own)
    responses = np.array([[response[:length] for response in own] for own in room.rir])
    images = _heard(rng, responses.swapaxes(0, 1), seconds)
    return _mixed(rng, f"simulated, {reverberation:.2f} s", images, snr)


def scenes(seed):
    """Fourteen scenes of 2 to 4 talkers and 2 to 5 microphones. Two lack a microphone."""
    rng = np.random.default_rng(seed)
    yield from (office(rng, n) for n in (2, 2, 3))
    yield from (line(rng, n) for n in (2, 3, 5))
    for shape in [(2, 2), (2, 4), (3, 3), (3, 4), (3, 5), (4, 3), (4, 4), (4, 5)]:
        yield shoebox(rng, *shape, seconds=rng.uniform(10, 14))


def _apart(rng, count, span, gap):
    """Sorted random positions below `span`, with at least `gap` between neighbours."""
    return np.sort(rng.uniform(0, span - gap * (count - 1), count)) + gap * np.arange(count)


def _around(turns):
    return np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns), 0 * turns], axis=1)


def _heard(rng, responses, seconds):
    """(talkers, microphones, samples): random voices, within 6 dB of each other, in the room."""
    files = rng.choice(sorted(DATA.glob("audio/speech*")), len(responses), replace=False)
    voices = np.array([soundfile.read(file, int(seconds * RATE))[0] for file in files])
    images = fftconvolve(voices[:, None], responses, axes=2)[..., : voices.shape[1]]
    gains = 10 ** (rng.uniform(-3, 3, (len(images), 1, 1)) / 20)
    return 0.05 * gains * images / images.std(axis=(1, 2), keepdims=True)


def _mixed(rng, room, images, snr):
    scene = Scene(room, images.sum(axis=0), images[:, 0])
    return scene if snr is None else scene.noisy(snr, rng)
