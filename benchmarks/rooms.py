"""Talkers in rooms, beside pyroomacoustics' FastMNMF2, ILRMA and AuxIVA."""

import warnings
from functools import partial

import fast_bss_eval
import numpy as np
import pyroomacoustics as pra
from scipy.signal import ShortTimeFFT, get_window

from tt_jbss import ConvolutiveJBSS

from .harness import Table, fresh_seeds, peak_resident, timed
from .room_scenes import RATE, Scene, scenes, shoebox

PEER_WINDOW = 8192
"""FastMNMF2's best, as `peer_windows` shows."""

PEERS = {
    "FastMNMF2": partial(pra.bss.fastmnmf2, n_iter=50),
    "ILRMA": partial(pra.bss.ilrma, n_iter=50),
    "AuxIVA": partial(pra.bss.auxiva, n_iter=30, model="gauss"),
}


def ours(scene):
    model = ConvolutiveJBSS(len(scene.talkers), sample_rate=scene.rate)
    return model.fit_transform(scene.audio)


def peer(name, scene, window=PEER_WINDOW):
    """From samples to samples. ILRMA takes only as many microphones as there are talkers."""
    n, length = scene.talkers.shape
    transform = ShortTimeFFT(get_window("hann", window), window // 4, scene.rate)
    spectra = transform.stft(scene.audio[:n] if name == "ILRMA" else scene.audio).T
    return transform.istft(PEERS[name](spectra, n_src=n).T, k1=length)


def sdr(scene, found):
    """Each talker's BSS Eval SDR, against their image at microphone 0."""
    return fast_bss_eval.sdr(scene.talkers, np.asarray(found, float))


def unprocessed(scene):
    return scene.audio[[0] * len(scene.talkers)]


def has_enough(scene):
    return len(scene.audio) >= len(scene.talkers)


def scored(scene, separate):
    """The mean SDR and the seconds. A peer that breaks down is given the mixture's SDR."""
    try:
        seconds, found = timed(lambda: separate(scene))
    except np.linalg.LinAlgError:
        seconds, found = np.nan, unprocessed(scene)
    return sdr(scene, found if np.isfinite(found).all() else unprocessed(scene)).mean(), seconds


def talkers(most=None):
    table = Table(
        "Separating talkers",
        "Mean BSS Eval SDR in dB, against each talker's image at microphone 0, with the number of "
        "talkers given. Scenes last 9 to 14 s at 16 kHz; rooms are named with their reverberation "
        "time, and the simulated ones have noise 40 dB down. The peers are pyroomacoustics' "
        f"FastMNMF2 (50 steps), ILRMA (50) and AuxIVA (Gauss, 30), with a window of {PEER_WINDOW} "
        "samples and a hop of a quarter of that. The last two need a microphone for each talker, "
        "so their means leave out two scenes. Each time runs from samples to samples.",
        [
            *["room", "talkers", "microphones", "mixture", "ours", *PEERS],
            *["our seconds", "FastMNMF2's", "times faster"],
        ],
    )

    def add(label, *figures):
        cells = [f"{x:.1f}" if np.isfinite(x) else "-" for x in figures[:5]]
        table.add(*label, *cells, *figures[5:], figures[6] / figures[5])

    rows = []
    for scene in list(scenes(fresh_seeds(1)[0]))[:most]:
        own, seconds = scored(scene, ours)
        names = PEERS if has_enough(scene) else ["FastMNMF2"]
        theirs = [scored(scene, partial(peer, name)) for name in names] + [(np.nan,)] * 2
        before = sdr(scene, unprocessed(scene)).mean()
        rows.append([before, own, *(x[0] for x in theirs[:3]), seconds, theirs[0][1]])
        add([scene.room, len(scene.talkers), len(scene.audio)], *rows[-1])
    add(["**mean**", "", ""], *np.nanmean(rows, axis=0))
    return table


def peer_windows(most=None):
    table = Table(
        "The peer's best window",
        "FastMNMF2's mean SDR in dB, in such scenes with at most three microphones.",
        ["window", "SDR"],
    )
    small = [scene for scene in scenes(fresh_seeds(1)[0]) if len(scene.audio) <= 3][:most]
    for window in (4096, 8192, 16384):
        separate = partial(peer, "FastMNMF2", window=window)
        table.add(window, np.mean([scored(scene, separate)[0] for scene in small]))
    return table


def counts(sets=8):
    table = Table(
        "Counting talkers",
        f"{sets} sets of such scenes, without those that lack a microphone.",
        ["talkers", "scenes", "counted right"],
    )
    drawn = (scene for seed in fresh_seeds(sets) for scene in scenes(seed) if has_enough(scene))
    true, found = np.transpose(
        [(len(scene.talkers), ConvolutiveJBSS().fit(scene.audio).n_sources_) for scene in drawn]
    )
    for label, chosen in [*((n, true == n) for n in np.unique(true)), ("all", true > 0)]:
        table.add(label, chosen.sum(), f"{np.mean(found[chosen] == true[chosen]):.0%}")
    return table


def conditions(most=None):
    table = Table(
        "Short, noisy and resampled audio",
        "Such scenes, cut short, with white noise added, or resampled. The gain is in mean "
        "SDR. A scene is worse if any talker's SDR is below what it is in the mixture.",
        ["condition", "gain (dB)", "warned", "worse", "worse with no warning"],
    )
    seed = fresh_seeds(1)[0]
    drawn, rng = list(scenes(seed))[:most], np.random.default_rng(seed)
    changes = {"as they are": lambda scene: scene}
    changes |= {f"{s} s": partial(Scene.cut, seconds=s) for s in (6, 3, 1)}
    changes |= {f"{snr} dB SNR": partial(Scene.noisy, snr=snr, rng=rng) for snr in (20, 10, 0)}
    changes |= {f"{r / 1000:g} kHz": partial(Scene.resampled, rate=r) for r in (44_100, 48_000)}
    for name, change in changes.items():
        gains, warned = [], []
        for scene in map(change, drawn):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                found = scene._replace(talkers=ours(scene)).resampled(RATE).talkers
            scene = scene.resampled(RATE)  # so that BSS Eval's filter has one duration
            gains.append(sdr(scene, found) - sdr(scene, unprocessed(scene)))
            warned.append(bool(caught))
        worse, mean = np.array([g.min() < 0 for g in gains]), np.mean([g.mean() for g in gains])
        silent = np.sum(worse & ~np.array(warned))
        table.add(name, mean, f"{sum(warned)} of {len(drawn)}", worse.sum(), silent)
    return table


def lengths(durations=(12, 120, 1200, 3600)):
    table = Table(
        "Long recordings",
        "`fit_transform` of three talkers at four microphones, in float32 at 16 kHz. The memory is "
        "the peak of the process, beyond the input and the output.",
        ["seconds of audio", "seconds", "memory (MB)"],
    )
    scene = shoebox(np.random.default_rng(fresh_seeds(1)[0]), 3, 4)
    for duration in durations:
        audio = np.tile(scene.audio.astype(np.float32), duration // 12)
        fit = partial(ConvolutiveJBSS(3).fit_transform, audio)
        seconds, peak = timed(partial(peak_resident, fit))
        table.add(duration, seconds, (peak - 3 * audio[0].nbytes) / 1e6)
    return table


TABLES = [talkers, peer_windows, counts, conditions, lengths]
