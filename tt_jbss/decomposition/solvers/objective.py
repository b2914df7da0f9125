"""What a fit minimizes: a loss and a ridge, over the factors that the constraints allow."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ...core.backend import Tensor, namespace
from ...core.linalg import squared_norms
from ..constraints.base import Constraint
from ..factors import Factors, Model, norms


class Swept(NamedTuple):
    """Models after a sweep."""

    factors: Factors
    values: Tensor
    """(models,): the objective, in the units of a squared error."""
    memory: tuple[Tensor, ...] = ()
    """What the loss carries on to the next sweep, each with a leading axis of models."""


class Loss(ABC):
    """A measure of misfit, and the way to lower it."""

    is_squared_error = False
    """Whether it is the plain sum of squares."""

    @abstractmethod
    def sweep(
        self, operand: Any, factors: Factors, objective: "Objective", memory: tuple[Tensor, ...]
    ) -> Swept:
        """Update each factor in turn. `memory` is that of the last sweep, and empty at first."""

    def extrapolated(self, point: Tensor, previous: Tensor, momentum: Tensor) -> Tensor:
        """`point`, moved on by the share `momentum` of the step that led to it."""
        ahead = point - previous
        ahead *= momentum
        ahead += point
        return ahead

    def squared_error(self, operand: Any, model: Model) -> float:
        """The misfit that is reported for a model."""
        return operand.squared_error(model)


@dataclass(frozen=True, eq=False)
class Objective:
    """`loss` + Σ ``ridges[n]`` ‖A_n‖², with a constraint for each mode."""

    loss: Loss
    constraints: tuple[Constraint, ...]
    ridges: tuple[Tensor, ...] = ()
    """Empty, or one for each mode: a number, or (models, 1, 1). All `carriers` have the same."""

    @cached_property
    def unconstrained(self) -> list[int]:
        return [mode for mode, own in enumerate(self.constraints) if own.allows_all]

    @cached_property
    def moving(self) -> list[int]:
        """The modes that are not fixed."""
        return [mode for mode, own in enumerate(self.constraints) if not own.is_fixed]

    @cached_property
    def carriers(self) -> list[int]:
        """The modes that share the weights of the components."""
        return [mode for mode, own in enumerate(self.constraints) if own.is_cone]

    @cached_property
    def is_unconstrained(self) -> bool:
        return len(self.unconstrained) == len(self.constraints)

    @cached_property
    def is_plain(self) -> bool:
        """Whether this is least squares and no more."""
        return self.loss.is_squared_error and self.is_unconstrained and not self.ridges

    def with_fixed(self, factors: Factors, fixed: Factors) -> Factors:
        """`factors`, but for the modes that do not move, which come from `fixed`."""
        result = list(fixed)
        for mode in self.moving:
            result[mode] = factors[mode]
        return result

    def balanced(self, factors: Factors) -> Factors:
        """The same models with the least ridge: each component has one norm in all `carriers`."""
        lengths = {mode: norms(factors[mode]) for mode in self.carriers}
        mean = math.prod(length ** (1 / len(lengths)) for length in lengths.values())
        factors = list(factors)
        for mode, length in lengths.items():
            factors[mode] = factors[mode] * (mean / length)
        return factors

    def penalty(self, factors: Factors) -> Tensor:
        """(models,): the value of the ridge."""
        xp = namespace(factors[0])
        terms = (self.ridges[n] * squared_norms(factors[n])[..., None] for n in self.moving)
        return xp.sum(sum(terms), axis=(1, 2))
