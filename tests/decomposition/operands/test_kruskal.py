"""A CP model as an operand, against its dense tensor."""

import numpy as np
import pytest

from tt_jbss.core.linalg import khatri_rao
from tt_jbss.decomposition.factors import random_factors, select
from tt_jbss.decomposition.operands.dense import Dense
from tt_jbss.decomposition.operands.kruskal import Kruskal
from tt_jbss.decomposition.solvers.sweep import sweep
from tt_jbss.decomposition.solvers.updates import PLAIN


@pytest.mark.parametrize("dtype", [np.dtype(float), np.dtype(complex)])
@pytest.mark.parametrize(("shape", "split"), [((4, 5, 6), 1), ((4, 5, 6), 2), ((3, 4, 2, 5, 3), 2)])
def test_a_model_has_the_products_of_its_tensor(shape, split, dtype):
    rng = np.random.default_rng(0)
    model = select(random_factors(shape, 3, 1, dtype, rng), 0)
    dense = Dense(khatri_rao(model, -1).sum(axis=0).reshape(shape), None, split, scale=1.0)
    operand, others = Kruskal(model), random_factors(shape, 2, 4, dtype, rng)

    ours, theirs = (sweep(x, others, PLAIN)[0] for x in (operand, dense))
    assert np.allclose(np.concatenate(ours, axis=2), np.concatenate(theirs, axis=2))
    other = select(others, 0)
    assert operand.squared_error(other) == pytest.approx(dense.squared_error(other))
    for side, weights in enumerate(dense.halves(other)[::-1]):
        assert np.allclose(operand.contract(weights, side, split), dense.contract(weights, side))
