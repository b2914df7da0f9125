"""The only code that touches a large tensor: thin products with one of its unfoldings.

The tensor stays where it is. It is read whole if it is contiguous and of the working type, and
otherwise in pieces: the chunks of a Dask array, or boxes that are converted one at a time.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, namespace, to_backend, to_host
from ...core.chunks import CHUNK, Box, boxes, first_not_finite, map_chunks
from . import kernels
from .layout import is_contiguous

ON_HOST = 2**17
"""A tensor of up to this many entries costs less to copy to the host than to call a backend on."""

COMPILED_WIDTH = 8

IN_FLIGHT = 2**19
"""The rows and columns of all the pieces that are handed to Dask at once."""


class Unfolding:
    """A tensor as a matrix: of the modes in `order`, the first `split` make the rows (side 0).

    Arguments and results are host arrays in double precision, with the long axis last. They refer
    to the tensor divided by `scale`. Entries where `mask` is False count as zero.
    """

    def __init__(
        self,
        tensor: Tensor,
        order: tuple[int, ...],
        split: int,
        *,
        mask: Tensor | None = None,
        precision: np.dtype | None = None,
    ) -> None:
        self.order, self.split = order, split
        self.shape = tuple(tensor.shape[n] for n in order)
        self.sides = math.prod(self.shape[:split]), math.prod(self.shape[split:])
        self.precision = backend.float_dtype(tensor) if precision is None else precision
        self.dtype = np.promote_types(self.precision, np.float64)
        self.scale, self._calibrated = 1.0, False

        small = math.prod(self.shape) <= ON_HOST
        self._working = self.dtype if small else self.precision
        self.eps = float(np.finfo(self._working).eps)
        self._tensor, self._mask = _permute(tensor, order, small), _permute(mask, order, small)
        self._like = backend.astype(to_backend(np.zeros(0), self._tensor), self._working)
        self._compiled = backend.is_compiled(self._tensor)
        self._whole = self._ready_for_blas()
        self._matrix = (
            self._whole.reshape(self.sides) if small and self._whole is not None else None
        )

    def contract(self, weights: Array, side: int) -> Array:
        """Sum over the other side with each row of `weights`: (k, other side) to (k, `side`)."""
        if self._matrix is not None:  # so small that the calls below would take most of the time
            return weights @ (self._matrix if side else self._matrix.T) / self.scale
        if self._whole is not None:
            return self._apply(kernels.product, weights.astype(self.dtype, copy=False), side)
        halves = slice(None, self.split), slice(self.split, None)
        kept, summed = halves[side], halves[1 - side]
        weights = weights.reshape(-1, *self.shape[summed])
        total = np.zeros((len(weights), *self.shape[kept]), self.dtype)
        parts = self._map(
            kernels.piece_product, lambda box: (self._cut(weights, box[summed]), side)
        )
        for box, part in parts:
            window = total[:, *box[kept]]
            window += part.reshape(window.shape)
        total /= self.scale
        return total.reshape(len(total), -1)

    def calibrate(self, probes: Array, side: int) -> Array:
        """`contract` with random `probes`. The first call sets `scale`, and refuses NaN."""
        if self._calibrated:
            return self.contract(probes, side)
        self._calibrated = True
        with np.errstate(invalid="ignore", over="ignore"):
            product = self.contract(probes, side)
        largest = float(abs(product).max())
        if not math.isfinite(largest):
            raise ValueError(self._explain_not_finite())
        self.scale = 2.0 ** (math.frexp(largest)[1] - 1)
        product /= self.scale
        return product

    @property
    def has_cheap_lines(self) -> bool:
        """Whether `lines` costs far less than a pass."""
        return self._whole is not None and math.prod(self.shape) > CHUNK

    def lines(self, indices: Array, side: int) -> Array:
        """Some rows (`side` 0) or columns of the matrix, each as a row of the result."""
        if self._whole is not None:
            return self._apply(kernels.lines, indices, side)
        return self.contract(indices[:, None] == np.arange(self.sides[side]), 1 - side)

    @cached_property
    def energy(self) -> float:
        """The squared norm."""
        limit = float(np.finfo(self._working).max) ** 0.25
        if not 1 / limit < self.scale < limit:  # the squares themselves might not be held
            return self.residual(np.zeros((1, self.sides[0])), np.zeros((1, self.sides[1])))
        if self._whole is None:
            parts = [rows for _, rows in self._map(kernels.piece_energies, lambda box: ())]
        else:
            parts = [to_host(kernels.row_energies(self._whole, split=self.split))]
        return sum(float(rows.sum(dtype=np.float64)) for rows in parts) / self.scale**2

    def residual(self, left: Array, right: Array) -> float:
        """The squared distance to ``left.T @ right``, entry by entry: free of cancellation."""
        left = left.reshape(-1, *self.shape[: self.split])
        right = right.reshape(-1, *self.shape[self.split :])

        def arguments(box: Box) -> tuple[Any, ...]:
            rows, columns = self._cut(left, box[: self.split]), self._cut(right, box[self.split :])
            return rows, columns, self.scale

        parts = self._map(kernels.piece_residuals, arguments)
        return sum(float(rows.sum(dtype=np.float64)) for _, rows in parts)

    def completed(self, left: Array, right: Array) -> "Unfolding":
        """A copy in memory, with its missing entries taken from ``left.T @ right``."""
        model = (left.T * self.scale @ right).reshape(self.shape)
        filled = np.where(to_host(self._mask), to_host(self._tensor), model)
        result = Unfolding(filled, tuple(range(len(self.shape))), self.split)
        result.scale, result._calibrated = self.scale, True
        return result

    def _ready_for_blas(self) -> Tensor | None:
        """The whole tensor, contiguous and of the working type, unless that takes a large copy."""
        tensor = self._tensor
        if backend.is_lazy(tensor):
            return None
        if self._mask is None and tensor.dtype == self._like.dtype and is_contiguous(tensor):
            return tensor
        if math.prod(self.shape) > CHUNK:
            return None
        xp, cleaned = namespace(tensor), kernels.clean(tensor, self._mask, self._working)
        return xp.reshape(xp.reshape(cleaned, (-1,)), self.shape)

    def _apply(self, kernel: Callable[..., Tensor], rows: Array, side: int) -> Array:
        """Run a kernel on the whole tensor. Where each new shape compiles, there are few widths."""
        blocks = [rows]
        if self._compiled and (len(rows) > 1 or kernel is kernels.lines):
            n_blocks = math.ceil(len(rows) / COMPILED_WIDTH)
            padded = np.resize(rows, (n_blocks * COMPILED_WIDTH, *rows.shape[1:]))
            blocks = np.split(padded, n_blocks)
        parts = [
            to_host(kernel(self._whole, to_backend(block, self._like), split=self.split, side=side))
            for block in blocks
        ]
        result = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return np.divide(result[: len(rows)], self.scale, dtype=self.dtype, order="C")

    def _map(
        self, kernel: Callable[..., Tensor], arguments: Callable[[Box], tuple[Any, ...]]
    ) -> Iterator[tuple[Box, Array]]:
        """One pass in pieces: each box, with ``kernel(piece, mask, split, *arguments(box))``."""
        all_boxes, mask = boxes(self._tensor), self._mask
        sizes = [span.stop - span.start for span in all_boxes[0]]
        step = max(
            2, IN_FLIGHT // (math.prod(sizes[: self.split]) + math.prod(sizes[self.split :]))
        )
        for first in range(0, len(all_boxes), step):
            batch = all_boxes[first : first + step]
            calls = (
                (
                    self._tensor[box],
                    None if mask is None else mask[box],
                    self.split,
                    *arguments(box),
                )
                for box in batch
            )
            yield from zip(batch, map(to_host, map_chunks(kernel, calls)), strict=True)

    def _cut(self, weights: Array, box: Box) -> Tensor:
        rows = weights[:, *box].reshape(len(weights), -1)
        return to_backend(rows.astype(self.dtype, copy=False), self._like)

    def _explain_not_finite(self) -> str:
        if (index := first_not_finite(self._tensor, self._mask)) is not None:
            original = tuple(index[n] for n in np.argsort(self.order))
            return (
                f"tensor has NaN or infinity at index {original}. Fill it, or mark it as "
                "missing: tt_cpd(tensor, rank, mask=np.isfinite(tensor))."
            )
        return f"The entries of tensor overflow {self.precision} when summed. Scale it down."


def _permute(x: Tensor | None, order: tuple[int, ...], on_host: bool) -> Tensor:
    if x is None:
        return None
    x = to_host(x) if on_host else x
    return x if order == tuple(range(x.ndim)) else namespace(x).permute_dims(x, order)
