import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tt_jbss import JBSS
from tt_jbss.cli import console
from tt_jbss.core.interrupts import INTERRUPTS


def imported_by(*arguments):
    call = [sys.executable, "-X", "importtime", "-m", "tt_jbss", *arguments]
    done = subprocess.run(call, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [[], ["separate"]])
def test_help_imports_no_numerical_library(command):
    assert imported_by(*command, "--help") & {"argparse", "numpy", "tensorly"} == {"argparse"}


def test_separate_imports_only_what_its_files_need(problem):
    np.save("a.npy", problem.recordings[0])
    np.save("b.npy", problem.recordings[1])
    imported = imported_by("separate", "a.npy", "b.npy", "--out", "out")
    assert imported & {"numpy", "matplotlib", "mne", "pandas"} == {"numpy"}


@pytest.fixture(params=INTERRUPTS, ids=lambda number: number.name)
def number(request):
    """A signal that is heeded. A job in the background starts with SIGINT ignored."""
    previous = signal.signal(request.param, signal.SIG_DFL)
    yield request.param
    signal.signal(request.param, previous)


@pytest.fixture
def separate(problem):
    np.save("a.npy", problem.recordings[0])
    np.save("b.npy", problem.recordings[1])
    return "separate", "a.npy", "b.npy", "--out", "out"


def test_a_signal_while_results_are_replaced_waits_for_all(run, separate, monkeypatch, number):
    def replace(path, target, replace=Path.replace):
        replace(path, target)
        if target.parent == Path("out"):
            signal.raise_signal(number)

    run(*separate)
    monkeypatch.setattr(Path, "replace", replace)
    assert run(*separate, "--overwrite", "--n-sources", 2).status == 130
    assert [len(np.load(f"out/{stem}.sources.npy")) for stem in "ab"] == [2, 2]
    assert JBSS.load("out/model.npz").n_sources_ == 2 and len(list(Path("out").iterdir())) == 4


def test_a_signal_that_is_ignored_stays_so(succeed, separate, monkeypatch, number):
    signal.signal(number, signal.SIG_IGN)
    monkeypatch.setattr(JBSS, "save", lambda model, path: signal.raise_signal(number))
    assert "Wrote" in succeed(*separate)


def test_a_signal_while_writing_leaves_nothing(run, separate, monkeypatch, number):
    def save_half(model, path):
        path.write_text("half")
        signal.raise_signal(number)

    monkeypatch.setattr(JBSS, "save", save_half)
    outcome = run(*separate)
    assert outcome.status == 130 and outcome.err == "tt-jbss: error: Interrupted.\n"
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("command", "n_bytes"),
    [
        ("demo", 1000),
        ("locate a.wav --microphones line.txt", 10),
        ("locate a.wav --microphones line.txt", 10_000),
        ("separate a.npy b.npy", 1000),
        ("separate a.npy b.npy", 40_000),
        ("separate a.wav b.wav --model instantaneous", 20_000),
        ("separate a.wav b.wav --model instantaneous", 100_000),
    ],
    ids=["figure", "table", "picture", "model", "arrays", "sound", "report"],
)
def test_a_result_that_finds_no_room_leaves_nothing(run, problem, monkeypatch, command, n_bytes):
    resource = pytest.importorskip("resource")
    for name, signals in zip("ab", problem.recordings, strict=True):
        np.save(f"{name}.npy", signals)
        soundfile.write(f"{name}.wav", signals.T / abs(signals).max(), 16_000)
    Path("line.txt").write_text("0.1\n0.2\n0.3\n")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # or the limit would cut that short too
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        outcome = run(*command.split(), "--out", "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.status == 1 and not Path("out").exists()
    assert outcome.err.splitlines()[-1].startswith("tt-jbss: error: The results cannot be written")


def test_a_terminal_gets_a_progress_bar(run, problem, monkeypatch):
    np.save("a.npy", problem.recordings[0])
    np.save("b.npy", problem.recordings[1])
    assert run("separate", "a.npy", "b.npy", "--out", "piped").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "100%" in run("separate", "a.npy", "b.npy", "--out", "watched").err


def test_bad_usage_takes_one_line(fail):
    assert "COMMAND" in fail()
    assert "--out" in fail("separate", "a.wav")
    for option in ["--encoding=klingon", "--sample-rate=nan", "--delimiter=::", "--n-sources=0"]:
        assert option.partition("=")[0] in fail("separate", "a.wav", "--out", "out", option)


def test_names_cannot_steer_the_terminal(capsys):
    console.say("Fz\x1b[2J 脑电")
    assert capsys.readouterr().out == "Fz\\x1b[2J 脑电\n"
