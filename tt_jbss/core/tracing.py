"""Arrays that a framework follows through a call, to compile, batch or differentiate it."""

import sys

import array_api_compat as compat
import numpy as np

from . import backend
from .backend import Tensor
from .errors import InputTypeError


def is_transformed(x: object) -> bool:
    """Whether `x` stands in for an array under JAX's or ``torch.func``'s jit, vmap or grad.

    Its values cannot be read, so they cannot be checked either.
    """
    if isinstance(x, np.ndarray):
        return False
    if compat.is_torch_array(x):
        return sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(x)
    return backend.is_traced(x)


def is_recorded(x: Tensor) -> bool:
    """Whether PyTorch's autograd records what is done to `x`. Its values can still be read."""
    return getattr(x, "requires_grad", False) and sys.modules["torch"].is_grad_enabled()


def check_readable(x: object, name: str) -> None:
    """Refuse a transformed array where its values steer the work, or are needed on the host."""
    if is_transformed(x):
        raise InputTypeError(
            "$argument is traced, but this call must read its values. "
            "Call it outside jit, vmap and grad.",
            argument=name,
        )


def moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    """``moveaxis`` as a permutation, because PyTorch's own has no rule for vmap."""
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(destination % x.ndim, source % x.ndim)
    return backend.namespace(x).permute_dims(x, tuple(order))
