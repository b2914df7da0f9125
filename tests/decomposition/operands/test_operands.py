"""Every kind of operand against the products of its dense tensor, and a user's own."""

import numpy as np
import pytest
import tensorly as tl
from tensorly.tenalg import unfolding_dot_khatri_rao

from tt_jbss import TTCPD, Operand, parafac, rank_evidence, tt_cpd, tt_svd
from tt_jbss.core.backend import dtype_of, owner
from tt_jbss.datasets import random_tensor
from tt_jbss.decomposition import bond_spectra
from tt_jbss.decomposition.compression import compress
from tt_jbss.decomposition.factors import random_factors, select
from tt_jbss.decomposition.inputs import as_operand
from tt_jbss.decomposition.operands.chunked import Chunked
from tt_jbss.decomposition.operands.residual import Residual
from tt_jbss.decomposition.operands.sketch import sketch_of
from tt_jbss.decomposition.operands.train import Train

RNG = np.random.default_rng(0)
KINDS = {
    "dense": lambda x: as_operand(x, None),
    "fortran": lambda x: as_operand(np.asfortranarray(x), None),
    "chunked": lambda x: Chunked(x.transpose(2, 0, 3, 1), (2, 0, 3, 1), 1),
    "masked": lambda x: as_operand(x, np.ones(x.shape, bool)),
    "sketch": lambda x: sketch_of(as_operand(np.asfortranarray(x), None), 3, RNG, 1.0),
    "train": lambda x: Train(list(tt_svd(x.transpose(3, 1, 0, 2), 3)), (3, 1, 0, 2)),
}


def tensor_of(model):
    return tl.cp_to_tensor((None, [factor.T for factor in model]))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("kind", KINDS)
def test_products_and_errors_are_those_of_the_tensor(kind, dtype):
    tensor, other = (random_tensor((5, 4, 6, 7), 3, dtype=dtype, random_state=s) for s in (0, 1))
    operand, factors = KINDS[kind](tensor[0]), other[1].factors
    model = [factor.T for factor in factors]
    residual = Residual(operand, model, 1.0)
    for mode in range(4):
        for own, dense in (operand, tensor[0]), (residual, tensor[0] - other[0]):
            expected = unfolding_dot_khatri_rao(dense, (None, factors), mode)
            np.testing.assert_allclose(own.mttkrp(factors, mode), expected, atol=1e-9)
    assert operand.squared_norm == pytest.approx(np.linalg.norm(tensor[0]) ** 2)
    assert operand.squared_error(model) == pytest.approx(np.linalg.norm(tensor[0] - other[0]) ** 2)
    assert operand.squared_error([factor.T for factor in tensor[1].factors]) < 1e-20


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(30, 31, 32), (20, 9, 9, 9, 20)], ids=["dense", "train"])
def test_an_error_after_compression_is_that_of_the_expanded_model(shape, dtype):
    tensor, _ = random_tensor(shape, 5, dtype=dtype, random_state=0)
    compression = compress(as_operand(tensor, None), 3, 5, [0, 2])
    small = compression.operand
    assert small.shape[:3] == (5, shape[1], 5)
    factors = random_factors(small.shape, 3, 1, small.dtype, RNG)
    factors[0] *= np.linalg.norm(tensor)
    misfit = tensor_of(select(compression.expand(factors), 0)) - tensor
    assert small.squared_error(select(factors, 0)) == pytest.approx(np.linalg.norm(misfit) ** 2)


class Wrapped(Operand):
    def __init__(self, tensor):
        self.tensor, self.shape, self.dtype = tensor, tensor.shape, tensor.dtype
        self.squared_norm = tl.sum(abs(tensor) ** 2)
        self.order, self.scale, self.like = "names", "of the user's", "own"

    def mttkrp(self, factors, mode):
        return unfolding_dot_khatri_rao(self.tensor, (None, factors), mode)


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
def test_a_users_operand_is_fitted_as_its_tensor(backend, dtype, error):
    tensor = 1e6 * random_tensor((6, 7, 8), 3, snr=20, dtype=dtype, random_state=0)[0]
    model = TTCPD(3, random_state=0).fit(Wrapped(tensor))
    cp = model.decomposition_
    assert (owner(cp.weights), dtype_of(cp.weights).name) == (backend, dtype)
    best = error(tt_cpd(tensor, 3, random_state=0), tensor)
    assert [error(cp, tensor), model.errors_[-1]] == pytest.approx([best, best], rel=2e-3)


@pytest.mark.parametrize(
    "options", [{}, {"non_negative": True}, {"l2_reg": 0.1}, {"init": "svd"}, {"n_starts": 2}]
)
def test_a_users_operand_takes_the_options(options, error):
    tensor = tl.cp_to_tensor((None, [np.random.default_rng(n).random((n, 2)) for n in (6, 7, 8)]))
    found, expected = (tt_cpd(x, 2, random_state=0, **options) for x in (Wrapped(tensor), tensor))
    assert error(found, tensor) == pytest.approx(error(expected, tensor), rel=0.02, abs=1e-6)


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        (
            {"mttkrp": lambda f, mode: f[mode].T},
            {},
            r"Wrapped.mttkrp gave the shape \(8, 4\) for mode 0",
        ),
        ({"mttkrp": lambda f, mode: np.nan * f[mode]}, {}, "Wrapped.mttkrp gave NaN"),
        ({"mttkrp": lambda f, mode: 1j * f[mode]}, {}, "complex dtype"),
        ({"squared_norm": 1.0}, {}, "that the norm is squared"),
        ({"squared_norm": -1.0}, {}, "Wrapped.squared_norm is -1"),
        ({"shape": 120}, {}, "Wrapped.shape is 120"),
        ({"dtype": "real"}, {}, "Wrapped.dtype is 'real'"),
        ({}, {"rank": "auto"}, "Pass an int"),
        ({}, {"mask": np.ones((4, 5, 6))}, "no missing entries"),
    ],
)
def test_a_faulty_operand_is_told_its_fault(fault, options, message):
    operand = Wrapped(random_tensor((4, 5, 6), 2, random_state=0)[0])
    vars(operand).update(fault)
    with pytest.raises((TypeError, ValueError), match=message):
        tt_cpd(operand, **{"rank": 2} | options)


@pytest.mark.parametrize(
    "call", [bond_spectra, rank_evidence, lambda operand: parafac(operand, 2, sparsity=0.1)]
)
def test_what_needs_the_entries_refuses_a_users_operand(call):
    with pytest.raises(ValueError, match="entries"):
        call(Wrapped(random_tensor((4, 5, 6), 2, random_state=0)[0]))
