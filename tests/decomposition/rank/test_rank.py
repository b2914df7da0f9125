import warnings

import numpy as np
import pytest
import tensorly as tl
from scipy.signal import lfilter

from tt_jbss import TTCPD, tt_cpd, tt_svd
from tt_jbss.core.backend import to_host
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition import bond_spectra


@pytest.mark.parametrize("snr", [None, 20])
@pytest.mark.parametrize(
    ("shape", "rank"),
    [((5,) * 5 + (10,), 4), ((30, 30, 30), 12), ((40, 30, 20), 1), ((8, 9, 10), 3), ((8,) * 4, 10)],
)
def test_auto_finds_the_rank(shape, rank, snr):
    tensor, _ = random_tensor(shape, rank, snr=snr, random_state=0)
    assert tt_cpd(tensor, "auto", random_state=0).rank == rank


def test_auto_finds_a_rank_above_every_bond():
    assert tt_cpd(random_tensor((6, 6, 6), 7, random_state=1)[0], "auto", random_state=0).rank == 7


@pytest.mark.parametrize("level", [1e-3, 0.03])
@pytest.mark.parametrize("shape", [(8, 9, 10), (5, 5, 10)])
def test_a_quiet_slice_does_not_turn_noise_into_components(shape, level):
    tensor, _ = random_tensor(shape, 3, snr=20, random_state=0)
    tensor[..., 4] *= level
    assert tt_cpd(tensor, "auto", random_state=0).rank == 3


@pytest.mark.parametrize(("shape", "rank"), [((4, 4, 10), 2), ((5, 5, 5), 3)])
def test_auto_does_not_overfit_tiny_tensors(shape, rank):
    tensors = (random_tensor(shape, rank, snr=20, random_state=seed)[0] for seed in range(20))
    assert sum(tt_cpd(x, "auto", random_state=0).rank > rank for x in tensors) <= 1


@pytest.mark.parametrize("seed", [1006, 1008, 1029])
def test_auto_does_not_take_a_rank_above_every_bond_for_noise(seed):
    tensor, _ = random_tensor((6, 6, 6), 7, snr=20, random_state=seed)
    assert tt_cpd(tensor, "auto", random_state=0).rank == 7


@pytest.mark.parametrize(("shape", "rank"), [((3, 3, 100), 5), ((1, 30, 5), 3)])
def test_narrow_tensors_near_the_limit_of_their_unknowns(shape, rank):
    """Their residuals are correlated by the fit alone, and a matrix has fewer unknowns."""
    tensors = [random_tensor(shape, rank, snr=60, random_state=seed)[0] for seed in range(12)]
    with warnings.catch_warnings(action="ignore"):
        assert [tt_cpd(x, "auto", random_state=0).rank for x in tensors] == [rank] * 12


def test_auto_with_missing_entries():
    tensor, _ = random_tensor((8, 8, 8, 8), 4, snr=20, random_state=2)
    mask = np.random.default_rng(0).random(tensor.shape) > 0.3
    assert tt_cpd(np.where(mask, tensor, np.nan), "auto", mask=mask, random_state=0).rank == 4


@pytest.mark.parametrize(("snr", "width"), [(None, 6), (20, 3), (20, 7)])
def test_auto_on_a_train(snr, width):
    tensor, _ = random_tensor((7,) * 5, 3, snr=snr, random_state=3)
    assert tt_cpd(tt_svd(tensor, width, random_state=0), "auto", random_state=0).rank == 3


def test_auto_on_zeros_and_on_noise():
    noise = np.random.default_rng(4).standard_normal((20, 20, 20))
    assert [tt_cpd(x, "auto", random_state=0).rank for x in (noise, 0 * noise)] == [1, 1]


def test_auto_warns_where_there_is_no_noise_floor():
    rng = np.random.default_rng(5)
    left, right = np.linalg.qr(rng.standard_normal((2, 144, 144))).Q
    values = 0.9 ** np.arange(144) * np.where(np.arange(144) < 2, 3, 1)
    with pytest.warns(UserWarning, match="is a judgement"):
        tt_cpd((left * values @ right).reshape((12,) * 4), "auto", random_state=0)


def test_spectra_are_those_of_the_unfoldings(backend):
    tensor, _ = random_tensor((6, 7, 8, 5), 3, snr=40, random_state=6)
    matrices = [to_host(tensor).reshape(rows, -1) for rows in (6, 42, 336)]
    fitted = TTCPD(3).fit(tensor).spectra_
    for spectra in bond_spectra(tensor), bond_spectra(tt_svd(tensor, 6)), fitted:
        for values, matrix in zip(spectra, matrices, strict=True):
            expected = np.linalg.svd(matrix, compute_uv=False)[:3]
            np.testing.assert_allclose(to_host(values)[:3], expected, rtol=2e-3)


