"""Tensor trains on the host: lists of (r, I, r') cores."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.backend import Array
from ..algebra import EPS, dominant, energy, numerical_rank
from ..starts.grouping import Group
from .sketch import Sketch


class Truncation:
    """The rule for cutting bonds from left to right, and a record of their singular values.

    `ranks` caps each bond. `budget` is the squared error to share between them, if any.
    """

    def __init__(self, ranks: Sequence[int | None], budget: float | None = None) -> None:
        self.ranks, self.budget = ranks, budget
        self.spectra: list[Array] = []

    def cut(self, block: Array) -> tuple[Array, Array]:
        """Split an (r, I, ...) block into an orthonormal core and the (r', ...) remainder."""
        bond, matrix = len(self.spectra), block.reshape(math.prod(block.shape[:2]), -1)
        basis, values = dominant(matrix, self.ranks[bond] if self.budget is None else None)
        self.spectra.append(values)
        if self.budget is not None:
            tails = np.append(np.cumsum(values[::-1] ** 2)[::-1], 0)
            keep = max(1, int(np.count_nonzero(tails > self.budget / (len(self.ranks) - bond))))
            keep = min(keep, numerical_rank(values, EPS), self.ranks[bond] or keep)
            basis, self.budget = basis[:, :keep], max(self.budget - tails[keep], 0.0)
        rest = (basis.conj().T @ matrix).reshape(-1, *block.shape[2:])
        return basis.reshape(*block.shape[:2], -1), rest


def from_sketch(sketch: Sketch) -> list[Array]:
    """A sketch as a train of two blocks, (1, I_1, ..., k) and (k, ..., I_N, 1)."""
    left, right = sketch.vectors
    return [
        (left.T * sketch.values).reshape(1, *sketch.shape[: sketch.split], -1),
        right.reshape(-1, *sketch.shape[sketch.split :], 1),
    ]


def truncate(blocks: Sequence[Array], rule: Truncation) -> list[Array]:
    """TT-SVD of a chain of (r, I, ..., r') blocks, all but the first with orthonormal rows.

    The result has one core a mode, and its norm in the last.
    """
    cores, rest = [], np.ones((1, 1))
    for n, block in enumerate(blocks):
        rest = (rest @ block.reshape(len(block), -1)).reshape(-1, *block.shape[1:])
        while rest.ndim > (3 if n == len(blocks) - 1 else 2):
            core, rest = rule.cut(rest)
            cores.append(core)
    return [*cores, rest]


def orthogonalize(cores: Sequence[Array]) -> tuple[list[Array], float]:
    """The train at unit norm, as `truncate` takes it, and the logarithm of its former norm."""
    result, carried, log_norm = [], np.ones((1, 1)), 0.0
    for core in cores[::-1]:
        largest = float(abs(core).max()) or 1.0
        basis, triangle = np.linalg.qr((core / largest @ carried).reshape(len(core), -1).T)
        norm = math.sqrt(energy(triangle.ravel())) or 1.0
        carried, log_norm = triangle.T / norm, log_norm + math.log(largest) + math.log(norm)
        result.append(basis.T.reshape(-1, core.shape[1], basis.shape[0] // core.shape[1]))
    result[-1] = result[-1] * carried.item()
    return result[::-1], log_norm


def merge(cores: Sequence[Array], groups: Sequence[Group]) -> list[Array]:
    """One core for each run of neighbours."""
    merged = []
    for first, *others in groups:
        block = cores[first]
        for n in others:
            block = block.reshape(-1, len(cores[n])) @ cores[n].reshape(len(cores[n]), -1)
            block = block.reshape(len(cores[first]), -1, cores[n].shape[2])
        merged.append(block)
    return merged
