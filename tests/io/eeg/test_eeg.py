from pathlib import Path

import numpy as np
import pytest

from tt_jbss import io
from tt_jbss.io import ReadOptions, as_array, read_recording

SIGNALS = np.random.default_rng(0).normal(0, 2e-5, (4, 5000))
NAMES = ["Fz", "Cz", "Pz", "Oz"]


@pytest.fixture(autouse=True)
def mne(need):
    module = need("mne")
    with module.use_log_level("error"):
        yield module


@pytest.fixture
def raw(mne):
    return mne.io.RawArray(SIGNALS.copy(), mne.create_info(NAMES, 250.0, "eeg"))


def write_edf(channels, seconds=range(20), count=None, notes=None, units=None, year=2020):
    """EDF+ in records of a second, from whole microvolts by label. `notes` are bytes by second."""

    def fields(width, *values):
        return b"".join(str(value).ljust(width).encode() for value in values)

    n, records = len(channels) + 1, [x.reshape(20, -1) for x in channels.values()]
    out = fields(8, 0) + fields(80, "X X X X", f"Startdate 01-JAN-{year} X X X")
    out += fields(8, f"01.01.{year % 100}", "00.00.00", 256 * (n + 1))
    out += fields(44, "EDF+C" if len(seconds) == 20 else "EDF+D")
    out += fields(8, len(seconds) if count is None else count, 1) + fields(4, n)
    out += fields(16, *channels, "EDF Annotations") + fields(80, *[""] * n)
    out += fields(8, *(units or ["uV"] * (n - 1)), "")
    out += (fields(8, *[-32768] * n) + fields(8, *[32767] * n)) * 2 + fields(80, *[""] * n)
    out += fields(8, *(x.shape[1] for x in records), 32) + fields(32, *[""] * n)
    for s in seconds:
        out += b"".join(x[s].astype("<i2").tobytes() for x in records)
        note = b"+%d.5\x14%s\x14\0" % (s, notes[s]) if s in (notes or {}) else b""
        out += (b"+%d\x14\x14\0" % s + note).ljust(64, b"\0")
    Path("device.edf").write_bytes(out)
    return Path("device.edf")


MICROVOLTS = np.rint(1e6 * SIGNALS)
EEG = dict(zip(NAMES, MICROVOLTS, strict=True))


@pytest.mark.parametrize(
    ("suffix", "exporter"),
    [("vhdr", "pybv"), ("set", "eeglabio"), ("edf", "edfio"), ("bdf", "edfio")],
)
def test_what_mne_exports_is_read(raw, need, export, suffix, exporter):
    need(exporter)
    export(raw, f"a.{suffix}")
    recording = read_recording(f"a.{suffix}", ReadOptions(columns=["3", "0-1"]))
    np.testing.assert_allclose(as_array(recording.dataset()), SIGNALS[[3, 0, 1]], atol=1e-8)
    assert recording.sample_rate == 250 and recording.channels.names == ["Oz", "Fz", "Cz"]


def test_brainvision_in_its_three_files(raw, need):
    need("pybv")
    raw.export("a.vhdr")
    assert read_recording("a.eeg").n_samples == 5000
    header = Path("a.vhdr").read_text().replace("DataFormat=", "DataPoints=5001\nDataFormat=")
    Path("a.vhdr").write_text(header)
    with pytest.raises(ValueError, match="truncated"):
        read_recording("a.vhdr")
    Path("a.eeg").unlink()
    with pytest.raises(FileNotFoundError, match="a.vhdr needs a file that is missing.*a.eeg"):
        read_recording("a.vhdr")


def test_eeglab_epochs_and_cuts(mne, raw, need):
    need("eeglabio")
    mne.make_fixed_length_epochs(raw, 1.0, preload=True).export("epochs.set")
    recording = read_recording("epochs.set")
    recording.write_cleaned(Path(), "a", -recording.all_signals())
    np.testing.assert_allclose(as_array(mne.read_epochs("a.cleaned-epo.fif")), -SIGNALS, atol=1e-10)
    raw.set_annotations(mne.Annotations(7, 0, "boundary")).export("cut.set")
    with pytest.warns(UserWarning, match="cut or paused at 7.00 s"):
        read_recording("cut.set")


def test_labels_units_and_rates_tell_the_eeg():
    others = {"ECG II": np.tile(MICROVOLTS[0], 2), "Resp chest": MICROVOLTS[1]}
    others |= {"Light": MICROVOLTS[2], "Body": MICROVOLTS[3, :20], "Status": np.zeros(5000)}
    path = write_edf(EEG | others, units=["uV"] * 6 + ["lux", "", ""])
    recording = read_recording(path)
    assert recording.channels.left_out == {
        "ECG II": "ecg",
        "Resp chest": "resp",
        "Light": "in lux",
        "Body": "at 1 Hz",
        "Status": "stim",
    }
    assert recording.sample_rate == 250
    np.testing.assert_allclose(1e6 * recording.signals(), MICROVOLTS, atol=1e-9)


