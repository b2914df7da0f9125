import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import loadmat, savemat

from tt_jbss.core import checks as validation
from tt_jbss.io import ReadOptions, as_array, read_recording, read_tensor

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


def test_a_wav_file_written_to_a_pipe_is_whole():
    path = save(".wav")
    content = bytearray(path.read_bytes())
    size = content.index(b"data") + 4
    content[size : size + 4] = b"\xff" * 4
    path.write_bytes(content)
    assert read_recording(path).n_samples == 4000


def test_pickles_are_not_loaded():
    np.save("objects.npy", np.array([{}, {}]))
    np.savez("objects.npz", x=np.array([{}, {}]))
    for name in ["objects.npy", "objects.npz"]:
        with pytest.raises(ValueError, match="of numbers"):
            read_recording(Path(name))


def test_samples_in_rows_are_read_and_written_so():
    stored = np.column_stack([np.arange(4000) / 200, SIGNALS.T])
    recording = read_recording(save(".mat", stored))
    np.testing.assert_array_equal(recording.dataset(), SIGNALS)
    assert recording.sample_rate == 200 and "(samples, channels)" in recording.facts()["Notes"]
    recording.write_cleaned(Path("cleaned.mat"), 2 * SIGNALS)
    np.testing.assert_array_equal(loadmat("cleaned.mat")["eeg"], stored * [1, 2, 2, 2])


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_the_variable_is_found_or_asked_for(suffix):
    recording = read_recording(save(suffix, fs=500, t=np.arange(4000), name="rest"))
    assert recording.sample_rate == 500 and recording.dataset().shape == (3, 4000)
    path = save(suffix, emg=SIGNALS[:2], cube=np.ones((2, 3, 4)))
    with pytest.raises(ValueError, match=r"eeg \(3, 4000\), emg \(2, 4000\).*--variable"):
        read_recording(path)
    assert read_recording(path, ReadOptions(variable="emg")).dataset().shape == (2, 4000)
    assert read_tensor(path).shape == (2, 3, 4)
    with pytest.raises(ValueError, match="a file of its own"):
        read_recording(path, ReadOptions(variable="cube"))


def test_matlab_7_3_is_named():
    Path("new.mat").write_bytes(b"MATLAB 7.3".ljust(124) + b"\x00\x02IM" + bytes(512))
    with pytest.raises(ValueError, match="-v7"):
        read_recording(Path("new.mat"))


def test_audio_results_are_loud_and_unclipped():
    recording = read_recording(save(".wav"))
    recording.write_sources(Path("sources.wav"), SIGNALS * [[1e-6], [1e3], [0]])
    np.testing.assert_allclose(abs(soundfile.read("sources.wav")[0]).max(0), [0.9, 0.9, 0], 1e-6)
    recording.write_cleaned(Path("cleaned.wav"), 5 * SIGNALS)
    np.testing.assert_allclose(soundfile.read("cleaned.wav")[0].T, 5 * SIGNALS, rtol=1e-6)


def test_the_padding_of_the_edf_is_a_bad_segment(need, data):
    need("mne")
    recording = read_recording(data / "eeg/S001R01.edf")
    kept = recording.dataset().get_data(reject_by_annotation="omit", verbose="error")
    assert kept.shape == (64, 9760 - 128) and recording.sample_rate == 160
    # The file's own 16-bit microvolts: a header of 256 bytes a signal, then 1 s of each in turn.
    first = np.fromfile(recording.path, "<i2", count=160, offset=256 * 66)
    np.testing.assert_allclose(kept[0, :160], first * 1e-6, atol=1e-12)


def test_eeg_channels_are_sorted_by_type_unless_chosen(need):
    mne = need("mne")
    info = mne.create_info(["Fz", "Cz", "VEOG"], 100.0, ["eeg", "eeg", "eog"])
    info["bads"] = ["Cz"]
    mne.io.RawArray(SIGNALS, info).save("a-raw.fif", fmt="double")
    assert read_recording(Path("a-raw.fif")).channels.left_out == {
        "Cz": "marked bad",
        "VEOG": "eog",
    }
    chosen = read_recording(Path("a-raw.fif"), ReadOptions(columns=["VEOG", "Cz"]))
    np.testing.assert_array_equal(as_array(chosen.dataset()), SIGNALS[[2, 1]])


def test_paths_may_be_strings():
    recording = read_recording(str(save(".npy")))
    assert recording.n_samples == SIGNALS.shape[1]
    np.testing.assert_array_equal(read_tensor(str(save(".npz", SIGNALS[None]))), SIGNALS[None])
