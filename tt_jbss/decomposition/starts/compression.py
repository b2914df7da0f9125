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


def compress(sketch: Sketch, width: int, kept: list[int]) -> tuple[Operand, dict[int, Array]]:
    """A train with bonds of `width`, and orthonormal bases for the end modes that are not `kept`.

    Those modes span no more than their bonds, however long they are.
    """
    order, bases = len(sketch.shape), dict[int, Array]()
    cores, _ = grouped_svd(sketch.blocks(range(order)), [1] * order, [width] * (order - 1))
    if 0 not in kept:
        bases[0], cores[0] = cores[0][0], np.eye(cores[0].shape[2], dtype=sketch.dtype)[None]
    if order - 1 not in kept:
        bases[order - 1], triangle = np.linalg.qr(cores[-1][..., 0].T)
        cores[-1] = triangle.T[..., None]
    shape = [core.shape[1] for core in cores]
    if math.prod(shape) > DENSE_ENTRIES:
        return Train(cores, log_scale=0.0), bases
    return Dense(grouped_svd(cores, [order], [])[0][0].reshape(shape), scale=1.0), bases


def project(models: Factors, bases: dict[int, Array]) -> Factors:
    return [f @ bases[n].conj() if n in bases else f for n, f in enumerate(models)]


def expand(models: Factors, bases: dict[int, Array]) -> Factors:
    return [f @ bases[n].T if n in bases else f for n, f in enumerate(models)]
