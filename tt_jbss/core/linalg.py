"""Linear algebra that several packages use, on stacks of matrices of any backend."""

from collections.abc import Sequence

import numpy as np

from . import backend
from .backend import Tensor, namespace

TIE = 1e-5
"""Entries this close in relative size are equal but for rounding, even in single precision."""


def abs_squared(x: Tensor) -> Tensor:
    """|x|², without a root."""
    return (x * x.conj()).real if backend.is_complex(x) else x * x


def khatri_rao(factors: Sequence[Tensor], axis: int = -2) -> Tensor:
    """The Kronecker product of matching columns, (..., I_n, R) to (..., prod I_n, R).

    With ``axis=-1`` it is that of matching rows.
    """
    before, after = (..., None, *[slice(None)] * (-1 - axis)), (..., None, *[slice(None)] * -axis)
    product = factors[-1]
    for factor in factors[-2::-1]:  # from the right, so that the inner loop is the long one
        outer = factor[before] * product[after]
        product = outer.reshape(*outer.shape[: axis - 1], -1, *outer.shape[outer.ndim + axis + 1 :])
    return product


def peak_signs(columns: Tensor) -> Tensor:
    """(..., 1, R): the sign, or phase, of each column's largest entry; of a tie, the first."""
    xp, sizes = namespace(columns), abs(columns)
    tallest = sizes >= (1 - TIE) * xp.max(sizes, axis=-2, keepdims=True)
    rows = xp.argmax(backend.astype(tallest, np.uint8), axis=-2, keepdims=True)
    peaks = xp.take_along_axis(columns, rows, axis=-2)
    peaks = peaks + (peaks == 0)
    return peaks / abs(peaks)


def signed(columns: Tensor) -> Tensor:
    """Each column with its largest entry positive. LAPACK's signs can hang on rounding."""
    return columns / peak_signs(columns)
