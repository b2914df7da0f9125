"""Small operations on stacks of host matrices, and the floors that keep them finite."""

import numpy as np

from ..core.backend import Array, adjoint
from ..core.linalg import TINY

NEGLIGIBLE = 1e-12
"""In signals of about unit variance this is rounding. Unlike `TINY`, single precision holds it."""

JITTER = 1e-9
"""Loads white covariances, which rows of padding and repeated signals would make singular."""

COLLINEAR = 1e-3
"""A singular value below this share of the first shows two sources with the same column."""


def polar(matrices: Array) -> Array:
    """The nearest matrices with orthonormal columns, or rows."""
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return left @ right


def invert(mixing: Array) -> Array:
    """The inverses, kept finite where two sources were given the same column."""
    left, values, right = np.linalg.svd(mixing, full_matrices=False)
    return adjoint(left / np.maximum(values, COLLINEAR * values[:, :1])[:, None, :] @ right)


def inverse_cholesky(covariances: Array) -> Array:
    """Triangular whitening matrices."""
    return np.linalg.inv(np.linalg.cholesky(covariances))


def unit_columns(matrices: Array) -> Array:
    return matrices / (np.linalg.norm(matrices, axis=-2, keepdims=True) + TINY)


def padded_stack(matrices: list[Array]) -> Array:
    """Matrices of unequal shapes, filled up with zeros."""
    shape = np.max([matrix.shape for matrix in matrices], axis=0)
    return np.stack([np.pad(x, [(0, gap) for gap in shape - x.shape]) for x in matrices])


def n_leading(flags: Array) -> int:
    """How many `flags` are true before the first false one."""
    return int(np.cumprod(flags).sum())


def apart(n_datasets: int, d: int) -> Array:
    """(D, D) flags: which of the augmented datasets are not the same one."""
    dataset = np.arange(d) % n_datasets
    return dataset[:, None] != dataset


def within(covariance: Array) -> Array:
    """Each dataset's own covariance: (..., D, rows, rows)."""
    return np.einsum("...mimj->...mij", covariance)


def patterns(covariance: Array) -> Array:
    """Each source's covariance across the datasets: (R, D, D)."""
    return np.einsum("mrlr->rml", covariance)
