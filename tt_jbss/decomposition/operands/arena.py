"""A small stand-in for a tensor, on which many models can be raced at once."""

import math
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ..algebra import Factors
from ..stages.train import merge
from .targets import Dense, Target, Train
from .unfolding import Unfolding

DENSE_ENTRIES = 2**12
"""Up to this size, a sweep on the tensor takes fewer calls than one on its train."""


class Arena(NamedTuple):
    """A target, some of whose modes are held in a smaller basis."""

    target: Target
    bases: dict[int, Array]
    """(I, r) orthonormal columns, by mode."""

    @classmethod
    def of_train(cls, cores: list[Array]) -> "Arena":
        """The end modes of a train span no more than their bonds, however long they are."""
        first, *inner, last = cores
        basis, triangle = np.linalg.qr(last[..., 0].T)
        cores = [np.eye(first.shape[2], dtype=first.dtype)[None], *inner, triangle.T[..., None]]
        shape, modes = [core.shape[1] for core in cores], tuple(range(len(cores)))
        bases = {0: first[0], modes[-1]: basis}
        if math.prod(shape) > DENSE_ENTRIES:
            return cls(Train(cores), bases)
        block = merge(cores, [modes])[0].reshape(shape)
        return cls(Dense(Unfolding(block, modes, len(modes) // 2)), bases)

    def enter(self, models: Factors) -> Factors:
        return [f @ self.bases[n].conj() if n in self.bases else f for n, f in enumerate(models)]

    def leave(self, models: Factors) -> Factors:
        return [f @ self.bases[n].T if n in self.bases else f for n, f in enumerate(models)]
