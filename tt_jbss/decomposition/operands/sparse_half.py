"""Half of all entries of a sparse tensor, its zeros too, with the other half missing.

A mask of single entries would be as large as the dense tensor. So the indices of each mode are
dealt to a few groups, and a small table says which combinations of groups are observed. That mask
is a Tucker tensor, and its products are cheap.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ..factors import Factors
from .masked import weighted_normals
from .nonzeros import Coordinates
from .sparse import Sparse
from .tucker import Tucker

MAX_GROUPS = 16
"""The most groups of a mode."""

MAX_CELLS = 2**16
"""The most combinations of groups."""


class GroupMask(NamedTuple):
    """The entry (i, j, ...) is observed if ``table[groups[0][i], groups[1][j], ...]``."""

    groups: list[Array]
    table: Array

    @classmethod
    def random(cls, shape: Sequence[int], rng: np.random.Generator) -> "GroupMask":
        """One that leaves about half of the entries."""
        counts = [1] * len(shape)
        for mode in list(range(len(shape))) * (MAX_GROUPS - 1):
            has_room = math.prod(counts) // counts[mode] * (counts[mode] + 1) <= MAX_CELLS
            if has_room and counts[mode] < shape[mode]:
                counts[mode] += 1
        groups = [rng.permutation(size) % count for size, count in zip(shape, counts, strict=True)]
        return cls(groups, rng.integers(2, size=counts, dtype=bool))

    def complement(self) -> "GroupMask":
        return self._replace(table=~self.table)

    def at(self, indices: Sequence[Array]) -> Array:
        """Whether each of some entries is observed."""
        return self.table[*(group[own] for group, own in zip(self.groups, indices, strict=True))]


class SparseHalf(Sparse):
    """The entries over `scale` that a mask leaves."""

    is_multilinear = False

    def __init__(self, entries: Coordinates, scale: float, mask: GroupMask) -> None:
        super().__init__(entries.take(np.flatnonzero(mask.at(entries.indices))), scale)
        pairs = zip(mask.groups, mask.table.shape, strict=True)
        memberships = [np.eye(count)[group] for group, count in pairs]
        self._weights = Tucker(mask.table.astype(float), memberships, self.order)

    def normals(self, factors: Factors) -> Iterator[Array]:
        scale = math.exp(self._weights.log_scale)
        return (scale * normal for normal in weighted_normals(self._weights, factors))
