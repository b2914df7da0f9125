"""Run each notebook from top to bottom. Leave them out with ``-k "not notebook"``."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tt_jbss import datasets

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(path.name for path in FOLDER.glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]


def count(notebook, media_type):
    return sum(media_type in output.get("data", {}) for output in outputs(notebook))


def complaints(notebook):
    return [
        x for x in outputs(notebook) if x["output_type"] == "error" or x.get("name") == "stderr"
    ]


@pytest.fixture
def run(need, monkeypatch, tmp_path):
    """Run a notebook in an empty folder, after replacing some of its text."""
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that the kernel shows figures inline

    def execute(name, old="", new=""):
        text = (FOLDER / name).read_text(encoding="utf-8")
        assert old in text
        notebook = need("nbformat").reads(text.replace(old, new), as_version=4)
        return need("nbclient").execute(notebook, cwd=str(tmp_path), timeout=600)

    return execute


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_runs_quietly_and_is_saved_with_its_pictures(name, run):
    saved, fresh = json.loads((FOLDER / name).read_bytes()), run(name)
    assert complaints(fresh) == complaints(saved) == []
    assert count(fresh, "image/png") == count(saved, "image/png") > 0


def test_notebook_separates_the_readers_own_files(run):
    for name, talker in zip("ab", datasets.speech_like(2, 120_000, random_state=1), strict=True):
        soundfile.write(f"{name}.wav", talker / (2 * np.abs(talker).max()), 22_050)
    notebook = run("3-separating-audio.ipynb", "FILES = []", "FILES = ['a.wav', 'b.wav']")
    printed = "".join(output.get("text", "") for output in outputs(notebook))
    assert float(printed.partition("Worst correlation:")[2].split()[0]) > 0.999
    assert "Estimate 1" in printed and "Estimate 2" not in printed
    assert float(printed.partition("Worst match in the room:")[2].split()[0]) > 0.9
