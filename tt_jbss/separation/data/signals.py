"""Several datasets, read together in pieces that fit the cache.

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
from ...core.chunks import map_chunks, map_reduce
from ..cumulants.moments import congruence, products
from . import pieces

PIECE = 2**18  # numbers that a kernel sees at once
TASK = 2**22  # numbers that one Dask task reads
STRETCH = 256  # consecutive samples in an excerpt: a whole number of every stage's blocks


@dataclass(frozen=True)
class Signals:
    """The chosen samples of ``projection @ (arrays - offset)``, with shape (M, rows, samples).

    Datasets with fewer channels than the widest are padded with rows of zeros.
    """

    arrays: Any
    """A list with a (channels, samples) array per dataset; or one such host array, in doubles."""
    runs: Array
    """The (start, stop) of each stretch of chosen samples."""
    offset: Array | None = None
    projection: Array | None = None
    moments: list[Array] = field(default_factory=list)
    """Holds the covariance before projection, once it is known."""

    @classmethod
    def of(cls, arrays: Sequence[Tensor] | Array) -> Self:
        return cls(arrays, np.array([[0, arrays[0].shape[1]]]))

    @cached_property
    def n_samples(self) -> int:
        return pieces.length(self.runs)

    @cached_property
    def covariance(self) -> Array:
        """The (D, rows, D, rows) second moments of the `augment`ed signals."""
        if not self.moments:
            self.moments.append(replace(self, projection=None).sweep(products)[0])
        if self.projection is None:
            return self.moments[0]
        return congruence(self.projection, self.moments[0])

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
        projection = None if self.projection is None else self.projection[datasets, :, :width]
        kept = [np.add.outer(np.arange(0, len(c), m), datasets).ravel() for c in self.moments]
        moments = [c[k, :width][:, :, k, :width] for c, k in zip(self.moments, kept, strict=True)]
        return Signals(arrays, self.runs, offset, projection, moments)

    def select(self, runs: Array) -> Self:
        """Keep these (start, stop) stretches, counted in the samples chosen so far."""
        return replace(self, runs=self.locate(runs), moments=[])

    def without(self, gaps: Array) -> Self:
        """Leave these ascending (start, stop) stretches out."""
        edges = np.concatenate([[0], gaps.ravel(), [self.n_samples]])
        return self.select(edges.reshape(-1, 2))

    def locate(self, runs: Array) -> Array:
        """Where in the arrays these stretches of the chosen samples lie."""
        return pieces.locate(self.runs, runs)

    def excerpt(self, n_samples: int) -> "Signals":
        """About `n_samples` samples from all over the signals, on the host; all, if few."""
        if self.n_samples <= 2 * n_samples:
            whole = Signals.of(self.read())
            return replace(whole, moments=[self.covariance] if self.moments else [])
        # Golden-ratio jitter keeps the stretches from falling in step with a periodic source.
        count = n_samples // STRETCH
        spacing, steps = self.n_samples // count, np.arange(count)
        starts = steps * spacing + (steps * 0.618034 % 1 * (spacing - STRETCH)).astype(int)
        return Signals.of(self.select(starts[:, None] + [0, STRETCH]).read())

    def read(self) -> Array:
        """All chosen samples, on the host."""
        parts = [(self.arrays, self.runs)]
        if self._is_lazy:
            step = math.ceil(TASK / self._width)
            groups = np.split(self.runs, np.flatnonzero(np.diff(self.runs[:, 0] // step)) + 1)
            parts = [pieces.narrowed(self.arrays, runs, step) for runs in groups]
        calls = [(*part, self.offset, self.projection) for part in parts]
        samples = list(map_chunks(pieces.read, calls))
        return samples[0] if len(samples) == 1 else np.concatenate(samples, axis=2)

    def sweep(
        self, kernel: Callable[..., Any], *args: Any, joined: int = 0, **static: int
    ) -> list[Array]:
        """One pass of ``kernel(piece, *args, **static)``, which returns sums over its piece.

        They come back per sample, but the first `joined` are joined along their first axis.
        With a static ``block=``, pieces hold whole blocks, and the last few samples are left out.
        """
        block = static.get("block", 1)
        n_blocks = self.n_samples // block
        n_samples = n_blocks * block
        n_pieces = math.ceil(n_samples / max(PIECE // self._width, 2048))
        piece = math.ceil(n_blocks / n_pieces) * block
        step = max(TASK // (piece * self._width), 1) * piece if self._is_lazy else n_samples
        calls = []
        for start in range(0, n_samples, step):
            runs = self.locate(np.array([[start, min(start + step, n_samples)]]))
            part = (
                pieces.narrowed(self.arrays, runs, piece) if self._is_lazy else (self.arrays, runs)
            )
            calls.append((*part, self.offset, self.projection, *args))
        task = partial(pieces.sweep, kernel=partial(kernel, **static), piece=piece, joined=joined)
        results = map_reduce(task, calls, joined=joined)
        return results[:joined] + [total / n_samples for total in results[joined:]]

    @property
    def _width(self) -> int:
        return len(self.arrays) * max(map(len, self.arrays))

    @cached_property
    def _is_lazy(self) -> bool:
        return any(map(backend.is_lazy, self.arrays))
