"""Compression: from an operand to a small one, on which many models can be compared at once."""

import math

import numpy as np

from ...core.backend import Array
from ..factors import Factors
from ..operands.base import Operand
from ..operands.dense import Dense
from ..operands.sketch import Sketch
from ..operands.train import Train
from ..stages.svd import grouped_svd

DENSE_ENTRIES = 2**12
"""Up to this size, a sweep on the tensor takes fewer calls than one on its train."""


def compress(sketch: Sketch, width: int) -> tuple[Operand, dict[int, Array]]:
    """A train with bonds of `width`, at unit norm, and the orthonormal bases of its end modes.

    Those modes span no more than their bonds, however long they are.
    """
    order = len(sketch.shape)
    blocks = sketch.blocks(range(order))
    (first, *inner, last), _ = grouped_svd(blocks, [1] * order, [width] * (order - 1))
    basis, triangle = np.linalg.qr(last[..., 0].T)
    train = Train([np.eye(first.shape[2], dtype=first.dtype)[None], *inner, triangle.T[..., None]])
    bases = {0: first[0], order - 1: basis}
    if math.prod(train.shape) > DENSE_ENTRIES:
        return train, bases
    (block,), _ = grouped_svd(train.cores, [order], [])
    return Dense(block.reshape(train.shape), scale=1.0), bases


def project(models: Factors, bases: dict[int, Array]) -> Factors:
    return [f @ bases[n].conj() if n in bases else f for n, f in enumerate(models)]


def expand(models: Factors, bases: dict[int, Array]) -> Factors:
    return [f @ bases[n].T if n in bases else f for n, f in enumerate(models)]
