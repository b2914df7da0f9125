"""The search where it is hard: high ranks, narrow modes, spare components and large noise."""

import warnings

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import DegeneracyWarning, cp_als, tt_cpd, tt_svd
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition.operands import kernels
from tt_jbss.decomposition.starts import search


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(("shape", "rank"), [((4, 4, 60), 9), ((5, 90, 6), 15), ((80, 7, 7), 24)])
def test_one_long_mode_is_enough_for_an_exact_start(shape, rank, dtype):
    tensor, _ = random_tensor(shape, rank, dtype=dtype, random_state=0)
    errors = tt_cpd(tensor, rank, n_starts=1, return_errors=True, random_state=0)[1]
    assert errors[0] < 1e-7 and errors[-1] < 1e-11


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("shape", "rank"), [((50, 50, 50), 30), ((40, 40, 40), 60)])
def test_high_ranks_leave_their_swamps_without_restarts(shape, rank, seed, error):
    tensor, truth = random_tensor(shape, rank, snr=20, random_state=seed)
    assert error(tt_cpd(tensor, rank, random_state=seed), tensor) < error(truth, tensor)


@pytest.mark.parametrize("options", [{}, {"non_negative": True}, {"mask": True}])
@pytest.mark.parametrize(
    ("shape", "needed", "rank"), [((6, 7, 8), 3, 10), ((8, 8, 8), 6, 9), ((9,) * 4, 2, 5)]
)
def test_spare_components_get_no_weight(shape, needed, rank, options):
    rng = np.random.default_rng(0)
    tensor = tl.cp_to_tensor((None, [rng.random((n, needed)) ** 3 for n in shape]))
    options = {"mask": rng.random(shape) > 0.03} if "mask" in options else options
    weights = tt_cpd(tensor, rank, random_state=0, **options).weights
    assert np.count_nonzero(weights > 1e-6 * weights[0]) == needed


def test_bonds_narrow_to_the_rank():
    assert tt_svd(random_tensor((5, 6, 4, 7, 5), 2, random_state=0)[0], 4).rank == (
        1,
        2,
        2,
        2,
        2,
        1,
    )


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_diverging_components_are_named(noise):
    rng = np.random.default_rng(0)
    a, b, c = np.linalg.qr(rng.standard_normal((3, 9, 3))).Q
    terms = [a[:, [0, 0, 1, 2]], b[:, [0, 1, 0, 2]], c[:, [1, 0, 0, 2]]]
    tensor = tl.cp_to_tensor((None, terms)) + noise * rng.standard_normal((9, 9, 9))
    with pytest.warns(DegeneracyWarning, match="Components 0, 1 diverge") as caught:
        tt_cpd(tensor, 3, random_state=0)
    assert caught[0].filename == __file__


def test_sound_fits_are_silent():
    with warnings.catch_warnings(action="error"):
        for seed in range(30):
            tt_cpd(random_tensor((4, 5, 6, 5), 4, snr=20, random_state=seed)[0], 4, random_state=0)


@pytest.fixture
def passes(monkeypatch):
    """A list that gets the number of entries in each product."""
    sizes, product = [], kernels.product
    monkeypatch.setattr(
        kernels, "product", lambda x, *a, **k: sizes.append(np.prod(x.shape)) or product(x, *a, **k)
    )
    return sizes


@pytest.mark.parametrize(("snr", "dtype"), [(20, "float64"), (60, "float64"), (20, "complex64")])
def test_a_large_noisy_tensor_takes_one_sweep(backend, snr, dtype, passes):
    tensor, truth = random_tensor((200, 210, 220), 3, snr=snr, dtype=dtype, random_state=0)
    errors = tt_cpd(tensor, 3, return_errors=True, random_state=0)[1]
    assert 2 <= sum(passes) / (200 * 210 * 220) < 2.3
    best = cp_als(tensor, 3, init=truth, return_errors=True)[1][-1]
    assert errors[-1] == pytest.approx(best, rel=1e-4 if dtype == "complex64" else 1e-5)


@pytest.mark.parametrize(("seed", "sweeps"), [(0, 2), (1, 1), (2, 1)])
def test_many_short_modes_take_a_second_sweep_only_if_it_gains(seed, sweeps, passes):
    tensor, truth = random_tensor((8,) * 7 + (5,), 5, snr=20, random_state=seed)
    errors = tt_cpd(tensor, 5, return_errors=True, random_state=0)[1]
    assert sum(passes) / tensor.size < 2 * sweeps + 0.3
    best = cp_als(tensor, 5, init=truth, return_errors=True)[1][-1]
    assert errors[-1] == pytest.approx(best, rel=2e-6)


def test_rounding_to_single_precision_needs_no_restarts(monkeypatch):
    monkeypatch.setattr(search, "best_restart", lambda *_: pytest.fail("restarted"))
    tensor = random_tensor((30, 32, 28, 31), 8, random_state=0)[0].astype(np.float32)
    misfit = tt_cpd(tensor, 8, random_state=0).to_tensor() - tensor
    assert np.linalg.norm(misfit) < 1e-5 * np.linalg.norm(tensor)


def test_a_component_between_the_strides_is_found():
    tensor, _ = random_tensor((200, 210, 220), 3, snr=20, random_state=0)
    tensor[1:3, 1:3, 1:3] += np.linalg.norm(tensor)
    assert tt_cpd(tensor, 3, random_state=0).factors[0][1:3, 0] == pytest.approx(0.707, abs=0.01)
    tensor[1, 2, 3] = np.nan
    with pytest.raises(ValueError, match=r"index \(1, 2, 3\)"):
        tt_cpd(tensor, 3)
