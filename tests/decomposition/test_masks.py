"""Missing entries: what a fit makes of the gaps, and the forms that a mask may take."""

import re
import warnings

import numpy as np
import pytest
import tensorly as tl
from tensorly import datasets
from tensorly.decomposition import parafac

from tt_jbss import tt_cpd, tt_svd
from tt_jbss.core.backend import to_backend, to_host
from tt_jbss.datasets import random_tensor

pytestmark = pytest.mark.filterwarnings("ignore::tt_jbss.DegeneracyWarning")


@pytest.fixture
def holed():
    """A clean tensor, a mask, and the tensor with nonsense where it is hidden."""
    tensor, _ = random_tensor((8, 8, 8), 2, random_state=0)
    seen = np.random.default_rng(0).random(tensor.shape) > 0.3
    return tensor, seen, np.where(seen, tensor, -9999.0)


@pytest.mark.filterwarnings("ignore:mask ")
@pytest.mark.parametrize(("rank", "hidden"), [(2, 0.5), (6, 0.7), (6, 0.9)])
def test_real_gaps_are_filled_better_than_by_parafac(rank, hidden, error):
    tensor = datasets.load_covid19_serology().tensor
    seen = np.random.default_rng(rank).random(tensor.shape) > hidden
    theirs = parafac(tensor * seen, rank, mask=1.0 * seen, random_state=0)
    ours = tt_cpd(tensor, rank, mask=seen, random_state=0)
    assert error(ours, tensor, ~seen) < min(0.7, error(theirs, tensor, ~seen))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_spare_components_do_not_run_off_in_the_gaps(dtype, error):
    tensor, truth = random_tensor((15, 16, 17), 2, snr=10, dtype=dtype, random_state=0)
    seen = np.random.default_rng(0).random(tensor.shape) > 0.85
    assert error(tt_cpd(tensor, 6, mask=seen, random_state=0), truth.to_tensor(), ~seen) < 0.3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shape", "rank", "hidden"),
    [((8, 9, 10), 3, 0.7), ((25, 25, 25), 8, 0.8), ((32,) * 3, 14, 0.3)],
)
def test_clean_data_stay_exact(shape, rank, hidden, seed, error):
    tensor, _ = random_tensor(shape, rank, random_state=seed)
    seen = np.random.default_rng(seed).random(shape) > hidden
    assert error(tt_cpd(tensor, rank, mask=seen, random_state=seed), tensor) < 1e-9


def test_a_mask_that_hides_nothing_is_least_squares():
    tensor, _ = random_tensor((6, 7, 8), 3, snr=5, random_state=1)
    plain = tt_cpd(tensor, 3, tol=1e-13, random_state=0).to_tensor()
    for mask in np.ones(tensor.shape, bool), np.full(8, 0.25):
        masked = tt_cpd(tensor, 3, mask=mask, tol=1e-13, random_state=0)
        np.testing.assert_allclose(masked.to_tensor(), plain, atol=1e-4)


@pytest.mark.parametrize("shape", [(7, 8, 9), (60, 50, 50), (140, 130, 117)])
def test_weights_by_slice_equal_scaling_the_slices(backend, shape):
    tensor, _ = random_tensor(shape, 2, snr=10, random_state=1)
    gains = tl.tensor(np.random.default_rng(0).uniform(0.2, 5, shape[-1]))
    cp, errors = tt_cpd(tensor, 2, mask=gains**2, return_errors=True, random_state=0)
    scaled, expected = tt_cpd(tensor * gains, 2, return_errors=True, random_state=0)
    assert errors[-1] == pytest.approx(expected[-1], rel=1e-6)
    assert tl.norm(cp.to_tensor() * gains - scaled.to_tensor()) < 1e-3 * tl.norm(tensor * gains)


def test_empty_slices_are_named_in_the_users_order():
    tensor = np.asfortranarray(random_tensor((8, 9, 10), 2, random_state=0)[0])
    seen = np.ones(tensor.shape, bool)
    seen[[2, 5]] = False
    with pytest.warns(UserWarning, match="index 2, 5 of mode 0") as caught:
        cp = tt_cpd(tensor, 2, mask=seen, random_state=0)
    assert caught[0].filename == __file__ and not cp.factors[0][[2, 5]].any()


@pytest.mark.parametrize("wrap", [np.ma.array, list, lambda x: [list(rows) for rows in x], "dask"])
def test_masked_arrays_bring_their_own_mask(holed, wrap, need, error):
    tensor, seen, filled = holed
    wrap = need("dask.array").from_array if wrap == "dask" else wrap
    masked = wrap(np.ma.array(filled, mask=~seen))
    assert error(tt_cpd(masked, 2, random_state=0), tensor) < 1e-9
    with pytest.raises(TypeError, match="masked array"):
        tt_svd(masked, 2)


