import numpy as np
import pytest
import tensorly as tl
from tensorly import random
from tensorly.decomposition import CP

from tt_jbss.core.backend import owner, to_backend, to_host
from tt_jbss.viz import Network, as_network

SHAPE = (3, 4, 5, 2)
FORMATS = {
    "cp": lambda: random.random_cp(SHAPE, 3, normalise_factors=True, random_state=0),
    "tucker": lambda: random.random_tucker(SHAPE, (2, 3, 4, 2), random_state=0),
    "tt": lambda: random.random_tt(SHAPE, (1, 2, 3, 2, 1), random_state=0),
    "tr": lambda: random.random_tr(SHAPE, (2, 3, 4, 3, 2), random_state=0),
    "tt-matrix": lambda: random.random_tt_matrix((2, 3, 4, 5, 3, 2), (1, 2, 3, 1), random_state=0),
    "parafac2": lambda: random.random_parafac2([(5, 4), (7, 4), (6, 4)], 2, random_state=0),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_diagram_is_the_tensor_that_it_claims_to_be(kind, backend):
    factorized = FORMATS[kind]()
    contracted = as_network(factorized).contract()
    assert owner(contracted) == backend
    np.testing.assert_allclose(
        to_host(contracted), to_host(factorized.to_tensor()), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["cp", "tucker", "tt", "tr", "tt-matrix"])
def test_plain_tuples_and_lists_are_read_as_tensorly_reads_them(kind):
    factorized = FORMATS[kind]()
    np.testing.assert_allclose(as_network(list(factorized)).contract(), factorized.to_tensor())


def test_cp_without_weights_and_a_fitted_decomposition():
    factors = FORMATS["cp"]().factors
    dense = tl.cp_to_tensor((None, factors))
    np.testing.assert_allclose(as_network((None, factors)).contract(), dense)
    np.testing.assert_array_equal(as_network(dense).contract(), dense)
    assert as_network(CP(2, n_iter_max=2).fit(dense)).sizes["r"] == 2


@pytest.mark.parametrize(
    "expression",
    ["ij,jk", "ji", "ii", "ii->i", "ij->", "bij,bjk->kbi", "ir, jr, kr -> ijk", "...ij,jk->...ik"],
)
def test_einsums_agree_with_numpy(expression):
    rng = np.random.default_rng(0)
    sizes = dict(zip("ijkbr.", (2, 3, 4, 5, 6, 2), strict=True))
    terms = expression.replace(" ", "").split("->")[0].split(",")
    operands = [rng.standard_normal([sizes[index] for index in term]) for term in terms]
    np.testing.assert_allclose(
        Network.from_einsum(expression, *operands).contract(), np.einsum(expression, *operands)
    )


def test_real_and_complex_nodes_contract_together(backend):
    real, phase = to_backend(np.eye(2, dtype="f4")), to_backend(np.array([1j, 2], "c8"))
    result = Network().add("A", "ij", real).add("x", "j", phase).contract()
    np.testing.assert_allclose(to_host(result), [1j, 2])


def test_indices_are_sorted_into_legs_bonds_and_hyperedges():
    network = Network.from_einsum("bij,bjk,ks->ib", (2, 3, 4), (2, 4, 5), (5, 6))
    assert network.legs == ("i", "b")
    assert network.bonds == {"j": ("A", "B"), "k": ("B", "C")}
    assert network.hyperedges == {"b": ("A", "B"), "s": ("C",)}
    assert network.sizes == {"b": 2, "i": 3, "j": 4, "k": 5, "s": 6}


def test_more_indices_than_letters():
    turn = np.array([[0.0, -1.0], [1.0, 0.0]])
    network = Network()
    for n in range(62):
        network.add(f"M{n}", [f"k{n}", f"k{n + 1}"], turn)
    np.testing.assert_allclose(network.contract(), -np.eye(2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Network().add("A", "ij", (2, 3)).add("B", "j", (4,)), "'j' has size 4.*3"),
        (lambda: Network().add("A", "ij", np.ones(3)), "one index for each axis"),
        (lambda: Network().add("A", "i").add("A", "j"), "already has a node 'A'"),
        (lambda: Network().add("A", "i", role="hero"), "role is 'hero'"),
        (lambda: Network().add("A", "i").contract(), "hold no tensor"),
        (lambda: Network(output="z").add("A", "i").legs, "output is"),
        (lambda: Network.from_einsum("i+j"), "not an einsum"),
        (lambda: Network.from_einsum("ij,jk", (2, 2)), "takes 2 operands"),
        (lambda: Network.from_einsum("ij->k"), "k"),
        (lambda: as_network((None, [np.ones((10, 2))] * 30)).contract(), "would take"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_what_is_no_tensor_is_refused():
    with pytest.raises(TypeError, match="dict has no diagram"):
        as_network({})
