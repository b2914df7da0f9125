"""A fit of the compressed operand is a fit of the train that it stands for."""

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import tt_cpd, tt_svd
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition.operands.dense import Dense
from tt_jbss.decomposition.solvers.als import ALS
from tt_jbss.decomposition.solvers.stopping import settled
from tt_jbss.decomposition.starts.compression import compress, expand, project


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(30, 31, 32), (20, 9, 9, 9, 20)], ids=["dense", "train"])
def test_errors_after_compression_are_those_on_the_train(shape, dtype):
    tensor, truth = random_tensor(shape, 3, snr=10, dtype=dtype, random_state=0)
    tensor = tt_svd(tensor, 6, random_state=0).to_tensor()
    small, bases = compress(Dense(tensor, scale=1.0).sketch(6, np.random.default_rng(0)), 6, [])
    fit = ALS(small, project([f.T[None] for f in truth.factors], bases)).run(settled(5, 0))
    model = tl.cp_to_tensor((None, [f[0].T for f in expand(fit.factors, bases)]))
    distance = np.linalg.norm(model - tensor) / np.linalg.norm(tensor)
    assert fit.losses[0] == pytest.approx(distance) and distance < 0.2


def test_complex_restarts_find_the_best_fit(error):
    tensor, truth = random_tensor((30, 31, 32), 6, snr=0, dtype=complex, random_state=0)
    best = error(tt_cpd(tensor, 6, init=truth), tensor)
    assert error(tt_cpd(tensor, 6, random_state=0), tensor) < 1.0005 * best
