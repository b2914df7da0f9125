import numpy as np
import pytest
from tensorly.tt_tensor import TTTensor

from tt_jbss import datasets, viz
from tt_jbss.core.backend import owner, to_host
from tt_jbss.viz.diagrams.paper import networks

FIGURES = [
    viz.draw_formats,
    viz.draw_link,
    viz.draw_cores,
    viz.draw_ambiguities,
    viz.draw_neighbours,
]


def run(shape=(4, 5, 3, 6, 7), rank=3, **options):
    tensor, _ = datasets.random_tensor(shape, rank, random_state=1, **options)
    return tensor, viz.run_stages(tensor, rank, random_state=0)


def long_train(order):
    first, *inner, last = np.random.default_rng(0).standard_normal((order, 4, 2))
    cores = [np.einsum("ia,ab->aib", factor, np.eye(2)) for factor in inner]
    return TTTensor([first[None], *cores, last.T[..., None]])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_each_figure_contracts_to_what_it_claims(dtype):
    tensor, stages = run(dtype=dtype)
    for whole in networks.cp_train, networks.gauged_train, networks.factored_train:
        np.testing.assert_allclose(whole(stages).contract(), tensor, atol=1e-8)
    for n in (2, 3, 4):
        core = stages.train[n - 1]
        np.testing.assert_allclose(networks.factored_cores(stages, n).contract(), core, atol=1e-8)
        np.testing.assert_allclose(networks.ambiguous_core(stages, n).contract(), core, atol=1e-8)
    for n in (2, 3):
        pair = np.tensordot(stages.train[n - 1], stages.train[n], 1)
        np.testing.assert_allclose(networks.linked_cores(stages, n).contract(), pair, atol=1e-8)
        np.testing.assert_allclose(networks.aligned_cores(stages, n).contract(), pair, atol=1e-8)


def test_the_shaded_groups_of_figure_2_are_the_cores():
    _, stages = run()
    values = {name: node.tensor for name, node in networks.gauged_train(stages).nodes.items()}
    np.testing.assert_allclose(values["A1"] @ values["Q1"], stages.train[0][0], atol=1e-8)
    third = np.einsum("ar,ri,rb->aib", values["Q2inv"], values["A3"], values["Q3"])
    np.testing.assert_allclose(third, stages.train[2], atol=1e-8)


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize("order", [4, 15])
def test_figures_are_tidy(figure, order, tidy):
    tidy(figure(viz.run_stages(long_train(order), 2, random_state=0)))


def test_links_are_permutations_and_then_identities(backend, legible):
    tensor, stages = run()
    assert owner(stages.cp.factors[0]) == backend
    np.testing.assert_allclose(to_host(stages.cp.to_tensor()), to_host(tensor), atol=1e-2)
    figure = viz.plot_links(stages)
    maps = np.array([ax.images[0].get_array() for ax in figure.axes[:4]])
    np.testing.assert_allclose([maps.sum(axis=1), maps.sum(axis=2)], 1, atol=1e-2)
    np.testing.assert_allclose(maps[2:], [np.eye(3)] * 2, atol=1e-2)
    legible(figure)


@pytest.mark.parametrize(("order", "n_maps"), [(3, 0), (5, 4), (12, 18)])
def test_the_pipeline_shows_every_stage(order, n_maps, legible):
    figure = viz.draw_pipeline(long_train(order), 2, random_state=0)
    assert sum(len(ax.images) for ax in figure.axes) == n_maps
    shown = {text.get_text() for text, _ in legible(figure)}
    assert {f"$G_{{{order}}}$", f"$B^{{({order - 1})}}$", f"$A^{{({order})}}$"} <= shown


def test_what_the_stages_cannot_show_is_explained():
    with pytest.raises(ValueError, match="end modes.*tt_cpd"):
        run((2, 5, 5, 5))
    with pytest.raises(ValueError, match="order 4 or more"):
        viz.draw_neighbours(run((4, 5, 6))[1])
    with pytest.raises(ValueError, match="from 2 to 4"):
        viz.draw_ambiguities(run()[1], core=5)
    with pytest.raises(TypeError, match="run_stages"):
        viz.draw_link(run()[0])
