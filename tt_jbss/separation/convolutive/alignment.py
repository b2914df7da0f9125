"""Put the outputs of all bins in one order."""

import functools
import itertools

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

from ...core.backend import Array

MOST_ENUMERATED = 5
"""Up to this many outputs, trying all orders at once beats an assignment solver for each bin."""


def align(shares: Array) -> Array:
    """(bins, N): which output of each bin is each talker, from (bins, N, frames) `shares`."""
    profiles, (bins, n, _) = _standardized(shares), shares.shape
    order = np.tile(np.arange(n), (bins, 1))
    for width in [0, 0, 0, *(bins // d | 1 for d in (4, 8, 16, 32, 64, 128))]:
        if width:
            centres = uniform_filter1d(profiles, width, axis=0) - profiles / width
        else:
            centres = _standardized(profiles.mean(axis=0))
        step = best_orders(centres @ profiles.mT)
        profiles, order = reordered(profiles, step), reordered(order, step)
    return order


def best_orders(scores: Array) -> Array:
    """For each (N, N) matrix of `scores`, the column of each row that gives the largest sum."""
    if scores.shape[-1] > MOST_ENUMERATED:
        return np.array([linear_sum_assignment(s, maximize=True)[1] for s in scores])
    orders, matrices = _permutations(scores.shape[-1])
    return orders[np.argmax(scores.reshape(len(scores), -1) @ matrices, axis=1)]


def reordered(x: Array, order: Array) -> Array:
    """(bins, N, ...) `x`, with the outputs of each bin in its `order`."""
    return x[np.arange(len(x))[:, None], order]


@functools.cache
def _permutations(n: int) -> tuple[Array, Array]:
    orders = np.array(list(itertools.permutations(range(n))))
    return orders, np.eye(n, dtype=np.float32)[orders].reshape(len(orders), -1).T


def _standardized(x: Array) -> Array:
    x = x - x.mean(axis=-1, keepdims=True)
    return x / (np.sqrt(np.vecdot(x, x))[..., None] + np.finfo(x.dtype).eps)
