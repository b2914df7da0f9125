"""Non-zero entries as one compressed sparse row (CSR) matrix between two groups of modes.

Its rows are the index tuples of the first group that occur, and its columns those of the second.
So it is an unfolding without its empty lines, and the root of a dimension tree. Factors here are
(I_n, K), with the components of all models side by side.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import imul
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from ...core.backend import Array, Tensor
from ...core.chunks import spans
from ..factors import Modes

BLOCK_ENTRIES = 2**19
"""The entries of a block, and so the most rows that an intermediate result has."""

SAMPLED_ENTRIES = 2**15
"""Enough entries to show how evenly a mode's indices are used."""

TABLE_CELLS = 16
"""With up to so many possible keys for each that is given, a lookup table beats sorting."""

DENSE_CELLS = 16
"""With up to so many cells for each non-zero, a whole matrix product beats gathering its rows."""

CACHED_NUMBERS = 2**16
"""So many gathered numbers stay in the processor's cache until they are used."""


class Coordinates(NamedTuple):
    """A sparse tensor on the host, as a list of entries. Those with the same index add up."""

    indices: Sequence[Array]
    """A vector for each mode."""
    values: Array
    shape: tuple[int, ...]
    like: Tensor = None
    """An array whose backend, device and precision a model of it takes."""

    def take(self, entries: Array) -> "Coordinates":
        """The tensor of some of the entries."""
        indices = [own.take(entries) for own in self.indices]
        return self._replace(indices=indices, values=self.values.take(entries))


class Side:
    """The distinct index tuples of a group of modes."""

    def __init__(self, indices: dict[int, Array]) -> None:
        self.indices = indices
        """For each mode of the group, the index that each tuple has in it."""
        self.count = len(next(iter(indices.values())))
        self._ranges = {mode: (int(x.min()), int(x.max()) + 1) for mode, x in indices.items()}

    def product(self, factors: Sequence[Array], without: int | None = None) -> Array:
        """The rows of the Khatri-Rao product at the tuples, as a new array."""
        # The indices have been checked, and "clip" spares checking them again.
        gathered = (
            factors[mode].take(indices, axis=0, mode="clip")
            for mode, indices in self.indices.items()
            if mode != without
        )
        return reduce(imul, gathered)

    def add_mttkrp(self, total: Array, partial: Array, factors: Sequence[Array], mode: int) -> None:
        """Add the MTTKRP of a mode to `total`, from the `partial` product over the other side."""
        if len(self.indices) > 1:
            partial = imul(self.product(factors, without=mode), partial)
        self.add_by_index(total, partial, mode)

    def add_by_index(self, total: Array, rows: Array, mode: int) -> None:
        """Add the row of each tuple to the row of `total` at its index in `mode`."""
        indices, (start, stop) = self.indices[mode], self._ranges[mode]
        if len(self.indices) == 1 and self.count == stop - start:  # each index once, in order
            total[start:stop] += rows
            return
        layout = np.ones(self.count), indices - start, np.arange(self.count + 1, dtype=np.int32)
        total[start:stop] += csc_array(layout, shape=(stop - start, self.count)) @ rows


