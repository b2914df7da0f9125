"""Between the user's CP models and ours: `init` on the way in, canonical form on the way out."""

import math
from typing import Any

import numpy as np
from tensorly.cp_tensor import CPTensor

from ..core.backend import float_dtype, to_backend
from ..core.errors import InputTypeError
from ..core.linalg import TINY, peak_signs, squared_norms
from .factors import Factors
from .inputs import host_array, refusal
from .operands.base import Operand


def to_cp(operand: Operand, factors: Factors) -> CPTensor:
    """The first model as a CPTensor: unit columns and descending, non-negative weights.

    In every factor but the last, each column's largest entry is real and positive.
    """
    weights, columns = np.ones(factors[0].shape[1]), []
    phases = np.ones(len(weights))
    for mode in range(len(factors)):
        rows = factors[operand.order.index(mode)][0]
        norms = np.sqrt(squared_norms(rows))
        if not norms.all():
            rows = np.where(norms[:, None] > 0, rows, np.eye(1, rows.shape[1]))
        phase = peak_signs(rows.T)[0] if mode < len(factors) - 1 else 1 / phases
        columns.append(rows.T / (phase * (norms + (norms == 0))))
        weights, phases = weights * norms, phases * phase
    largest, log_scale = math.log(np.finfo(float_dtype(operand.like)).max), operand.log_scale
    if max(log_scale + math.log(weights.max() + TINY), log_scale) >= largest:
        raise refusal("tensor", "has a norm that overflows its precision. Scale it down.")
    ranking = np.argsort(-weights, kind="stable")
    # TensorLy needs the weights in the type of the factors.
    weights = (weights[ranking] * math.exp(log_scale)).astype(columns[0].dtype)
    matrices = [to_backend(c.take(ranking, axis=1), operand.like) for c in columns]
    return CPTensor((to_backend(weights, operand.like), matrices))


def from_cp(operand: Operand, init: Any, rank: int) -> Factors:
    """A user's `init`, as a batch of one model."""
    weights, matrices = init
    factors = [host_array(f, f"factor {n} of init") for n, f in enumerate(matrices)]
    expected = [(operand.shape[n], rank) for n in np.argsort(operand.order)]
    weights = np.ones(rank) if weights is None else host_array(weights, "the weights of init")
    if [f.shape for f in factors] != expected or weights.shape != (rank,):
        needed = f"For this tensor and rank, pass {expected} and {rank} weights."
        raise refusal("init", f"has factors of shapes {[f.shape for f in factors]}. {needed}")
    if np.result_type(weights, *factors).kind == "c" and operand.dtype.kind != "c":
        raise refusal("init", "is complex but tensor is real. Pass a real one.", InputTypeError)
    model = []
    for n in operand.order:
        peaks = abs(factors[n]).max(axis=0)
        model.append((factors[n] / np.where(peaks > 0, peaks, 1)).T[None].astype(operand.dtype))
        weights = weights * peaks
    model[0] *= weights[:, None] * math.exp(-operand.log_scale)
    return model
