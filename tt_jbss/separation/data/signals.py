"""Several datasets, read together in chunks that fit the cache.

Every stage sees the recordings through `Signals`, so one code serves arrays in memory, on a
device, on disk and on a cluster.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor
from ...core.chunks import chunk_length, map_chunks, map_reduce, spans
from ...core.precision import hermitian_part, rough_whitening, summing_dtype
from ..algebra import within
from ..cumulants.moments import congruence, own_products, products
from .correction import Notch, Trend
from .reading import Reader, narrowed, read_part, reduce_part
from .runs import length, locate

CHUNK = 2**18  # numbers that a kernel sees at once
MIN_CHUNK = 2048  # samples, so that products of many channels stay efficient
WIDE = 512  # channels in all datasets together
TASK = 2**22  # numbers that one Dask task reads
EXCERPT = 2**14  # samples that suffice for the early stages
EXCERPT_PER_ROW = 256  # or so many for each row, if that is more
MIN_EPOCHS = 8  # if an excerpt holds this many, it is made of whole ones
PROBE = 64  # samples that show each channel's size, so that its squares neither overflow nor vanish
GOLDEN = (5**0.5 - 1) / 2  # jitter by it keeps stretches out of step with a periodic source
FRAME = 32  # samples over which a slow envelope is measured; an excerpt keeps them whole
STRETCH = 256  # consecutive samples in an excerpt: a whole number of every stage's blocks


@dataclass(frozen=True)
class Signals:
    """The chosen samples of ``projection @ (arrays - offset - trend)``, through the `notch`.

    The shape is (M, rows, samples). Datasets with fewer channels than the widest are padded with
    rows of zeros.
    """

    arrays: Any
    """A list with a (channels, samples) array per dataset; or one (M, rows, T) host array."""
    runs: Array
    """The (start, stop) of each stretch of chosen samples."""
    offset: Array | None = None
    projection: Array | None = None
    moments: list[Array] = field(default_factory=list)
    """Holds the covariance before projection, once it is known."""
    trend: Trend | None = None
    notch: Notch | None = None
    breaks: Array = field(default_factory=lambda: np.empty(0, int))
    """Where in the arrays one epoch ends and the next starts."""

    @classmethod
    def of(cls, arrays: Sequence[Tensor] | Array) -> Self:
        return cls(arrays, np.array([[0, arrays[0].shape[1]]]))

    @cached_property
    def n_samples(self) -> int:
        return length(self.runs)

    @cached_property
    def covariance(self) -> Array:
        """The (D, rows, D, rows) second moments of the `augment`ed signals."""
        if not self.moments and self.is_wide and self._n_rows < self._n_channels:
            return self.average(products)[0]
        if not self.moments:
            raw = replace(self, projection=None)
            second = raw.average(products)[0] if self.is_double else raw._reorthogonalized()
            self.moments.append(second)
        if self.projection is None:
            return self.moments[0]
        return congruence(self.projection, self.moments[0])

    @cached_property
    def own_covariance(self) -> Array:
        """The (M, rows, rows) second moments within each dataset."""
        if self.moments or not self.is_wide:
            return within(self.covariance)[: len(self.arrays)]
        return self.average(own_products)[0]

    @property
    def is_wide(self) -> bool:
        """Whether the products of all pairs of channels cost much more than a pass."""
        return self._width > WIDE and len(self.arrays) > 1 and self.is_double

    @property
    def is_double(self) -> bool:
        """Whether passes are made in double precision."""
        return np.finfo(summing_dtype(self.arrays)).bits >= 64

    @property
    def is_complex(self) -> bool:
        return any(map(backend.is_complex, self.arrays))

    @cached_property
    def cuts(self) -> Array:
        """The `breaks`, counted in the chosen samples."""
        ends = np.cumsum(np.diff(self.runs))[:, None]
        counted = ends - (self.runs[:, 1:] - self.runs)
        cuts = np.unique(np.interp(self.breaks, self.runs.ravel(), counted.ravel()).round())
        return cuts[(cuts > 0) & (cuts < self.n_samples)].astype(int)

    def project(self, matrices: Array) -> Self:
        """Multiply each dataset by its matrix, on reading."""
        if self.projection is not None:
            matrices = matrices @ self.projection
        return replace(self, projection=matrices)

    def subset(self, datasets: list[int]) -> "Signals":
        """Keep these datasets."""
        if isinstance(self.arrays, np.ndarray):
            arrays: Any = self.arrays[datasets]
        else:
            arrays = [self.arrays[m] for m in datasets]
        width, m = max(map(len, arrays)), len(self.arrays)
        offset = None if self.offset is None else self.offset[datasets, :width]
        projection = self.projection
        if projection is not None:
            every = np.broadcast_to(projection, (m, *projection.shape[1:]))
            projection = every[datasets, :, :width]
        kept = [np.add.outer(np.arange(0, len(c), m), datasets).ravel() for c in self.moments]
        moments = [c[k, :width][:, :, k, :width] for c, k in zip(self.moments, kept, strict=True)]
        trend = self.trend and replace(self.trend, values=self.trend.values[datasets, :width])
        return replace(
            self, arrays=arrays, offset=offset, projection=projection, moments=moments, trend=trend
        )

    def select(self, runs: Array) -> Self:
        """Keep these (start, stop) stretches, counted in the samples chosen so far."""
        return replace(self, runs=locate(self.runs, runs), moments=[])

    def excerpt(self) -> "Signals":
        """Stretches from all over the signals; all samples, if they are few.

        They are copied to the host, unless they are wide and lie there already.
        """
        n_samples = max(EXCERPT, EXCERPT_PER_ROW * self._n_rows)
        if self.n_samples <= 2 * n_samples:
            return self._copied()
        if len(self.cuts) * n_samples > MIN_EPOCHS * self.n_samples:  # whole epochs
            edges, step = np.array([0, *self.cuts, self.n_samples]), self.n_samples // n_samples
            return self.select(np.stack([edges[:-1], edges[1:]], axis=1)[::step])._copied()
        count = n_samples // STRETCH
        spacing, steps = self.n_samples // count, np.arange(count)
        starts = steps * spacing + (steps * GOLDEN % 1 * (spacing - STRETCH)).astype(int)
        starts -= starts % FRAME
        return Signals.of(self.select(starts[:, None] + [0, STRETCH]).read())

    def _copied(self) -> "Signals":
        is_near = isinstance(self.arrays[0], np.ndarray)
        if is_near and len(self.arrays) * self._n_rows > WIDE and self.n_samples > EXCERPT // 2:
            return self
        moments = [self.covariance] if self.moments else []
        return replace(Signals.of(self.read()), moments=moments, breaks=self.cuts)

    def read_single(self) -> Array:
        """As `read`, but in single precision, and with no copy of the whole in double."""
        dtype = np.complex64 if self.is_complex else np.float32
        if not self.is_wide or self.notch is not None:
            return self.read().astype(dtype)
        samples = np.empty((len(self.arrays), self._n_rows, self.n_samples), dtype)
        for m, own in enumerate(samples):
            (own[:],) = replace(self, moments=[]).subset([m]).read()
        return samples

    def read(self) -> Array:
        """All chosen samples, on the host."""
        groups = [self.runs]
        if self._is_lazy:
            step = math.ceil(TASK / self._width)
            groups = np.split(self.runs, np.flatnonzero(np.diff(self.runs[:, 0] // step)) + 1)
        samples = list(map_chunks(read_part, map(self._task, groups)))
        return samples[0] if len(samples) == 1 else np.concatenate(samples, axis=2)

    def average(
        self,
        kernel: Callable[..., Any],
        *args: Any,
        joined: int = 0,
        ragged: bool = False,
        precision: type[np.floating] = np.float64,
        **static: int,
    ) -> list[Array]:
        """One pass of ``kernel(chunk, *args, **static)``, which returns sums over its chunk.

        They come back per sample, but the first `joined` are joined along their first axis.
        With a static ``block=``, chunks hold whole blocks. The last few samples are then left out,
        unless the kernel takes a `ragged` last block. Chunks are added in this `precision`.
        """
        block = static.get("block", 1)
        n_samples = self.n_samples if ragged else self.n_samples // block * block
        most = max(chunk_length(self.arrays[0], CHUNK // self._width), MIN_CHUNK)
        n_chunks = math.ceil(n_samples / most)
        chunk = math.ceil(n_samples / (n_chunks * block)) * block
        step = max(TASK // (chunk * self._width), 1) * chunk if self._is_lazy else n_samples
        parts = (locate(self.runs, np.array([[s.start, s.stop]])) for s in spans(n_samples, step))
        kernel = partial(kernel, **static)
        task = partial(
            reduce_part, kernel=kernel, args=args, chunk=chunk, joined=joined, precision=precision
        )
        results = map_reduce(task, map(self._task, parts), joined=joined)
        return results[:joined] + [total / n_samples for total in results[joined:]]

    def _reorthogonalized(self) -> Array:
        """Second moments to the digits that single-precision samples have, from two passes."""
        times = np.unique(np.linspace(0, self.n_samples - 1, PROBE).astype(int))
        sizes = abs(self.select(times[:, None] + [0, 1]).read()).max(axis=2)
        sizes = np.where(sizes > 0, sizes, sizes.max() or 1)[:, None]
        identity = np.eye(sizes.shape[2], dtype=summing_dtype(self.arrays))
        (rough,) = self.project(identity / sizes).average(products)
        whitening, dewhitening = rough_whitening(within(rough)[: len(sizes)])
        (white,) = self.project(whitening / sizes).average(products)
        white = hermitian_part(white.reshape(math.prod(white.shape[:2]), -1)).reshape(white.shape)
        return congruence(sizes.mT * dewhitening, white)

    def _task(self, runs: Array) -> tuple[Any, Reader]:
        """The part of the arrays that holds these samples, and how to read them."""
        arrays, cuts = self.arrays, runs
        if self._is_lazy:
            arrays, cuts = narrowed(arrays, runs, CHUNK // self._width)
        trend = self.trend and self.trend.around(runs)
        return arrays, Reader(cuts, runs, self.offset, self.projection, trend, self.notch)

    @property
    def _width(self) -> int:
        return len(self.arrays) * self._n_channels

    @property
    def _n_channels(self) -> int:
        return max(map(len, self.arrays))

    @property
    def _n_rows(self) -> int:
        return self._n_channels if self.projection is None else self.projection.shape[1]

    @cached_property
    def _is_lazy(self) -> bool:
        return not isinstance(self.arrays, np.ndarray) and any(map(backend.is_lazy, self.arrays))
