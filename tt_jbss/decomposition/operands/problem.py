"""A user's tensor made ready for fitting: planned, read, scaled and compressed."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ...core.backend import Array, float_dtype
from ...core.checks import check_memory
from ..algebra import EPS, Factors, energy, numerical_rank, pad, triangle
from ..boundary import Frame
from ..solvers.als import Descent
from ..stages.train import Truncation, merge, orthogonalize, truncate
from ..starts.algebraic import from_cores, from_singular_vectors, ungroup
from ..starts.grouping import Group, chain_groups, describe, splits
from .arena import Arena
from .targets import Target, Train

TINY_TENSOR = 2**10
"""Up to this many entries, a few random rivals find all that a wider search would."""


class Problem(ABC):
    """What the search for the best fit needs to know of a tensor."""

    frame: Frame
    target: Target
    """The tensor itself."""
    proxy: Target
    """A cheap stand-in, on which starts are compared."""
    bound = 0.0
    """A squared error on the proxy that no model of this rank can beat."""

    def __init__(self, shape: tuple[int, ...], rank: int, rng: np.random.Generator) -> None:
        self.shape, self.rank, self.rng = shape, rank, rng
        self.tiny = math.prod(shape) <= TINY_TENSOR
        size = 128 * rank * (rank * len(shape) + sum(shape) // 16)
        check_memory(size, f"Fitting at rank {rank}", "Ask for a lower rank.")

    @abstractmethod
    def describe(self) -> str:
        """The plan, in words."""

    @abstractmethod
    def spectra(self) -> list[Array]:
        """The leading singular values at each bond, in the user's order and units."""

    @abstractmethod
    def paper_start(self) -> Factors | None:
        """The paper's stages, with modes merged only where they must be; None if none serves."""

    @abstractmethod
    def algebraic_start(self, count: int = 1) -> Factors | None:
        """Up to `count` starts from the same stages on few, wide cores, which resist noise."""

    @abstractmethod
    def svd_start(self) -> Factors:
        """The leading singular vectors of each mode."""

    def noise_room(self) -> float:
        """How far above `bound` noise alone would leave the best model."""
        return self.bound * len(self.shape)

    def noise_level(self) -> float:
        """The squared norm below which the proxy cannot tell a component from white noise."""
        return 0.0

    def arena(self, model: Factors) -> Arena:
        """The stand-in on which many models are raced. A first fit may help to build it."""
        return Arena(self.proxy, {})

    def missed_components(self, fit: Descent, weakest: float, doubtful: bool) -> Factors | None:
        """Terms in the residual that could rival a component of squared norm `weakest`.

        Unless the fit is `doubtful`, they can only be hiding in the noise.
        """
        return None

    def _lift(self, merged: Factors, groups: tuple[Group, ...]) -> Factors:
        return pad(ungroup(merged, groups, self.shape), self.rank, self.rng)


class TrainProblem(Problem):
    """A tensor train. Every step costs time linear in its order."""

    def __init__(
        self, cores: list[Array], frame: Frame, rank: int, rng: np.random.Generator
    ) -> None:
        super().__init__(tuple(core.shape[1] for core in cores), rank, rng)
        self.cores, log_norm = orthogonalize(cores)
        self.frame = frame._replace(log_scale=log_norm)
        self._rule = Truncation([None] * (len(cores) - 1))
        self.target = self.proxy = Train(truncate(self.cores, self._rule))
        self.target.resolution = float(np.finfo(float_dtype(frame.like)).eps)
        self.bound = max(float(energy(values[rank:])) for values in self._rule.spectra)
        # Bonds narrower than the shape allows show that fewer components are needed.
        widest = max(numerical_rank(values, 64 * EPS) for values in self._rule.spectra)
        n = splits(self.shape)[0]
        full = widest == min(math.prod(self.shape[:n]), math.prod(self.shape[n:]))
        self.held = rank if full else min(rank, widest)

    def describe(self) -> str:
        return describe(self.groups(wide=True), self.frame.order, self.shape)

    def spectra(self) -> list[Array]:
        return [values * math.exp(self.frame.log_scale) for values in self._rule.spectra]

    def paper_start(self) -> Factors | None:
        return self._convert(self.groups(wide=False))

    def algebraic_start(self, count: int = 1) -> Factors | None:
        return self._convert(self.groups(wide=count == 1))

    def svd_start(self) -> Factors:
        blocks, carried = [], np.ones((1, 1))
        for core in self.cores:
            blocks.append(np.tensordot(carried, core, 1))
            carried = triangle(blocks[-1].reshape(-1, core.shape[2]))
        return from_singular_vectors(blocks, self.rank, self.rng)

    def groups(self, *, wide: bool) -> tuple[Group, ...]:
        return chain_groups(self.shape, self.held, max(2 * self.held, 8) if wide else 2)

    def _convert(self, groups: tuple[Group, ...]) -> Factors | None:
        if not groups:
            return None
        cores = truncate(self.cores, Truncation([self.held] * (len(self.shape) - 1)))
        return self._lift(from_cores(merge(cores, groups), self.held, self.rng), groups)
