import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from tensorly.cp_tensor import CPTensor
from tensorly.tr_tensor import TRTensor
from tensorly.tt_matrix import TTMatrix
from tensorly.tt_tensor import TTTensor

from tt_jbss import datasets, viz
from tt_jbss.viz import Network

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")

LONG_LABELS = [
    "a rather long description of this part",
    "第一个数据集的混合矩阵",
    "частота, кГц",
    r"$\tilde{\mathbf{B}}^{(n+1)} P_n^T \mathrm{Diag}(\gamma_n)$",
    "θ",
]


def train(order, inner=(12,)):
    ranks = [1, *[3] * (order - 1), 1]
    return [np.ones((a, *inner, b)) for a, b in zip(ranks, ranks[1:], strict=False)]


def ones(*shape):
    return np.broadcast_to(1.0, shape)


FORMATS = {
    "dense": lambda order: ones(*[2] * order),
    "cp": lambda order: CPTensor((None, [np.ones((12, 3))] * order)),
    "tucker": lambda order: (ones(*[2] * order), [np.ones((120, 2))] * order),
    "tt": lambda order: TTTensor(train(order)),
    "tr": lambda order: TRTensor([np.ones((3, 12, 3))] * order),
    "tt-matrix": lambda order: TTMatrix(train(order, (4, 12))),
}


def part(ax, gid):
    (artist,) = ax.findobj(lambda artist: artist.get_gid() == gid)
    return artist


def centre(ax, name):
    return part(ax, f"node-{name}").get_path().get_extents().corners().mean(axis=0)


