"""A race on the stand-in ranks models as the train itself would."""

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import tt_cpd, tt_svd
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition.inputs import Input
from tt_jbss.decomposition.operands.arena import Arena
from tt_jbss.decomposition.solvers.als import Descent


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(30, 31, 32), (20, 9, 9, 9, 20)], ids=["dense", "train"])
def test_errors_in_the_arena_are_those_on_the_train(shape, dtype):
    tensor, truth = random_tensor(shape, 3, snr=10, dtype=dtype, random_state=0)
    train = tt_svd(tensor, 6, random_state=0)
    arena = Arena.of_train(list(train))
    fit = Descent(arena.target, arena.enter([f.T[None] for f in truth.factors])).run(5, 0)
    model = tl.cp_to_tensor((None, [f[0].T for f in arena.leave(fit.factors)]))
    distance = np.linalg.norm(model - train.to_tensor()) / np.linalg.norm(train.to_tensor())
    assert fit.errors[0] == pytest.approx(distance) and distance < 0.2


@pytest.mark.parametrize("shape", [(30, 31, 32), (12, 13, 14, 15)])
def test_a_complex_model_survives_the_way_in_and_out(shape, error):
    tensor, truth = random_tensor(shape, 3, snr=60, dtype=complex, random_state=1)
    problem = Input(tensor).pose(3, np.random.default_rng(0))
    model = problem.frame.from_cp(truth, problem.shape, 3, tensor.dtype)
    arena = problem.arena(model)
    assert arena.bases
    assert error(problem.frame.to_cp(arena.leave(arena.enter(model))), tensor) < 2e-3


def test_a_complex_race_finds_the_best_fit(error):
    tensor, truth = random_tensor((30, 31, 32), 6, snr=0, dtype=complex, random_state=0)
    best = error(tt_cpd(tensor, 6, init=truth), tensor)
    assert error(tt_cpd(tensor, 6, random_state=0), tensor) < 1.0005 * best
