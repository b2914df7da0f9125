"""Updates of one factor: each lowers ``δᴴ hessian δ - 2 Re δᴴ gradient`` over its change δ.

`factor` and `gradient` are (models, R, I_n). `hessian` is (models, R, R), or (models, I_n, R, R)
where each row has its own. All are pure functions, on any backend.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ...core.backend import Tensor, namespace

Update: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]

FEW_COLUMNS = 8
"""LAPACK solves for more columns than this, or than the rank, more slowly than it inverts."""

HALS_PASSES = 3
"""Passes over the components cost far less than the MTTKRP that they share."""


def least_squares(factor: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
    """The exact minimum."""
    if hessian.shape[-1] == 1:
        return factor + times(1 / hessian, gradient)
    linalg = namespace(factor).linalg
    if hessian.ndim == 4:
        return factor + linalg.solve(hessian, gradient.mT[..., None])[..., 0].mT
    if factor.shape[2] <= max(factor.shape[1], FEW_COLUMNS):
        return factor + linalg.solve(hessian, gradient)
    return factor + linalg.inv(hessian) @ gradient


def non_negative(factor: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
    """Hierarchical ALS: the best non-negative value of each component in turn, a few times over."""
    xp, rank = namespace(factor), factor.shape[1]
    columns = hessian[..., None] if hessian.ndim == 3 else xp.moveaxis(hessian, 1, -1)
    diagonal = xp.stack([columns[:, r, r] for r in range(rank)], axis=1)
    columns, steps = columns / diagonal[:, :, None], gradient / diagonal
    rows, zero = [factor[:, r : r + 1] for r in range(rank)], xp.zeros_like(factor[:, :1])
    for r in [*range(rank)] * min(HALS_PASSES, rank):
        row = xp.maximum(rows[r] + steps[:, r : r + 1], zero)
        steps, rows[r] = steps - columns[:, :, r] * (row - rows[r]), row
    return xp.concat(rows, axis=1)


def fixed(factor: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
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


PLAIN = Objective()


def times(matrix: Tensor, factor: Tensor) -> Tensor:
    """A matrix like `hessian`, applied to a factor."""
    return matrix @ factor if matrix.ndim == 3 else (matrix @ factor.mT[..., None])[..., 0].mT
