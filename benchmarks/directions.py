"""Direction finding, beside the Cramér-Rao bound and pyroomacoustics' MUSIC, NormMUSIC and SRP."""

import itertools
import warnings

import numpy as np
import pyroomacoustics as pra
import soundfile
from scipy.optimize import linear_sum_assignment

from tt_jbss import doa

from . import direction_scenes as scenes
from .direction_scenes import RATE, SQUARE
from .harness import DATA, Table, fresh_seeds, median_time, peak_memory, timed
from .intervals import percent_with_interval

PEERS = ("MUSIC", "NormMUSIC", "SRP")
BANDS = ([300, 3500], [1000, 3500], [1000, 7000])


def narrowband(trials=1000):
    table = Table(
        "Directions from snapshots",
        f"`find_directions` with no source count, in {trials} scenes a row, at 20 dB. The linear "
        "array has the scene of Xu et al.: 8 sensors, and sources at 12°, 19° and 27°. The "
        "circular one has 8 sensors, and sources at 40°, 100° and 250°. Errors are root mean "
        "squares over the scenes that were counted right.",
        ["array", "snapshots", "counted right", "error (°)", "bound (°)", "error / bound"],
    )
    scenes = [("linear", doa.linear_array(8), [12, 19, 27], length) for length in (50, 200, 1000)]
    scenes.append(("circular", doa.circular_array(8), [40, 100, 250], 200))
    for name, array, truth, length in scenes:
        draws = (doa.simulate(array, truth, length, random_state=s) for s in fresh_seeds(trials))
        found = [doa.find_directions(snapshots, array) for snapshots in draws]
        errors = [angles - truth for angles in found if len(angles) == len(truth)]
        error = np.sqrt(np.mean(np.square(errors)))
        bound = np.sqrt(np.mean(doa.cramer_rao_bound(array, truth, length) ** 2))
        table.add(name, length, f"{len(errors) / trials:.1%}", error, bound, error / bound)
    return table


def unequal_noise(trials=200):
    table = Table(
        "Counting snapshots under unequal noise",
        f"Two sources on 8 sensors in a line at 10 dB, in {trials} scenes a row. Each sensor's "
        "noise power is drawn evenly within the spread.",
        ["spread (dB)", "snapshots", "counted right", "error (°)"],
    )
    array, truth = doa.linear_array(8), [-20, 30]
    for spread, length in itertools.product((0, 3, 20), (100, 2000)):
        found = []
        for rng in map(np.random.default_rng, fresh_seeds(trials)):
            levels = 0.05**0.5 * 10 ** (spread / 20 * rng.uniform(-0.5, 0.5, (8, 1)))
            noise = levels * (rng.standard_normal((8, length, 2)) @ [1, 1j])
            clean = doa.simulate(array, truth, length, snr=300, random_state=rng)
            found.append(doa.find_directions(clean + noise, array))
        errors = [angles - truth for angles in found if len(angles) == len(truth)]
        table.add(spread, length, f"{len(errors) / trials:.1%}", np.mean(np.square(errors)) ** 0.5)
    return table


def received(rng, array, angles, amplitudes, delays, ripple, length=128):
    """Snapshots of wide signals, through receivers with their own delays and uneven filters."""
    n, frequencies = len(array), np.fft.fftfreq(4 * length)

    def gaussian(*shape):
        return rng.standard_normal((*shape, 2)) @ [1, 1j] / 2**0.5

    spectra = doa.steering_vectors(array, angles) * amplitudes @ gaussian(len(angles), 4 * length)
    spectra *= np.exp(2j * np.pi * frequencies * rng.normal(0, delays, (n, 1)))
    spectra *= 1 + ripple * gaussian(n, 3) @ np.exp(2j * np.pi * np.outer([0, 1, 2], frequencies))
    return np.fft.ifft(spectra, norm="ortho")[:, :length] + 10 ** (-27 / 20) * gaussian(n, length)


