from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, matlab, savemat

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
    with pytest.raises(ValueError, match="above the limit"):
        read_recording(path)


def test_a_variable_above_the_limit_is_not_unpacked(mat, monkeypatch):
    path = mat(x=np.zeros((3, 4000)))
    monkeypatch.setattr(checks, "MAX_BYTES", 90_000)
    monkeypatch.setattr("tt_jbss.io.arrays.matlab.loadmat", None)
    with pytest.raises(ValueError, match="above the limit"):
        read_recording(path)


@pytest.mark.parametrize("beside", [{"label"}, {"time"}, {"label", "time"}], ids=sorted)
def test_fieldtrip_decides_the_axes_of_a_short_trial(mat, beside):
    trial = SIGNALS.reshape(150, 80)
    fields = {"label": cell(*range(150)), "time": cell(np.arange(70) / 200, np.arange(80) / 200)}
    data = {"trial": cell(trial[:, :70], trial)} | {name: fields[name] for name in beside}
    recording = read_recording(mat(data=data), ReadOptions(variable="data.trial{2}"))
    np.testing.assert_array_equal(recording.signals(), trial)
    assert recording.sample_rate == (200 if "time" in beside else None)


def test_a_clock_that_contradicts_the_stated_rate_is_reported(mat):
    with pytest.warns(UserWarning, match="stated 500 Hz, but its clock time gives 250 Hz"):
        read_recording(mat(x=SIGNALS, fs=500.0, time=np.arange(4000) / 250))


def test_an_old_style_object_is_searched_and_stays_one():
    fields = np.array([[(SIGNALS, "Anna")]], [("data", object), ("author", object)])
    savemat("in.mat", {"X": matlab.MatlabObject(fields, "dataset")})
    np.testing.assert_array_equal(read_tensor("in.mat"), SIGNALS)
    read_recording("in.mat").write_cleaned(Path(), "a", -SIGNALS)
    cleaned = loadmat("a.cleaned.mat")["X"]
    np.testing.assert_array_equal(cleaned["data"][0, 0], -SIGNALS)
    assert cleaned.classname == "dataset" and cleaned["author"][0, 0] == "Anna"


def tagged(kind, content):
    """A data element of format 5, for what MATLAB writes and SciPy does not."""
    return np.uint32([kind, len(content)]).tobytes() + content + bytes(-len(content) % 8)


def variable(kind, name, shape, *parts):
    flags = tagged(6, np.uint32([kind, 0]).tobytes())
    head = flags + tagged(5, np.int32(shape).tobytes()) + tagged(1, name)
    return tagged(14, head + b"".join(parts))


def date(name=b""):
    handle = variable(13, b"", (6, 1), tagged(6, np.uint32([0xDD << 24, 2, 1, 1, 1, 1]).tobytes()))
    names = tagged(1, name) + tagged(1, b"MCOS") + tagged(1, b"datetime")
    return tagged(14, tagged(6, np.uint32([17, 0]).tobytes()) + names + handle)


def test_what_scipy_cannot_write_is_named_and_the_rest_is_unchanged():
    items = [
        variable(6, b"", SIGNALS.shape, tagged(9, SIGNALS.tobytes("F"))),
        variable(6, b"", (1, 1), tagged(2, bytes([250]))),
        variable(4, b"", (1, 4), tagged(4, "µV 脑".encode("utf-16-le"))),
        date(),
        variable(1, b"", (1, 2), date(), variable(6, b"", (1, 1), tagged(2, b"\7"))),
    ]
    names = b"".join(name.ljust(8, b"\0") for name in [b"x", b"fs", b"unit", b"start", b"log"])
    struct = variable(2, b"rec", (1, 1), tagged(5, np.int32(8).tobytes()), tagged(1, names), *items)
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
    Path("in.mat").write_bytes(header + date(b"born") + struct + date(b"saved"))
    recording = read_recording("in.mat")
    with pytest.warns(UserWarning, match=r"cannot write: born, rec.start, rec.log\{1\}, saved\."):
        recording.write_cleaned(Path(), "a", -SIGNALS)
    assert [name for name, _, _ in matlab.whosmat("a.cleaned.mat")] == ["rec"]
    cleaned = loadmat("a.cleaned.mat")["rec"][0, 0]
    np.testing.assert_array_equal(cleaned["x"], -SIGNALS)
    assert cleaned.dtype.names == ("x", "fs", "unit", "log") and cleaned["unit"] == "µV 脑"
    assert cleaned["fs"].dtype == float and cleaned["fs"] == 250
    assert [item.tolist() for item in cleaned["log"][0]] == [[], [[7]]]


def test_text_in_a_big_endian_file_is_unchanged():
    words = [14, 56, 6, 8, 4, 0, 5, 8, 1, 2, 0x10001, ord("u") << 24, 4, 4, 0xB50056, 0]
    words += [14, 56, 6, 8, 6, 0, 5, 8, 1, 4, 0x10001, ord("x") << 24, 2, 4, 0x01050209, 0]
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\1\0MI"
    Path("in.mat").write_bytes(header + np.array(words, ">u4").tobytes())
    read_recording("in.mat").write_cleaned(Path(), "a", np.ones((1, 4)))
    assert loadmat("a.cleaned.mat")["u"] == "µV"


def test_other_variables_keep_their_bytes_and_fields_their_class():
    others = {"note": "rest", "good": np.array([True, False]), "id": np.int64(2**60 + 1)}
    savemat("in.mat", {"first": others, "rec": {"x": SIGNALS, **others}, "last": others})
    read_recording("in.mat").write_cleaned(Path(), "a", SIGNALS)
    after_the_date = np.s_[116:]
    cleaned, given = Path("a.cleaned.mat").read_bytes(), Path("in.mat").read_bytes()
    assert cleaned[after_the_date] == given[after_the_date]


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
