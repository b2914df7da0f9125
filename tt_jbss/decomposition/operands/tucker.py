"""A Tucker tensor as an operand. It is never formed: models are projected onto its factors."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...core.backend import Array
from ..factors import Factors, Modes
from .base import Chain
from .dense import Dense
from .implicit import Implicit


class Tucker(Implicit):
    """A `core` times an (I_n, r_n) factor along each mode, on the host."""

    def __init__(self, core: Array, factors: Sequence[Array], order: Modes | None = None) -> None:
        dtype = np.result_type(core, *factors)
        super().__init__([len(x) for x in factors], order or tuple(range(core.ndim)), dtype)
        self.bases = []
        """Orthonormal columns for each mode."""
        for factor in factors:  # each product moves its mode to the end
            basis, triangle = np.linalg.qr(self._normalized(factor))
            core = np.tensordot(self._normalized(core), triangle, (0, 1))
            self.bases.append(basis)
        self.core = Dense.of(self._normalized(core).transpose(self.order).copy(), self.order)
        self.squared_norm = self.core.squared_norm

    def work(self, rank: int) -> int:
        projections = sum(basis.size for basis in self.bases)
        return self.core.work(rank) + rank * (3 * projections + 4 * rank * sum(self.shape))

    def widest_bond(self) -> int:
        return self.core.widest_bond()

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        projected = [x @ basis.conj() for x, basis in zip(factors, self.bases, strict=True)]
        for mode, mttkrp in zip(self.order, self.core.mttkrps(projected), strict=True):
            yield mttkrp @ self.bases[mode].T
            projected[mode] = factors[mode] @ self.bases[mode].conj()

    def chain(self, order: Modes | None = None) -> Chain:
        return self.core.chain(order)._replace(bases=self.bases)

    def _normalized(self, x: Array) -> Array:
        """`x` over its largest magnitude, which goes into `log_scale`."""
        largest = float(abs(x).max()) or 1.0
        self.log_scale += math.log(largest)
        return x.astype(self.dtype) / largest
