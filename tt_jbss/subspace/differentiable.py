"""The solver and the tracker as pure functions, which the frameworks can compile and differentiate.

The frameworks' own derivative of `eigh` divides by every gap between eigenvalues, so it is NaN
where two are equal, as those of white noise are. Here the eigenvectors are found without a
gradient, and then given one by perturbation theory, which leaves out the turns among equals.
"""

import numpy as np

from ..core import backend
from ..core.backend import Array, Tensor, adjoint, namespace, to_backend
from ..core.linalg import signed
from ..core.tracing import moveaxis
from .covariance import precision
from .states import Exact

ORDERS = 2
"""Derivatives are exact up to this order: each pass of the perturbation adds one."""
TIED = 16
"""Eigenvalues within this many roundings of the largest are equal."""


@backend.compiled
def lowest_eigenpairs(matrix: Tensor, *, rank: int) -> tuple[Tensor, Tensor]:
    """The `signed` (..., n, rank) eigenvectors of the smallest eigenvalues, and those."""
    values, vectors = _eigh(matrix)
    return signed(vectors[..., :rank]), values[..., :rank]


def mode_gram(tensor: Tensor, mode: int) -> Tensor:
    """XXᴴ / N for the N columns of the `mode` unfolding X."""
    rows = moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)
    return rows @ adjoint(rows) / rows.shape[1]


def trajectory(
    signals: Tensor, start: Array, rank: int, forgetting: float, hop: int, principal: bool
) -> Tensor:
    """The tracker's bases after every `hop` samples, from the weighted covariance `start`."""
    xp, n_steps = namespace(signals), signals.shape[-1] // hop
    dtype = np.result_type(backend.float_dtype(signals), "F" if start.dtype.kind == "c" else "f")
    blocks = signals[..., : n_steps * hop].reshape(*signals.shape[:-1], n_steps, hop)
    faint = float(np.finfo(dtype).tiny / np.finfo(dtype).eps)  # so that 1 / gaps stays finite

    def step(matrix: Tensor, block: Tensor) -> tuple[Tensor, Tensor]:
        matrix = Exact(matrix).absorb(block, forgetting, faint).matrix
        vectors = _eigh(matrix)[1]
        return matrix, xp.flip(vectors[..., rank:], axis=-1) if principal else vectors[..., :rank]

    first = backend.astype(to_backend(start, signals), dtype)
    bases = backend.scan(step, first, moveaxis(backend.astype(blocks, dtype), -2, 0))[1]
    return moveaxis(bases, 0, -3)


def _eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    xp, matrix = namespace(matrix), (matrix + adjoint(matrix)) / 2
    values, vectors = xp.linalg.eigh(backend.detach(matrix))
    gaps = values[..., None, :] - values[..., None]
    apart = abs(gaps) > TIED * precision(matrix) * abs(values[..., -1:, None])
    gaps = xp.where(apart, gaps, xp.full_like(gaps, np.inf))
    for _ in range(ORDERS):
        change = adjoint(vectors) @ matrix @ vectors
        change = change - backend.detach(change)  # zero, but with a derivative
        turn = change * (1 / gaps)
        vectors = vectors + vectors @ (turn + turn @ turn / 2)
    return values + xp.real(xp.linalg.diagonal(change)), vectors