def words(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("order", [3, 4, 10, 30])
@pytest.mark.parametrize("kind", FORMATS)
def test_formats_are_tidy_and_show_every_index(kind, order, tidy):
    network = viz.as_network(FORMATS[kind](order))
    ax = viz.draw(network)
    tidy(ax)
    assert len(ax.lines) == len(network.ends)
    assert len(ax.texts) == len(network.ends) + len(network.nodes)
    assert min(text.get_fontsize() for text in ax.texts) > 10


@pytest.mark.parametrize("order", [3, 14])
@pytest.mark.parametrize("kind", FORMATS)
def test_long_and_non_latin_labels(kind, order, tidy):
    network = viz.as_network(FORMATS[kind](order))
    names = [*network.nodes, *network.ends]
    tidy(viz.draw(network, labels={x: LONG_LABELS[n % 5] for n, x in enumerate(names)}))


@pytest.mark.parametrize(
    "expression",
    [
        *("i", "ii", "ii->i", "ij->i", "i,j->ij", "i,i", "iijj", "ijk,ijk", "abcdefgh,abcdefgh"),
        *("bij,bjk->bik", "ab,bc,ca", "abc,cde,efa,bgh,dhi,fig", "ab,bc,de,ef", "abcdefghijk,kl"),
    ],
)
def test_einsums_are_tidy(expression, tidy):
    tidy(viz.draw(expression))


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_are_tidy(seed, tidy):
    rng = np.random.default_rng(seed)
    count = rng.integers(3, 14)
    indices = [[] for _ in range(count)]
    for n in range(2 * count):
        for node in rng.integers(count, size=rng.choice([1, 2, 2, 3])):
            indices[node].append(f"k{n}")
    network = Network()
    for n, own in enumerate(indices):
        network.add(f"T{n}", own)
    tidy(viz.draw(network))


def test_each_format_has_its_shape():
    ax = viz.draw(FORMATS["tt"](6))
    x, y = np.transpose([centre(ax, f"G{n}") for n in range(1, 7)])
    np.testing.assert_allclose([np.diff(x), np.diff(y)], [[1] * 5, [0] * 5], atol=1e-6)
    for kind, letter in ("cp", "A"), ("tucker", "U"), ("tr", "G"):
        ax = viz.draw(FORMATS[kind](6))
        points = np.array([centre(ax, f"{letter}{n}") for n in range(1, 7)])
        np.testing.assert_allclose(np.hypot(*points.T), 1, atol=1e-6)
        np.testing.assert_allclose(np.hypot(*np.diff(points, axis=0).T), 1, atol=1e-6)


def test_a_chain_widens_for_its_labels_and_keeps_its_legs_even(tidy):
    ax = viz.draw(train(4), labels={f"i{n}": "wavelength" for n in range(1, 5)})
    tidy(ax)
    assert np.ptp([part(ax, f"index-i{n}").get_ydata().min() for n in range(1, 5)]) < 1e-9


def test_a_group_is_shaded_under_its_title(tidy):
    network = Network.from_einsum("ij,jk,kl")
    network.groups["product"] = ["B", "C"]
    ax = viz.draw(network)
    tidy(ax)
    covered = ax.patches[0].get_path().contains_points([centre(ax, name) for name in "ABC"])
    assert covered.tolist() == [False, True, True] and "product" in words(ax)


def test_a_lattice_comes_out_square(tidy):
    network = Network()
    for i, j in np.ndindex(3, 4):
        across = [f"h{i}{k}" for k in (j, j + 1) if 0 < k < 4]
        down = [f"v{k}{j}" for k in (i, i + 1) if 0 < k < 3]
        network.add(f"T{i}{j}", [*across, *down, f"s{i}{j}"])
    ax = viz.draw(network)
    tidy(ax)
    grid = np.array([centre(ax, name) for name in network.nodes]).reshape(3, 4, 2)
    assert (np.diff(grid[..., 0], axis=1) > 0.8).all() and (
        np.diff(grid[..., 1], axis=0) < -0.8
    ).all()


@pytest.mark.parametrize("scale", [1e-3, 1, 500])
def test_positions_are_data_coordinates_at_any_scale(scale, tidy):
    positions = {"A": (0, 0), "B": (2 * scale, scale), "C": (scale, -scale)}
    ax = viz.draw("ir,jr,kr->ijk", positions=positions)
    tidy(ax)
    for name, position in positions.items():
        np.testing.assert_allclose(centre(ax, name), position, atol=1e-6 * scale)


def test_a_bond_goes_around_a_node_in_its_way(tidy):
    ax = viz.draw("ab,bc,ca", positions={"A": (0, 0), "B": (1, 0), "C": (2, 0)})
    tidy(ax)
    assert not part(ax, "node-B").get_path().contains_points(part(ax, "index-a").get_xydata()).any()


@pytest.mark.parametrize("size", [(2.5, 2), (6, 2), (12, 9)])
def test_a_diagram_fits_the_users_axes_and_follows_a_resize(size, tidy):
    figure, (left, right) = plt.subplots(1, 2, figsize=size, layout="constrained")
    assert viz.draw(FORMATS["cp"](6), ax=left) is left
    viz.draw(FORMATS["tt"](5), ax=right, style="dark")
    assert plt.get_fignums() == [figure.number]
    figure.set_dpi(200)
    for factor in (1, 0.7):
        figure.set_size_inches(np.multiply(size, factor))
        tidy(left)
        tidy(right)


def test_labels_sizes_colours_and_highlights():
    tt = TTTensor([np.ones((1, 4, 2)), np.ones((2, 5, 3)), np.ones((3, 6, 1))])
    assert sorted(words(viz.draw(tt))) == ["$G_{1}$", "$G_{2}$", "$G_{3}$", *"23456"]
    assert words(viz.draw(tt, sizes=False, labels={"G1": "", "G2": "", "G3": "", "i1": "t"})) == [
        "t"
    ]
    ax = viz.draw(tt, colors={"core": "#112233", "G3": "#ffeedd"}, highlight=["G2", "r1"])
    assert [to_hex(part(ax, f"node-G{n}").get_facecolor()) for n in (1, 3)] == [
        "#112233",
        "#ffeedd",
    ]
    assert [to_hex(text.get_color()) for text in ax.texts[:3:2]] == ["#ffffff", "#16161a"]
    assert part(ax, "node-G2").get_edgecolor() != part(ax, "node-G1").get_edgecolor()
    assert part(ax, "index-r1").get_linewidth() > part(ax, "index-r2").get_linewidth()


def test_an_index_named_like_a_role_keeps_the_ink():
    ax = viz.draw(Network().add("A", ["factor", "time"]))
    assert part(ax, "index-factor").get_color() == part(ax, "index-time").get_color()


def test_the_dark_style_has_light_ink_on_dark_paper():
    ax = viz.draw("ij,jk", style="dark")
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[..., :3]
    assert pixels[0, 0].max() < 40 and pixels.min(axis=2).max() > 230


def test_vector_files_keep_odd_labels_as_text(tmp_path):
    labels = {"A": r"$\nonsense$", "B": "<b> & 5%"}
    with plt.rc_context({"svg.fonttype": "none"}):
        figure = viz.draw("ij,jk", labels=labels).figure
        figure.savefig(tmp_path / "diagram.svg")
    figure.savefig(tmp_path / "diagram.pdf")
    assert set(labels.values()) <= set(
        ElementTree.parse(tmp_path / "diagram.svg").getroot().itertext()
    )
    assert (tmp_path / "diagram.pdf").read_bytes().startswith(b"%PDF")


def test_an_equation_reads_from_left_to_right(tidy):
    cp = FORMATS["cp"](4)
    ax = viz.draw_equation([cp.to_tensor(), "=", cp], ["≈", train(4)], captions=["CP", "TT"])
    tidy(ax)
    equals = ax.texts[words(ax).index("=")].get_position()
    assert centre(ax, "X")[0] < equals[0] < centre(ax, "weights")[0]
    assert centre(ax, "G1")[1] < centre(ax, "X")[1] == pytest.approx(equals[1])


def test_every_backend_draws_alike(backend):
    dense, cp = datasets.random_tensor((4, 5, 6), 2, random_state=0)
    assert words(viz.draw(dense))[1:] == ["4", "5", "6"]
    assert sorted(words(viz.draw(cp))[4:]) == ["2", "4", "5", "6"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"Z": "z"}}, "labels names 'Z'.*A, B, i, j, k"),
        ({"highlight": "G1"}, "highlight names 'G1'"),
        ({"colors": {"cores": "red"}}, "colors names 'cores'"),
        ({"positions": {"A": (0, 0), "B": (0, 0)}}, "'A' and 'B' are at the same position"),
        ({"positions": {"A": (0, np.nan)}}, "position of 'A'"),
        ({"style": "sepia"}, "light, dark"),
    ],
)
def test_bad_options_leave_no_figure_behind(options, message):
    with pytest.raises(ValueError, match=message):
        viz.draw("ij,jk", **options)
    assert not plt.get_fignums()


def test_too_large_a_network_is_refused():
    with pytest.raises(ValueError, match="401 nodes"):
        viz.draw(train(401))


def test_each_part_loads_only_what_it_needs():
    code = (
        "import sys; from tt_jbss import viz; viz.Network; assert 'matplotlib' not in sys.modules;"
        "viz.plot_signals; assert 'tt_jbss.viz.diagrams.placement' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