def mismatched_receivers(trials=200):
    table = Table(
        "Directions on mismatched receivers",
        f"`find_directions` with no source count, on 128 snapshots at 27 dB, in {trials} scenes a "
        "row. The sensors are in a line, and the signals fill the band. Each receiver has a random "
        "delay, or a filter whose three taps have random errors; the table gives their deviations. "
        "`count_sources` is MDL alone.",
        ["sensors", "sources (°)", "delays (samples)", "error of taps"]
        + ["all within 2°", "counted right", "by `count_sources`"],
    )
    one, weak, close = ([10], [1]), ([-30, 10], [0.1, 1]), ([12, 19, 27], [1, 1, 1])
    for n, label, (truth, amplitudes), delays, ripple in [
        (4, "10", one, 0.03, 0),
        (4, "10", one, 0.3, 0),
        (4, "10", one, 0, 0.03),
        (4, "10", one, 0.2, 0.03),
        (4, "10, and -30 at -20 dB", weak, 0, 0.03),
        (8, "10", one, 0, 0.03),
        (8, "10, and -30 at -20 dB", weak, 0.2, 0),
        (8, "12, 19, 27", close, 0.2, 0),
    ]:
        array, outcomes = doa.linear_array(n), []
        for rng in map(np.random.default_rng, fresh_seeds(trials)):
            snapshots = received(rng, array, truth, amplitudes, delays, ripple)
            found = doa.find_directions(snapshots, array)
            counts = len(found), doa.count_sources(snapshots)
            outcomes.append([worst_miss(found, truth) < 2, *np.equal(counts, len(truth))])
        table.add(
            n, label, delays, ripple, *(f"{share:.0%}" for share in np.mean(outcomes, axis=0))
        )
    return table


def peer(name, microphones, band, elevation=False):
    """A function from audio and a count to azimuths. Its grid is built once, outside the timing."""
    if np.linalg.matrix_rank(microphones - microphones[0]) == 1:
        grid = {"azimuth": np.radians(np.arange(-90, 91))}
    elif elevation:  # a level array hears the lower half of the sphere as it does the upper
        lowest = -60 if np.ptp(microphones[:, 2]) else 0
        colatitudes = np.radians(90 - np.arange(lowest, 61, 15))
        grid = {"dim": 3, "azimuth": np.radians(np.arange(0, 360, 3)), "colatitude": colatitudes}
    else:
        grid = {"n_grid": 360}
    finder = pra.doa.algorithms[name](microphones.T, RATE, 512, **grid)

    def find(audio, n_sources):
        spectra = pra.transform.stft.analysis(audio.T, 512, 256, win=pra.hann(512)).T
        finder.locate_sources(spectra, n_sources, band)
        return np.degrees(finder.azimuth_recon)

    return find


def gaps(found, truth):
    return abs((np.subtract.outer(truth, found) + 180) % 360 - 180)


def n_found(found, truth):
    """The talkers who have an estimate of their own within 10°."""
    near = gaps(found, truth) <= 10
    return near[linear_sum_assignment(near, maximize=True)].sum()


def worst_miss(found, truth):
    """The distance, in degrees, from the worst-served talker to the nearest estimate."""
    return float(gaps(found, truth).min(axis=1).max())


def talkers():
    table = Table(
        "Directions of real talkers",
        "Recordings from four microphones, with the number of talkers given. Each time runs from "
        "the samples to the angles; pyroomacoustics' MUSIC gets 1 to 3.5 kHz.",
        [
            "talkers at (°)",
            "worst error (°)",
            "ms",
            "peer's error (°)",
            "peer's ms",
            "times faster",
        ],
    )
    music = peer("MUSIC", SQUARE, BANDS[1])
    for truth in ([180], [180, 225], [180, 225, 270]):
        audio, rate = soundfile.read(DATA / "array" / f"az{'_'.join(map(str, truth))}.wav")

        def find(audio=audio, rate=rate, truth=truth):
            return doa.find_directions(audio.T, SQUARE, len(truth), sample_rate=rate)

        ours, found = median_time(find)
        theirs, guessed = median_time(lambda a=audio, t=truth: music(a.T, len(t)))
        misses = worst_miss(found, truth), worst_miss(guessed, truth)
        label = ", ".join(map(str, truth))
        table.add(label, misses[0], 1e3 * ours, misses[1], 1e3 * theirs, theirs / ours)
    return table


def scored(find, group):
    """The share of the talkers that `find` gets, and its median seconds."""
    runs = [timed(lambda s=scene: find(s.audio, len(s.azimuths))) for scene in group]
    hits = sum(n_found(found, s.azimuths) for (_, found), s in zip(runs, group, strict=True))
    return hits / sum(len(s.azimuths) for s in group), np.median([run[0] for run in runs])


