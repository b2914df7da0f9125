"""Planning, from shapes alone: which unfolding to read, and which modes to merge.

A core has a CP form that can be found algebraically only if the bonds on both sides of it hold
the rank, and it has at least two slices. Merging modes makes that so.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Group: TypeAlias = tuple[int, ...]


class Plan(NamedTuple):
    """How to read a dense tensor."""

    order: tuple[int, ...]
    """The modes as they are read. `split` and `groups` count positions in this order."""
    split: int
    """How many of them make the rows of the unfolding."""
    groups: tuple[Group, ...]
    """Three merged modes, the last a whole side of the unfolding; empty if none serves."""


def make_plan(shape: Sequence[int], rank: int, stored: Group, piece: Sequence[int]) -> Plan:
    """Read the modes as they are `stored`, through the squarest unfolding that admits a grouping.

    It is the unfolding of a `piece` that should be square, since its sides are what travels.
    """
    largest = max(stored, key=shape.__getitem__)
    # A large mode between small ones leaves every unfolding too narrow, unless it is moved.
    for order in stored, (largest, *(n for n in stored if n != largest)):
        sizes = [shape[n] for n in order]
        for split in splits([piece[n] for n in order]):
            if groups := _three_groups(sizes, split, rank):
                return Plan(order, split, groups)
    return Plan(stored, splits([piece[n] for n in stored])[0], ())


def splits(shape: Sequence[int]) -> list[int]:
    """The places to unfold a tensor, from the most nearly square."""
    return sorted(range(1, len(shape)), key=lambda n: math.prod(shape[:n]) + math.prod(shape[n:]))


def chain_groups(shape: Sequence[int], rank: int, width: int = 2) -> tuple[Group, ...]:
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


def describe(groups: Sequence[Group], order: Sequence[int], shape: Sequence[int]) -> str:
    """A grouping in words, for `verbose`. `shape` is in the given `order`."""
    if not groups:
        return "no grouping of the modes holds the rank, so ALS finds the start"
    modes = " ".join(str([order[n] for n in group]) for group in groups)
    sizes = " x ".join(str(math.prod(shape[n] for n in group)) for group in groups)
    return f"modes {modes} make a train of {sizes}"


def _three_groups(shape: Sequence[int], split: int, rank: int) -> tuple[Group, ...]:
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
