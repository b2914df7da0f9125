"""The one interface to a tensor, and its MTTKRPs by a dimension tree.

The MTTKRP (matricized tensor times Khatri-Rao product) of a mode is the tensor contracted with the
factors of all other modes: the right-hand side of that mode's least-squares problem.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from operator import mul
from typing import Any

import numpy as np

from ...core.backend import Array, Tensor
from ...core.linalg import EPS, khatri_rao
from ..factors import Factors, gram, normal_matrices

EXACT = 1e-12
"""A relative error that counts as none in double precision."""

COSTLY = 2**21
"""From this much `Operand.work`, arithmetic and not the calls set the cost of a sweep."""

CANCELLATION = 1e3
"""Times the rounding of two squared norms: a smaller difference has too few digits left."""


class Operand(ABC):
    """A tensor of norm near 1, known through its products with factors."""

    shape: tuple[int, ...]
    dtype: np.dtype
    squared_norm: float
    eps = EPS
    """The relative rounding error of the products."""
    resolution = EPS
    """That of the user's tensor, and so of the model that goes back."""
    tail = 0.0
    """The squared norm that was left out, if this stands in for another operand."""
    hidden = 0.0
    """The share of the entries that are missing."""

    like: Tensor
    """Of a user's tensor: an array whose backend, device and precision results take."""
    order: tuple[int, ...]
    """The user's mode at each position."""
    log_scale: float
    """The logarithm of what the user's tensor was divided by."""

    @property
    def exact(self) -> float:
        """The relative error at which a model is as exact as the data."""
        return max(EXACT, 4 * self.resolution)

    @abstractmethod
    def mttkrps(self, factors: Factors) -> Iterator[Tensor]:
        """Each mode's MTTKRP in turn, (models, R, I_n), from the list as it is by then."""

    def normals(self, factors: Factors) -> Iterator[Tensor]:
        """Likewise each mode's normal matrix, (models, R, R), or (models, I_n, R, R) if by row."""
        return normal_matrices(factors)

    @abstractmethod
    def squared_error(self, model: Factors) -> float:
        """That of one model, (R, I_n) a mode, right even when it is tiny."""

    def overlaps(self, model: Factors) -> Array:
        """The inner products of the components of one model, (R, I_n) a mode, as tensors."""
        return reduce(mul, map(gram, model))

    @property
    def is_remote(self) -> bool:
        """Whether its products run on another backend than the host's."""
        return False

    def work(self, rank: int) -> int:
        """About how many multiplications a sweep takes."""
        return 2 * rank * (math.prod(self.shape) + 2 * rank * sum(self.shape))

    def sketch(self, rank: int, rng: np.random.Generator, *, wide: bool = False) -> Any:
        """A `Sketch` or a `Train` that holds what a model of this rank can fit.

        A `wide` one has over twice as many directions, of which the later ones are rough.
        """
        return self


class Unfolded(Operand):
    """A tensor read as the matrix whose rows (side 0) are its first `split` modes."""

    split: int

    @cached_property
    def sides(self) -> tuple[int, int]:
        return math.prod(self.shape[: self.split]), math.prod(self.shape[self.split :])

    @abstractmethod
    def contract(self, weights: Array, side: int) -> Array:
        """Sum over the other side with each row of `weights`: (k, other side) to (k, `side`)."""

    @abstractmethod
    def distance(self, left: Array, right: Array) -> float:
        """The squared distance to ``left.T @ right``, free of cancellation."""

    def halves(self, model: Factors) -> tuple[Array, Array]:
        """A model as the matrix ``left.T @ right``."""
        return khatri_rao(model[: self.split], -1), khatri_rao(model[self.split :], -1)

    def mttkrps(self, factors: Factors) -> Iterator[Tensor]:
        return dimension_tree(self.contract, factors, self.split)

    def squared_error(self, model: Factors) -> float:
        return self.distance(*self.halves(model))


def dimension_tree(
    contract: Callable[[Tensor, int], Tensor], factors: Factors, split: int
) -> Iterator[Tensor]:
    """All MTTKRPs from two products with the tensor, whatever its order."""
    models, rank = factors[0].shape[:2]
    edges = (0, split, len(factors))
    for side in 0, 1:
        weights = khatri_rao(factors[edges[1 - side] : edges[2 - side]], -1).conj()
        partial = contract(weights.reshape(models * rank, -1), side).reshape(models, rank, -1)
        yield from _descend(partial, factors, edges[side], edges[side + 1])


def _descend(partial: Tensor, factors: Factors, start: int, stop: int) -> Iterator[Tensor]:
    """Contract `partial`, (models, R, prod I_n), with all modes in a range but one, for each."""
    if stop - start == 1:
        yield partial
        return
    middle = (start + stop) // 2
    vectors = khatri_rao(factors[middle:stop], -1).conj()[..., None]
    block = partial.reshape(*partial.shape[:2], -1, vectors.shape[2])
    yield from _descend((block @ vectors)[..., 0], factors, start, middle)
    vectors = khatri_rao(factors[start:middle], -1).conj()[..., None, :]
    yield from _descend((vectors @ block)[..., 0, :], factors, middle, stop)
