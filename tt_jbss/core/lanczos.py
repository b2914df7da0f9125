"""The leading eigenpairs of many Hermitian operators at once, by Lanczos' method.

It maximizes the Rayleigh quotient over the Krylov space of a vector or, as in Golub & Underwood
(1977), of a block of vectors.
"""

from collections.abc import Callable

import numpy as np

from .backend import Array, adjoint
from .linalg import TINY


def leading(
    operator: Callable[[Array], Array], shape: tuple[int, ...], count: int, depth: int
) -> tuple[Array, Array]:
    """The `count` largest Ritz values, descending, and their vectors as rows.

    `operator` maps the rows of a (..., k, n) array, and `shape` is (..., n). It is applied `depth`
    times; where that would cost as much as the whole matrix, the result is exact. Each new block
    is orthogonalized against the whole basis.
    """
    *batch, n = shape
    if 2 * count * depth >= n:
        basis = np.eye(n)
        images = operator(np.broadcast_to(basis, (*batch, n, n)))
    else:
        # A fixed start makes the result a function of the operator alone.
        start = np.random.default_rng(0).standard_normal((count, n))
        block = np.broadcast_to(start, (*batch, count, n))
        basis = images = np.empty((*batch, 0, n))
        for _ in range(depth):
            for _ in range(2):  # the second round repairs a block that the basis nearly spans
                block = _orthonormal(block - block @ adjoint(basis) @ basis)
            basis = np.concatenate([basis, block], axis=-2)
            block = operator(block)
            images = np.concatenate([images, block], axis=-2)
    values, vectors = np.linalg.eigh(basis.conj() @ images.mT)
    largest_first = slice(None, -count - 1, -1)
    return values[..., largest_first], vectors[..., largest_first].mT @ basis


def largest_value(operator: Callable[[Array], Array], shape: tuple[int, ...], depth: int) -> Array:
    """The largest Ritz value of each real symmetric operator, in single precision.

    `operator` maps (..., n) vectors of this `shape`. With no vector wanted, the three-term
    recurrence suffices, and no basis is kept.
    """
    start = np.random.default_rng(0).standard_normal(shape[-1], np.float32)
    vector = np.broadcast_to(start / np.linalg.norm(start), shape)
    n_steps = min(depth, shape[-1])
    tridiagonal = np.zeros((*shape[:-1], n_steps + 1, n_steps))
    previous = vector
    norm = np.zeros((*shape[:-1], 1), np.float32)
    for step in range(n_steps):
        image = operator(vector) - norm * previous
        rayleigh = np.vecdot(image, vector)[..., None]
        image -= rayleigh * vector
        norm = np.sqrt(np.vecdot(image, image))[..., None]
        tridiagonal[..., step : step + 2, step] = np.concatenate([rayleigh, norm], axis=-1)
        previous = vector
        vector = image / (norm + np.finfo(np.float32).eps)
    return np.linalg.eigvalsh(tridiagonal[..., :-1, :])[..., -1]


def _orthonormal(rows: Array) -> Array:
    if rows.shape[-2] == 1:
        return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + TINY)
    return np.linalg.qr(rows.mT).Q.mT
