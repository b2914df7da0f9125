from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from tt_jbss.core import checks
from tt_jbss.io import ReadOptions, read_recording, read_tensor

SIGNALS = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 4000))
POSITIONS = np.random.default_rng(1).normal(size=(128, 3))


def cell(*items):
    cells = np.empty((1, len(items)), object)
    for k, item in enumerate(items):
        cells[0, k] = item
    return cells


def save_hdf5(h5py, path, variables):
    """As MATLAB lays out format 7.3."""

    def store(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                store(node, field, item)
        elif (value := np.atleast_2d(value)).dtype == object:
            hidden = group.file.require_group("#refs#")
            refs = [[store(hidden, str(len(hidden)), item).ref] for item in value[0]]
            node, kind = group.create_dataset(name, data=refs, dtype=h5py.ref_dtype), "cell"
        else:
            kind = "int16" if value.dtype == np.int16 else "double"
            if value.dtype.kind == "c":
                value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
            node = group.create_dataset(name, data=value.T, compression="gzip")
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=["6", "7", "7.3"])
def mat(request, need):
    def save(**variables):
        path = Path("recording.mat")
        if request.param == "7.3":
            save_hdf5(need("h5py"), path, variables)
        else:
            savemat(path, variables, do_compression=request.param == "7")
        return path

    return save


LAYOUTS = {
    "x": {"x": SIGNALS, "Fs": 250.0, "chanlocs": POSITIONS, "t": np.arange(4000.0)},
    "EEG.data": {"EEG": {"data": SIGNALS, "srate": 250.0, "icawinv": np.eye(70)}, "fs": 9.0},
    "data.trial{1}": {"data": {"trial": cell(SIGNALS), "time": cell(np.arange(4000) / 250)}},
    "runs{2}.eeg": {"runs": cell(1.0, {"eeg": SIGNALS, "hdr": {"sampleRate": 250.0}})},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_signals_are_found_and_replaced(mat, name):
    recording = read_recording(mat(**LAYOUTS[name]))
    np.testing.assert_array_equal(recording.signals(), SIGNALS)
    assert (recording.variable, recording.sample_rate) == (name, 250)
    recording.write_cleaned(Path(), "a", 2 * SIGNALS)
    cleaned = read_recording("a.cleaned.mat")
    np.testing.assert_array_equal(cleaned.signals(), 2 * SIGNALS)
    assert cleaned.container.shapes == recording.container.shapes and cleaned.sample_rate == 250


@pytest.mark.parametrize("stored", [np.rint(999 * SIGNALS).astype(np.int16), SIGNALS * (1 + 2j)])
def test_integers_and_complex_numbers_are_cleaned_in_full(mat, stored):
    recording = read_recording(mat(c=cell(stored, 3j)))
    recording.write_cleaned(Path(), "a", recording.signals() / 3)
    cleaned = read_recording("a.cleaned.mat")
    np.testing.assert_array_equal(cleaned.signals(), stored / 3)
    assert cleaned.container.read("c{2}") == 3j


def test_several_candidates_are_asked_about(mat):
    path = mat(a={"eeg": SIGNALS}, b=cell(SIGNALS[:2]))
    with pytest.raises(ValueError, match=r"a.eeg \(3, 4000\), b\{1\} \(2, 4000\).*--variable"):
        read_recording(path)
    assert read_recording(path, ReadOptions(variable="b")).variable == "b{1}"


def test_positions_are_never_the_signals(mat):
    with pytest.raises(ValueError, match="data of shape"):
        read_recording(mat(chanlocs=POSITIONS, data=SIGNALS.reshape(3, 100, 40)))
    with pytest.raises(ValueError, match="--variable"):
        read_recording(mat(chanlocs=POSITIONS, fs=250.0))


@pytest.mark.parametrize("nested", [False, True])
def test_the_limit_counts_complex_and_compressed_arrays(mat, monkeypatch, nested):
    zeros = np.zeros((3, 4000), complex)
    path = mat(x={"y": zeros} if nested else zeros)
    monkeypatch.setattr(checks, "MAX_BYTES", 12 * zeros.size)
    monkeypatch.setattr("tt_jbss.io.arrays.matlab.loadmat", None)  # nothing may be loaded
    with pytest.raises(ValueError, match="above the limit"):
        read_recording(path)


def test_other_variables_keep_their_bytes_and_fields_their_class():
    others = {"note": "rest", "good": np.array([True, False]), "id": np.int64(2**60 + 1)}
    savemat("in.mat", {"first": others, "rec": {"x": SIGNALS, **others}, "last": others})
    read_recording("in.mat").write_cleaned(Path(), "a", SIGNALS)
    assert Path("a.cleaned.mat").read_bytes() == Path("in.mat").read_bytes()


def test_samples_in_rows_are_read_and_written_so():
    stored = np.column_stack([np.arange(4000) / 200, SIGNALS.T])
    savemat("old.mat", {"eeg": stored, "gain": 24.0}, format="4")
    recording = read_recording("old.mat")
    np.testing.assert_array_equal(recording.dataset(), SIGNALS)
    assert recording.sample_rate == 200 and "(samples, channels)" in recording.facts()["Notes"]
    recording.write_cleaned(Path(), "a", 2 * SIGNALS)
    np.testing.assert_array_equal(loadmat("a.cleaned.mat")["eeg"], stored * [1, 2, 2, 2])
    assert loadmat("a.cleaned.mat")["gain"] == 24


def test_an_archive_keeps_its_other_arrays():
    np.savez("in.npz", eeg=SIGNALS, fs=500, name="rest", cube=np.ones((2, 3, 4)))
    assert read_tensor("in.npz").shape == (2, 3, 4)
    recording = read_recording("in.npz")
    recording.write_cleaned(Path(), "a", -SIGNALS)
    cleaned = np.load("a.cleaned.npz")
    assert recording.sample_rate == cleaned["fs"] == 500 and cleaned["name"] == "rest"
    np.testing.assert_array_equal([cleaned["eeg"], np.load("a.cleaned.npy")], [-SIGNALS] * 2)


def test_pickles_are_not_loaded():
    np.save("objects.npy", np.array([{}, {}]))
    np.savez("objects.npz", x=np.array([{}, {}]))
    for name in ["objects.npy", "objects.npz"]:
        with pytest.raises(ValueError, match="of numbers"):
            read_recording(Path(name))
