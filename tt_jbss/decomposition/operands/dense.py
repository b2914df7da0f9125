"""The problem of fitting a dense tensor, with or without missing entries."""

import math

import numpy as np

from ...core.backend import Array, Tensor
from ...core.chunks import CHUNK
from ..algebra import Factors, energy, khatri_rao
from ..boundary import Frame
from ..solvers.als import Descent
from ..stages.sketch import SPARE, probes, sketch
from ..stages.svd import natural_unfolding, sketch_spectra
from ..stages.train import Truncation, from_sketch, merge, truncate
from ..starts.algebraic import from_cores, from_one_core, from_singular_vectors, grouped_train
from ..starts.deflation import strongest_terms
from ..starts.grouping import chain_groups, describe, make_plan
from .arena import Arena
from .layout import piece_shape, storage_order
from .problem import Problem
from .targets import Dense, Masked, Softened
from .unfolding import Unfolding

SMALL = 2**14
"""Up to this many entries, a sweep on the tensor costs little more than one on a stand-in."""

NEARLY_COMPLETE = 0.9
"""From this share of observed entries, starts are compared with the others filled in."""

PENALTY = 0.05
"""The weight of a missing entry, as a zero, while starts are compared; per observed share."""


class DenseProblem(Problem):
    """A dense tensor and its sketch. Plain ALS from a given start can do without `sketched`."""

    def __init__(
        self,
        tensor: Tensor,
        mask: Tensor | None,
        rank: int,
        rng: np.random.Generator,
        *,
        sketched: bool = True,
    ) -> None:
        plan = make_plan(tensor.shape, rank, storage_order(tensor), piece_shape(tensor))
        self.unfolding = unfolding = Unfolding(tensor, plan.order, plan.split, mask=mask)
        super().__init__(unfolding.shape, rank, rng)
        self.tensor, self.mask, self.groups = tensor, mask, plan.groups
        self.observed = 1.0
        self.large = math.prod(self.shape) > SMALL
        if sketched:
            self.sketch = sketch(unfolding, rank, rng)
        else:
            unfolding.calibrate(probes(1, unfolding.sides[1], rng), 0)
        self.frame = Frame(tensor, plan.order, math.log(unfolding.scale))

        if mask is not None:
            weights = Unfolding(mask, plan.order, plan.split, precision=unfolding.precision)
            self.observed = weights.energy / math.prod(self.shape)
            self.target = self.proxy = Masked(unfolding, weights)
            if self.observed < NEARLY_COMPLETE:
                self.proxy = Masked(unfolding, Softened(weights, PENALTY * self.observed))
            return
        # A sketch that leaves nothing out is the tensor, which need never be read again.
        self.target = self.proxy = Dense(
            self.sketch if sketched and not self.sketch.tail else unfolding
        )
        if sketched and self.large and self.sketch.tail:
            self.proxy, self.bound = Dense(self.sketch), float(energy(self.sketch.values[rank:]))
        elif sketched:
            self.bound = self.sketch.beyond(rank)

    def describe(self) -> str:
        rows, columns = self.unfolding.sides
        grouping = describe(self.groups, self.frame.order, self.shape)
        return f"the tensor is read as a {rows} x {columns} matrix; {grouping}"

    def spectra(self) -> list[Array]:
        unfolding, found = self.unfolding, self.sketch
        if list(unfolding.order) not in (modes := sorted(unfolding.order), modes[::-1]):
            unfolding = natural_unfolding(self.tensor, self.mask)
            found = sketch(unfolding, self.rank, self.rng)
        return sketch_spectra(found, unfolding)

    def paper_start(self) -> Factors | None:
        if groups := chain_groups(self.shape, self.rank):
            rule = Truncation([self.rank] * (len(self.shape) - 1))
            cores = merge(truncate(from_sketch(self.sketch), rule), groups)
        elif groups := self.groups:
            cores = grouped_train(self.sketch, groups, self.rank)
        else:
            return None
        return self._lift(from_cores(cores, self.rank, self.rng), groups)

    def algebraic_start(self, count: int = 1) -> Factors | None:
        if self.rank == 1:  # each side of the sketch is of rank 1 already: no core is needed
            (left, right), modes = self.sketch.vectors, tuple(range(len(self.shape)))
            sides = [self.sketch.values[0] * left[None, :1], right[None, :1]]
            return self._lift(sides, (modes[: self.sketch.split], modes[self.sketch.split :]))
        if not self.groups:
            return None
        cores = grouped_train(self.sketch, self.groups, self.rank)
        return self._lift(from_one_core(cores, self.rank, count, self.rng), self.groups)

    def svd_start(self) -> Factors:
        left, right = from_sketch(self.sketch)
        weighted = (right.T * self.sketch.values).T
        return from_singular_vectors([left, weighted], self.rank, self.rng)

    def noise_room(self) -> float:
        """Each direction of the best matrix takes up some noise that a CP model cannot."""
        m, n = (side - self.rank for side in self.unfolding.sides)
        if self.mask is not None or not self.groups:
            return 0.0
        return self.sketch.beyond(self.rank) * self.rank * (m + n + self.rank) / max(m * n, 1)

    def noise_level(self) -> float:
        """The edge of white noise, if the spare singular values stay near it."""
        spare = self.sketch.values[self.rank :]
        if self.proxy is self.target or self.mask is not None or not len(spare):
            return 0.0
        edge = self._noise_edge(self.sketch.beyond(self.rank))
        return edge if spare[0] ** 2 < 2 * edge else 0.0

    def arena(self, model: Factors) -> Arena:
        """A train with spare ranks for a large tensor. A few missing entries are filled in."""
        if (matrix := self._completed(model)) is None:
            return Arena(self.proxy, {})
        # Where the spectrum goes on falling, the ranking of fits depends on more of it.
        structured = self.large and self.sketch.tail and not self.noise_level()
        if structured or self.mask is not None:
            self.sketch = sketch(
                matrix, 2 * self.rank + SPARE if structured else self.rank, self.rng
            )
        if self.observed < NEARLY_COMPLETE:
            return Arena(self.proxy, {})
        if not self.large:
            return Arena(self.target if self.mask is None else Dense(matrix), {})
        rule = Truncation([2 * (self.rank + SPARE)] * (len(self.shape) - 1))
        return Arena.of_train(truncate(from_sketch(self.sketch), rule))

    def missed_components(self, fit: Descent, weakest: float, doubtful: bool) -> Factors | None:
        unexplained = fit.errors[0] ** 2 * self.target.energy
        edge = self._noise_edge(unexplained) / self.observed**2
        if weakest > (unexplained if doubtful else edge):
            return None
        matrix = self._completed(fit.factors)
        return None if matrix is None else strongest_terms(matrix, fit.factors, weakest, self.rng)

    def _completed(self, model: Factors) -> Unfolding | None:
        """The tensor, with any missing entries taken from a model; None if too large to copy."""
        if self.mask is None:
            return self.unfolding
        if math.prod(self.shape) > CHUNK:
            return None
        split = self.unfolding.split
        return self.unfolding.completed(khatri_rao(model[:split])[0], khatri_rao(model[split:])[0])

    def _noise_edge(self, noise: float) -> float:
        """The largest squared singular value of white noise whose squared norm is `noise`."""
        return noise * sum(side**-0.5 for side in self.unfolding.sides) ** 2
