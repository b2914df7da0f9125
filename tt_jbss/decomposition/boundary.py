"""Between the user's tensors and the host: checks on the way in, canonical form on the way out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor

from ..core import backend
from ..core.backend import Array, Tensor, to_backend, to_host
from ..core.checks import as_tensor, check_finite
from .algebra import TINY, Factors, energy
from .operands.layout import coarsen


class Frame(NamedTuple):
    """How the tensor being fitted relates to the user's."""

    like: Tensor
    """Gives the backend, device and precision of results."""
    order: tuple[int, ...]
    """The user's mode at each position."""
    log_scale: float
    """The logarithm of what the user's tensor was divided by."""

    def to_cp(self, factors: Factors) -> CPTensor:
        """The first model as a CPTensor: unit columns and descending, non-negative weights.

        In every factor but the last, each column's largest entry is real and positive.
        """
        weights, columns = np.ones(factors[0].shape[1]), []
        phases = np.ones(len(weights))
        for n in np.argsort(self.order):
            rows = factors[n][0]
            norms = np.sqrt(energy(rows))
            if not norms.all():
                rows = np.where(norms[:, None] > 0, rows, np.eye(1, rows.shape[1]))
            # Entries that tie must not let rounding choose between them.
            size = abs(rows)
            leading = (size > 0.999999 * size.max(axis=1, keepdims=True)).argmax(axis=1)
            phase = np.sign(rows[np.arange(len(rows)), leading])
            columns.append(rows.T / (phase * np.where(norms > 0, norms, 1)))
            weights, phases = weights * norms, phases * phase
        columns[-1] = columns[-1] * phases
        ranking = np.argsort(-weights, kind="stable")
        largest = math.log(np.finfo(backend.float_dtype(self.like)).max)
        if max(self.log_scale + math.log(weights.max() + TINY), self.log_scale) >= largest:
            raise ValueError("The norm of tensor overflows its precision. Scale the tensor down.")
        weights = weights[ranking] * math.exp(self.log_scale)
        dtype = columns[0].dtype  # TensorLy needs the weights in the type of the factors
        matrices = [to_backend(np.ascontiguousarray(c[:, ranking]), self.like) for c in columns]
        return CPTensor((to_backend(weights.astype(dtype), self.like), matrices))

    def from_cp(self, init: Any, shape: Sequence[int], rank: int, dtype: np.dtype) -> Factors:
        """A user's `init`, as a batch of one model."""
        if not isinstance(init, (CPTensor, tuple, list)) or len(init) != 2:
            raise TypeError(f"init is {init!r}. Pass 'tt', 'svd', 'random' or a CPTensor.")
        weights, matrices = init
        factors = [host_array(f, f"factor {n} of init") for n, f in enumerate(matrices)]
        expected = [(shape[n], rank) for n in np.argsort(self.order)]
        weights = np.ones(rank) if weights is None else host_array(weights, "the weights of init")
        if [f.shape for f in factors] != expected or weights.shape != (rank,):
            raise ValueError(
                f"init has factors of shapes {[f.shape for f in factors]}. "
                f"For this tensor and rank, pass {expected} and {rank} weights."
            )
        if np.result_type(weights, *factors).kind == "c" and dtype.kind != "c":
            raise TypeError("init is complex but tensor is real. Pass both in the same type.")
        model = []
        for n in self.order:
            peaks = abs(factors[n]).max(axis=0)
            model.append((factors[n] / np.where(peaks > 0, peaks, 1)).T[None].astype(dtype))
            weights = weights * peaks
        model[0] *= weights[:, None] * math.exp(-self.log_scale)
        return model


def host_array(x: Any, name: str) -> Array:
    """A small finite tensor of the active backend, on the host in double precision."""
    array = to_host(as_tensor(x, name))
    check_finite(array, name)
    return array.astype(np.promote_types(array.dtype, np.float64), copy=False)


def check_dense(tensor: Any, *, min_order: int) -> Tensor:
    """A dense tensor of the active backend, less its gradient history. No value is read."""
    if hasattr(tensor, "to_tensor"):
        raise TypeError(
            f"tensor is a {type(tensor).__name__}, where a dense array is needed. "
            "Pass tensor.to_tensor()."
        )
    tensor = as_tensor(tensor, "tensor")
    if backend.is_traced(tensor):
        raise TypeError("tensor is being traced by JAX. Call this outside jit, grad and vmap.")
    check_shape(tuple(tensor.shape), min_order)
    return coarsen(backend.detach(tensor))


def check_shape(shape: tuple[int, ...], min_order: int) -> None:
    if len(shape) < min_order:
        advice = "For a matrix, use an SVD." if len(shape) == 2 else "Reshape it."
        raise ValueError(
            f"tensor has shape {shape}, but at least {min_order} modes are needed. {advice}"
        )
    if not all(size > 0 for size in shape):  # Dask gives NaN for sizes that it does not know
        raise ValueError(f"tensor has shape {shape}. Every mode needs a known size of at least 1.")


def check_mask(mask: Any, tensor: Tensor) -> Tensor:
    """The mask as booleans of the tensor's shape."""
    mask = backend.detach(as_tensor(mask, "mask"))
    if backend.is_lazy(mask) and not backend.is_lazy(tensor):
        mask = to_host(mask)
    xp, shape = backend.namespace(mask), tuple(tensor.shape)
    if mask.ndim > len(shape) or any(
        n not in (1, size) for n, size in zip(mask.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"mask has shape {tuple(mask.shape)}. Give it the tensor's, {shape}.")
    if backend.dtype_of(mask).kind != "b":
        if not bool(xp.all((mask == 0) | (mask == 1))):
            raise ValueError("mask must hold 1 or True where observed, and 0 or False elsewhere.")
        mask = mask != 0
    if not bool(xp.any(mask)):
        raise ValueError("mask hides every entry. Use True for the entries that were observed.")
    return xp.broadcast_to(mask, shape)


def as_train(train: Any) -> TTTensor:
    """A TTTensor from itself or from a list of cores."""
    if isinstance(train, TTTensor):
        return train
    if not isinstance(train, (list, tuple)):
        raise TypeError(
            f"train must be a TTTensor or a list of cores, not {type(train).__name__}. "
            "For a dense tensor, call tt_svd first, or tt_cpd."
        )
    cores = [as_tensor(core, f"core {n}") for n, core in enumerate(train)]
    if any(core.ndim != 3 for core in cores):
        shapes = [tuple(core.shape) for core in cores]
        raise ValueError(f"The cores have shapes {shapes}. Each must be (r, I, r').")
    return TTTensor(cores)


def check_train(train: TTTensor, *, min_order: int) -> tuple[list[Array], Tensor]:
    """The cores on the host, and the one whose backend and precision results take."""
    check_shape(tuple(train.shape), min_order)
    cores = [host_array(core, f"core {n}") for n, core in enumerate(train)]
    dtype = np.result_type(*{core.dtype for core in cores})
    return [core.astype(dtype, copy=False) for core in cores], train[0]
