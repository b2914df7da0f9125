"""Whole runs of ``tt-jbss``, each in a new process."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from tt_jbss import datasets, metrics

from .harness import DATA, Table, fresh_seeds, timed

RUNS = 5


def whole_process():
    table = Table(
        "The command line",
        f"The median of {RUNS} runs, from the start of Python to its exit. `separate` estimates "
        "the number of sources, and writes them, the model and the report. Each run draws new "
        "real talkers (10 s, 16 kHz, 24-bit WAV). The mixtures are three files of three talkers "
        "under simulated instantaneous mixing. The office is one stereo file of two talkers, "
        "through measured responses. The correlation is with the true sources or, in the office, "
        "with the talkers as microphone 0 hears them.",
        ["command", "seconds", "lowest correlation in any run"],
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for command in ["--help", "demo"]:
            table.add(f"`{command}`", np.median([_run(folder, command) for _ in range(RUNS)]), "")
        for label, draw in [("mixtures", _mixtures), ("office", _office)]:
            runs = [_separate(folder, *draw(np.random.default_rng(s))) for s in fresh_seeds(RUNS)]
            seconds, lowest = np.transpose(runs)
            table.add(f"`separate`, {label}", np.median(seconds), f"{lowest.min():.6f}")
    return table


def _run(folder, *arguments):
    command = [sys.executable, "-m", "tt_jbss", *arguments]
    return timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))[0]


def _talkers(rng, count):
    paths = rng.choice(sorted(DATA.glob("audio/speech_*.flac")), count, replace=False)
    clips = np.stack([soundfile.read(path, 160_000)[0] for path in paths])
    return clips / clips.std(axis=1, keepdims=True)


def _mixtures(rng):
    linked = datasets.linked_sources(_talkers(rng, 3), 3, random_state=rng)
    problem = datasets.mix(linked, random_state=rng)
    return problem.recordings, problem.sources


def _office(rng):
    responses = np.load(DATA / "rooms/surrey_office.npy")[[rng.integers(15), rng.integers(22, 37)]]
    images = fftconvolve(_talkers(rng, 2)[:, None], responses, axes=2)[..., :160_000]
    return [images.sum(axis=0)], [images[:, 0]]


def _separate(folder, recordings, truth):
    files = [f"{m}.wav" for m in range(len(recordings))]
    for name, x in zip(files, recordings, strict=True):
        soundfile.write(folder / name, 0.9 * x.T / abs(x).max(), 16_000, "PCM_24")
    seconds = _run(folder, "separate", *files, "--out", ".", "--overwrite")
    found = [
        soundfile.read(folder / f"{Path(f).stem}.sources.wav", always_2d=True)[0].T for f in files
    ]
    if len(found[0]) != len(truth[0]):
        return seconds, 0.0  # the count is wrong
    return seconds, metrics.matched_correlations(found, truth).min()


TABLES = [whole_process]
