"""A dense tensor as an operand: the only code that touches a large one.

The tensor stays where it is. It is read whole if it is contiguous and of the working type, and
otherwise in chunks: those of a Dask array, or boxes that are converted one at a time.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, namespace, to_backend, to_host
from ...core.chunks import CHUNK, Box, boxes, first_not_finite, map_chunks, spans
from ...core.errors import InputError
from ...core.linalg import squared_norms
from ..factors import Factors
from . import kernels
from .base import Unfolded, dimension_tree
from .layout import is_contiguous
from .sketch import SPARE, Sketch, randomized_svd, sampled_svd

NARROW = 8
"""Up to this rank, the host takes less time for the rest of a dimension tree than calls would."""

PADDING = 4
"""Where each new shape is compiled, a product gets a multiple of this many rows."""

IN_FLIGHT = 2**19
"""The rows and columns of all the chunks that are handed to Dask at once."""


class Dense(Unfolded):
    """A tensor with its modes in `order`, unfolded after `split` of them and divided by `scale`.

    Arguments and results are host arrays in double precision, with the long axis last. Entries
    where `mask` is False count as zero. If it holds weights, so do all products and squares.
    """

    density = 1.0

    def __init__(
        self,
        tensor: Tensor,
        order: tuple[int, ...] | None = None,
        split: int | None = None,
        *,
        mask: Tensor | None = None,
        scale: float | None = None,
        precision: np.dtype | None = None,
    ) -> None:
        self.like, self.order = tensor, order or tuple(range(tensor.ndim))
        self.shape = tuple(tensor.shape[n] for n in self.order)
        self.split = split or tensor.ndim // 2
        self.precision = backend.float_dtype(tensor) if precision is None else precision
        self.dtype = np.promote_types(self.precision, np.float64)
        self._scale, self._sketches = scale, dict[int, Sketch]()

        small = backend.belongs_on_host(tensor)
        self._working = self.dtype if small else self.precision
        self.eps = float(np.finfo(self._working).eps)
        self.resolution = float(np.finfo(self.precision).eps)
        self.tensor, self.mask = (_permute(x, self.order, small) for x in (tensor, mask))
        self.weighted = mask is not None and backend.dtype_of(mask).kind != "b"
        self._whole = self._ready_for_blas()
        self._matrix = self._whole.reshape(self.sides) if small else None

    @property
    def scale(self) -> float:
        """A power of 2 near the norm. The first pass finds it, and refuses NaN."""
        if self._scale is None:
            with np.errstate(invalid="ignore", over="ignore"):
                squares = self._sum_of_squares()
            if self._is_safe(math.sqrt(squares)):
                self._scale = 2.0 ** math.frexp(math.sqrt(squares))[1]
                self.squared_norm = squares / self._scale**2
            else:
                self.probe(np.cos(np.arange(self.sides[1]))[None] / math.sqrt(self.sides[1]), 0)
        return self._scale or 1.0

    @property
    def log_scale(self) -> float:  # type: ignore[override]
        return math.log(self.scale)

    @cached_property
    def squared_norm(self) -> float:  # type: ignore[override]
        if not self._is_safe(self.scale):
            return self.distance(*(np.zeros((1, side)) for side in self.sides))
        return vars(self).get("squared_norm") or self._sum_of_squares() / self.scale**2

    def sketch(self, rank: int, rng: np.random.Generator, *, wide: bool = False) -> Sketch:
        held = 2 * rank + SPARE if wide else rank
        if not any(known >= held for known in self._sketches):
            self._sketches[held] = randomized_svd(self, held, rng, leading=rank)
        return self._sketches[min(known for known in self._sketches if known >= held)]

    def is_noisy(self, rank: int, rng: np.random.Generator) -> bool:
        """Whether a few lines fail to give the sketch, though they are cheap."""
        if rank in self._sketches or not self.has_cheap_lines:
            return False
        if found := sampled_svd(self, rank, rng):
            self._sketches[rank] = found
        return found is None

    @property
    def is_remote(self) -> bool:
        return self._whole is not None and not isinstance(self._whole, np.ndarray)

    def keeps_remote(self, factors: Factors) -> bool:
        """Whether the work on these models is done beside the tensor, and not only its products."""
        return factors[0].shape[1] > NARROW and self.is_remote

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        if not self.keeps_remote(factors):
            yield from dimension_tree(self.contract, factors, self.split)
            return
        sent = [self._sent(factor) for factor in factors]
        for n, mttkrp in enumerate(kernels.mttkrps(self._whole, sent, self.split)):
            yield np.divide(to_host(mttkrp), self.scale, dtype=self.dtype)
            sent[n] = self._sent(factors[n])

    def run(self, kernel: Callable[..., list[Tensor]], arrays: list[Array]) -> list[Array]:
        """``kernel(tensor, scale, arrays, split=)`` beside a remote tensor."""
        results = kernel(self._whole, self.scale, [*map(self._sent, arrays)], split=self.split)
        return [np.array(to_host(result)) for result in results]

    def completed(self, model: Factors, step: float = 1.0) -> "tuple[Dense, float] | None":
        """The operand with no entry missing: see `Masked.completed`."""
        return self, 0.0

    def contract(self, weights: Array, side: int) -> Array:
        if self._matrix is not None:  # so small that the calls below would take most of the time
            return weights @ (self._matrix if side else self._matrix.T) / self.scale
        if self._whole is not None:
            return self._apply(kernels.product, weights, side, self.scale)
        halves = slice(None, self.split), slice(self.split, None)
        kept, summed = halves[side], halves[1 - side]
        total = np.zeros((len(weights), *self.shape[kept]), self.dtype)
        for box, part in self._map(
            kernels.chunk_product, lambda box: (self._cut(weights, box, summed), side)
        ):
            window = total[:, *box[kept]]
            window += part.reshape(window.shape)
        total /= self.scale
        return total.reshape(len(total), -1)

    def probe(self, probes: Array, side: int) -> Array:
        """`contract` with rows of about unit norm, which weigh every entry."""
        if self._scale is not None:
            return self.contract(probes, side)
        self._scale = 1.0
        with np.errstate(invalid="ignore", over="ignore"):
            product = self.contract(probes, side)
        if not math.isfinite(largest := float(abs(product).max())):
            raise self._not_finite()
        self._scale = 2.0 ** (math.frexp(largest)[1] - 1)
        product /= self._scale
        return product

    @property
    def has_cheap_lines(self) -> bool:
        """Whether `lines` costs far less than a pass."""
        return self._whole is not None and math.prod(self.shape) > CHUNK

    def lines(self, indices: Array, side: int) -> Array:
        """Some rows (`side` 0) or columns of the matrix, each as a row of the result."""
        if self._whole is not None:
            return self._apply(kernels.lines, indices, side, self._scale or 1.0)
        return self.contract(indices[:, None] == np.arange(self.sides[side]), 1 - side)

    def distance(self, left: Array, right: Array) -> float:
        if self._matrix is not None and self.mask is None:
            return float(squared_norms((left.T @ right - self._matrix / self.scale).ravel()))
        rows, columns, scale = slice(None, self.split), slice(self.split, None), self.scale
        return self._sum(
            kernels.chunk_distances,
            lambda box: (self._cut(left, box, rows), self._cut(right, box, columns), scale),
        )

    @cached_property
    def _like(self) -> Tensor:
        """An empty array of the working type, where the tensor is."""
        return backend.astype(to_backend(np.zeros(0), self.tensor), self._working)

    def _is_safe(self, norm: float) -> bool:
        """Whether the working type can hold the squares of a tensor of this norm."""
        limit = float(np.finfo(self._working).max) ** 0.25
        return 1 / limit < norm < limit

    def _sum_of_squares(self) -> float:
        if self._whole is None or self.weighted:
            return self._sum(kernels.chunk_norms, lambda box: (self._working,))
        return float(to_host(kernels.row_norms(self._whole, split=self.split)).sum(dtype=float))

    def _ready_for_blas(self) -> Tensor:
        """The whole tensor, contiguous and of the working type, unless that takes a large copy."""
        tensor = self.tensor
        if backend.is_lazy(tensor):
            return None
        halved = backend.own_resolution(tensor) > self.eps  # half precision counts as single
        typed = backend.dtype_of(tensor) == self._working and not halved
        if self.mask is None and typed and is_contiguous(tensor):
            return tensor
        if math.prod(self.shape) > CHUNK:
            return None
        xp, cleaned = namespace(tensor), kernels.clean(tensor, self.mask, self._working)
        return xp.reshape(xp.reshape(cleaned, (-1,)), self.shape)

    def _apply(self, kernel: Callable[..., Tensor], rows: Array, side: int, by: float) -> Array:
        """Run a kernel on the whole tensor, and divide the result `by` a number."""
        count = len(rows)
        if backend.is_compiled(self._whole) and (count > 1 or kernel is kernels.lines):
            rows = np.resize(rows, (count + -count % PADDING, *rows.shape[1:]))
        result = kernel(self._whole, self._sent(rows), split=self.split, side=side)
        return np.divide(to_host(result)[:count], by, dtype=self.dtype, order="C")

    def _sent(self, x: Array) -> Tensor:
        """An argument for a kernel. A compiled one fetches it faster than it could be sent."""
        x = x if x.dtype.kind == "i" else x.astype(self._working, copy=False)
        return x if backend.is_compiled(self.tensor) else to_backend(x, self._like)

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
        return sum(float(rows.sum(dtype=np.float64)) for _, rows in self._map(kernel, arguments))

    def _cut(self, weights: Array, box: Box, modes: slice) -> Tensor:
        """The part of `weights` over `modes` that a chunk needs, where the chunk is."""
        rows = weights.reshape(-1, *self.shape[modes])[:, *box[modes]].reshape(len(weights), -1)
        return to_backend(rows.astype(self.dtype, copy=False), self._like)

    def _not_finite(self) -> InputError:
        if (index := first_not_finite(self.tensor, self.mask)) is None:
            message = f"The entries of $argument overflow {self.precision}. Scale it down."
            return InputError(message, argument="tensor")
        index = tuple(index[n] for n in np.argsort(self.order))
        message = f"tensor has NaN or infinity at index {index}. Fill or mask it, with $argument."
        return InputError(message, argument="mask", value=_Code("np.isfinite(tensor)"))


class _Code(str):
    """Python to suggest in a message, shown without quotes."""

    __repr__ = str.__str__


def _permute(x: Tensor | None, order: tuple[int, ...], on_host: bool) -> Tensor:
    if x is None:
        return None
    x = to_host(x) if on_host else x
    return x if order == tuple(range(x.ndim)) else namespace(x).permute_dims(x, order)
