"""A sparse tensor as an operand. A sweep takes two sparse products, at any order."""

import copy
from collections.abc import Callable, Iterator

import numpy as np

from ...core.backend import Array
from ...core.linalg import squared_norms
from ..factors import Factors
from .implicit import Implicit
from .nonzeros import Block, Coordinates, balanced_halves, by_slices

KEPT_NUMBERS = 2**24
"""The most numbers of partial products that are kept from one mode to the next."""

LITTLE_EXPLAINED = 0.01
"""Where a model takes less than this off the relative error, its gains count for so much more.

In a very sparse tensor the error stays near 1, even for the true model.
"""

SPARSE_COST = 8
"""A multiplication in a sparse product takes as long as so many in a dense one."""


class Sparse(Implicit):
    """The entries over `scale`, on the host, in blocks that bound the memory of a product."""

    is_sparse = True
    has_train = False

    def __init__(self, entries: Coordinates, scale: float = 1.0) -> None:
        self.halves = balanced_halves(entries)
        super().__init__(entries.shape, self.halves[0] + self.halves[1], entries.values.dtype)
        self.blocks = [
            Block(part._replace(values=part.values.astype(self.dtype) / scale), self.halves)
            for part in by_slices(entries, self.order[0])
            if len(part.values)
        ]
        self.n_tuples = [sum(own.sides[side].count for own in self.blocks) for side in (0, 1)]
        self.squared_norm = _sum_of_squares(self.blocks)

    def mapped(self, function: Callable[[Array], Array]) -> "Sparse":
        """The tensor with a function applied to its non-zeros."""
        twin = copy.copy(self)
        twin.blocks = [copy.copy(block) for block in self.blocks]
        for block in twin.blocks:
            block.matrix = block.like_matrix(function(block.matrix.data))
        twin.squared_norm = _sum_of_squares(twin.blocks)
        return twin

    def at_stake(self, losses: Array) -> Array:
        """The errors, or less for a model that explains little of the tensor."""
        return losses * np.minimum(abs(1 - losses) / LITTLE_EXPLAINED, 1)

    def work(self, rank: int) -> int:
        n_entries = sum(block.matrix.nnz for block in self.blocks)
        sides = zip(self.halves, self.n_tuples, strict=True)
        n_gathered = sum(len(modes) ** 2 * count for modes, count in sides)
        return rank * (SPARSE_COST * (2 * n_entries + n_gathered) + 4 * rank * sum(self.shape))

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        count, rank, _ = factors[0].shape
        columns = [side_by_side(factor) for factor in factors]
        for side, modes in enumerate(self.halves):
            kept: dict[Block, Array] = {}
            has_room = count * rank * self.n_tuples[side] <= KEPT_NUMBERS
            for mode in modes:
                total = np.zeros(columns[mode].shape, self.dtype)
                for block in self.blocks:
                    partial = kept.get(block)
                    if partial is None:
                        partial = block.contract(columns, side)
                    if has_room:
                        kept[block] = partial
                    block.sides[side].add_mttkrp(total, partial, columns, mode)
                yield total.T.reshape(count, rank, -1)
                columns[mode] = side_by_side(factors[mode])


def side_by_side(factor: Array) -> Array:
    """The conjugates of the components of all models as columns: (I_n, models times R)."""
    return np.ascontiguousarray(factor.reshape(-1, factor.shape[-1]).conj().T)


def _sum_of_squares(blocks: list[Block]) -> float:
    return float(sum(squared_norms(block.matrix.data) for block in blocks))