class Block:
    """Some entries of a sparse tensor, with their repeats added up."""

    def __init__(self, entries: Coordinates, halves: tuple[Modes, Modes]) -> None:
        (first, rows), (second, columns) = (_side(entries, modes) for modes in halves)
        self.sides = first, second
        self.matrix = csr_array((entries.values, (rows, columns)), (first.count, second.count))

    def like_matrix(self, values: Array) -> csr_array:
        """The matrix with other values at its entries."""
        return csr_array((values, self.matrix.indices, self.matrix.indptr), self.matrix.shape)

    def index_of(self, entry: int) -> tuple[int, ...]:
        """The index in the tensor of an entry of the matrix."""
        row = np.searchsorted(self.matrix.indptr, entry, side="right") - 1
        index: dict[int, int] = {}
        for side, line in zip(self.sides, (row, self.matrix.indices[entry]), strict=True):
            index |= {mode: int(indices[line]) for mode, indices in side.indices.items()}
        return tuple(index[mode] for mode in sorted(index))

    def contract(self, factors: Sequence[Array], side: int) -> Array:
        """The sum over the other side with its factors: (tuples of `side`, K)."""
        matrix = self.matrix.T if side else self.matrix
        return matrix @ self.sides[1 - side].product(factors)

    def sampled_product(self, left: Array, right: Array) -> Array:
        """``left @ right.T`` at the block's entries."""
        matrix = self.matrix
        rows = np.repeat(np.arange(len(left)), np.diff(matrix.indptr))
        if len(left) * len(right) <= DENSE_CELLS * matrix.nnz:
            return (left @ right.T)[rows, matrix.indices]
        result, ones = np.empty(matrix.nnz), np.ones(left.shape[1])
        for span in spans(matrix.nnz, max(1, CACHED_NUMBERS // len(ones))):
            terms = left.take(rows[span], axis=0, mode="clip")
            terms *= right.take(matrix.indices[span], axis=0, mode="clip")
            np.matmul(terms, ones, out=result[span])
        return result


def balanced_halves(entries: Coordinates) -> tuple[Modes, Modes]:
    """Two groups of modes with few distinct tuples. Groups and modes come from the richest down.

    A mode's richness is the entropy of its indices, and that of a group is taken for their sum.
    """
    step = len(entries.values) // SAMPLED_ENTRIES + 1
    entropies = []
    for indices in entries.indices:
        counts = np.unique_counts(indices[::step]).counts
        entropies.append(-np.log(counts / counts.sum()) @ counts)

    def richness(half: list[int]) -> tuple[float, int]:
        return sum(entropies[mode] for mode in half), len(half)

    halves: list[list[int]] = [[], []]
    for mode in sorted(range(len(entropies)), key=lambda mode: -entropies[mode]):
        min(halves, key=richness).append(mode)
    first, second = sorted(halves, key=richness, reverse=True)
    return tuple(first), tuple(second)


def by_slices(entries: Coordinates, mode: int) -> Iterator[Coordinates]:
    """The entries in runs of whole slices of a mode, each of about `BLOCK_ENTRIES`."""
    indices = entries.indices[mode]
    if len(indices) <= BLOCK_ENTRIES:
        yield entries
        return
    pieces = spans(len(indices), max(BLOCK_ENTRIES, entries.shape[mode]))
    sizes = sum(np.bincount(indices[span], minlength=entries.shape[mode]) for span in pieces)
    ends = np.cumsum(sizes)
    run_of_slice = ((ends - sizes) // BLOCK_ENTRIES).astype(np.uint16)
    runs = np.concatenate([run_of_slice[indices[span]] for span in pieces])
    order = np.argsort(runs, kind="stable")  # a radix sort, in linear time
    for members in np.split(order, ends[np.flatnonzero(np.diff(run_of_slice))]):
        if len(members):
            yield entries.take(members)


def _side(entries: Coordinates, modes: Modes) -> tuple[Side, Array]:
    """The tuples that the entries have in these modes, and which of them each entry has."""
    keys, n_keys = np.zeros(len(entries.values), np.int64), 1
    for mode in modes:
        if n_keys * entries.shape[mode] > np.iinfo(np.int64).max:
            keys, n_keys = _ranked(keys, n_keys)
        keys = keys.astype(np.int64, copy=False)
        keys *= entries.shape[mode]
        keys += entries.indices[mode]
        n_keys *= entries.shape[mode]
    labels, count = _ranked(keys, n_keys)
    examples = np.empty(count, np.intp)
    examples[labels] = np.arange(len(labels))
    indices = {mode: entries.indices[mode].take(examples).astype(np.int32) for mode in modes}
    return Side(indices), labels


def _ranked(keys: Array, n_keys: int) -> tuple[Array, int]:
    """The rank of each key, of `n_keys` possible ones, among those that occur; and their number."""
    if n_keys > TABLE_CELLS * len(keys):
        distinct, ranks = np.unique(keys, return_inverse=True)
        return ranks.astype(np.int32), len(distinct)
    occurs = np.zeros(n_keys, bool)
    occurs[keys] = True
    distinct = np.flatnonzero(occurs)
    table = np.empty(n_keys, np.int32)
    table[distinct] = np.arange(len(distinct))
    return table.take(keys), len(distinct)
