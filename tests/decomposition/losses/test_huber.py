"""Huber's loss, and the warning of least squares that leads to it."""

import warnings

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from tt_jbss import tt_cpd
from tt_jbss.core.backend import owner, to_backend
from tt_jbss.datasets import random_tensor


def spiked(tensor, count, height, seed=0):
    tensor = tensor.copy()
    places = np.random.default_rng(seed).choice(tensor.size, count, replace=False)
    tensor.flat[places] = height * abs(tensor).max()
    return tensor


@pytest.mark.parametrize(("count", "height"), [(0, 0), (30, 20), (30, 1e34), (6000, 2)])
def test_amino_acids_keep_their_factors(count, height, data, match):
    clean = np.load(data / "tensors" / "amino.npy")
    found = tt_cpd(spiked(clean, count, height), 3, loss="huber", random_state=0)
    assert match(found.factors, tt_cpd(clean, 3, random_state=0).factors) > 0.999


@pytest.mark.parametrize("seed", range(4))
def test_an_exact_tensor_comes_back_from_under_its_spikes(seed, error):
    tensor, _ = random_tensor((12, 14, 10), 3, random_state=seed)
    tensor = tensor * (1, np.exp(1j * np.arange(10)))[seed % 2]
    mask = np.random.default_rng(seed).random(tensor.shape) > 0.2 * (seed // 2)
    given = np.where(mask, spiked(tensor, 40, 10, seed), np.nan)
    assert error(tt_cpd(given, 3, loss="huber", mask=mask, random_state=seed), tensor) < 1e-7


def test_one_free_number_is_hubers_estimate_of_location():
    values = np.random.default_rng(0).standard_t(2, (1, 40, 50)) + 5
    init = (None, [np.ones((size, 1)) for size in values.shape])
    cp = tt_cpd(values, 1, loss="huber", init=init, fixed_modes=[1, 2])
    found = cp.to_tensor()[0, 0, 0]
    threshold = 1.345 * np.median(abs(values - found)) / 0.6745

    def loss(location):
        sizes = abs(values - location)
        return np.where(sizes < threshold, sizes**2, 2 * threshold * sizes - threshold**2).sum()

    assert found == pytest.approx(minimize_scalar(loss).x, abs=2e-3)


def test_constraints_and_backends(backend, match):
    rng = np.random.default_rng(0)
    factors = [rng.random((size, 2)) ** 3 for size in (12, 14, 10)]
    tensor = np.einsum("ir,jr,kr->ijk", *factors) + 1e-3 * rng.standard_normal((12, 14, 10))
    given = to_backend(spiked(tensor, 20, -10).astype("f"))
    cp = tt_cpd(given, 2, loss="huber", non_negative=True, l2_reg=1e-5, random_state=0)
    assert owner(cp.weights) == backend and match(cp.factors, factors) > 0.999
    assert min(float(factor.min()) for factor in cp.factors) >= 0


def test_zeros_and_entries_that_drown_the_others():
    assert not tt_cpd(np.zeros((3, 4, 5)), 1, loss="huber").weights.any()
    with pytest.raises(ValueError, match="mask"):
        tt_cpd(spiked(np.ones((5, 6, 7)), 2, 1e300), 1, loss="huber")


def test_least_squares_names_a_spike_and_is_quiet_without():
    tensor, _ = random_tensor((20, 25, 30), 2, snr=10, random_state=0)
    with warnings.catch_warnings(action="error"):
        tt_cpd(tensor, 2, random_state=0)
    tensor[4, 5, 6] = 2 * np.linalg.norm(tensor)
    with pytest.warns(UserWarning, match=r"\(4, 5, 6\), carry component 0.*loss='huber'"):
        tt_cpd(tensor, 2, random_state=0)


@pytest.mark.parametrize("seed", range(6))
def test_spikes_are_named_even_if_no_component_follows_them(seed, data):
    with pytest.warns(UserWarning, match="huber"):
        tt_cpd(spiked(np.load(data / "tensors" / "amino.npy"), 30, 20, seed), 3, random_state=0)


@pytest.mark.parametrize("seed", range(6))
def test_skewed_components_are_no_spikes(seed):
    rng = np.random.default_rng(seed)
    tensor = np.einsum("ir,jr,kr->ijk", *rng.lognormal(0, 1.5, (3, 20, 3)))
    with warnings.catch_warnings(action="error"):
        tt_cpd(tensor + 0.01 * tensor.std() * rng.standard_normal(tensor.shape), 3, random_state=0)


@pytest.mark.filterwarnings("ignore::tt_jbss.DegeneracyWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_spare_component_takes_no_spike_and_a_ridge_no_component(seed, error):
    rng = np.random.default_rng(seed)
    clean = np.einsum("ir,jr,kr->ijk", *rng.random((3, 20, 3)) ** 2)
    given = spiked(clean + 0.01 * rng.standard_normal(clean.shape), 80, 50, seed)
    assert error(tt_cpd(given, 5, loss="huber", random_state=0), clean) < 0.05
    assert error(tt_cpd(clean, 3, loss="huber", l2_reg=0.1, random_state=0), clean) < 0.02
