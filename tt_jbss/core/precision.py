"""The precision in which sums over many samples are taken."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import backend
from .backend import Array, Tensor


def summing_dtype(arrays: Sequence[Tensor] | Array) -> np.dtype[Any]:
    """Double on a CPU, where it costs little. An accelerator may lack it, and keeps its own."""
    least = np.float64 if has_cheap_doubles(arrays[0]) else np.float32
    parts = [arrays] if isinstance(arrays, np.ndarray) else arrays
    floats = (dtype for dtype in map(backend.dtype_of, parts) if dtype.kind in "fc")
    return np.result_type(least, *floats)


def has_cheap_doubles(x: Tensor) -> bool:
    if (owner := backend.owner(x)) == "jax":
        on_cpu = all(device.platform == "cpu" for device in x.devices())
        return on_cpu and sys.modules["jax"].config.jax_enable_x64
    return owner != "pytorch" or x.is_cpu
