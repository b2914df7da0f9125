import csv
from pathlib import Path

import numpy as np
import pandas
import pytest

from tt_jbss.io import ReadOptions, read_recording

SIGNALS = np.random.default_rng(0).normal(0, 30, (3, 40)).round(4)
HEADER = ["time", "Fz", "Cz", "Right AUX", "marker"]
ROWS = [
    [f"{t / 250:.3f}", *(f"{v:.4f}" for v in SIGNALS[:, t]), str(int(t == 7))] for t in range(40)
]


def table(rows=ROWS, header=HEADER, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in ([header] if header else []) + list(rows))


def read(text, saved_as="utf-8", **options):
    Path("table.csv").write_bytes(text.encode(saved_as))
    return read_recording(Path("table.csv"), ReadOptions(**options))


def with_cell(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return rows


SAME_TABLE = {
    "plain": table(),
    "Windows": "\ufeff" + table(end="\r\n"),
    "old Mac": table(end="\r"),
    "tabs": table(delimiter="\t"),
    "decimal commas": table(delimiter=";").replace(".", ","),
    "spaces after commas": table(delimiter=", "),
    "trailing delimiters": table(end=",\n"),
    "quoted": table([[f'"{cell}"' for cell in row] for row in ROWS]),
    "title": 'Session 3 of "rest,,,,\n\n' + table(),
    "comments": "% OpenBCI, raw\n# 250 Hz\n" + table(),
    "settings": "rate,250\ngain,24\n" + table(),
    "units": table([["s", "µV", "µV", "µV", "-"], *ROWS]),
    "empty rows": table([*ROWS[:9], [""], [""] * 5, *ROWS[9:], [""]]),
    "remark below the header": table([["at rest", "eyes closed", "Anna", "Monday"], *ROWS]),
    "comments in the table": table([*ROWS[:9], ["# a,b,c,d,e", '"f'], *ROWS[9:], ['# g"']]),
    "no header": table(header=None),
    "blanks and decimal commas": table(header=None, delimiter=" ").replace(".", ","),
    "minus signs": table().replace("-", "−"),
    "title alone": "Resting state, eyes closed, Anna\n" + table(header=None),
    "padded title": "Day one,Status quo,Time series,,\n" + table(header=None),
    "comment of five words": "# The time series of Anna\n" + table(header=None),
    "long title above blanks": "The time series of Anna at rest\n" + table(ROWS, None, " "),
    "long title with a number": "Session 3 of the rest of Anna\n" + table(ROWS, None, " "),
    "no header, marked": "\ufeff" + table(header=None),
    "aligned": table([["  " + row[0], *row[1:]] for row in ROWS], header=None, delimiter="   "),
    "pandas index": table([[str(t), *row] for t, row in enumerate(ROWS)], ["", *HEADER]),
    "pandas header": table(header=list("01234")),
    "wavelengths": table(header=["time", "730.5", "808", "850", "marker"]),
    "odd names": table(header=["x", "T7", "T7", "Sample 1", "y"]),
    "sparse markers": table([[*row[:4], row[4].strip("0")] for row in ROWS], [*HEADER[:4], "k"]),
    "notes": table([[*row, "rest"] for row in ROWS], [*HEADER, "note"]),
    "milliseconds": table(
        [[str(4 * t), *r[1:]] for t, r in enumerate(ROWS)], ["t_ms", *HEADER[1:]]
    ),
    "dates": table([[f"2024-05-01 10:00:0{row[0]}", *row[1:]] for row in ROWS], header=None),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_signals(form):
    recording = read(SAME_TABLE[form])
    np.testing.assert_allclose(recording.dataset(), SIGNALS, rtol=1e-14)
    assert recording.sample_rate == 250


def test_the_columns_are_reported():
    facts = read(table()).facts()
    assert facts["Used"] == "Fz, Cz, Right AUX (3 of 5)"
    assert facts["Left out"] == "time (time); marker (marker)"


def test_a_comment_does_not_displace_the_header():
    comment = ["# at rest", "eyes closed", "Anna", "Monday", "noon"]
    assert read(table([comment, *ROWS])).channels.names == HEADER[1:4]


def test_columns_are_chosen_by_name_number_or_range():
    for columns, rows in [(["Right AUX", "1"], [2, 0]), (["2-3"], [1, 2])]:
        np.testing.assert_allclose(read(table(), columns=columns).dataset(), SIGNALS[rows])
    with pytest.raises(ValueError, match="no column 'Oz'.*Fz, Cz"):
        read(table(), columns=["Oz"])


def test_a_row_per_channel_is_recognized():
    recording = read(table([[str(value) for value in row] for row in SIGNALS], header=None))
    np.testing.assert_allclose(recording.dataset(), SIGNALS)
    recording.write_cleaned(Path(), "a", -SIGNALS)
    np.testing.assert_allclose(np.loadtxt("a.cleaned.csv", delimiter=","), -SIGNALS)


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig"])
def test_the_cleaned_copy_keeps_a_commented_header_and_a_comment(delimiter, saved_as):
    text = "# " + table(ROWS, ["time", "a", "b", "c", "marker"], delimiter) + "# the end\n"
    read(text, saved_as).write_cleaned(Path(), "a", -SIGNALS)
    header, *_, comment = Path("a.cleaned.csv").read_text(saved_as).splitlines()
    assert header == "# time,a,b,c,marker" and comment == "# the end"
    assert read_recording("a.cleaned.csv").channels.names == ["a", "b", "c"]


def test_ambiguous_commas_need_the_option():
    text = "a;b\n" + "".join(
        f"{n % 7 + 1},{n * 37 % 900 + 100};{n % 5 + 1},250\n" for n in range(40)
    )
    with pytest.raises(ValueError, match="line 2: column a has '1,100'.*--decimal"):
        read(text)
    assert read(text, decimal=",").dataset()[:, 0].tolist() == [1.1, 1.25]


def test_commas_that_mark_both_cells_and_decimals_are_refused():
    text = "".join(f"{n}, -19941,{n % 90}, 7{n % 7},37, 16:00:53.{n:03}\n" for n in range(200))
    with pytest.raises(ValueError, match="both cells and decimals"):
        read(text)
    assert read(text.replace(", ", ";")).dataset()[:, 1].tolist() == [-19941.1, 71.37]
    assert read(text, delimiter=",").channels.n_columns == 6


def test_points_that_may_mark_thousands_need_the_option():
    text = "a;b\n" + "2.608;251\n-823;-1.464\n14;3.125\n"
    with pytest.raises(ValueError, match="2.608.*--decimal"):
        read(text)
    assert read(text, decimal=".").dataset()[0].tolist() == [2.608, -823, 14]


def test_other_encodings_need_the_option():
    text = table(header=["time", "Fz µV", "Cz", "Pz", "marker"])
    for encoding in ["cp1252", "utf-16", "utf-16-le"]:
        with pytest.raises(ValueError, match="--encoding"):
            read(text, encoding)
        assert read(text, encoding, encoding=encoding).channels.names[0] == "Fz µV"


def test_lines_that_look_like_the_table_are_skipped_on_request():
    text = "gain,24,24,24,1.5\n" + table()
    with pytest.raises(ValueError, match="line 1"):
        read(text)
    np.testing.assert_allclose(read(text, skip_rows=1).dataset(), SIGNALS)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("730,760,808", SIGNALS),
        ("730.5,760.5,808.5", SIGNALS),
        ("730,760,808", np.rint(SIGNALS)),
        ("8,13,30", SIGNALS),
        ("760,850,760", SIGNALS),
        ("1,2,3", np.rint(SIGNALS)),
    ],
)
def test_a_header_of_numbers_needs_the_option_and_is_then_kept(header, values):
    text = table([map(str, row) for row in values.T], header.split(","))
    with pytest.raises(ValueError, match="line 1: .*--header 1 .*--header 0"):
        read(text)
    assert read(text, header=0).n_samples == 41
    recording = read(text, header=1)
    np.testing.assert_allclose(recording.signals(), values)
    recording.write_cleaned(Path(), "a", -values)
    assert Path("a.cleaned.csv").read_text().splitlines()[0] == header


