import re

import numpy as np
import pytest
import soundfile

from tt_jbss import datasets
from tt_jbss.io.positions import read_positions

STEP = 343 / 16_000
CORNER = STEP * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
SOLID = [[0.01, 0.02, 0], [-0.03, 0.04, 0.005], [0.05, -0.06, 0], [0, 0, 0.07]]
ROWS = "{0},{1},{2}"


def typed(row, *, above="", scale=1, order=range(4), decimal="."):
    """`SOLID` as text: `row` has the fields 0 to 2 for the coordinates, and n for a count."""
    cells = [[f"{scale * x:g}".replace(".", decimal) for x in own] for own in SOLID]
    return above + "\n".join(row.format(*cells[n], n=n + 1) for n in order) + "\n"


LAYOUTS = {
    "bare": typed(ROWS),
    "blanks": typed("  {0}   {1}\t {2} "),
    "tabs": typed("{0}\t{1}\t{2}\t", above="X\tY\tZ\t\n"),
    "spaced": typed("{0}, {1}, {2}  # microphone {n}"),
    "european": typed("{0};{1};{2}", above="\ufeffArray 2;;\n;;\nx;y;z\r\n", decimal=","),
    "decimal commas": typed("{0} {1} {2}", decimal=","),
    "quoted": typed('"{0}","{1}","{2}"', above='"x","y","z"\n', decimal=","),
    "savetxt": typed("{0} {1} {2}", above="# made on 3 May 2026\n# x y z\n"),
    "columns swapped": typed("{2},{0},{1}", above="pos_z,pos_x,pos_y\n"),
    "counted": typed("{n} {0} {1} {2}"),
    "named": typed("mic {n},{0},{1},{2}\n", above="A 65 mm array\n"),
    "sorted": typed("{n},{0},{1},{2},1.5", above="Channel,x,y,z,gain\n", order=[2, 0, 3, 1]),
    "pandas": typed("{n},{0},{1},{2}", above=",x,y,z\n"),
    "total": typed("m{n},{0},{1},{2}", above="name,x,y,z\n") + "Total,0.03,0,0.075\n",
    "header unit": typed(ROWS, above="x (mm),y (mm),z (mm)\n", scale=1000),
    "spaced unit": typed("{0} {1} {2}", above="x [cm] y [cm] z [cm]\n", scale=100),
    "suffix unit": typed(ROWS, above="x_cm,y_cm,z_cm\n", scale=100),
    "title unit": typed(ROWS, above="Positions in millimetres\n\n", scale=1000),
    "row of units": typed(ROWS, above="x,y,z\ncm,cm,cm\n", scale=100),
    "cell unit": typed("{0} mm;{1} mm;{2} mm", scale=1000),
    "minus sign": typed(ROWS).replace("-", "−"),
    "negatives in brackets": re.sub(r"-([\d.]+)", r"(\1)", typed(ROWS)),
    "python": str(SOLID),
    "printed": str(np.array(SOLID)),
    "tuples": typed("({0}, {1}, {2}),"),
    "transposed": "\n".join(" ".join(map(str, row)) for row in np.transpose(SOLID)),
    "labelled rows": "z,0,0.005,0,0.07\nx,0.01,-0.03,0.05,0\ny,0.02,0.04,-0.06,0\n",
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_positions_as_users_type_them(tmp_path, text):
    (path := tmp_path / "array.txt").write_text(text, encoding="utf-8")
    np.testing.assert_allclose(read_positions(path), SOLID)


def test_positions_in_json_and_numpy_files(tmp_path):
    np.save(tmp_path / "a.npy", np.transpose(SOLID))
    (tmp_path / "b.json").write_text(str(SOLID).replace(",", ",\n"))
    objects = typed('{{"y": {1}, "x": {0}, "z": {2}}},', scale=100).rstrip(",\n")
    (tmp_path / "c.json").write_text(f'{{"unit": "cm", "microphones": [{objects}]}}')
    for name in ("a.npy", "b.json", "c.json"):
        np.testing.assert_allclose(read_positions(tmp_path / name), SOLID)


@pytest.mark.parametrize(("above", "axis"), [("", 1), ("x\n", 0)])
def test_one_column_is_a_line(tmp_path, above, axis):
    (path := tmp_path / "line.csv").write_text(above + "0\n4\n8\n")
    np.testing.assert_allclose(
        read_positions(path, "cm"), np.outer([0, 0.04, 0.08], np.eye(2)[axis])
    )


@pytest.mark.parametrize(
    ("text", "unit", "message"),
    [
        ("x,y\nn/a,0\n0.1,0\n0.2,0\n", None, "line 2"),
        ("0.1,0,0\n0.2,0\n0.3,0,0\n", None, "line 2"),
        ("0,00\n0,04\n0,08\n", None, "points for decimals"),
        ("x,y\n0,1,0,2\n0,3,0,5\n", None, "do not stand above"),
        ("radius,angle\n0.05,0\n0.05,120\n0.05,240\n", None, "Cartesian"),
        ("0,0\n1,0\n2,5\n", "cm", "which columns"),
        ("x (mm),y (cm)\n0,0\n5,0\n", None, "in cm and in mm"),
        ("x (mm),y (mm)\n0,0\n5,0\n", "m", "in m and in mm"),
        ("x,y\n", None, "no positions"),
        ("x\0,\0y\0", None, "--encoding"),
        ("0.1 " * 300_000, None, "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_doubtful_positions_are_refused(tmp_path, text, unit, message):
    (path := tmp_path / "array.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_positions(path, unit)


@pytest.fixture
def audio(tmp_path):
    """a.wav and a.csv: a talker at 0°, then one at 90°, a sample apart on a small square."""
    first, second = datasets.speech_like(2, 32_001, random_state=0)
    parts = [first[:-1], first[1:]] * 2, [second[:-1]] * 2 + [second[1:]] * 2
    samples = np.hstack(parts).T / 30
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    np.savetxt(tmp_path / "a.csv", CORNER, delimiter=",")
    return samples


def azimuths(printed):
    """Between -90 and 270, so that 359.9 is near 0."""
    found = np.array(re.findall(r"^ +(-?[\d.]+)°", printed, re.MULTILINE), float)
    return sorted((found + 90) % 360 - 90)


def test_directions_are_printed_and_nothing_is_written(succeed, audio, tmp_path):
    printed = succeed("locate", "a.wav", "--microphones", "a.csv")
    assert azimuths(printed) == pytest.approx([0, 90], abs=1)
    assert "Elevation" in printed and len(list(tmp_path.iterdir())) == 2


def test_the_track_is_a_table_and_a_picture(succeed, fail, audio, tmp_path):
    command = "locate", "a.wav", "--microphones", "a.csv", "--out", "results"
    succeed(*command)
    table = np.genfromtxt(tmp_path / "results/a.track.csv", delimiter=",", names=True)
    later = table[table["source"] == 1]
    assert set(table["source"]) == {0, 1} and 2 < later["time_s"].min() < 3
    np.testing.assert_allclose(later["azimuth_deg"], 90, atol=2)
    assert (tmp_path / "results/a.track.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in fail(*command)
    succeed(*command, "--overwrite")


def test_columns_choose_the_positions_too(succeed, audio):
    printed = succeed("locate", "a.wav", "--microphones", "a.csv", "--columns", "0,2")
    assert "Elevation" not in printed and azimuths(printed)[0] == pytest.approx(0, abs=1)


def test_warnings_name_channels_and_options(run, audio):
    soundfile.write("a.wav", np.c_[audio[:, :1], audio * [1, 0, 1, 1]], 16_000, "FLOAT")
    outcome = run("locate", "a.wav", "--microphones", "a.csv", "--columns", "1-4", "--n-sources", 3)
    assert "channel 2 of a.wav is silent" in outcome.err and "Lower --n-sources" in outcome.err
    assert outcome.status == 0 and len(azimuths(outcome.out)) == 3


def test_noise_has_no_source_and_an_empty_track(succeed, audio, tmp_path):
    soundfile.write("a.wav", np.random.default_rng(0).normal(0, 0.1, audio.shape), 16_000)
    assert "No source" in succeed("locate", "a.wav", "--microphones", "a.csv", "--out", ".")
    assert len((tmp_path / "a.track.csv").read_text().splitlines()) == 1


def test_mistakes_are_named(fail, audio):
    np.savetxt("three.csv", CORNER[:3])
    np.savetxt("same.csv", 0.5 + 0 * CORNER)
    np.save("a.npy", audio)
    assert "has 3 positions" in fail("locate", "a.wav", "--microphones", "three.csv")
    assert "same.csv has one x and y" in fail("locate", "a.wav", "--microphones", "same.csv")
    assert "--sample-rate" in fail("locate", "a.npy", "--microphones", "a.csv")
    assert "--band" in fail("locate", "a.wav", "--microphones", "a.csv", "--band", 9000, 9500)
    assert "does not exist" in fail("locate", "a.wav", "--microphones", "none.csv")
