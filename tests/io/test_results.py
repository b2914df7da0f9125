from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tt_jbss import io


def test_a_figure_keeps_its_proportions_and_its_ink():
    Path("a.png").write_bytes(io.as_png(plt.figure(figsize=(2, 1), facecolor="red")))
    pixels = plt.imread("a.png")
    assert pixels.shape[1] == 2 * pixels.shape[0] and (pixels == [1, 0, 0, 1]).all()


def test_a_report_is_utf_8_even_if_a_files_name_is_not():
    io.write_report(Path("a.html"), "脑电 " + b"caf\xe9.wav".decode(errors="surrogateescape"))
    assert Path("a.html").read_bytes().decode() == "脑电 caf?.wav"


def test_a_table_of_directions_leaves_out_what_a_line_cannot_tell():
    fields = {"times": np.array([0.5]), "ids": np.array([3]), "elevation": None}
    io.write_paths(Path("a.csv"), fields)
    assert Path("a.csv").read_text().split() == ["time_s,source", "0.500,3"]
