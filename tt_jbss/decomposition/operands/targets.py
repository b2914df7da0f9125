"""What ALS can fit: a dense tensor or its sketch, a tensor with missing entries, or a train.

Each target runs one sweep of alternating least squares on a batch of models.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Protocol

import numpy as np

from ...core.backend import Array
from ..algebra import EPS, TINY, Factors, energy, gram, khatri_rao, triangle

EXACT = 1e-12

RIDGE = 1e-13
"""Damps each step, relative to the diagonal, so that dependent components leave it finite."""


class Matrix(Protocol):
    """A tensor unfolded after `split` modes, known through thin products: see `Unfolding`."""

    shape: tuple[int, ...]
    split: int
    precision: np.dtype
    eps: float

    @property
    def dtype(self) -> np.dtype: ...
    @property
    def energy(self) -> float: ...
    def contract(self, weights: Array, side: int) -> Array: ...
    def residual(self, left: Array, right: Array) -> float: ...


class Target(ABC):
    """A tensor, known through its products with Khatri-Rao matrices."""

    shape: tuple[int, ...]
    dtype: np.dtype
    energy: float
    """The squared norm."""
    eps: float
    """The relative rounding error of the products."""
    resolution = EPS
    """That of the user's tensor, and so of the model that goes back."""

    @property
    def exact(self) -> float:
        """The relative error at which a model is as exact as the data."""
        return max(EXACT, 4 * self.resolution)

    @abstractmethod
    def products(self, factors: Factors) -> Iterator[Array]:
        """Each mode's MTTKRP in turn, (models, R, I_n), from the factors as they are by then."""

    @abstractmethod
    def residual(self, model: Factors) -> float:
        """The squared error of one model, (R, I_n) a mode, right even when it is tiny."""

    def overlaps(self, model: Factors) -> Array:
        """The inner products of the components of one model, (R, I_n) a mode, as tensors."""
        return reduce(np.multiply, map(gram, model))

    def sweep(self, factors: Factors) -> Array:
        """Solve for each factor in turn, in place. Returns each model's squared error."""
        rank = factors[0].shape[1]
        loading, floor = _damping(rank, self.eps)
        later = [gram(factors[-1])]
        for factor in factors[-2:0:-1]:
            later.append(later[-1] * gram(factor))
        earlier: Array | float = 1.0
        for factor, product in zip(factors, self.products(factors), strict=True):
            normal = earlier * later.pop() if later else np.asarray(earlier)
            # Solving for the change leaves the damping without effect on the fixed point.
            damped = normal * loading + floor
            inverse = np.linalg.inv(damped) if rank > 1 else 1 / damped
            factor += inverse @ (product - normal @ factor)
            earlier = earlier * gram(factor)
        return self._squared_errors(factors, product, np.asarray(earlier))

    def _squared_errors(self, factors: Factors, product: Array, terms: Array) -> Array:
        """|X|² - 2 <X, Y> + |Y|², unless that is mostly rounding. `terms` sum to |Y|²."""
        terms = terms.reshape(len(terms), -1)
        inner = np.vecdot(factors[-1], product).sum(axis=1)
        squares = self.energy + (terms.sum(axis=1) - 2 * inner).real
        largest = abs(terms).max(axis=1)
        rounding = 1e3 * (self.eps * self.energy + EPS * largest)
        for n in np.flatnonzero(squares < rounding):
            squares[n] = self.residual([factor[n] for factor in factors])
        # Huge components that cancel would not survive being rounded for the user.
        return squares + self.resolution**2 * largest