def test_a_file_of_several_rates_is_cleaned_in_its_eeg_only(mne):
    path = write_edf(EEG | {"EMG": np.tile(MICROVOLTS[0], 2)})
    recording = read_recording(path)
    recording.write_cleaned(Path(), "a", recording.signals() / 2)
    before, after = (mne.io.read_raw(p, preload=True) for p in (path, "a.cleaned-raw.fif"))
    np.testing.assert_allclose(after[:][0], before[:][0] * np.c_[[0.5] * 4 + [1]], atol=1e-12)


def test_a_file_of_ecg_alone_holds_signals():
    assert read_recording(write_edf({f"ECG {i}": MICROVOLTS[i] for i in range(3)})).channels.used


@pytest.mark.parametrize("count", [-1, 0, 7])
def test_records_that_the_header_does_not_count_are_read(count):
    assert read_recording(write_edf(EEG, count=count)).n_samples == 5000


def test_a_truncated_edf_gives_its_whole_records_and_the_warning_of_mne():
    path = write_edf(EEG)
    path.write_bytes(path.read_bytes()[:-3000])
    recording = read_recording(path)
    np.testing.assert_allclose(1e6 * recording.signals(), MICROVOLTS[:, :4500], atol=1e-9)
    assert "MNE warns: Number of records" in recording.facts()["Notes"]
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="truncated"):
        read_recording(path)


def test_a_header_that_is_padded_with_nulls():
    path = write_edf(EEG)
    path.write_bytes(path.read_bytes().replace(b"250     ", b"250\0\0\0\0\0"))
    assert read_recording(path).sample_rate == 250


def test_eye_heart_and_muscle_labels_count_with_any_affix():
    labels = {"VEOGo": "eog", "EMGleft": "emg", "LeftEOG": "eog", "EEG ekgII": "ecg"}
    channels = dict.fromkeys([*labels, "ECoG1", "Chinook", "Loci"], MICROVOLTS[0])
    assert read_recording(write_edf(EEG | channels)).channels.left_out == labels


def test_the_cleaned_copy_is_in_volts_however_the_unit_is_spelled(mne):
    channels = EEG | {"EOG": MICROVOLTS[0], "Light": MICROVOLTS[1]}
    recording = read_recording(write_edf(channels, units=["uv", "nV", "uV", "mv", "microV", "lux"]))
    assert recording.channels.names == NAMES
    assert "Channels in microV, mv, nV, uv" in recording.facts()["Notes"]
    recording.write_cleaned(Path(), "a", recording.all_signals())
    expected = np.c_[[1e-6, 1e-9, 1e-6, 1e-3, 1e-6, 1]] * list(channels.values())
    np.testing.assert_allclose(mne.io.read_raw("a.cleaned-raw.fif")[:][0], expected, atol=1e-15)


def test_a_date_that_fif_cannot_hold_moves_to_the_description(mne):
    recording = read_recording(write_edf(EEG, notes={3: b"go"}, year=2071))
    with pytest.warns(UserWarning, match="cannot hold the date of device.edf, 2071-01-01"):
        recording.write_cleaned(Path(), "a", recording.all_signals())
    cleaned = mne.io.read_raw("a.cleaned-raw.fif")
    assert "2071-01-01" in cleaned.info["description"]
    assert cleaned.annotations.onset.tolist() == [3.5]


def test_annotations_in_another_encoding():
    path = write_edf(EEG, notes={3: "début".encode("latin1")})
    with pytest.raises(ValueError, match="not utf-8 text. Pass --encoding"):
        read_recording(path)
    notes = read_recording(path, ReadOptions(encoding="latin1")).content.annotations
    assert list(notes.description) == ["début"]


def test_a_gap_lines_up_and_moves_the_annotations():
    notes = {19: b"late"}
    broken = read_recording(write_edf(EEG, [*range(5), *range(8, 20)], notes=notes))
    whole = read_recording(write_edf(EEG, notes=notes))
    whole.picked.annotations.append(10, 1, "BAD_blink")
    io.line_up([broken, whole], trim=False)
    np.testing.assert_array_equal(as_array(broken.dataset()), as_array(whole.dataset()))
    assert broken.content.annotations.onset.tolist() == [5, 16.5]
    assert whole.dataset().annotations.onset.tolist() == [7]


@pytest.mark.parametrize("label", [b"BDF Annotations", b"EDF Annotations"])
def test_a_bdf_shows_its_gap_under_either_label(need, label):
    edfio = need("edfio")
    signals = [edfio.BdfSignal(x, 250, label=name) for name, x in EEG.items()]
    edfio.Bdf(signals, annotations=[]).write("a.bdf")
    content = Path("a.bdf").read_bytes().replace(b"BDF Annotations", label)
    content = content.replace(b"BDF+C", b"BDF+D").replace(b"+19\x14\x14", b"+21\x14\x14")
    Path("a.bdf").write_bytes(content)
    recording = read_recording("a.bdf")
    assert recording.channels.names == NAMES and recording.clock.ticks[-1] == 5499


