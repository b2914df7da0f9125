"""`parafac` and `non_negative_parafac` in TensorLy's place, by its own tests and by ours."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import tensorly as tl
from tensorly import decomposition as theirs

import tt_jbss
from tt_jbss import non_negative_parafac, parafac
from tt_jbss.core.backend import to_host
from tt_jbss.datasets import random_tensor

PLUGIN = """
import numpy, pytest, tt_jbss

@pytest.fixture(autouse=True)
def swap(request, monkeypatch):
    numpy.random.seed(0)
    for name in {"parafac", "non_negative_parafac", "parafac2"} & set(vars(request.module)):
        monkeypatch.setattr(request.module, name, getattr(tt_jbss, name))
    # This one checks that TensorLy's class calls TensorLy's function.
    checker = "assert_class_wrapper_correctly_passes_arguments"
    monkeypatch.setattr(request.module, checker, lambda *args, **options: None)
"""


@pytest.mark.parametrize(
    ("module", "selection", "count"),
    [
        ("test_cp", "(parafac or fixed_modes) and not randomised and not hals", 131),
        ("test_parafac2", "not fewer_rows_than_rank", 23),  # such a slice is refused here
    ],
)
def test_tensorlys_own_tests_pass(module, selection, count, tmp_path):
    (tmp_path / "swap.py").write_text(PLUGIN)
    arguments = [
        "-p",
        "swap",
        "--pyargs",
        f"tensorly.decomposition.tests.{module}",
        "-k",
        selection,
    ]
    code = f"import sys, pytest; sys.path[1:1] = {[tt_jbss.__path__[0] + '/..']}; "
    code += f"sys.exit(pytest.main({['-q', '-p', 'no:cacheprovider', *arguments]}))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert int(done.stdout.rpartition(" passed")[0].split()[-1]) > count


@pytest.mark.parametrize("ours", [parafac, non_negative_parafac, tt_jbss.parafac2])
def test_the_signatures_are_tensorlys(ours):
    def defaults(function):
        return [
            (p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()
        ]

    assert defaults(ours) == defaults(getattr(theirs, ours.__name__))


@pytest.mark.parametrize("solve", [parafac, non_negative_parafac])
def test_scaling(backend, solve, error):
    tensor = abs(random_tensor((5, 6, 7), 1, random_state=0)[0])
    plain, normalized = solve(tensor, 1), solve(tensor, 1, normalize_factors=True)
    assert to_host(plain.weights) == 1 and error(plain, tensor) < 1e-10
    assert to_host(normalized.weights) == pytest.approx(float(tl.norm(tensor)))
    assert [float(tl.norm(f)) for f in normalized.factors] == pytest.approx([1] * 3)


@pytest.mark.parametrize("shape", [(9, 7), (300, 200), (3, 40)])
def test_a_matrix_gets_its_truncated_svd(shape):
    matrix = np.random.default_rng(0).standard_normal(shape) * 0.7 ** np.arange(shape[1])
    tail = np.linalg.norm(np.linalg.svdvals(matrix)[4:])
    misfit = np.linalg.norm(parafac(matrix, 4, random_state=0).to_tensor() - matrix)
    assert misfit == pytest.approx(tail, rel=1e-6, abs=1e-9)


def test_matrices_with_gaps_a_ridge_and_constraints(error):
    rng = np.random.default_rng(1)
    matrix = rng.random((30, 3)) @ rng.random((3, 25))
    seen = rng.random(matrix.shape) > 0.3
    assert error(parafac(matrix * seen, 3, mask=1.0 * seen, random_state=0), matrix) < 1e-8
    cp = non_negative_parafac(matrix, 3, random_state=0)
    assert error(cp, matrix) < 1e-3 and min(factor.min() for factor in cp.factors) >= 0
    shrunk = np.linalg.svdvals(parafac(matrix, 3, l2_reg=0.5, random_state=0).to_tensor())
    np.testing.assert_allclose(shrunk[:3], np.linalg.svdvals(matrix)[:3] - 0.5, rtol=1e-3)


@pytest.mark.parametrize("rank", [0.2, 0.5, "same", np.int64(2)])
def test_fractional_ranks(rank):
    tensor, _ = random_tensor((5, 6, 7), 2, random_state=0)
    expected = tl.cp_tensor.validate_cp_rank(tensor.shape, 2 if rank == 2 else rank)
    assert parafac(tensor, rank).rank == expected


def test_the_sparse_component_holds_the_outliers():
    tensor, _ = random_tensor((10, 11, 12), 2, random_state=0)
    tensor[1, 2, 3] += 3
    tensor[4, 5, 6] -= 3
    (cp, sparse), errors = parafac(tensor, 2, sparsity=2, return_errors=True, random_state=0)
    assert np.argwhere(sparse).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert errors[-1] == pytest.approx(tl.norm(tensor - cp.to_tensor() - sparse) / tl.norm(tensor))


def test_a_start_keeps_its_order_and_all_modes_may_be_fixed():
    tensor, truth = random_tensor((5, 6, 7), 4, random_state=2)
    found = parafac(tensor, 4, init=truth, normalize_factors=True)
    np.testing.assert_allclose(found.weights, tl.cp_normalize(truth).weights)
    unchanged = parafac(2 * tensor, 4, init=truth, fixed_modes=[0, 1, 2])
    for factor, given in zip(unchanged.factors, truth.factors, strict=True):
        np.testing.assert_array_equal(factor, given)


@pytest.mark.parametrize(
    "options",
    [{"svd": "fast"}, {"cvg_criterion": "loss"}, {"fixed_modes": [0]}, {"sparsity": 1.5}],
)
def test_what_cannot_be_honoured_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        parafac(np.ones((3, 4, 5)), 1, **options)


def test_false_and_none_turn_options_off_as_in_tensorly():
    tensor = np.random.default_rng(0).random((4, 5, 6))
    _, errors = parafac(tensor, 1, n_iter_max=30, tol=False, l2_reg=None, return_errors=True)
    assert len(errors) == 30


@pytest.mark.filterwarnings("ignore::tt_jbss.DegeneracyWarning")
@pytest.mark.parametrize("solve", [parafac, non_negative_parafac])
def test_numpys_global_seed_makes_it_repeat(solve):
    tensor, found = np.random.default_rng(0).random((8, 8, 8)), []
    for seed in 1, 1, 2:
        np.random.seed(seed)  # noqa: NPY002
        found.append(solve(tensor, 4, init="random", n_iter_max=3).factors[0])
    assert np.array_equal(found[0], found[1]) and not np.allclose(found[0], found[2])


def test_a_rank_that_no_tensor_needs_is_taken_as_tensorly_takes_it(error):
    tensor = np.random.default_rng(0).random((2, 2, 9))
    cp = parafac(tensor, 50, random_state=0, normalize_factors=True)
    assert cp.rank == 50 and np.count_nonzero(cp.weights) <= 4 and error(cp, tensor) < 1e-9
