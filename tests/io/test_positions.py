import re

import numpy as np
import pytest

from tt_jbss.io import read_positions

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
    "spaced": typed("{0}, {1}, {2}"),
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
    "wide brackets": typed(ROWS, above="x （mm）,y （mm）,z （mm）\n", scale=1000),
    "suffix unit": typed(ROWS, above="x_cm,y_cm,z_cm\n", scale=100),
    "title unit": typed(ROWS, above="Positions in millimetres\n\n", scale=1000),
    "row of units": typed(ROWS, above="x,y,z\ncm,cm,cm\n", scale=100),
    "column of units": typed(ROWS + ",mm", above="x,y,z,unit\n", scale=1000),
    "swapped, with units": typed("{1} {0} {2}", above="y mm x mm z mm\n", scale=1000),
    "title of three words": typed("{0} {1} {2}", above="Our small array\n"),
    "minus sign": typed(ROWS).replace("-", "−"),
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
    objects = typed('{{"y": {1}, "x": {0}, "z": {2}, "unit": "cm"}},', scale=100).rstrip(",\n")
    (tmp_path / "c.json").write_text(f"[{objects}]")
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
        ("x,y\nnone,0\n0.1,0\n0.2,0\n", None, "line 2"),
        ("0.1,0,0\n0.2,0\n0.3,0,0\n", None, "line 2"),
        ("x,y\n0.1,\n0.2,\n", None, "column y has nothing"),
        ("0,00\n0,04\n0,08\n", None, "points for decimals"),
        ("x,y\n0,1,0,2\n0,3,0,5\n", None, "2 cells in its header"),
        ("radius,angle\n0.05,0\n0.05,120\n0.05,240\n", None, "Cartesian"),
        ("0,0\n1,0\n2,5\n", "cm", "which columns"),
        ("x (mm),y (cm)\n0,0\n5,0\n", None, "in cm and in mm"),
        ("x (mm),y (mm)\n0,0\n5,0\n", "m", "in m and in mm"),
        ("x,y\n", None, "no table"),
        (
            '<mics>\n<mic x="0" y="0.1"/>\n<mic x="0" y="0.2"/>\n</mics>\n',
            None,
            "not a number|no table",
        ),
        ("<a>\n<x> 1 </x>\n<x> 2 </x>\n</a>\n", None, "not a number|no table"),
        ("age,height\n31,1.8\n45,1.6\n", None, "no table of positions"),
        ("x,y,x\n0.1,0,1\n0.2,0,1\n", None, "no table of positions"),
        (typed("{0} mm;{1} mm;{2} mm", scale=1000), None, "line 1.*'10 mm'"),
        (re.sub(r"-([\d.]+)", r"(\1)", typed(ROWS)), None, "line 2"),
        (str(np.array(SOLID)), None, "not a number"),
        (typed("({0}, {1}, {2}),"), None, "not a number"),
        (typed("{0} {1}  # microphone {n}"), None, "not a number"),
        ("x\0,\0y\0", None, "--encoding"),
        ("0.1 " * 300_000, None, "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_doubtful_positions_are_refused(tmp_path, text, unit, message):
    (path := tmp_path / "array.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_positions(path, unit)
