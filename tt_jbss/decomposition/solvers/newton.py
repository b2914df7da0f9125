"""A Levenberg-Marquardt (damped Gauss-Newton) step for a small CP model.

ALS moves one factor at a time, so it crawls where components are nearly parallel or outnumber the
rows. This step moves all factors together.
"""

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY
from ..factors import Factors, gram
from ..operands.base import Operand

MAX_UNKNOWNS = 450
"""Above this, solving the normal equations takes longer than the sweeps that it saves."""


def newton_step(operand: Operand, factors: Factors, damping: float) -> Array:
    """The change to one model, as its factors side by side: (R, sum I_n)."""
    order, rank = len(factors), factors[0].shape[1]
    grams = np.concatenate([gram(factor) for factor in factors])
    same = np.eye(order, dtype=bool)
    left_out = (same[:, None] | same)[..., None, None]
    others = np.where(left_out, 1, grams).prod(axis=2)  # (N, N, R, R): all Grams but two, or one
    gradients = [
        product[0] - others[n, n] @ factors[n][0]
        for n, product in enumerate(operand.mttkrps(factors))
    ]

    rows = np.concatenate(factors, axis=2)[0].T  # (sum I_n, R)
    mode = np.repeat(np.arange(order), operand.shape)
    normal = rows[:, None, None, :] * rows.conj()[None, :, :, None]
    normal[mode[:, None] == mode] = 0
    normal[np.diag_indices(len(rows))] = 1
    normal *= others[mode[:, None], mode]
    matrix = normal.transpose(0, 2, 1, 3).reshape(rows.size, rows.size)
    matrix[np.diag_indices(rows.size)] = matrix.diagonal() * (1 + damping) + TINY
    step = np.linalg.solve(matrix, np.concatenate(gradients, axis=1).T.ravel())
    return step.reshape(-1, rank).T