class Dense(Target):
    """A matrix unfolding, large or sketched, read twice a sweep through a dimension tree."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.shape, self.dtype = matrix.shape, matrix.dtype
        self.energy, self.eps = matrix.energy, matrix.eps
        self.resolution = float(np.finfo(matrix.precision).eps)

    def products(self, factors: Factors) -> Iterator[Array]:
        return _dimension_tree(self.matrix, factors)

    def residual(self, model: Factors) -> float:
        split = self.matrix.split
        return self.matrix.residual(khatri_rao(model[:split]), khatri_rao(model[split:]))


class Masked(Dense):
    """A tensor with missing entries, fitted exactly rather than by imputation.

    Each row of a factor has its own normal matrix: a sum of products of pairs of components over
    the observed entries. So a second dimension tree, on the mask, gives them all.
    """

    def __init__(self, observed: Matrix, mask: "Matrix | Softened") -> None:
        super().__init__(observed)
        self.mask = mask

    def overlaps(self, model: Factors) -> Array:
        rank, split = len(model[0]), self.mask.split
        pairs = [(factor.conj()[:, None] * factor).reshape(rank**2, -1) for factor in model]
        sums = self.mask.contract(khatri_rao(pairs[split:]), 0) * khatri_rao(pairs[:split])
        return sums.sum(axis=1).reshape(rank, rank)

    def sweep(self, factors: Factors) -> Array:
        rank = factors[0].shape[1]
        (loading, floor), (first, second, place) = _damping(rank, self.eps), _pairs(rank)
        pairs = [factor.take(first, 1) * factor.take(second, 1).conj() for factor in factors]
        trees = self.products(factors), _dimension_tree(self.mask, pairs)
        for factor, pair, product, sums in zip(factors, pairs, *trees, strict=True):
            normal = sums.mT.take(place, axis=2)  # (models, I_n, R, R)
            if self.dtype.kind == "c":
                normal[..., second, first] = normal[..., second, first].conj()
            # The largest row sets the damping, since a row may have fewer entries than unknowns.
            ridge = sums.real.max(axis=2)[:, None, place] * (loading - 1) + floor
            gradient = product.mT[..., None] - normal @ factor.mT[..., None]
            factor += np.linalg.solve(normal + ridge, gradient)[..., 0].mT
            np.multiply(factor.take(first, 1), factor.take(second, 1).conj(), out=pair)
        terms = np.vecdot(pair, sums).real * np.where(first == second, 1, 2)
        return self._squared_errors(factors, product, terms)


@dataclass
class Softened:
    """A mask plus a constant. Fitting with it also penalizes the norm of the whole model.

    That keeps a poor start from running off where there are no entries to hold it.
    """

    mask: Matrix
    penalty: float

    def __post_init__(self) -> None:
        self.split = self.mask.split

    def contract(self, weights: Array, side: int) -> Array:
        return self.mask.contract(weights, side) + self.penalty * weights.sum(axis=1)[:, None]


@dataclass
class Train(Target):
    """A tensor train, never expanded: a sweep costs time linear in the order."""

    cores: list[Array]

    def __post_init__(self) -> None:
        self.shape = tuple(core.shape[1] for core in self.cores)
        self.dtype, self.eps = self.cores[0].dtype, EPS * len(self.cores)
        self.energy = float(energy(self.cores[-1].ravel()))  # the other cores are orthonormal

    def products(self, factors: Factors) -> Iterator[Array]:
        batch = factors[0].shape[:2]
        before = np.ones((*batch, 1))
        after = [before]
        for core, factor in zip(self.cores[:0:-1], factors[:0:-1], strict=True):
            after.append(khatri_rao([factor.conj(), after[-1]]) @ core.reshape(len(core), -1).T)
        for core, factor in zip(self.cores, factors, strict=True):
            opened = (before @ core.reshape(len(core), -1)).reshape(*batch, *core.shape[1:])
            yield (opened @ after.pop()[..., None])[..., 0]
            before = (factor.conj()[..., None, :] @ opened)[..., 0, :]

    def residual(self, model: Factors) -> float:
        """Peel off, core by core, the part of the model that leaves the train's subspaces."""
        within, outside = np.ones((len(model[0]), 1)), np.zeros((len(model[0]), 1))
        for core, factor in zip(self.cores[:-1], model[:-1], strict=True):
            basis, rows = core.reshape(-1, core.shape[2]), khatri_rao([within, factor])
            within = rows @ basis.conj()
            outside = np.hstack([khatri_rao([outside, factor]), rows - within @ basis.T])
            outside = triangle(outside.T).T
        difference = self.cores[-1][..., 0] - within.T @ model[-1]
        return float(energy(difference.ravel()) + energy((outside.T @ model[-1]).ravel()))


@cache
def _damping(rank: int, eps: float) -> tuple[Array, Array]:
    """What to multiply a normal matrix by, and what to add to it."""
    return 1 + max(RIDGE, eps) * np.eye(rank), TINY * np.eye(rank)


@cache
def _pairs(rank: int) -> tuple[Array, Array, Array]:
    """The pairs r <= s of components, and the place of each (r, s) in that list."""
    first, second = np.triu_indices(rank)
    place = np.empty((rank, rank), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place


def _dimension_tree(matrix: Matrix | Softened, factors: Factors) -> Iterator[Array]:
    halves = factors[: matrix.split], factors[matrix.split :]
    batch = factors[0].shape[:2]
    for side in 0, 1:
        weights = khatri_rao(halves[1 - side]).conj().reshape(math.prod(batch), -1)
        yield from _descend(matrix.contract(weights, side).reshape(*batch, -1), halves[side])


def _descend(partial: Array, factors: Factors) -> Iterator[Array]:
    """Contract `partial`, (models, R, prod I_n), with all of `factors` but one, for each one."""
    if len(factors) == 1:
        yield partial
        return
    first, second = factors[: len(factors) // 2], factors[len(factors) // 2 :]
    vectors = khatri_rao(second).conj()[..., None]
    block = partial.reshape(*partial.shape[:2], -1, vectors.shape[2])
    yield from _descend((block @ vectors)[..., 0], first)
    yield from _descend((khatri_rao(first).conj()[..., None, :] @ block)[..., 0, :], second)