def many_scenes(n_rooms=12):
    table = Table(
        "Directions in many scenes",
        "The share of talkers found within 10°, with their number given; and for us, the share of "
        "scenes counted right without it. The first three rows are real. Each other row has "
        f"{n_rooms} simulated rooms (RT60 0.3 to 0.6 s, 20 dB) with 1, 2 and 3 real voices at "
        "once for 5 s. Each peer has the best of three bands for that row, with and without a "
        "search in elevation. The last column is for the most accurate peer.",
        ["array", "talkers", "found, %", "counted right", "ms", *PEERS, "peer's ms"],
    )
    for name, microphones, group in scenes.groups(np.random.default_rng(fresh_seeds(1)), n_rooms):

        def ours(audio, n_sources=None, microphones=microphones):
            return doa.find_directions(audio, microphones, n_sources, sample_rate=RATE)

        with warnings.catch_warnings(action="ignore", category=UserWarning):  # guesses are scored
            share, seconds = scored(ours, group)
            counted = np.mean([len(ours(scene.audio)) == len(scene.azimuths) for scene in group])
        heights = [False, True][: np.linalg.matrix_rank(microphones - microphones[0])]
        best = []
        for method in PEERS:
            settings = itertools.product(BANDS, heights)
            results = [scored(peer(method, microphones, *s), group) for s in settings]
            best.append(max(results, key=lambda result: (result[0], -result[1])))
        winner = max(best, key=lambda result: (result[0], -result[1]))
        n_talkers = sum(len(scene.azimuths) for scene in group)
        table.add(
            name,
            n_talkers,
            percent_with_interval(np.arange(n_talkers) < round(share * n_talkers)),
            f"{counted:.0%}",
            1e3 * seconds,
            *(f"{result[0]:.0%}" for result in best),
            1e3 * winner[1],
        )
    return table


def keeps_identities(paths, truth):
    """Whether each talker has one identity of its own, wherever the two are 25° apart."""
    places = truth[:, np.round(RATE * paths.times).astype(int) - 1]
    near = (abs((places - paths.azimuth + 180) % 360 - 180) < 10) & (np.ptp(places, axis=0) > 25)
    first, second = (set(paths.ids[own]) for own in near)
    return len(first) == len(second) == 1 and first != second


def crossings(trials=30):
    table = Table(
        "Live tracking",
        f"Two real voices cross at steady speeds, in {trials} scenes a row of 5 to 10 s. Echoes, "
        "where there are any, are diffuse and as loud as the direct sound. `DirectionTracker` gets "
        "four channels at 16 kHz in blocks of 32 ms, and `directions_` is read after each.",
        ["array", "RT60 (s)", "identities kept", "times faster than real time"],
    )
    arrays = {"square, 4.6 cm": SQUARE, "line of 4, 12 cm apart": doa.linear_array(4, 0.12)}
    for (name, microphones), rt60 in itertools.product(arrays.items(), (0, 0.4)):
        kept = []
        for rng in map(np.random.default_rng, fresh_seeds(trials)):
            audio, truth = scenes.crossing(rng, microphones, rt60)
            paths = doa.DirectionTracker(microphones, sample_rate=RATE).track(audio)
            kept.append(keeps_identities(paths, truth))

        def live(audio=audio, microphones=microphones):
            tracker = doa.DirectionTracker(microphones, sample_rate=RATE)
            starts = range(0, audio.shape[1], 512)
            return [tracker.partial_fit(audio[:, n : n + 512]).directions_ for n in starts]

        table.add(name, rt60, f"{np.mean(kept):.0%}", audio.shape[1] / RATE / median_time(live)[0])
    return table


def long_recordings(minutes=(1, 10)):
    table = Table(
        "Directions in long recordings",
        "Three real talkers on four microphones, repeated. Memory is the peak beyond the input.",
        ["minutes", "`locate`, s", "MB", "tracker, s", "MB"],
    )
    clip = soundfile.read(DATA / "array/az180_225_270.wav", dtype="float32")[0]
    for length in minutes:
        audio = np.resize(clip, (int(60 * RATE * length), 4)).T
        calls = (
            lambda audio=audio: doa.locate(audio, SQUARE, sample_rate=RATE),
            lambda audio=audio: doa.DirectionTracker(SQUARE, sample_rate=RATE).fit(audio),
        )
        table.add(length, *(x for call in calls for x in (timed(call)[0], peak_memory(call) / 1e6)))
    return table


TABLES = [
    narrowband,
    unequal_noise,
    mismatched_receivers,
    talkers,
    many_scenes,
    crossings,
    long_recordings,
]
