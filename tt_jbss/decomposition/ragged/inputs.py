"""From the arguments of `parafac2` to checked arrays on the host."""

import math
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor
from ...core.checks import as_tensor, check_finite, warn
from ...core.errors import InputError, InputTypeError, InputWarning, refusal
from ...core.linalg import triangle
from ...core.precision import to_double
from ..factors import Factors
from ..inputs import host_array
from ..masks import check_mask, unwrap


def check_slices(slices: Any, masks: Any, rank: int) -> tuple[list[Array], Array | None, Tensor]:
    """The slices in double precision, which of their stacked entries are observed, and the first.

    A missing entry takes the mean of its column.
    """
    if not (hasattr(slices, "__len__") and len(slices)):
        problem = "holds no slices. Pass a list of matrices, or a tensor of order 3."
        raise refusal("tensor_slices", problem, InputTypeError)
    n_masks = len(masks) if hasattr(masks, "__len__") else 0
    if masks is not None and n_masks != len(slices):
        raise refusal("mask", f"has {n_masks} slices. Give it one for each of {len(slices)}.")
    matrices, observed = [], []
    for index, given in enumerate(slices):
        name = f"Slice {index}"
        given, own_masks = unwrap(given, None if masks is None else masks[index])
        given = backend.detach(as_tensor(given, name))
        if not index:
            like = given
        _check_shape(given, like, name, rank)
        matrix, is_seen = to_double(given), np.broadcast_to(True, given.shape)
        for mask in own_masks:
            is_seen = is_seen & _booleans(mask, given, name)
        if own_masks:
            matrix = np.where(is_seen, matrix, 0)
        if not math.isfinite(matrix.max() - matrix.min()):
            check_finite(matrix, name, "Fill it, or hide it with mask.")
        matrices.append(matrix)
        observed.append(is_seen)
    if all(x.strides == (0, 0) or x.all() for x in observed):
        return matrices, None, like
    counts = np.sum([x.sum(axis=0) for x in observed], axis=0)
    if not counts.all():
        message = f"$argument hides column {counts.argmin()} in every slice. Drop that column."
        warn(InputWarning(message, argument="mask"))
    means = sum(x.sum(axis=0) for x in matrices) / np.maximum(counts, 1)
    filled = [np.where(seen, x, means) for seen, x in zip(observed, matrices, strict=True)]
    return filled, np.concatenate(observed), like


def check_start(init: Any, shape: tuple[int, ...], scale: float) -> Factors:
    """A Parafac2Tensor or a CPTensor as a lone model of slices over `scale`."""
    if not (hasattr(init, "__len__") and len(init) in (2, 3) and not isinstance(init, str)):
        problem = f"is {init!r}. Pass 'random', 'svd', a Parafac2Tensor or a CPTensor."
        raise refusal("init", problem)
    weights, matrices, *_ = init
    factors = [host_array(x, f"factor {n} of init") for n, x in enumerate(matrices)]
    rank = shape[1]
    if len(factors) == 3 and factors[1].ndim == 2:  # a CP model's B is P times a square one
        factors[1] = triangle(factors[1])
    found, expected = [x.shape for x in factors], [(size, rank) for size in shape]
    if found != expected or np.result_type(*factors).kind == "c":
        raise refusal("init", f"has factors of shapes {found}. Pass real ones of {expected}.")
    if weights is not None:
        factors[0] = factors[0] * host_array(weights, "the weights of init")
    factors[0] = factors[0] / scale
    return [x.T[None] for x in factors]


def entries_of(init: Any, start: Factors, lengths: Array) -> Array | None:
    """The stacked entries of a checked `init`, if it has projections of these lengths."""
    if len(init) < 3 or [len(x) for x in init[2]] != lengths.tolist():
        return None
    loadings, inner = start[0][0].T, host_array(init[1][1], "factor 1 of init")
    pairs = zip(init[2], loadings, strict=True)
    profiles = [host_array(x, "A projection of init") @ inner * own for x, own in pairs]
    return np.concatenate(profiles) @ start[2][0]


def _check_shape(matrix: Tensor, first: Tensor, name: str, rank: int) -> None:
    shape = tuple(matrix.shape)
    if len(shape) != 2 or not shape[1]:
        raise ValueError(f"{name} has shape {shape}. Pass matrices, or a tensor of order 3.")
    if shape[1] != first.shape[1]:
        remedy = "Pass matrices with one number of columns. Only their rows may differ."
        raise ValueError(f"{name} has shape {shape}, and slice 0 {tuple(first.shape)}. {remedy}")
    if shape[0] < rank:
        problem = f"has {shape[0]} rows, fewer than the rank of {rank}, so it cannot hold them all"
        raise ValueError(f"{name} {problem}. Drop it, or lower the rank.")
    if backend.is_complex(matrix):
        raise TypeError(f"{name} is complex. Pass real slices.")


def _booleans(mask: Any, matrix: Tensor, name: str) -> Array:
    try:
        mask = backend.to_host(check_mask(mask, matrix))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if mask.dtype != bool:
        raise refusal("mask", "holds weights. Pass 1 where an entry is observed, and else 0.")
    return mask
