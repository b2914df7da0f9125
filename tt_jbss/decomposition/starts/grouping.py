"""Planning, from shapes alone: which unfolding to read, and which modes to merge.

A core has a CP form that can be found algebraically only if the bonds on both sides of it hold
the rank, and it has at least two slices. Merging modes makes that so.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from ..operands.base import Operand, Unfolded

Group: TypeAlias = tuple[int, ...]


@lru_cache
def choose_unfolding(shape: Group, rank: int, stored: Group, chunk: Group) -> tuple[Group, int]:
    """An order of the modes, as they are `stored` if possible, and how many make the rows.

    It is the squarest unfolding of a `chunk` that admits three groups: its sides are what travels.
    """
    largest = max(stored, key=shape.__getitem__)
    # A large mode between small ones leaves every unfolding too narrow, unless it is moved.
    orders = stored, (largest, *(n for n in stored if n != largest))
    plans = [(order, split) for order in orders for split in splits(tuple(chunk[n] for n in order))]
    for order, split in plans:
        if three_groups(tuple(shape[n] for n in order), split, rank):
            return order, split
    for order, split in plans:  # failing that, one that at least shows the rank
        if (
            min(math.prod(shape[n] for n in side) for side in (order[:split], order[split:]))
            >= rank
        ):
            return order, split
    return plans[0]


@lru_cache
def splits(shape: Group) -> Group:
    """The places to unfold a tensor, from the most nearly square."""
    places = range(1, len(shape))
    return tuple(sorted(places, key=lambda n: math.prod(shape[:n]) + math.prod(shape[n:])))


@lru_cache
def chain_groups(shape: Group, rank: int, width: int = 2) -> tuple[Group, ...]:
    """Runs of neighbours: `rank` wide at both ends, and `width` between. Empty if none exist."""
    order = len(shape)
    start = next((n for n in range(1, order) if math.prod(shape[:n]) >= rank), order)
    stop = next((n for n in range(order - 1, 0, -1) if math.prod(shape[n:]) >= rank), 0)
    if start >= stop or (rank > 1 and math.prod(shape[start:stop]) == 1):
        return ()
    cuts = [start]
    for n in range(start + 1, stop):
        if min(math.prod(shape[cuts[-1] : n]), math.prod(shape[n:stop])) >= width:
            cuts.append(n)
    edges = [0, *cuts, stop, order]
    return tuple(tuple(range(a, b)) for a, b in zip(edges, edges[1:], strict=False))


def describe(operand: Operand, groups: Sequence[Group]) -> str:
    """An unfolding and a grouping in words, for `verbose`."""
    modes = " ".join(str([operand.order[n] for n in group]) for group in groups)
    sizes = " x ".join(str(math.prod(operand.shape[n] for n in group)) for group in groups)
    plan = f"modes {modes} make a train of {sizes}"
    if not groups:
        plan = "no grouping of the modes holds the rank, so ALS finds the start"
    if isinstance(operand, Unfolded):
        return "the tensor is read as a {} x {} matrix; {}".format(*operand.sides, plan)
    return plan


@lru_cache
def three_groups(shape: Group, split: int, rank: int) -> tuple[Group, ...]:
    """Three merged modes, the last a whole side of the unfolding; empty if none serve."""

    def size(group: Sequence[int]) -> int:
        return math.prod(shape[n] for n in group)

    far, near = sorted((range(split), range(split, len(shape))), key=size)
    for whole, divided in (far, near), (near, far):
        end: list[int] = []
        middle: list[int] = []
        for n in sorted(divided, key=lambda n: -shape[n]):
            (end if size(end) < max(rank, size(middle)) or not end else middle).append(n)
        if size(middle) > size(end):
            end, middle = middle, end
        if middle and min(size(whole), size(end)) >= rank and size(middle) >= min(rank, 2):
            return tuple(sorted(end)), tuple(sorted(middle)), tuple(whole)
    return ()
