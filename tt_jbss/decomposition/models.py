"""Between the user's CP models and ours: `init` on the way in, canonical form on the way out."""

import math
from typing import Any

import numpy as np
from tensorly.cp_tensor import CPTensor

from ..core import backend
from ..core.backend import Tensor, float_dtype, namespace, to_backend
from ..core.errors import InputTypeError, refusal
from ..core.linalg import TINY, peak_signs, squared_norms
from .factors import Factors
from .inputs import host_array
from .operands.base import BatchedOperand
from .solvers.objective import Objective


def canonical(factors: Factors, objective: Objective, *, ranked: bool) -> tuple[Tensor, Factors]:
    """Non-negative weights (..., R) and factors (..., I_n, R), as TensorLy has them.

    The `carriers` get unit columns. In every unconstrained factor but the last, each column's
    largest entry is real and positive. If `ranked`, the weights descend. A pure function.
    """
    xp, columns = namespace(factors[0]), [factor.mT for factor in factors]
    weights = phases = xp.ones_like(columns[0][..., :1, :].real)
    for mode in objective.carriers:
        lengths = squared_norms(factors[mode])[..., None, :] ** 0.5
        weights = weights * lengths
        columns[mode] = columns[mode] / (lengths + (lengths == 0))
    for mode in objective.unconstrained[:-1]:
        signs = peak_signs(columns[mode])
        columns[mode], phases = columns[mode] / signs, phases * signs
    for mode in objective.unconstrained[-1:]:
        columns[mode] = columns[mode] * phases
    if ranked and not any(constraint.keeps_order for constraint in objective.constraints):
        ranking = xp.argsort(-weights, axis=-1, stable=True)
        permutation = backend.eye(weights.shape[-1], weights)[ranking[..., 0, :]].mT
        weights = weights @ permutation
        permutation = xp.astype(permutation, columns[0].dtype)
        columns = [x @ permutation for x in columns]
    return weights[..., 0, :], columns


def to_cp(
    operand: BatchedOperand, factors: Factors, objective: Objective, *, ranked: bool = True
) -> CPTensor:
    """The first model in `canonical` form, in the user's units and on the user's backend."""
    weights, columns = canonical([factor[0] for factor in factors], objective, ranked=ranked)
    if not weights.all():  # a column of zeros becomes the first unit vector
        for mode in objective.unconstrained:
            columns[mode][0] += ~columns[mode].any(axis=0)
    largest, log_scale = math.log(np.finfo(float_dtype(operand.like)).max), operand.log_scale
    if max(log_scale + math.log(weights.max() + TINY), log_scale) >= largest:
        raise refusal("tensor", "has a norm that overflows its precision. Scale it down.")
    # TensorLy needs the weights in the type of the factors.
    weights = (weights * math.exp(log_scale)).astype(operand.dtype)
    matrices = [to_backend(np.ascontiguousarray(x), operand.like) for x in columns]
    return CPTensor((to_backend(weights, operand.like), matrices))


def from_cp(
    operand: BatchedOperand, init: Any, rank: int, objective: Objective, rng: np.random.Generator
) -> Factors:
    """A user's `init`, as a batch of one model.

    A free factor that is too short gets its mean row for the new indices. Beside fixed factors,
    one that is too long starts at random: those are other samples.
    """
    weights, matrices = init
    factors = [host_array(f, f"factor {n} of init") for n, f in enumerate(matrices)]
    expected = [(size, rank) for size in operand.shape]
    weights = np.ones(rank) if weights is None else host_array(weights, "the weights of init")
    if len(factors) == len(expected):
        has_fixed = len(objective.moving) < len(expected)
        for mode in objective.moving:
            if factors[mode].shape[1:] != (rank,) or not len(factors[mode]):
                continue
            n_new = operand.shape[mode] - len(factors[mode])
            if n_new > 0:
                factors[mode] = np.pad(factors[mode], [(0, n_new), (0, 0)], mode="mean")
            elif n_new and has_fixed:
                factors[mode] = rng.random(expected[mode])
    if [f.shape for f in factors] != expected or weights.shape != (rank,):
        needed = f"For this tensor and rank, pass {expected} and {rank} weights."
        raise refusal("init", f"has factors of shapes {[f.shape for f in factors]}. {needed}")
    if np.result_type(weights, *factors).kind == "c" and operand.dtype.kind != "c":
        raise refusal("init", "is complex but tensor is real. Pass a real one.", InputTypeError)
    model = [factor.T[None].astype(operand.dtype) for factor in factors]
    for mode in objective.carriers:
        peaks = abs(model[mode]).max(axis=2, keepdims=True)
        model[mode], weights = model[mode] / (peaks + (peaks == 0)), weights * peaks[0, :, 0]
    first = min(objective.carriers, key=operand.order.index)
    model[first] *= weights[:, None] * math.exp(-operand.log_scale)
    return model
