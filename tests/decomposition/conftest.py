import math
import sys

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from tt_jbss.core import backend as backends
from tt_jbss.core.backend import full_precision, to_host
from tt_jbss.decomposition.operands import dense
from tt_jbss.decomposition.operands.tree import product


@pytest.fixture
def error():
    """The relative error of a CP or TT tensor on the observed entries, computed from scratch."""

    def measure(model, tensor, mask=True):
        tensor, rebuilt = to_host(tensor), to_host(full_precision()(model.to_tensor)())
        scale = np.abs(np.where(mask, tensor, 0)).max().astype(float)
        difference = np.where(mask, rebuilt - tensor, 0) / scale
        return np.linalg.norm(difference) / np.linalg.norm(np.where(mask, tensor, 0) / scale)

    return measure


@pytest.fixture
def products(monkeypatch):
    """For each product with an array: its number of entries, and the rows that it is taken with."""
    calls = []

    def counted(tensor, factors, **options):
        calls.append((math.prod(tensor.shape), math.prod(factors[0].shape[:-1])))
        return product(tensor, factors, **options)

    monkeypatch.setattr(dense, "product", counted)
    return calls


@pytest.fixture
def fetched(monkeypatch):
    """The number of entries in each array that PyTorch or JAX hands to the host."""
    sizes = []
    check = backends.check_readable

    def noted(x, name):
        if sys._getframe(1).f_code.co_name == "to_host":
            sizes.append(math.prod(x.shape))
        check(x, name)

    monkeypatch.setattr(backends, "check_readable", noted)
    return sizes


@pytest.fixture
def match():
    """The least congruence of the matched components of two lists of factors."""

    def measure(found, true):
        def unit(factor):
            return to_host(factor) / (np.linalg.norm(to_host(factor), axis=0) + 1e-300)

        scores = math.prod(
            abs(unit(a).conj().T @ unit(b)) for a, b in zip(found, true, strict=True)
        )
        return scores[linear_sum_assignment(-scores)].min()

    return measure