def test_a_split_file_is_one_recording(mne):
    signals = np.random.default_rng(0).normal(size=(4, 150_000))
    mne.io.RawArray(signals, mne.create_info(4, 250.0, "eeg")).save("a_raw.fif", split_size="2MB")
    parts = sorted(Path().glob("*.fif"))
    assert len(parts) > 1 and io.without_continuations(parts) == [Path("a_raw.fif")]
    assert read_recording("a_raw.fif").n_samples == 150_000
    parts[0].unlink()
    with pytest.raises((ValueError, OSError), match="a_raw"):
        read_recording("a_raw.fif")


@pytest.mark.parametrize("kind", ["raw", "epo", "ave"])
def test_an_unapplied_projector_stays_unapplied(mne, raw, kind):
    raw.set_eeg_reference(projection=True)
    epochs = mne.make_fixed_length_epochs(raw, 1.0, preload=True, proj=False)
    content = {"raw": raw, "epo": epochs, "ave": epochs.average()}[kind]
    content.save("any.fif")
    recording = read_recording("any.fif")
    np.testing.assert_allclose(recording.all_signals(), as_array(content), rtol=1e-6)
    recording.write_cleaned(Path(), "a", recording.all_signals())
    cleaned = read_recording(f"a.cleaned-{kind}.fif")
    np.testing.assert_allclose(cleaned.all_signals(), as_array(content), rtol=1e-6)
    assert not cleaned.content.info["projs"][0]["active"]


def test_one_condition_is_chosen_and_the_others_are_kept(mne, raw):
    halves = [mne.EvokedArray(SIGNALS * k, raw.info, comment=c) for k, c in [(1, "A"), (2, "B")]]
    mne.write_evokeds("a-ave.fif", halves)
    with pytest.raises(ValueError, match="conditions A, B. Choose one with --variable"):
        read_recording("a-ave.fif")
    read_recording("a-ave.fif", ReadOptions(variable="B")).write_cleaned(Path(), "a", -SIGNALS)
    cleaned = [evoked.data for evoked in mne.read_evokeds("a.cleaned-ave.fif")]
    np.testing.assert_allclose(cleaned, [SIGNALS, -SIGNALS], rtol=1e-6)


def test_the_padding_of_the_edf_is_a_bad_segment(data):
    recording = read_recording(data / "eeg/S001R01.edf")
    kept = recording.dataset().get_data(reject_by_annotation="omit", verbose="error")
    assert kept.shape == (64, 9760 - 128) and recording.sample_rate == 160
    # The file's own 16-bit microvolts: a header of 256 bytes a signal, then 1 s of each in turn.
    first = np.fromfile(recording.path, "<i2", count=160, offset=256 * 66)
    np.testing.assert_allclose(kept[0, :160], first * 1e-6, atol=1e-12)


def test_standard_names_give_positions_for_the_fit_only(mne, raw):
    recording = read_recording(write_edf({f"EEG {name}-REF": x for name, x in EEG.items()}))
    places = [
        [c["loc"][:3] for c in own.info["chs"]] for own in (recording.picked, recording.content)
    ]
    known = mne.channels.get_builtin_montages()
    raw.set_montage("colin27_1005" if "colin27_1005" in known else "standard_1005")
    expected = [channel["loc"][:3] for channel in raw.info["chs"]]
    np.testing.assert_allclose(places[0], expected, atol=1e-6)
    assert np.isnan(places[1]).all()


def test_channels_are_sorted_by_type_unless_chosen(mne):
    info = mne.create_info(["Fz", "Cz", "VEOG"], 100.0, ["eeg", "eeg", "eog"])
    info["bads"] = ["Cz"]
    mne.io.RawArray(SIGNALS[:3], info).save("a-raw.fif", fmt="double")
    assert read_recording("a-raw.fif").channels.left_out == {"Cz": "marked bad", "VEOG": "eog"}
    chosen = read_recording("a-raw.fif", ReadOptions(columns=["VEOG", "Cz"]))
    np.testing.assert_array_equal(as_array(chosen.dataset()), SIGNALS[[2, 1]])


@pytest.mark.parametrize("related", [True, False])
def test_files_cropped_to_one_length_keep_their_pairing_unless_the_signals_object(
    mne, raw, related
):
    raw.set_meas_date(1_700_000_000).copy().crop(0, 15).save("a-raw.fif")
    noise = np.random.default_rng(1).normal(0, 2e-5, SIGNALS.shape)
    raw[:] = related * SIGNALS + noise
    raw.crop(2, 17).save("b-raw.fif")
    recordings = [read_recording(f"{stem}-raw.fif") for stem in "ab"]
    with pytest.warns(UserWarning, match="b-raw.fif starts 2.000 s after a-raw.fif"):
        io.line_up(recordings, trim=False)
    assert recordings[0].n_samples == 3751 - 500 * related


def test_names_that_fif_cannot_hold_are_spelled_out(mne):
    path = write_edf(EEG | {"Temp?rature": MICROVOLTS[0]})
    path.write_bytes(path.read_bytes().replace(b"Temp?", b"Temp\xe9"))
    recording = read_recording(path)
    with pytest.warns(UserWarning, match="Température to"):
        recording.write_cleaned(Path(), "a", recording.all_signals())
    assert mne.io.read_raw("a.cleaned-raw.fif").ch_names == [*NAMES, r"Temp\xe9rature"]
