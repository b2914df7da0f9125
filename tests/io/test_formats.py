import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from tt_jbss.core import checks as validation
from tt_jbss.io import read_recording, read_tensor

SIGNALS = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 4000))
SUFFIXES = [".wav", ".flac", ".aiff", ".npy", ".npz", ".mat"]


def save(suffix, signals=SIGNALS, **others):
    path = Path("recording" + suffix)
    if suffix == ".npy":
        np.save(path, signals)
    elif suffix == ".npz":
        np.savez_compressed(path, eeg=signals, **others)
    elif suffix == ".mat":
        savemat(path, {"eeg": signals, **others})
    else:
        soundfile.write(path, signals.T, 8000, "PCM_24")
    return path


@pytest.fixture(params=[*SUFFIXES, "S001R01.edf", "participant1-epo.fif", "long-raw.fif"])
def any_file(request, need):
    if request.param in SUFFIXES:
        return save(request.param)
    mne = need("mne")
    if request.param == "long-raw.fif":
        raw = mne.io.RawArray(SIGNALS, mne.create_info(3, 100.0, "eeg"), verbose="error")
        raw.save(request.param, verbose="error")
    else:
        shutil.copyfile(request.getfixturevalue("data") / "eeg" / request.param, request.param)
    return Path(request.param)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_signals_come_back(suffix):
    np.testing.assert_allclose(read_recording(save(suffix)).dataset(), SIGNALS, atol=2**-22)


@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.5, 0.9])
@pytest.mark.parametrize(
    "any_file",
    [".flac", ".npy", ".npz", ".mat", "participant1-epo.fif", "long-raw.fif"],
    indirect=True,
)
def test_a_truncated_file_is_refused(any_file, kept):
    content = any_file.read_bytes()
    any_file.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(ValueError, match=f"{any_file} .*(truncated|empty)"):
        read_recording(any_file)


def test_a_file_of_another_type_is_refused(any_file):
    for content in [b"time,a\n0,1\n" * 500, np.random.default_rng(0).bytes(5000)]:
        any_file.write_bytes(content)
        with pytest.raises(ValueError, match=f"{any_file} .*another type"):
            read_recording(any_file)


def test_a_file_above_the_limit_is_refused(any_file, monkeypatch):
    monkeypatch.setattr(validation, "MAX_BYTES", 10_000)
    with pytest.raises(ValueError, match=f"{any_file} would take .* above the limit"):
        read_recording(any_file)


def test_paths_may_be_strings():
    recording = read_recording(str(save(".npy")))
    assert recording.n_samples == SIGNALS.shape[1]
    np.testing.assert_array_equal(read_tensor(str(save(".npz", SIGNALS[None]))), SIGNALS[None])


@pytest.mark.parametrize("kind", [RuntimeError, ImportError])
def test_the_whole_reason_of_a_library_is_passed_on(need, monkeypatch, kind):
    def refuse(path):
        raise kind("This format needs a module. Install it with: pip install its-reader")

    monkeypatch.setattr(need("mne").io, "read_raw", refuse)
    for name in ["a.mff", "a.dat"]:
        Path(name).write_bytes(b"\0\xff" * 50)
        with pytest.raises((ValueError, ImportError), match=f"{name}.*pip install its-reader"):
            read_recording(name)
