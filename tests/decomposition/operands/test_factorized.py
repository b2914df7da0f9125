"""CP tensors, Tucker tensors and trains as input, against their dense forms; and grown tensors."""

import numpy as np
import pytest
import tensorly as tl
from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor
from tensorly.tucker_tensor import TuckerTensor

from tt_jbss import TTCPD, tt_cpd, tt_svd
from tt_jbss.core.backend import owner, to_backend
from tt_jbss.datasets import random_tensor

SHAPE = (6, 12, 5, 9)


def factorized(kind, seed=0, dtype=float):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        x = rng.standard_normal(shape)
        return to_backend(x + 1j * rng.standard_normal(shape) if dtype is complex else x)

    if kind == "cp":
        weights = to_backend(((-0.6) ** np.arange(14)).astype(dtype))
        return CPTensor((weights, [draw(size, 14) for size in SHAPE]))
    if kind == "tucker":
        core = draw(3, 4, 6, 2)
        return TuckerTensor((core, [draw(*pair) for pair in zip(SHAPE, core.shape, strict=True)]))
    bonds = [1, 4, 5, 4, 1]
    return TTTensor([draw(bonds[n], size, bonds[n + 1]) for n, size in enumerate(SHAPE)])


@pytest.mark.filterwarnings("ignore::tt_jbss.DegeneracyWarning")
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("kind", ["cp", "tucker"])
def test_the_fit_is_as_good_as_that_of_the_dense_tensor(kind, dtype, error):
    given = factorized(kind, dtype=dtype)
    dense = given.to_tensor()
    cp, errors = tt_cpd(given, 3, random_state=0, return_errors=True)
    assert errors[-1] == pytest.approx(error(cp, dense))
    assert errors[-1] < 1.01 * error(tt_cpd(dense, 3, random_state=0), dense)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("kind", ["cp", "tucker", "train"])
def test_rounding_is_as_good_as_tt_svd_of_the_dense_tensor(kind, dtype, error):
    given = factorized(kind, dtype=dtype)
    dense = given.to_tensor()
    assert error(tt_svd(given, 2), dense) < 1.01 * error(tt_svd(dense, 2), dense)
    assert error(tt_svd(given, tol=0.1), dense) < 0.1
    assert error(tt_svd(given, tol=1e-6), dense) < 1e-6


@pytest.mark.parametrize("kind", ["cp", "tucker", "train"])
def test_results_stay_on_the_backend(kind, backend):
    given = factorized(kind)
    assert owner(tt_svd(given, 2)[0]) == owner(tt_cpd(given, 1).weights) == backend


@pytest.mark.parametrize("kind", ["cp", "tucker"])
def test_a_tensor_far_beyond_memory(kind, match):
    rng = np.random.default_rng(0)
    true = [1e50 * rng.random((5000, 4)) for _ in range(4)]
    given = CPTensor((np.ones(12), [np.tile(factor, 3) for factor in true]))
    if kind == "tucker":
        given = TuckerTensor((tl.cp_to_tensor((None, [np.eye(4)] * 4)), true))
    model = TTCPD("auto", random_state=0).fit(given)
    assert model.rank_ == 4 and match(model.decomposition_.factors, true) > 0.999999
    assert match(tt_cpd(given, 4, non_negative=True, random_state=0).factors, true) > 0.9999


def test_a_train_whose_norm_overflows_is_rounded():
    core = np.full((1, 4, 1), 1e3, "f")
    rounded = tt_svd(TTTensor([core] * 50), 1)
    np.testing.assert_allclose([abs(x) for x in rounded], [core] * 50, rtol=1e-5)


@pytest.mark.parametrize("box", [np.s_[:9], np.s_[:, :, :4], np.s_[:14, :8]], ids=str)
@pytest.mark.parametrize("loss", ["squares", "poisson", "huber"])
def test_a_model_starts_the_fit_of_a_grown_tensor(box, loss, error):
    rng = np.random.default_rng(0)
    tensor = tl.cp_to_tensor((None, [rng.gamma(0.7, size=(n, 3)) for n in (20, 10, 12)]))
    earlier = tt_cpd(tensor[box], 3, random_state=0)
    assert error(tt_cpd(tensor, 3, init=earlier, loss=loss), tensor) < 1e-5


def test_one_grown_mode_needs_no_more_than_a_sweep():
    tensor, _ = random_tensor((30, 8, 9), 3, random_state=0)
    earlier = tt_cpd(tensor[:, :5], 3, random_state=0)
    assert tt_cpd(tensor, 3, init=earlier, return_errors=True)[1][0] < 1e-10
    with pytest.raises(ValueError, match="init has factors of shapes"):
        tt_cpd(tensor[:, :4], 3, init=earlier)


@pytest.mark.filterwarnings("ignore::tt_jbss.core.errors.InputWarning")
def test_the_automatic_rank_above_the_modes_and_of_terms_that_cancel():
    rng = np.random.default_rng(0)
    assert tt_cpd(random_tensor((10, 10, 10), 12, random_state=0)[1], "auto").rank == 12
    factors = [np.tile(x, 2) for x in rng.standard_normal((3, 200, 3))]
    factors[2] += 1e-5 * rng.standard_normal((200, 6))
    assert tt_cpd(CPTensor((np.repeat([1.0, -1.0], 3), factors)), "auto").rank == 3
