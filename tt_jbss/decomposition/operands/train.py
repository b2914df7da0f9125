"""A tensor train as an operand. It is never expanded: a sweep costs time linear in its order."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ...core.backend import Array
from ...core.linalg import EPS, khatri_rao, numerical_rank, squared_norms, triangle
from ..factors import Factors
from .base import Operand


class Train(Operand):
    """Cores (r, I, r') on the host, all but the first with orthonormal rows.

    They are brought to unit norm, unless a `log_scale` is given.
    """

    def __init__(self, cores: Sequence[Array], log_scale: float | None = None) -> None:
        self.cores: list[Array] = []
        carried, log_norm = np.ones((1, 1)), 0.0
        for core in cores[::-1]:
            largest = float(abs(core).max()) or 1.0
            basis, factor = np.linalg.qr((core / largest @ carried).reshape(len(core), -1).T)
            norm = math.sqrt(squared_norms(factor.ravel())) or 1.0
            self.cores.insert(0, basis.T.reshape(-1, core.shape[1], carried.shape[1]))
            carried, log_norm = factor.T / norm, log_norm + math.log(largest) + math.log(norm)
        self.log_scale = log_norm if log_scale is None else log_scale
        weight = carried.item() * math.exp(log_norm - self.log_scale)
        self.cores[0], self.squared_norm = self.cores[0] * weight, abs(weight) ** 2
        self.shape, self.order = tuple(core.shape[1] for core in cores), tuple(range(len(cores)))
        self.dtype, self.eps = cores[0].dtype, EPS * len(cores)

    @cached_property
    def spectra(self) -> list[Array]:
        """The singular values at each bond."""
        return [np.linalg.svdvals(block.reshape(len(block), -1)) for block in self.centred()[1:]]

    @cached_property
    def exact_rank(self) -> int | None:
        """The rank of the widest bond, if rounding and not the shape limits it."""
        widest = max(numerical_rank(values, self.eps) for values in self.spectra)
        sides = ((self.shape[:n], self.shape[n:]) for n in range(1, len(self.shape)))
        return widest if any(widest < min(map(math.prod, pair)) for pair in sides) else None

    def beyond(self, rank: int) -> float:
        """A squared error that no CP model of this `rank` can beat."""
        return max(float(squared_norms(values[rank:])) for values in self.spectra)

    def blocks(self, modes: Sequence[int]) -> list[Array]:
        """As `Sketch.blocks`, for modes in their own order."""
        return self.cores

    def centred(self) -> list[Array]:
        """As `Sketch.centred`."""
        blocks, carried = [], np.ones((1, 1))
        for core in self.cores:
            blocks.append((carried @ core.reshape(len(core), -1)).reshape(-1, *core.shape[1:]))
            carried = triangle(blocks[-1].reshape(-1, core.shape[2]))
        return blocks

    def work(self, rank: int) -> int:
        return 2 * rank * (sum(core.size for core in self.cores) + 2 * rank * sum(self.shape))

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        """Each mode's MTTKRP, from the contractions of the train to its left and to its right."""
        first, *inner, last = self.cores
        after = [factors[-1].conj() @ last[..., 0].T]
        for core, factor in zip(inner[::-1], factors[-2:0:-1], strict=True):
            after.append(khatri_rao([factor.conj(), after[-1]], -1) @ core.reshape(len(core), -1).T)
        yield after.pop() @ first[0].T
        before = factors[0].conj() @ first[0]
        for n, core in enumerate(inner, 1):
            opened = before @ core.reshape(len(core), -1)
            opened = opened.reshape(*before.shape[:2], *core.shape[1:])
            yield (opened @ after.pop()[..., None])[..., 0]
            before = (factors[n].conj()[..., None, :] @ opened)[..., 0, :]
        yield before @ last[..., 0]

    def squared_error(self, model: Factors) -> float:
        """Peel off, core by core, the part of the model that leaves the train's subspaces."""
        within, outside = np.ones((len(model[0]), 1)), np.zeros((len(model[0]), 1))
        for core, factor in zip(self.cores[:0:-1], model[:0:-1], strict=True):
            basis, rows = core.reshape(len(core), -1), khatri_rao([factor, within], -1)
            within = rows @ basis.conj().T
            outside = np.hstack([khatri_rao([factor, outside], -1), rows - within @ basis])
            outside = triangle(outside.T).T
        parts = self.cores[0][0] - model[0].T @ within, model[0].T @ outside
        return float(sum(squared_norms(part.ravel()) for part in parts))
