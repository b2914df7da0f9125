"""A tensor that is read a chunk at a time: a Dask array, or a large one that needs converting.

The kernels run where a chunk lies, on its device or its worker. Only thin matrices travel.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, compiled, namespace, to_backend, to_host
from ...core.chunks import Box, boxes, first_not_finite, map_chunks, spans
from ...core.errors import InputError
from ...core.linalg import khatri_rao, squared_norms
from ...core.precision import to_double
from ..factors import Factors, Model, Modes
from .sketch import Sketch, sketch_of
from .tree import Unfolded, product

IN_FLIGHT = 2**19
"""The rows and columns of all the chunks that are handed to Dask at once."""


class Chunked(Unfolded):
    """`tensor` over `scale`. With a `mask` its entries are weighted, and count as 0 where hidden.

    The axes of `tensor` and `mask` are the user's modes in `order`. Products are in `precision`.
    """

    has_entries = True
    has_cheap_lines = False
    """Whether `lines` costs far less than a pass over the tensor."""

    def __init__(
        self,
        tensor: Tensor,
        order: Modes,
        split: int,
        *,
        scale: float = 1.0,
        mask: Tensor | None = None,
        precision: np.dtype | None = None,
    ) -> None:
        self.precision = backend.float_dtype(tensor) if precision is None else precision
        self.axes = tuple(sorted(range(len(order)), key=order.__getitem__))
        """The axis of each mode."""
        super().__init__([tensor.shape[axis] for axis in self.axes], order, split, self.precision)
        self.tensor, self.mask, self.scale = tensor, mask, scale
        self.eps = float(np.finfo(self.precision).eps)
        self._sketches: dict[tuple[int, float], Sketch] = {}

    @cached_property
    def squared_norm(self) -> float:  # type: ignore[override]
        return self.checked(self._sum(_chunk_norms, lambda box: (self.precision, self.scale)))

    def contract(self, factors: Factors, side: int) -> Tensor:
        weights = khatri_rao([to_double(factor) for factor in factors], -1)
        rows = weights.reshape(-1, weights.shape[-1])
        kept, summed = self._axes_of(side), self._axes_of(1 - side)
        total = np.zeros((len(rows), *self.tensor.shape[kept]), self.dtype)
        for box, part in self._map(
            _chunk_product, lambda box: (self._cut(rows, box, summed), side)
        ):
            window = total[:, *box[kept]]
            window += part.reshape(window.shape)
        total /= self.scale
        return total.reshape(*weights.shape[:-1], -1)

    def lines(self, indices: Array, side: int) -> Tensor:
        """Some rows (`side` 0) or columns of the matrix, each as a row of the result."""
        selection = indices[:, None] == np.arange(self.sides[side])
        return self.contract([selection], 1 - side)

    def distance(self, left: Tensor, right: Tensor) -> float:
        left, right = to_double(left), to_double(right)

        def arguments(box: Box) -> tuple[Any, ...]:
            rows, columns = self._axes_of(0), self._axes_of(1)
            return self._cut(left, box, rows), self._cut(right, box, columns), self.scale

        return self.tail + self._sum(_chunk_distances, arguments)

    def sketch(self, rank: int, rng: np.random.Generator, *, patience: float = 1.0) -> Unfolded:
        if (rank, patience) not in self._sketches:
            self._sketches[rank, patience] = sketch_of(self, rank, rng, patience)
        return self._sketches[rank, patience]

    def completed(self, model: Model) -> Unfolded:
        return self

    def excerpt(self, box: Box = ()) -> tuple[Array, Array]:
        box = box and tuple(box[mode] for mode in self.order)
        entries = to_double(self.tensor[box])
        weights = np.broadcast_to(1.0, entries.shape)
        if self.mask is not None:
            weights = to_double(self.mask[box])
            entries = np.where(weights > 0, entries, 0)
        if self.scale != 1:
            entries = entries / self.scale
        return entries.transpose(self.axes), weights.transpose(self.axes)

    def checked(self, total: float) -> float:
        """A sum over all entries, or the error that explains why it is not finite."""
        if math.isfinite(total):
            return total
        raise not_finite(self.tensor, self.mask, self.order)

    def _axes_of(self, side: int) -> slice:
        return (slice(None, self.split), slice(self.split, None))[side]

    def _map(
        self, kernel: Callable[..., Tensor], arguments: Callable[[Box], tuple[Any, ...]]
    ) -> Iterator[tuple[Box, Array]]:
        """Each box, with ``kernel(chunk, mask, split, *arguments(box))``."""
        cuts, mask, split = boxes(self.tensor), self.mask, self.split
        sizes = [span.stop - span.start for span in cuts[0]]
        step = max(2, IN_FLIGHT // (math.prod(sizes[:split]) + math.prod(sizes[split:])))
        for batch in (cuts[span] for span in spans(len(cuts), step)):
            calls = (
                (self.tensor[box], None if mask is None else mask[box], split, *arguments(box))
                for box in batch
            )
            yield from zip(batch, map(to_host, map_chunks(kernel, calls)), strict=True)

    def _sum(self, kernel: Callable[..., Tensor], arguments: Callable[[Box], Any]) -> float:
        with np.errstate(invalid="ignore", over="ignore"):
            parts = self._map(kernel, arguments)
            return sum(float(rows.sum(dtype=np.float64)) for _, rows in parts)

    def _cut(self, rows: Array, box: Box, axes: slice) -> Tensor:
        """The part of `rows`, which run over `axes`, that a chunk needs, where the chunk is."""
        part = rows.reshape(-1, *self.tensor.shape[axes])[:, *box[axes]].reshape(len(rows), -1)
        return to_backend(part.astype(self.dtype, copy=False), self._working)

    @cached_property
    def _working(self) -> Tensor:
        """An empty array in the precision of the products, where the tensor is."""
        return backend.astype(to_backend(np.zeros(0), self.tensor), self.precision)


class _Code(str):
    """Python to suggest in a message, shown without quotes."""

    __repr__ = str.__str__


def not_finite(tensor: Tensor, mask: Tensor | None, order: Modes) -> InputError:
    """The error for a tensor, with its modes in `order`, whose sums are NaN or infinite."""
    index = first_not_finite(tensor, mask)
    if index is None:
        precision = backend.float_dtype(tensor)
        message = f"The entries of $argument overflow {precision}. Scale it down."
        return InputError(message, argument="tensor")
    index = tuple(index[axis] for axis in np.argsort(order))
    message = f"tensor has NaN or infinity at index {index}. Fill or mask it, with $argument."
    return InputError(message, argument="mask", value=_Code("np.isfinite(tensor)"))


def cleaned(x: Tensor, mask: Tensor | None, dtype: np.dtype, power: float = 1) -> Tensor:
    """`x` in `dtype`, zero where it is hidden, and times this `power` of any weights."""
    x = backend.astype(x, dtype)
    if mask is None:
        return x
    if backend.dtype_of(mask).kind == "b":
        return namespace(x).where(mask, x, 0)
    return namespace(x).where(mask > 0, x, 0) * backend.astype(mask, np.finfo(dtype).dtype) ** power


@compiled
def row_norms(x: Tensor, *, split: int) -> Tensor:
    """Squared norms by row: one long sum in single precision would lose most of its digits."""
    if isinstance(x, np.ndarray):
        return squared_norms(x.reshape(math.prod(x.shape[:split]), -1))
    # The others would make a copy of the tensor for `vecdot`, as NumPy would for this.
    return namespace(x).linalg.vector_norm(x, axis=tuple(range(split, x.ndim))) ** 2


def _chunk_product(x: Tensor, mask: Tensor | None, split: int, rows: Tensor, side: int) -> Tensor:
    return product(cleaned(x, mask, backend.dtype_of(rows)), [rows], split=split, side=side)


def _chunk_norms(
    x: Tensor, mask: Tensor | None, split: int, dtype: np.dtype, scale: float
) -> Tensor:
    x = cleaned(x, mask, dtype, 0.5)
    return row_norms(x if scale == 1 else x / scale, split=split)


def _chunk_distances(
    x: Tensor, mask: Tensor | None, split: int, left: Tensor, right: Tensor, scale: float
) -> Tensor:
    dtype = backend.dtype_of(left)
    difference = ((left * scale).mT @ right).reshape(x.shape)
    difference -= cleaned(x, mask, dtype, 0)
    return _chunk_norms(difference, mask, split, dtype, scale)
