"""Between the user's CP models and ours: `init` on the way in, canonical form on the way out."""

import math
from typing import Any

import numpy as np
from tensorly.cp_tensor import CPTensor

from ..core.backend import float_dtype, to_backend
from ..core.errors import InputTypeError, refusal
from ..core.linalg import TINY, peak_signs, squared_norms
from .factors import Factors
from .inputs import host_array
from .operands.base import Operand
from .solvers.updates import PLAIN, Objective, fixed, least_squares


def to_cp(
    operand: Operand, factors: Factors, objective: Objective = PLAIN, *, ranked: bool = True
) -> CPTensor:
    """The first model as a CPTensor: unit columns and non-negative weights, descending if `ranked`.

    In every factor but the last unconstrained one, each column's largest entry is real and
    positive. Fixed factors stay as they are, and keep the components in their order.
    """
    frozen = objective.modes(fixed)
    places = sorted(range(len(factors)), key=operand.order.__getitem__)
    carrier = max(objective.modes(least_squares) or places, key=operand.order.__getitem__)
    weights = phases = np.ones(factors[0].shape[1])
    columns = {n: factors[n][0].T for n in frozen}
    for n in sorted(objective.free_modes(len(factors)), key=lambda n: n == carrier):
        rows = factors[n][0]
        norms = lengths = np.sqrt(squared_norms(rows))
        if 0 in norms.tolist():
            rows = np.where(norms[:, None] > 0, rows, np.eye(1, rows.shape[1]))
            lengths = norms + (norms == 0)
        phase = 1 / phases if n == carrier else peak_signs(rows.T)[0]
        columns[n] = rows.T / (phase * lengths)
        weights, phases = weights * norms, phases * phase
    largest, log_scale = math.log(np.finfo(float_dtype(operand.like)).max), operand.log_scale
    if max(log_scale + math.log(weights.max() + TINY), log_scale) >= largest:
        raise refusal("tensor", "has a norm that overflows its precision. Scale it down.")
    ranking = (-weights * (ranked and not frozen)).argsort(kind="stable")
    # TensorLy needs the weights in the type of the factors.
    weights = (weights[ranking] * math.exp(log_scale)).astype(rows.dtype)
    matrices = [to_backend(columns[n].take(ranking, axis=1), operand.like) for n in places]
    return CPTensor((to_backend(weights, operand.like), matrices))


def from_cp(
    operand: Operand, init: Any, rank: int, objective: Objective, rng: np.random.Generator
) -> Factors:
    """A user's `init`, as a batch of one model.

    Beside fixed factors, a free one of another length starts at random: those are new samples.
    """
    weights, matrices = init
    factors = [host_array(f, f"factor {n} of init") for n, f in enumerate(matrices)]
    expected = [(operand.shape[n], rank) for n in np.argsort(operand.order)]
    weights = np.ones(rank) if weights is None else host_array(weights, "the weights of init")
    free = objective.free_modes(len(expected))
    if len(free) < len(expected) == len(factors):
        for mode in (operand.order[n] for n in free):
            if factors[mode].shape[1:] == (rank,) and factors[mode].shape != expected[mode]:
                factors[mode] = rng.random(expected[mode])
    if [f.shape for f in factors] != expected or weights.shape != (rank,):
        needed = f"For this tensor and rank, pass {expected} and {rank} weights."
        raise refusal("init", f"has factors of shapes {[f.shape for f in factors]}. {needed}")
    if np.result_type(weights, *factors).kind == "c" and operand.dtype.kind != "c":
        raise refusal("init", "is complex but tensor is real. Pass a real one.", InputTypeError)
    model = [factors[mode].T[None].astype(operand.dtype) for mode in operand.order]
    for n in free:
        peaks = abs(model[n]).max(axis=2, keepdims=True)
        model[n], weights = model[n] / (peaks + (peaks == 0)), weights * peaks[0, :, 0]
    model[free[0]] *= weights[:, None] * math.exp(-operand.log_scale)
    return model