def test_both_masks_count(holed, error):
    tensor, seen, filled = holed
    first = np.arange(8) < 4
    masked = np.ma.array(filled, mask=~seen & first)
    assert error(tt_cpd(masked, 2, mask=seen | first, random_state=0), tensor) < 1e-9


def test_labelled_masks_are_aligned_or_refused(holed, need, error):
    xarray, (tensor, seen, filled) = need("xarray"), holed
    labels = {"dims": ["a", "b", "c"], "coords": {"b": list("stuvwxyz")}}
    labelled, mask = xarray.DataArray(filled, **labels), xarray.DataArray(seen, **labels)
    shuffled = mask.transpose("c", "a", "b").isel(b=slice(None, None, -1))
    assert error(tt_cpd(labelled, 2, mask=shuffled, random_state=0), tensor) < 1e-9
    for values, wrong, message in [
        (filled, mask, "tensor is not"),
        (labelled, mask.rename(a="d"), "dimensions"),
        (labelled, mask.isel(b=slice(1, None)), "labels along 'b'"),
    ]:
        with pytest.raises(ValueError, match=message):
            tt_cpd(values, 2, mask=wrong)


@pytest.mark.parametrize("seed", range(8))
def test_weights_that_span_decades_do_no_worse_than_none(seed, error):
    rng = np.random.default_rng(seed)
    peaks = np.exp(-((np.linspace(0, 4, 40)[:, None] - [1.5, 2, 2.6]) ** 2) / 0.3)
    clean = tl.cp_to_tensor((None, [rng.random((15, 3)), peaks, peaks[::-1] ** 2]))
    deviations = 0.05 * clean + 1e-4
    tensor = clean + deviations * rng.standard_normal(clean.shape)
    weighted = tt_cpd(tensor, 3, mask=deviations**-2, random_state=seed)
    assert error(weighted, clean) < error(tt_cpd(tensor, 3, random_state=seed), clean)


def test_weights_keep_a_corrupted_part_out_of_the_fit(error):
    clean, _ = random_tensor((12, 13, 14), 3, random_state=0)
    tensor, weights = clean.copy(), np.ones(clean.shape)
    tensor[:4, :5] += 100 * np.random.default_rng(0).standard_normal((4, 5, 14))
    weights[:4, :5] = 1e-8
    assert error(tt_cpd(tensor, 3, mask=weights, random_state=0), clean) < 1e-3


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("keep", "message"),
    [
        (lambda i, j, k: (j < 4) == (k < 5), "2 blocks that share no index of mode 1 or 2"),
        (lambda i, j, k: i % 3 == k % 3, "3 blocks that share no index of mode 0 or 2"),
        (lambda i, j, k: (i != 6) | (j + k == 0), "fewer entries than the 2 .* index 6 of mode 0"),
        (lambda i, j, k: (k == 0) & (i == j) | (i == 0) & (k == j), "16 entries for 50 unknowns"),
    ],
)
def test_undetermined_gaps_are_reported(backend, keep, message, order):
    tensor = np.asarray(to_host(random_tensor((8, 9, 10), 2, random_state=0)[0]), order=order)
    with pytest.warns(UserWarning) as caught:
        tt_cpd(to_backend(tensor), 2, mask=to_backend(keep(*np.indices(tensor.shape))))
    assert any(re.search(message, str(warning.message)) for warning in caught)


def test_blocks_that_overlap_are_not_reported(error):
    tensor, _ = random_tensor((12, 13, 14), 2, random_state=0)
    i, j, _ = np.indices(tensor.shape)
    with warnings.catch_warnings(action="error"):
        cp = tt_cpd(tensor, 2, mask=abs(i - j) < 5, random_state=0)
    assert error(cp, tensor) < 1e-6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_the_weights_does_not_matter(unit):
    tensor, _ = random_tensor((8, 9, 10), 3, snr=30, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, tensor.shape)
    found, expected = (tt_cpd(tensor, 3, mask=weights * x, random_state=0) for x in (unit, 1))
    np.testing.assert_allclose(found.weights, expected.weights, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::tt_jbss.DegeneracyWarning")
@pytest.mark.parametrize("seed", [1, 15, 19])
def test_spare_components_do_not_ruin_an_exact_masked_fit(seed, error):
    rng = np.random.default_rng(1)
    tensor = np.einsum("ir,jr,kr->ijk", *(rng.random((size, 3)) ** 2 for size in (15, 16, 17)))
    mask = np.random.default_rng(seed).random(tensor.shape) < 0.5
    assert error(tt_cpd(tensor, 6, mask=mask, random_state=seed), tensor) < 1e-3