@pytest.mark.parametrize("modes", [(3, 2, 1, 0), (2, 0, 3, 1)])
def test_spectra_follow_the_modes_not_the_memory(modes):
    view = random_tensor((6, 7, 8, 5), 3, random_state=7)[0].transpose(modes)
    for found, expected in zip(TTCPD(3).fit(view).spectra_, bond_spectra(view.copy()), strict=True):
        np.testing.assert_allclose(found[:3], expected[:3])


@pytest.mark.parametrize("seed", [10, 12, 80, 131, 156, 192, 620, 859])
def test_faint_components_above_white_noise_are_no_residue(seed):
    """Square factors of a high order amplify the noise, so core consistency says nothing."""
    tensor, _ = random_tensor((5,) * 6 + (10,), 5, snr=20, random_state=seed)
    assert tt_cpd(tensor, "auto", random_state=seed).rank == 5


@pytest.mark.parametrize("snr", [90, 95, 100, 105])
def test_noise_that_rounding_cuts_through_is_no_component(snr):
    tensor, _ = random_tensor((20,) * 4, 4, snr=snr, random_state=0)
    assert tt_cpd(tensor.astype(np.float32), "auto", random_state=0).rank == 4


def _bands(rng, rank):
    def band(size):
        centres = rng.permutation(np.linspace(0.2, 0.8, rank))
        return np.exp(-((np.linspace(0, 1, size)[:, None] - centres) ** 2) / 0.02)

    return tl.cp_to_tensor((None, [rng.random((18, rank)), band(45), band(35)]))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("noise", ["white", "as the signal", "by slice", "masked"])
def test_overlapping_bands_are_counted_without_a_warning(noise, seed):
    rng = np.random.default_rng(seed)
    clean = _bands(rng, 6)
    levels = {"as the signal": clean / clean.mean(), "by slice": rng.lognormal(size=(18, 1, 1))}
    tensor = clean + 0.005 * clean.mean() * levels.get(noise, 1) * rng.standard_normal(clean.shape)
    mask = rng.random(clean.shape) > 0.4 if noise == "masked" else None
    with warnings.catch_warnings(action="error"):
        assert tt_cpd(tensor, "auto", mask=mask, random_state=seed).rank == 6


def test_empty_slices_are_no_gap_in_the_spectrum():
    tensor, _ = random_tensor((12, 12, 12), 3, snr=20, random_state=0)
    tensor[9:] = tensor[:, 10:] = tensor[..., 9:] = 0
    assert tt_cpd(tensor, "auto", random_state=0).rank == 3


def test_an_exact_tensor_whose_rank_is_not_found_gets_a_warning():
    angles = np.indices((6,) * 5).sum(axis=0) / 5
    with pytest.warns(UserWarning, match="is a judgement"):
        tt_cpd(tt_svd(np.sin(angles), 2), "auto", random_state=0)


def test_a_large_tensor_with_a_clear_gap_takes_few_passes(products):
    tensor, _ = random_tensor((130, 140, 150), 4, random_state=0)
    tensor += 0.2 * np.random.default_rng(0).standard_normal(tensor.shape)
    assert tt_cpd(tensor, "auto", random_state=0).rank == 4
    assert sum(size for size, _ in products) < 25 * tensor.size


@pytest.mark.parametrize("seed", range(3))
def test_slow_convergence_under_a_mask_adds_no_components(seed):
    rng = np.random.default_rng(seed)
    tensor = np.einsum("ir,jr,kr->ijk", *rng.random((3, 20, 5)))
    assert tt_cpd(tensor, "auto", mask=rng.random(tensor.shape) < 0.7, random_state=0).rank == 5


@pytest.mark.parametrize("pole", [0.5, 0.9])
def test_correlated_noise_adds_no_components(pole):
    clean, _ = random_tensor((20, 20, 50), 3, random_state=0)
    noise = lfilter([1], [1, -pole], np.random.default_rng(1).standard_normal(clean.shape))
    tensor = clean + 0.05 * clean.std() / noise.std() * noise
    with pytest.warns(UserWarning, match="judgement"):
        assert tt_cpd(tensor, "auto", random_state=0).rank == 3
