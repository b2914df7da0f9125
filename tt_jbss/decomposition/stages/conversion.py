"""From a train to CP form (Ji & Liu, eq. 16-21): the CP form of each inner core, then alignment."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...core.backend import Array
from ...core.linalg import TINY
from .cores import CoreFactors


class Conversion(NamedTuple):
    cores: list[CoreFactors]
    """The CP forms of the inner cores, each in an order and scale of its own."""
    aligned: list[CoreFactors]
    """The same, all in the order of the first."""
    factors: list[Array]
    """(I, R) for each core."""


def convert(train: Sequence[Array], decompose: Callable[[Array], CoreFactors]) -> Conversion:
    """The CP form of a train, given a way to `decompose` one core."""
    cores = [decompose(core) for core in train[1:-1]]
    aligned = list(itertools.accumulate(cores, align_core))
    first, last = train[0][0] @ aligned[0].incoming, train[-1][..., 0].T @ aligned[-1].outgoing
    return Conversion(cores, aligned, [first, *(core.factor for core in aligned), last])


def align_core(left: CoreFactors, right: CoreFactors) -> CoreFactors:
    """Give `right` the column order and scale of its neighbour, by optimal assignment."""
    link = left.outgoing.T @ right.incoming  # (R, R): diag(gamma) P if noise-free
    # A row-wise argmax can pick one column twice under noise. Logarithms ignore the scales.
    rows, order = linear_sum_assignment(np.log(abs(link) + TINY), maximize=True)
    gamma = link[rows, order]
    incoming = right.incoming[:, order] / np.where(gamma == 0, 1, gamma)
    return CoreFactors(incoming, right.factor[:, order] * gamma, right.outgoing[:, order])
