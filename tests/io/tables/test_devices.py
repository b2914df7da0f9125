"""Tables laid out as devices and libraries write them. The numbers are simulated."""

from pathlib import Path

import numpy as np
import pytest

from tt_jbss.io import ReadOptions, read_recording

T = np.arange(2000)
RNG = np.random.default_rng(0)
SIGNALS = (RNG.normal(0, 30, (4, 2000)) + [[61_000], [-900], [800], [0]]).round(2)
TILT = RNG.normal(size=(3, 200)).round(3).repeat(10, axis=1)
MILLISECONDS = 1_557_936_053_329 + 4 * T + 4 * (T % 2 == 1) + RNG.integers(0, 2, 2000)
OPENBCI = "%OpenBCI Raw EEG Data\n%Number of channels = 4\n%Sample Rate = 250.0 Hz\n"


def lines(*columns, delimiter=","):
    rows = zip(*(np.broadcast_to(column, 2000).tolist() for column in columns), strict=True)
    return [delimiter.join(map(str, row)) + "\n" for row in rows]


def dates(first=0):
    return [str(date).replace("T", " ")[first:] for date in MILLISECONDS.astype("datetime64[ms]")]


def mind_monitor():
    names = "TimeStamp,Delta_TP9,RAW_TP9,RAW_AF7,RAW_AF8,RAW_TP10,Gyro_X,HeadBandOn,Elements\n"
    rows = lines(dates(), TILT[0], *SIGNALS, TILT[1], 1)
    for t, event in [(900, "/muse/elements/blink"), (0, "/muse/event/connected Muse-1")]:
        rows.insert(t, f"{dates()[t]},,,,,,,,{event}\n")
    return [names, *rows]


EXPORTS = {
    "OpenBCI 4": [
        OPENBCI + "%Last Column = Timestamp \n%Other Columns = EEG data in microvolts, then Aux\n",
        *lines(T % 256, *SIGNALS, *TILT * (T % 10 == 0), dates(11), MILLISECONDS, delimiter=", "),
    ],
    "OpenBCI 5": [
        OPENBCI + ",".join(["0.0"] * 11) + "\n",
        *lines(T % 256, *SIGNALS, *TILT, 0.0, MILLISECONDS, dates(11), delimiter=", "),
    ],
    "OpenBCI 6": [
        OPENBCI + "Sample Index, " + "".join(f"EXG Channel {i}, " for i in range(4)),
        "Accel Channel 0, Other, Other, Timestamp, Marker Channel, Timestamp (Formatted)\n",
        *lines(
            *(T % 256 * 1.0, *SIGNALS, TILT[0], 192.0, RNG.integers(0, 256, 2000)),
            *([f"{t / 1e12:.15f}E9" for t in MILLISECONDS], 0.0, dates()),
            delimiter=", ",
        ),
    ],
    "BrainFlow": lines(T % 256 * 1.0, *SIGNALS, *TILT, MILLISECONDS / 1e3, 0.0, delimiter="\t"),
    "Mind Monitor": mind_monitor(),
    "Emotiv": [
        "title:rest, start timestamp:1557936053.3, sampling rate:eeg_250;mot_32, samples:2000\n",
        "Timestamp,EEG.Counter,EEG.AF3,EEG.F7,EEG.F3,EEG.T7,EEG.RawCq,MOT.Q0\n",
        *lines(T / 250, T % 250, *SIGNALS, RNG.integers(0, 999, 2000), np.where(T % 8, "", "0.5")),
    ],
    "settings and units": [
        "Device,Amp 2\nGain,24\nDate,2024-05-01\n\nt,Fz,Cz,Pz,Oz\n[ms],uV,uV,uV,uV\n",
        *lines(4 * T, *SIGNALS),
    ],
    "savetxt": ["# Rest\n# time_ms,Fz,Cz,Pz,Oz\n", *lines(4 * T, *SIGNALS), "# the end\n"],
    "R": ['"time","Fz","Cz","Pz","Oz"\n', *lines([f'"{t + 1}"' for t in T], T / 250, *SIGNALS)],
    "optional marker": [
        row.replace(",-\n", "\n") for row in lines(T / 250, *SIGNALS, np.where(T % 400, "-", "7"))
    ],
}


@pytest.mark.parametrize("device", EXPORTS)
def test_an_export_gives_its_eeg_and_rate_and_is_written_back_as_it_was(device):
    text = "".join(EXPORTS[device])
    Path("export.txt").write_text(text)
    recording = read_recording("export.txt")
    np.testing.assert_allclose(recording.signals(), SIGNALS, atol=1e-9)
    assert recording.sample_rate == 250 and recording.clock.ticks is None
    recording.write_cleaned(Path(), "a", SIGNALS + 0.5)
    np.testing.assert_allclose(read_recording("a.cleaned.csv").signals(), SIGNALS + 0.5, atol=1e-9)

    def others(table):
        rows = (line.replace("\t", ",").replace('"', "").split(",") for line in table.splitlines())
        return [[c for i, c in enumerate(row) if i not in recording.channels.used] for row in rows]

    assert others(Path("a.cleaned.csv").read_text()) == others(text)


@pytest.mark.parametrize("device", ["OpenBCI 4", "OpenBCI 5", "OpenBCI 6", "BrainFlow"])
def test_channels_by_number_and_lost_packets(device):
    rows = list(EXPORTS[device])
    del rows[-1500:-1498], rows[-1000:-700]
    Path("export.txt").write_text("".join(rows))
    recording = read_recording("export.txt", ReadOptions(columns=["3-4"]))
    np.testing.assert_allclose(recording.signals(), SIGNALS[2:, recording.clock.ticks], atol=1e-9)
    assert recording.n_samples == 1698 and recording.sample_rate == 250


def test_other_cells_keep_their_text():
    texts = np.resize(["None", "NA", "007", "TRUE", "", "1700000000123456789", "-5", "-"], 2000)
    rows = lines(*SIGNALS, texts, '"a;b"', [f"{t / 250:.3f}" for t in T], delimiter=";")
    Path("a.csv").write_text("".join(["a;b;c;d;label;note;time\n", *rows]).replace(".", ","))
    recording = read_recording("a.csv")
    recording.write_cleaned(Path(), "a", -SIGNALS)
    before, after = (Path(p).read_text().splitlines() for p in ("a.csv", "a.cleaned.csv"))
    assert [line.split(";", 4)[4] for line in after] == [line.split(";", 4)[4] for line in before]
    np.testing.assert_allclose(read_recording("a.cleaned.csv").signals(), -SIGNALS, atol=1e-9)
    recording.write_sources(Path(), "a", SIGNALS[:1])
    sources = np.loadtxt("a.sources.csv", delimiter=",", skiprows=1).T
    np.testing.assert_allclose(sources, [T / 250, SIGNALS[0]])
