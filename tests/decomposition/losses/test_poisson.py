"""The Poisson loss, against the deviance and its gradient computed from scratch."""

import numpy as np
import pytest
import tensorly as tl
from scipy.sparse import coo_array
from scipy.special import xlogy
from tensorly.tenalg import unfolding_dot_khatri_rao

from tt_jbss import tt_cpd
from tt_jbss.core.backend import owner, to_backend
from tt_jbss.decomposition.operands import nonzeros
from tt_jbss.decomposition.search import counts as search
from tt_jbss.decomposition.search.counts import merged


def draw(seed, shape=(12, 15, 10), rank=3):
    rng = np.random.default_rng(seed)
    factors = [rng.gamma(0.6, size=(size, rank)) for size in shape]
    rates = 3 * np.einsum("ir,jr,kr->ijk", *factors)
    return rng.poisson(rates), rates, factors


def deviance(counts, rates, weights=1):
    return 2 * (weights * (xlogy(counts, counts) - xlogy(counts, rates) - counts + rates)).sum()


@pytest.mark.parametrize("form", ["dense", "sparse", "blocks", "masked", "weighted"])
@pytest.mark.parametrize("seed", range(3))
def test_the_fit_is_stationary_and_likelier_than_the_truth(form, seed, monkeypatch):
    counts, rates, _ = draw(seed)
    rng, given, mask = np.random.default_rng(seed), counts, None
    if form in ("sparse", "blocks"):
        given = coo_array(counts)
    if form == "blocks":
        monkeypatch.setattr(nonzeros, "BLOCK_ENTRIES", 300)
        monkeypatch.setattr(nonzeros, "DENSE_CELLS", 0)
    if form in ("masked", "weighted"):
        monkeypatch.setattr(search, "PRIOR_COUNTS", 0)
        mask = rng.random(counts.shape) < 0.7
        mask = mask * rng.uniform(0.5, 2, mask.shape) if form == "weighted" else mask
        given = np.where(mask, counts, np.nan)
    weights = 1 if mask is None else mask
    options = {"mask": mask, "tol": 1e-10, "random_state": seed, "return_errors": True}
    cp, errors = tt_cpd(given, 3, loss="poisson", **options)
    found = cp.to_tensor()
    assert deviance(counts, found, weights) < deviance(counts, rates, weights)
    assert errors[-1] ** 2 * (weights * counts).sum() == pytest.approx(
        deviance(counts, found, weights)
    )
    for mode, factor in enumerate(cp.factors):  # in counts, for each slice and component
        slopes = unfolding_dot_khatri_rao(weights * (1 - counts / (found + 1e-300)), cp, mode)
        assert factor.min() >= 0 and abs(factor * slopes).max() < 0.02


@pytest.mark.filterwarnings("ignore::tt_jbss.core.errors.InputWarning")
@pytest.mark.parametrize("seed", range(4))
def test_rates_do_not_run_off_in_the_gaps(seed):
    counts, rates, _ = draw(seed, (20, 20, 20))
    mask = np.random.default_rng(seed).random(counts.shape) < 0.12
    found = tt_cpd(counts, 5, loss="poisson", mask=mask, random_state=0).to_tensor()
    assert np.linalg.norm(found - rates) < 0.6 * np.linalg.norm(rates)


def test_rank_one_is_the_product_of_the_margins(backend):
    counts = draw(0)[0]
    margins = counts.sum((1, 2)), counts.sum((0, 2)), counts.sum((0, 1))
    cp = tt_cpd(to_backend(counts), 1, loss="poisson", random_state=0)
    expected = np.einsum("i,j,k->ijk", *margins) / counts.sum() ** 2
    assert owner(cp.weights) == backend
    np.testing.assert_allclose(tl.to_numpy(cp.to_tensor()), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("options", [{"init": "random", "n_starts": 3}, {"n_starts": 1}], ids=str)
def test_other_starts(options):
    counts, rates, _ = draw(1)
    found = tt_cpd(counts, 3, loss="poisson", random_state=0, **options).to_tensor()
    assert deviance(counts, found) < deviance(counts, rates)


def test_fixed_factors_score_new_samples():
    counts, rates, factors = draw(2)
    init = (None, [np.ones((2, 3)), *factors[1:]])
    cp = tt_cpd(counts, 3, loss="poisson", init=init, fixed_modes=[1, 2], n_starts=2)
    np.testing.assert_array_equal(cp.factors[1], factors[1])
    assert deviance(counts, cp.to_tensor()) < deviance(counts, rates)


def test_empty_tensors_and_slices_get_zeros():
    assert not tt_cpd(np.zeros((3, 4, 5)), 2, loss="poisson").weights.any()
    counts, seen = draw(0)[0], np.arange(10) > 0
    with pytest.warns(UserWarning, match="hides every entry"):
        cp = tt_cpd(counts, 3, loss="poisson", mask=seen, random_state=0)
    assert not cp.factors[2][0].any()


def test_merging_joins_the_copies_and_keeps_the_sum():
    factors = draw(0)[2]
    doubled = [np.vstack([factor.T, factor.T[[2, 0]]]) for factor in factors]
    expected = np.einsum("ri,rj,rk->ijk", *doubled)
    np.testing.assert_allclose(np.einsum("ri,rj,rk->ijk", *merged(doubled, 3)), expected)


@pytest.mark.parametrize("form", [np.asarray, coo_array])
def test_a_negative_count_is_named(form):
    counts = draw(0)[0]
    counts[3, 7, 5] = -1
    with pytest.raises(ValueError, match=r"negative count at index \(3, 7, 5\)"):
        tt_cpd(form(counts), 2, loss="poisson")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x, {"l2_reg": 1}, "l2_reg does not go with"),
        (lambda x: x, {"prox": {0: abs}}, "prox does not go with"),
        (lambda x: x, {"refine": False}, "refine"),
        (lambda x: x, {"rank": "auto"}, "cross_validate"),
        (lambda x: x, {"loss": "Poisson"}, "'squares', 'poisson' or 'huber'"),
        (lambda x: x + 1j, {}, "complex"),
        (lambda x: x * np.nan, {}, "NaN"),
        (lambda x: tt_cpd(x, 2), {}, "dense or a sparse"),
    ],
)
def test_what_is_not_supported_is_named(change, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tt_cpd(change(draw(0)[0]), **{"rank": 2, "loss": "poisson"} | options)
