"""Updates of one factor: each lowers ``δᴴ hessian δ - 2 Re δᴴ gradient`` over its change δ.

`factor` and `gradient` are (models, R, I_n). `hessian` is (models, R, R), or (models, I_n, R, R)
where each row has its own.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.backend import Array, Tensor, namespace

Update: TypeAlias = Callable[[Array, Array, Array], Array]

FEW_COLUMNS = 8
"""LAPACK solves for more columns than this, or than the rank, more slowly than it inverts."""

HALS_PASSES = 3
"""Passes over the components cost far less than the MTTKRP that they share."""


def least_squares(factor: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
    """The exact minimum, on any backend."""
    linalg = namespace(hessian).linalg
    if hessian.shape[-1] == 1:
        return factor + times(1 / hessian, gradient)
    if hessian.ndim == 4:
        return factor + linalg.solve(hessian, gradient.mT[..., None])[..., 0].mT
    if factor.shape[2] <= max(factor.shape[1], FEW_COLUMNS):
        return factor + linalg.solve(hessian, gradient)
    return factor + linalg.inv(hessian) @ gradient


def non_negative(factor: Array, gradient: Array, hessian: Array) -> Array:
    """Hierarchical ALS: the best non-negative value of each component in turn, a few times over."""
    if hessian.ndim == 4:  # each row is a model of its own
        rank = factor.shape[1]
        rows, gradients = (x.mT.reshape(-1, rank, 1) for x in (factor, gradient))
        found = non_negative(rows, gradients, hessian.reshape(-1, rank, rank))
        return found.reshape(len(factor), -1, rank).mT
    rank, diagonal = factor.shape[1], hessian.diagonal(0, 1, 2)[..., None]
    coupling = np.eye(rank) - hessian / diagonal
    alone = factor + gradient / diagonal - coupling @ factor
    # With `alone` below the factor, one product gives the best value of a component.
    rows = np.concatenate([factor, alone], axis=1)
    weights = np.concatenate([coupling, np.zeros_like(coupling) + np.eye(rank)], axis=2)
    views = [(rows[:, r : r + 1], weights[:, r : r + 1]) for r in range(rank)]
    for row, own in views * min(HALS_PASSES, rank):
        np.maximum(own @ rows, 0.0, out=row)
    return rows[:, :rank]


def fixed(factor: Array, gradient: Array, hessian: Array) -> Array:
    return factor


class Objective(NamedTuple):
    """‖X - [[A_1, ..., A_N]]‖² + `ridge` Σ ‖A_n‖², over the factors that `updates` allow."""

    updates: tuple[Update, ...] = ()
    """One for each mode; none for least squares throughout."""
    ridge: float = 0.0

    def modes(self, update: Update) -> list[int]:
        return [n for n, own in enumerate(self.updates) if own is update]

    def free_modes(self, order: int) -> list[int]:
        return [n for n in range(order) if n not in self.modes(fixed)]

    def updated(self, n: int, factor: Array, gradient: Array, hessian: Array) -> Array:
        """The factor of mode `n` after its update. Only the last free mode may zero a component.

        A zero leaves the other modes without a gradient, so it would stay for good. The next mode
        gets the chance to find another sign or direction for that component.
        """
        update = self.updates[n] if self.updates else least_squares
        found = update(factor, gradient, hessian)
        if update is not non_negative or not (zeroed := ~found.any(axis=2)).any():
            return found
        if n < self.free_modes(len(self.updates))[-1]:
            found[zeroed] = np.maximum(factor[zeroed], 0)
        return found


PLAIN = Objective()


def times(matrix: Array, factor: Array) -> Array:
    """A matrix like `hessian`, applied to a factor."""
    return matrix @ factor if matrix.ndim == 3 else (matrix @ factor.mT[..., None])[..., 0].mT
