"""The strongest rank-1 terms in what a model leaves unexplained."""

import math

import numpy as np

from ...core.backend import Array
from ..algebra import Factors, energy, khatri_rao, random_factors, split_rank_one, stack
from ..operands.targets import Dense, Matrix
from ..solvers.als import Descent

WIDTH = 8
POWER_STEPS = 2
GUESS_WORK = 2**21
"""Random starts times entries: small tensors can afford many, and need them most."""


class Residual:
    """An unfolding less a model, with each slice scaled to the same noise level. Never formed.

    Noise is often louder in some slices than in others, and a weak term shows in the quiet ones.
    Scaling slices keeps a rank-1 term of rank 1.
    """

    def __init__(self, matrix: Matrix, model: Factors, rng: np.random.Generator) -> None:
        self.matrix, self.shape, self.split = matrix, matrix.shape, matrix.split
        self.dtype, self.eps, self.precision = matrix.dtype, matrix.eps, matrix.precision
        self.halves = self.shape[: self.split], self.shape[self.split :]
        self.model = khatri_rao(model[: self.split])[0], khatri_rao(model[self.split :])[0]
        self.gains = [np.ones(1), np.ones(1)]
        self.levels: Factors = []
        probes = rng.choice([-1.0, 1.0], (WIDTH, math.prod(self.halves[1])))
        gains = []
        for side, half in enumerate(self.halves):
            product = self.contract(probes, side)
            levels = _levels(energy(product.T).reshape(half))
            self.levels += levels
            gains.append(1 / khatri_rao(levels)[0])
            probes = np.sign(product.real)
        self.gains, self.hints = gains, product * gains[1]
        # Only the ranking of errors matters here, so a generous estimate of the norm serves.
        self.energy = 2 * float(energy(self.hints).mean())

    def contract(self, weights: Array, side: int) -> Array:
        weights = weights * self.gains[1 - side]
        explained = weights @ self.model[1 - side].T @ self.model[side]
        return (self.matrix.contract(weights, side) - explained) * self.gains[side]

    def residual(self, left: Array, right: Array) -> float:
        """Zero: a term that leaves only rounding of `energy` is as good as exact."""
        return 0.0


def strongest_terms(
    matrix: Matrix, model: Factors, to_beat: float, rng: np.random.Generator
) -> Factors | None:
    """The best few rank-1 models of the residual; None if none can hold the squared norm `to_beat`.

    Random starts seldom find a weak term among many modes, so others come from singular vectors.
    """
    residual = Residual(matrix, model, rng)
    right = residual.hints
    for _ in range(POWER_STEPS):
        left = np.linalg.svd(residual.contract(right.conj(), 0), full_matrices=False).Vh
        right = residual.contract(left.conj(), 1)
        if energy(right).max() < 0.5 * to_beat:
            return None
    rows, columns = residual.halves
    spectral = split_rank_one(left[:, None], rows) + split_rank_one(right[:, None], columns)
    count = min(64, GUESS_WORK // math.prod(matrix.shape))
    guesses = random_factors(matrix.shape, 1, count, matrix.dtype, rng)
    fit = Descent(Dense(residual), stack([spectral, guesses]))
    for n_sweeps, places in (3, 2 + count // 2), (2 + count // 8, 1 + count // 16):
        for _ in range(n_sweeps):
            fit.sweep()
        fit.keep(fit.leaders(places))
    return [factor * level for factor, level in zip(fit.factors, residual.levels, strict=True)]


def _levels(power: Array) -> Factors:
    """The relative amplitude of the slices along each mode, (1, I_n), within a factor of 10."""
    power = power / (power.mean() or 1.0)
    modes = range(power.ndim)
    means = [power.mean(axis=tuple(m for m in modes if m != n)) for n in modes]
    return [np.sqrt(mean + 0.01)[None] for mean in means]