@pytest.mark.parametrize("first", ["000", "010"])
def test_a_first_sample_of_zeros_is_no_header(first):
    assert read(table([row[1:4] for row in ROWS], list(first))).n_samples == 41


def test_a_first_sample_that_stands_out_is_no_header_if_the_clock_counts_it():
    rows = [row[:4] for row in ROWS[1:]]
    assert read(table(rows, ["0.000", "730", "808", "850"])).n_samples == 40
    with pytest.raises(ValueError, match="may be a header"):
        read(table(rows, ["700", "730", "808", "850"]))


@pytest.mark.parametrize("title", ["Time of rest", "# Resting status Anna", "Anna event two"])
def test_a_title_that_fits_the_columns_drops_no_signal(title):
    text = title + "\n" + table([row[1:4] for row in ROWS], None, " ")
    with pytest.raises(ValueError, match="may be a title.*--header 0"):
        read(text)
    np.testing.assert_allclose(read(text, header=0).signals(), SIGNALS)


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_quoted_text_comes_back_whole(delimiter):
    notes = ['first, "go"', ' "a"  "b" ', "tab\there", "two\nlines", '"', "plain"]
    quoted = ['"' + note.replace('"', '""') + '"' for note in notes] + ['5"', '"go"now']
    rows = [[*row[:4], note] for row, note in zip(ROWS, quoted * 5, strict=True)]
    recording = read(table(rows, ["time", "a", "b", "c", "label"], delimiter))
    recording.write_cleaned(Path(), "a", -SIGNALS)
    with Path("a.cleaned.csv").open(newline="") as file:
        _, *cleaned = csv.reader(file)
    assert [row[4] for row in cleaned] == [*notes, '5"', '"go"now'] * 5
    np.testing.assert_allclose(np.array([row[1:4] for row in cleaned], float).T, -SIGNALS)


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_ditto_marks_in_neighbouring_rows_are_refused(delimiter, place):
    rows = with_cell(5, place, '"')
    rows[6][place] = '"'
    with pytest.raises(ValueError, match="quotation mark is left open in line 7"):
        read(table(rows, list("abcde"), delimiter))


