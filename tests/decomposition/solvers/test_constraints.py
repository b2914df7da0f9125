"""Non-negativity, the ridge, fixed modes and restarts, against their optimality conditions."""

import numpy as np
import pytest
import tensorly as tl
from tensorly.decomposition import non_negative_parafac_hals, parafac

from tt_jbss import TTCPD, tt_cpd, tt_svd
from tt_jbss.core.backend import to_backend, to_host
from tt_jbss.datasets import random_tensor

pytestmark = pytest.mark.filterwarnings("ignore::tt_jbss.DegeneracyWarning")
CONVERGED = {"tol": 1e-14, "n_iter_max": 5000, "random_state": 0}


def positive(shape, rank, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    factors = [rng.random((n, rank)) * (rng.random((n, rank)) > 0.3) for n in shape]
    with tl.backend_context("numpy"):
        return tl.cp_to_tensor((None, factors)) + noise * rng.standard_normal(shape)


def gradients(tensor, factors, weights=1.0):
    """Of half the weighted squared error, with respect to each factor."""
    residual = weights * (tl.cp_to_tensor((None, factors)) - tensor)
    return [
        tl.unfold(residual, n) @ tl.tenalg.khatri_rao(factors, skip_matrix=n)
        for n in range(tensor.ndim)
    ]


def balanced(cp):
    return [factor * cp.weights ** (1 / len(cp.factors)) for factor in cp.factors]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("modes", [True, [0], [1, -1]])
@pytest.mark.parametrize("order", "CF")
def test_non_negative_fits_meet_the_kkt_conditions(modes, weighted, order):
    tensor = np.asarray(positive((9, 10, 11), 3, noise=0.05), order=order)
    weights = np.random.default_rng(1).uniform(0.5, 2, tensor.shape) if weighted else None
    cp = tt_cpd(tensor, 3, non_negative=modes, mask=weights, **CONVERGED)
    factors, bound = balanced(cp), range(3) if modes is True else np.mod(modes, 3)
    for n, gradient in enumerate(gradients(tensor, factors, weights if weighted else 1.0)):
        if n in bound:
            assert factors[n].min() == 0
            gradient = np.where(factors[n] > 0, gradient, gradient.clip(max=0))
        assert abs(gradient).max() < 1e-5


@pytest.mark.parametrize("hidden", [0, 0.05, 0.5])
@pytest.mark.parametrize("shape", [(10, 11, 12), (30, 31, 32, 6)])
def test_clean_non_negative_tensors_are_recovered(backend, shape, hidden, error):
    tensor = positive(shape, 3)
    mask = to_backend(np.random.default_rng(1).random(shape) >= hidden) if hidden else None
    cp = TTCPD(3, non_negative=True, mask=mask, random_state=0).fit_transform(to_backend(tensor))
    assert error(cp, tensor) < 1e-8 and min(to_host(f).min() for f in cp.factors) >= 0


@pytest.mark.parametrize("init", ["tt", "svd", "random"])
def test_every_iterate_is_non_negative(init):
    lowest = []
    tensor, _ = random_tensor((6, 7, 8), 3, random_state=0)

    def watch(cp, error):
        lowest.append(min(x.min() for x in (cp.weights, *cp.factors)))

    tt_cpd(tensor, 3, non_negative=True, init=init, callback=watch, tol=0, n_iter_max=30)
    assert len(lowest) == 30 and min(lowest) >= 0


def test_a_non_negative_train_and_a_negative_tensor(error):
    tensor = positive((6, 7, 6, 5, 6), 3)
    assert error(tt_cpd(tt_svd(tensor, 3), 3, non_negative=True, random_state=0), tensor) < 1e-8
    with pytest.warns(UserWarning, match="The model is zero"):
        assert not tt_cpd(-1 - tensor, 2, non_negative=True, random_state=0).to_tensor().any()


@pytest.mark.parametrize("rank", [3, 4])
def test_amino_acids_fit_as_well_as_by_tensorlys_hals(data, rank, error):
    tensor = np.load(data / "tensors/amino.npy")
    theirs = error(non_negative_parafac_hals(tensor, rank, random_state=0), tensor)
    assert error(tt_cpd(tensor, rank, non_negative=True, random_state=0), tensor) <= 1.001 * theirs


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("shape", [(7, 8, 9), (14, 12, 13, 11)])
def test_the_ridge_is_tensorlys(shape, masked, scale):
    tensor = scale * random_tensor(shape, 3, snr=10, random_state=0)[0]
    mask = np.random.default_rng(0).random(shape) > 0.4 if masked else None
    ridge = 2 * scale ** (2 - 2 / len(shape))
    cp, errors = tt_cpd(tensor, 3, l2_reg=ridge, mask=mask, return_errors=True, **CONVERGED)
    factors, seen = balanced(cp), mask if masked else np.ones(shape, bool)
    for factor, gradient in zip(factors, gradients(tensor, factors, seen), strict=True):
        np.testing.assert_allclose(-gradient / ridge, factor, atol=1e-3 * abs(factor).max())
    misfit = np.linalg.norm((cp.to_tensor() - tensor)[seen]) / np.linalg.norm(tensor[seen])
    assert errors[-1] == pytest.approx(misfit)


def test_the_ridge_agrees_with_a_long_run_of_parafac():
    tensor, _ = random_tensor((7, 8, 9), 2, snr=10, random_state=1)
    theirs = parafac(tensor, 2, l2_reg=3.0, n_iter_max=500, tol=None)
    ours = tt_cpd(tensor, 2, l2_reg=3.0, **CONVERGED)
    np.testing.assert_allclose(ours.to_tensor(), theirs.to_tensor(), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("options", [{}, {"l2_reg": 0.5}, {"n_starts": 3}])
@pytest.mark.parametrize("free", [0, 2])
def test_one_free_mode_is_a_linear_regression(free, options, dtype):
    tensor = 50 * np.asfortranarray(random_tensor((6, 7, 8), 3, snr=5, dtype=dtype)[0])
    init = random_tensor((6, 7, 8), 3, dtype=dtype, random_state=1)[1]
    fixed = {0, 1, 2} - {free}
    cp = tt_cpd(tensor, 3, init=init, fixed_modes=fixed, **options)
    design = tl.tenalg.khatri_rao(init.factors, skip_matrix=free)
    normal = design.conj().T @ design + options.get("l2_reg", 0) * np.eye(3)
    expected = np.linalg.solve(normal, design.conj().T @ tl.unfold(tensor, free).T).T
    np.testing.assert_allclose(cp.factors[free] * cp.weights, expected, atol=1e-8)
    for n in fixed:
        np.testing.assert_array_equal(cp.factors[n], init.factors[n])


@pytest.mark.parametrize("non_negative", [False, True])
def test_new_samples_with_gaps_are_projected(non_negative, error):
    tensor = positive((12, 10, 11), 3)
    known = tt_cpd(tensor[:8], 3, non_negative=True, random_state=0)
    mask = np.random.default_rng(0).random((4, 10, 11)) > 0.5
    cp = tt_cpd(tensor[8:], 3, init=known, fixed_modes=[1, 2], mask=mask, non_negative=non_negative)
    assert error(cp, tensor[8:]) < 1e-7
    np.testing.assert_array_equal(cp.factors[1], known.factors[1])


@pytest.mark.parametrize("masked", [False, True])
def test_more_starts_escape_local_minima(masked, error):
    gains = []
    for seed in range(8):
        tensor, _ = random_tensor((3,) * 6, 4, snr=20, random_state=seed)
        mask = np.random.default_rng(seed).random(tensor.shape) > 0.05 * masked
        options = {"init": "random", "mask": mask if masked else None, "random_state": seed}
        one, many = (error(tt_cpd(tensor, 4, n_starts=n, **options), tensor, mask) for n in (1, 6))
        gains.append(many / one)
    assert max(gains) < 1.001 and min(gains) < 0.99


@pytest.mark.parametrize(
    ("options", "argument"),
    [
        ({"non_negative": [3]}, "non_negative"),
        ({"non_negative": "all"}, "non_negative"),
        ({"non_negative": 1}, "non_negative"),
        ({"l2_reg": -1}, "l2_reg"),
        ({"n_starts": 0}, "n_starts"),
        ({"fixed_modes": [0]}, "fixed_modes"),
        ({"fixed_modes": [0, 1, 2], "init": "random"}, "fixed_modes"),
        ({"non_negative": True, "refine": False}, "refine"),
    ],
)
def test_bad_constraints_name_their_argument(options, argument):
    with pytest.raises((TypeError, ValueError), match=argument) as caught:
        tt_cpd(positive((4, 5, 6), 2), 2, **options)
    assert caught.value.argument == argument


def test_complex_factors_cannot_be_non_negative():
    with pytest.raises(ValueError, match="real tensor"):
        tt_cpd(1j * positive((4, 5, 6), 2), 2, non_negative=True)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("fixed_modes", [None, [0], [1, 2]])
@pytest.mark.parametrize("non_negative", [False, True])
def test_a_start_in_other_units_gives_the_same_fit(non_negative, fixed_modes, masked, scale):
    known = positive((9, 10, 11), 2)
    start = tt_cpd(known, 2, non_negative=True, random_state=0)
    mask = np.random.default_rng(0).random(known.shape) > 0.3 if masked else None
    options = {"non_negative": non_negative, "fixed_modes": fixed_modes, "mask": mask}
    cp = tt_cpd(scale * known, 2, init=start, **options)
    np.testing.assert_allclose(cp.to_tensor() / scale, known, atol=1e-6)


@pytest.mark.parametrize("l2_reg", [0, 1e-9])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("mode", range(3))
def test_a_start_of_the_wrong_sign_loses_no_component(mode, masked, l2_reg):
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((n, 3)) for n in (12, 13, 14)]
    factors[mode] = abs(factors[mode])
    tensor = tl.cp_to_tensor((None, factors))
    factors[mode - 1] = factors[mode - 1] * [1, 1, -0.1]
    mask = rng.random(tensor.shape) > 0.3 if masked else None
    cp = tt_cpd(tensor, 3, init=(None, factors), non_negative=[mode], mask=mask, l2_reg=l2_reg)
    np.testing.assert_allclose(cp.to_tensor(), tensor, atol=1e-4)


def test_non_negative_fits_of_fluorescence_agree_between_seeds(data):
    tensor = np.load(data / "tensors" / "amino.npy")
    fits = [tt_cpd(tensor, 5, non_negative=True, random_state=seed) for seed in range(30, 50)]
    errors = [np.linalg.norm(cp.to_tensor() - tensor) for cp in fits]
    assert max(errors) < 1.03 * min(errors)


@pytest.mark.parametrize("mask", [None, np.arange(6) % 5 + np.arange(5)[:, None] > 1])
@pytest.mark.parametrize(
    ("options", "argument"), [({"l2_reg": 1e3}, "l2_reg"), ({"non_negative": True}, "tensor")]
)
def test_a_model_of_zeros_gets_a_warning(options, argument, mask):
    with pytest.warns(UserWarning, match="The model is zero") as caught:
        cp = tt_cpd(-positive((4, 5, 6), 2) - 0.1, 2, mask=mask, random_state=0, **options)
    assert caught[0].message.argument == argument and cp.weights.max() < 1e-9
