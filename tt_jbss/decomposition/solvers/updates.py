"""Updates of one factor: each lowers ``δᴴ hessian δ - 2 Re δᴴ gradient`` over its change δ.

`factor` and `gradient` are (models, R, I_n). `hessian` is (models, R, R), or (models, I_n, R, R)
where each row has its own. All are pure functions, on any backend.
"""

from collections.abc import Callable
from typing import TypeAlias

from ...core.backend import Tensor, namespace

Update: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]


def least_squares(factor: Tensor, gradient: Tensor, hessian: Tensor) -> Tensor:
    """The exact minimum."""
    if hessian.shape[-1] == 1:
        return factor + times(1 / hessian, gradient)
    linalg = namespace(factor).linalg
    if hessian.ndim == 4:
        return factor + linalg.solve(hessian, gradient.mT[..., None])[..., 0].mT
    if factor.shape[2] < factor.shape[1]:
        return factor + linalg.solve(hessian, gradient)
    return factor + linalg.inv(hessian) @ gradient  # LAPACK solves many columns slowly


def times(matrix: Tensor, factor: Tensor) -> Tensor:
    """A matrix like `hessian`, applied to a factor."""
    return matrix @ factor if matrix.ndim == 3 else (matrix @ factor.mT[..., None])[..., 0].mT