@pytest.mark.parametrize(("step", "pace"), [(0.004, "gives 250 Hz"), (4, "steps by 4")])
def test_a_clock_that_contradicts_the_stated_rate_is_reported(step, pace, recwarn):
    rows = table([[f"{step * t:g}", *row[1:]] for t, row in enumerate(ROWS)])
    assert read("# Sample rate: 250 Hz\n" + rows).sample_rate == 250 and not recwarn
    with pytest.warns(UserWarning, match=f"stated 500 Hz, but its clock time {pace}"):
        read("# Sample rate: 500 Hz\n" + rows)


COUNTS = table(np.rint(SIGNALS.T).astype(int).astype(str), header=None)
BROKEN = {
    "line 7: column Cz has nothing": table(with_cell(5, 2, "")),
    "line 7: column Cz has 'inf'": table(with_cell(5, 2, "inf")),
    "line 7: column Cz has '1.2.3'": table(with_cell(5, 2, "1.2.3")),
    "line 2: column time has '#DIV/0!'": table(with_cell(0, 0, "#DIV/0!")),
    "line 1: column 1 has 'oops'": table(with_cell(0, 1, "oops"), header=None),
    "line 2: column Fz has '.* µV'": table([[r[0], r[1] + " µV", *r[2:]] for r in ROWS]),
    "line 42: column time has 'Total'": table([*ROWS, ["Total", "1.5", "2.5", "3.5", "1"]]),
    "line 42: column time has nothing": table([*ROWS, ["", "1.5", "2.5", "3.5", "1"]]),
    "line 2: column a has 'oops'": "a,b,c\noops,914,1206\n" + COUNTS,
    "line 2: column a has nothing": "a,b,c\nn/a,n/a,1206\n" + COUNTS,
    "line 42: column a has nothing": "a,b,c\n" + COUNTS + "NaN,NaN,NaN\n" + COUNTS,
    "line 1: column 0 has nothing": "NA,NA,NA\n" + COUNTS,
    "line 2: column d has nothing": "d,e,f\n#N/A,#N/A,#N/A\n" + COUNTS,
    "40 unnamed columns and only 3 rows": table([["Fz", *map(str, x)] for x in SIGNALS], None),
    "line 41: column Cz has nothing": table([*ROWS[:-1], ROWS[-1][:2]]),
    "line 42: column Fz has 'Fz'": table() + table(),
    "line 7 has 6 cells, not 5": table(with_cell(5, 2, "1,5")),
    "5 cells in its header and 9": table().replace(".", ","),
    "both cells and decimals with commas": table(header=None).replace(".", ","),
    "quotation mark is left open in line 7": table(with_cell(5, 4, '"')),
    "quotation mark is left open in line 4": table(
        [*with_cell(2, 4, '"')[:9], *with_cell(9, 4, '"')]
    ),
    "line 2: column a has 'none'": "a,b\nnone,0.5\n" + table([r[1:3] for r in ROWS], None),
    "no table of numbers": table([]),
    "has no signal": "name,place\n" + "Ada,London\n" * 9,
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_table_is_refused_with_its_line(message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(BROKEN[message])


def test_results_keep_the_time_and_hold_no_formula():
    header = ["time", "=1+1", "@Cz", "-Pz", "marker", "note"]
    recording = read(table([[*row, "=cmd()"] for row in ROWS], header))
    recording.write_cleaned(Path(), "a", -SIGNALS)
    recording.write_sources(Path(), "a", SIGNALS[:2])
    names, *rows = csv.reader(Path("a.cleaned.csv").read_text().splitlines())
    assert names == ["time", "'=1+1", "'@Cz", "'-Pz", "marker", "note"]
    assert rows[7] == ["0.028", *map(str, -SIGNALS[:, 7]), "1", "'=cmd()"]
    sources = np.loadtxt("a.sources.csv", delimiter=",", skiprows=1).T
    np.testing.assert_allclose(sources, [np.arange(40) / 250, *SIGNALS[:2]])


def test_the_ecg(data):
    recording = read_recording(data / "ecg/foetal_ecg.dat")
    np.testing.assert_allclose(recording.dataset(), np.loadtxt(recording.path).T[1:], rtol=1e-14)
    assert recording.sample_rate == 250


@pytest.mark.parametrize("subject", [1, 11])
def test_the_headband_recordings(data, subject):
    recording = read_recording(data / f"eeg/muse_subject{subject}.csv")
    expected = np.loadtxt(recording.path, delimiter=",", skiprows=1).T[1:6]
    np.testing.assert_allclose(recording.dataset(), expected, rtol=1e-14)
    assert recording.channels.left_out == {"timestamps": "time", "Marker0": "marker"}
    assert recording.sample_rate == 256 and recording.clock.ticks is None


def test_the_numbered_header_of_pandas_above_whole_numbers():
    counts = np.rint(SIGNALS).astype(int) + 512
    recording = read(pandas.DataFrame(counts.T).to_csv(index=False))
    np.testing.assert_array_equal(recording.signals(), counts)


@pytest.mark.filterwarnings("error")
def test_a_column_of_infinities_gives_one_error():
    with pytest.raises(ValueError, match="line 2: column Fz has '-inf'"):
        read(table([[row[0], "-inf", *row[2:]] for row in ROWS]), columns=["Fz", "Cz"])
