"""PARAFAC2 against known answers and TensorLy's."""

import tracemalloc

import numpy as np
import pytest
from tensorly.decomposition import parafac2 as theirs
from tensorly.parafac2_tensor import parafac2_to_slices

from tt_jbss import parafac2
from tt_jbss.core.backend import owner, to_backend, to_host


def draw(seed, rank=3, n_columns=15, noise=0.01):
    """Noisy slices, some far longer than wide, and the clean ones."""
    rng = np.random.default_rng(seed)
    inner, last = np.eye(rank) + 0.3 * rng.random((rank, rank)), rng.random((n_columns, rank)) ** 3
    clean = []
    for loadings in rng.uniform(0.3, 2, (12, rank)):
        projection = np.linalg.qr(rng.standard_normal((rng.integers(rank, 60), rank))).Q
        clean.append(projection @ inner * loadings @ last.T)
    return [x + noise * x.std() * rng.standard_normal(x.shape) for x in clean], clean


def misfit(model, slices):
    rebuilt = np.vstack([to_host(x) for x in parafac2_to_slices(model)])
    return np.linalg.norm(rebuilt - np.vstack(slices)) / np.linalg.norm(np.vstack(slices))


@pytest.mark.parametrize("nn_modes", [None, [0, 2]])
@pytest.mark.parametrize("seed", range(4))
def test_the_fit_beats_the_truth_and_reports_its_error(seed, nn_modes):
    slices, clean = draw(seed, rank=2 + seed)
    model, errors = parafac2(
        slices, 2 + seed, nn_modes=nn_modes, random_state=0, return_errors=True
    )
    assert errors[-1] == pytest.approx(misfit(model, slices), rel=1e-4)
    assert errors[-1] < 0.01 and misfit(model, clean) < 0.01
    assert all(model.factors[mode].min() >= 0 for mode in nn_modes or ())


def test_as_good_as_tensorly_and_a_start_for_it():
    slices, _ = draw(0, noise=0.3)
    ours, peer = parafac2(slices, 3, random_state=0), theirs(slices, 3, random_state=0)
    assert misfit(ours, slices) < 1.0001 * misfit(peer, slices)
    assert misfit(parafac2(slices, 3, init=peer, n_iter_max=1), slices) <= misfit(peer, slices)


def test_hidden_entries_are_filled_in():
    slices, clean = draw(1)
    rng = np.random.default_rng(0)
    masks = [rng.random(x.shape) > 0.1 for x in slices]
    gappy = [np.where(mask, x, np.nan) for mask, x in zip(masks, slices, strict=True)]
    model = parafac2(gappy, 3, mask=masks, random_state=0)
    assert misfit(model, clean) < 0.02
    assert misfit(parafac2(gappy, 3, mask=masks, init=model, n_iter_max=1), clean) < 0.02


def test_one_long_slice_does_not_pad_the_others():
    rng = np.random.default_rng(0)
    slices = [rng.random((length, 2)) @ np.eye(2, 6) for length in [20_000] + [6] * 300]
    tracemalloc.start()
    model = parafac2(slices, 2, n_iter_max=20, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * sum(x.nbytes for x in slices) and misfit(model, slices) < 0.1


def test_backends_and_precision(backend):
    slices, _ = draw(2)
    model = parafac2([to_backend(x.astype("f")) for x in slices], 3, random_state=0)
    assert owner(model.projections[0]) == backend and to_host(model.weights).dtype == np.float32
    assert misfit(model, slices) < 0.01


@pytest.mark.parametrize("scale", [1e-180, 1e180])
def test_the_scale_does_not_matter(scale):
    slices, _ = draw(3)
    errors = parafac2([scale * x for x in slices], 3, random_state=0, return_errors=True)[1]
    assert errors[-1] < 0.01


def test_zero_slices_and_fewer_columns_than_components():
    slices, _ = draw(4, n_columns=2)
    slices[3] = 0 * slices[3]
    assert misfit(parafac2(slices, 3, random_state=0), slices) < 0.02
    assert not parafac2(np.zeros((3, 4, 5)), 2).to_tensor().any()


@pytest.mark.parametrize(
    ("slices", "options", "message"),
    [
        ([np.ones((5, 4)), np.ones((2, 4))], {}, "Slice 1 has 2 rows, fewer than the rank of 3"),
        ([np.ones((5, 4)), np.ones((5, 3))], {}, "one number of columns"),
        (np.ones((5, 4)), {}, "Pass matrices"),
        ([], {}, "no slices"),
        ([np.ones((5, 4)), np.full((5, 4), np.nan)], {}, r"Slice 1 has NaN.*\(0, 0\)"),
        (np.ones((2, 5, 4), complex), {}, "complex"),
        (np.ones((2, 5, 4)), {"mask": np.ones((3, 5, 4))}, "mask has 3 slices"),
        (np.ones((2, 5, 4)), {"mask": np.full((2, 5, 4), 0.5)}, "weights"),
        (np.ones((2, 5, 4)), {"init": "best"}, "init is 'best'"),
        (np.ones((2, 5, 4)), {"nn_modes": [3]}, "nn_modes"),
    ],
)
def test_bad_input_names_the_cause(slices, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        parafac2(slices, 3, **options)
