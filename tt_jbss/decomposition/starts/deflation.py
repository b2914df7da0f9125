"""Deflation: the strongest rank-1 terms in what a model leaves unexplained."""

import math

import numpy as np

from ...core.backend import Array
from ...core.linalg import khatri_rao, squared_norms, subspace_iteration
from ..factors import Factors, random_factors, split_rank_one, stack
from ..operands.base import Unfolded
from ..solvers.als import ALS
from ..solvers.stopping import halving

WIDTH, POWER_STEPS = 8, 2
"""The singular vectors of the residual that seed the search. Rough ones serve."""

GUESS_WORK, MOST_GUESSES = 2**21, 64
"""Random starts times entries: small tensors can afford many, and need them most."""


class Residual(Unfolded):
    """An operand less a model, with each slice scaled to the same noise level. Never formed.

    Noise is often louder in some slices than in others, and a weak term shows in the quiet ones.
    Scaling slices keeps a rank-1 term of rank 1.
    """

    def __init__(self, source: Unfolded, model: Factors, rng: np.random.Generator) -> None:
        self.source, self.shape, self.split = source, source.shape, source.split
        self.dtype, self.eps, self.model = source.dtype, source.eps, source.halves(model)
        self.gains, gains = [np.ones(1), np.ones(1)], []
        self.levels: Factors = []
        probes = rng.choice([-1.0, 1.0], (WIDTH, self.sides[1]))
        for side, half in enumerate((self.shape[: self.split], self.shape[self.split :])):
            product = self.contract(probes, side)
            levels = _levels(squared_norms(product.T).reshape(half))
            self.levels += levels
            gains.append(1 / khatri_rao(levels, -1)[0])
            probes = np.sign(product.real)
        self.gains, self.hints = gains, product * gains[1]
        # Only the ranking of errors matters here, so a generous estimate of the norm serves.
        self.squared_norm = 2 * float(squared_norms(self.hints).mean())

    def contract(self, weights: Array, side: int) -> Array:
        weights = weights * self.gains[1 - side]
        explained = weights @ self.model[1 - side].T @ self.model[side]
        return (self.source.contract(weights, side) - explained) * self.gains[side]

    def distance(self, left: Array, right: Array) -> float:
        """Zero: a term that leaves only rounding of `squared_norm` is as good as exact."""
        return 0.0


def strongest_terms(
    operand: Unfolded, model: Factors, to_beat: float, rng: np.random.Generator
) -> Factors | None:
    """The best few rank-1 models of the residual; None if none can hold the squared norm `to_beat`.

    Random starts seldom find a weak term among many modes, so others come from singular vectors.
    """
    residual, shape, split = Residual(operand, model, rng), operand.shape, operand.split
    steps = subspace_iteration(residual.contract, residual.hints, 1)
    for _ in range(POWER_STEPS):
        _, ((left, right), values) = next(steps), next(steps)
        if values[0] ** 2 < 0.5 * to_beat:  # the value is still rising
            return None
    rows, columns = left[:, None], (right * values[:, None])[:, None]
    spectral = split_rank_one(rows, shape[:split]) + split_rank_one(columns, shape[split:])
    count = min(MOST_GUESSES, GUESS_WORK // math.prod(shape))
    starts = stack([spectral, random_factors(shape, 1, count, operand.dtype, rng)])
    fit = ALS(residual, starts).run(halving({3: 2 + count // 2, 5 + count // 8: 1 + count // 16}))
    return [factor * level for factor, level in zip(fit.factors, residual.levels, strict=True)]


def _levels(power: Array) -> Factors:
    """The relative amplitude of the slices along each mode, (1, I_n), within a factor of 10."""
    power = power / (power.mean() or 1.0)
    modes = range(power.ndim)
    means = [power.mean(axis=tuple(m for m in modes if m != n)) for n in modes]
    return [np.sqrt(mean + 0.01)[None] for mean in means]
