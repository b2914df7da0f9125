"""Arrays that a framework follows through a call, to compile, batch or differentiate it."""

import sys

import numpy as np

from . import backend
from .backend import Tensor, is_transformed


def is_recorded(x: Tensor) -> bool:
    """Whether PyTorch's autograd records what is done to `x`. Its values can still be read."""
    return getattr(x, "requires_grad", False) and sys.modules["torch"].is_grad_enabled()


def is_followed(x: object) -> bool:
    """Whether a framework will want to compile, batch or differentiate what is made of `x`."""
    if isinstance(x, (list, tuple)):
        return any(is_followed(item) for item in x if not np.isscalar(item))
    return is_recorded(x) or is_transformed(x)


def moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    """``moveaxis`` as a permutation, because PyTorch's own has no rule for vmap."""
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(destination % x.ndim, source % x.ndim)
    return backend.namespace(x).permute_dims(x, tuple(order))
