"""Cross-validation finds known ranks, and its errors are those of unseen entries."""

import numpy as np
import pytest
from scipy.sparse import coo_array

from tt_jbss import cross_validate, tt_cpd
from tt_jbss.core.backend import to_backend
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition.validation import least_congruence


def assert_points_to(rank, found):
    errors, stability = (dict(zip(found.ranks, x, strict=True)) for x in found[1:])
    assert errors[rank] < min(0.99 * errors[rank - 1], 1.005 * min(errors.values()))
    assert stability[rank] > 0.9 > stability[rank + 2]


def test_the_held_out_error_is_above_the_noise_and_the_fitted_one_below(backend):
    rng = np.random.default_rng(0)
    clean = np.einsum("ir,jr,kr->ijk", *rng.standard_normal((3, 16, 3)))
    noise = 0.5 * rng.standard_normal(clean.shape)
    tensor, level = to_backend(clean + noise), np.linalg.norm(noise) / np.linalg.norm(clean + noise)
    found = cross_validate(tensor, [5, 3, 2], random_state=0)
    assert_points_to(3, found)
    assert tt_cpd(tensor, 3, return_errors=True)[1][-1] < level < found.held_out_errors[1]
    assert found.held_out_errors[1] < 1.1 * level


def test_hidden_entries_stay_hidden():
    tensor, _ = random_tensor((18, 18, 18), 3, snr=15, random_state=1)
    mask = np.random.default_rng(0).random(tensor.shape) > 0.3
    given = np.where(mask, tensor, np.nan)
    assert_points_to(3, cross_validate(given, [2, 3, 5], mask=mask, random_state=0))


@pytest.mark.parametrize(
    ("form", "loss"), [(np.asarray, "poisson"), (coo_array, "poisson"), (coo_array, "squares")]
)
def test_counts(form, loss):
    rng = np.random.default_rng(0)
    factors = rng.gamma(1, size=(3, 40, 3)) * (rng.random((3, 40, 3)) < 0.5)
    counts = rng.poisson(np.einsum("ir,jr,kr->ijk", *factors))
    assert_points_to(3, cross_validate(form(counts), [2, 3, 5], loss=loss, random_state=0))


def test_spikes_in_the_held_out_half_do_not_decide():
    tensor, _ = random_tensor((16, 16, 16), 3, snr=20, random_state=2)
    tensor.flat[::211] = 1e6
    assert_points_to(3, cross_validate(tensor, [2, 3, 5], loss="huber", random_state=0))


def test_congruence_ignores_order_and_scale_and_a_dropped_component_scores_zero():
    model = list(np.random.default_rng(0).standard_normal((3, 4, 9)))
    assert least_congruence(model, [-2 * x[::-1] for x in model]) == pytest.approx(1)
    model[0][1] *= 1e-12
    assert least_congruence(model, model) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: cross_validate(x, 3), "range"),
        (lambda x: cross_validate(coo_array(np.eye(1, 4)[None]), [1]), "too few"),
        (lambda x: cross_validate(x, [0]), "each of ranks"),
        (lambda x: cross_validate(x, [1], losses="huber"), "losses"),
        (lambda x: cross_validate(x, [1], loss="l1"), "'poisson'"),
        (lambda x: cross_validate(tt_cpd(x, 1), [1]), "no entries to hold out"),
        (lambda x: cross_validate(coo_array(-x), [1], loss="poisson"), "negative"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.ones((4, 5, 6)))


def test_a_fit_that_fails_is_not_passed_off_as_evidence():
    with pytest.warns(UserWarning, match="At rank 2, on half of the entries: The model is zero"):
        cross_validate(-np.ones((6, 6, 6)), [2], non_negative=True, random_state=0)
