"""Deflation: the strongest rank-1 terms in what a model leaves unexplained."""

import math
from collections.abc import Iterator

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY, khatri_rao, squared_norms, subspace_iteration
from ..factors import Factors, pad, random_factors, replaced, select, split_rank_one, stack
from ..operands.base import Unfolded
from ..operands.dense import Dense
from ..operands.kruskal import Kruskal
from ..solvers.als import ALS
from ..solvers.stopping import halving, settled
from .algebraic import feasible
from .bounds import is_costly, noise_edge, unexplained, usefulness
from .restarts import LONE

WIDTH = 8
"""The singular vectors of the residual that seed the search. Rough ones serve."""

REACHED = 0.5, 0.75
"""The share of the leading squared singular value that each power step is sure to have found."""

GUESS_WORK, MOST_GUESSES = 2**21, 64
"""Random starts times entries: small tensors can afford many, and need them most."""

GAIN = 1e-4
"""The share of the loss that a trade must gain."""

TRADE = settled(6, GAIN)

ENTANGLED = 8
"""In a swamp, a few components overlap the others by over this many times the median."""

STANDS_OUT = 6
"""Times the edge of white noise: above what the residual of a real tensor offers."""

MOST_GAIN = 10
"""How far a quiet slice is scaled up. One that is fitted exactly would be all rounding."""


class Residual(Unfolded):
    """An operand less a model, with each slice scaled to the same noise level. Never formed.

    Noise is often louder in some slices than in others, and a weak term shows in the quiet ones.
    Scaling slices keeps a rank-1 term of rank 1.
    """

    def __init__(self, source: Unfolded, model: Factors, rng: np.random.Generator) -> None:
        self.source, self.shape, self.split = source, source.shape, source.split
        self.dtype, self.eps, self.explained = source.dtype, source.eps, Kruskal(model)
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
        explained = self.explained.contract(weights, side, self.split)
        return (self.source.contract(weights, side) - explained) * self.gains[side]

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        scaled = [factor / level for factor, level in zip(factors, self.levels, strict=True)]
        terms = zip(self.source.mttkrps(scaled), self.explained.mttkrps(scaled), strict=True)
        for n, (whole, explained) in enumerate(terms):
            yield (whole - explained) / self.levels[n]
            scaled[n] = factors[n] / self.levels[n]

    def distance(self, left: Array, right: Array) -> float:
        """Zero: a term that leaves only rounding of `squared_norm` is as good as exact."""
        return 0.0


def recover_missed(fit: ALS, operand: Dense, doubtful: bool, rng: np.random.Generator) -> ALS:
    """Trade the weakest component for one from the residual, for as long as that pays.

    Unless the fit is `doubtful`, a better one can only be hiding in the noise.
    """
    # Where trials are costly, a term must stand out. Real tensors always have some to offer.
    costly = is_costly(fit.operand, fit.rank)
    chances = 1 + costly  # what is drawn at random may fail once
    for _ in range(fit.rank):
        values, left = usefulness(fit), unexplained(fit)
        edge, weakest = noise_edge(operand, left) / operand.density**2, values.min()
        if fit.exact or (weakest > (left if doubtful else edge) and not (costly and doubtful)):
            break
        full = operand.completed(fit.model, 1 / operand.density)
        dead = weakest < values.mean() / ENTANGLED**2
        to_beat = STANDS_OUT * edge if costly and not dead else weakest / operand.density
        if not (seeds := full and strongest_terms(full[0], fit.model, to_beat, rng)):
            break
        if costly:  # restarts have not been tried, so components that cancel may be what is wrong
            start = _redrawn(fit, values, select(seeds, 0), rng)
            trial = ALS(fit.operand, feasible(start, fit.objective), fit.objective).run(LONE)
        else:
            starts = replaced(fit.factors, np.full(len(seeds[0]), values.argmin()), seeds)
            trial = ALS(fit.operand, feasible(starts, fit.objective), fit.objective).run(TRADE)
        if trial.best().losses[0] < fit.losses[0] * (1 - GAIN):
            fit = trial
        elif not (chances := chances - 1):
            break
    return fit


def _redrawn(fit: ALS, values: Array, seed: Factors, rng: np.random.Generator) -> Factors:
    """A model with `seed` and random terms in place of its entangled or useless components."""
    overlap = 1 - values / (fit.operand.overlaps(fit.model).diagonal().real + TINY)
    dropped = overlap > ENTANGLED * np.median(abs(overlap))
    dropped |= values < values.mean() / ENTANGLED**2
    dropped[values.argmin()] |= not dropped.any()
    kept = [np.vstack([f[~dropped], new])[None] for f, new in zip(fit.model, seed, strict=True)]
    return pad(kept, fit.rank, rng)


def strongest_terms(
    operand: Unfolded, model: Factors, to_beat: float, rng: np.random.Generator
) -> Factors | None:
    """The best few rank-1 models of the residual; None if none can hold the squared norm `to_beat`.

    Random starts seldom find a weak term among many modes, so others come from singular vectors.
    """
    residual, shape, split = Residual(operand, model, rng), operand.shape, operand.split
    steps = subspace_iteration(residual.contract, residual.hints, 1)
    for share in REACHED:
        _, svd = next(steps), next(steps)
        if svd.values[0] ** 2 < share * to_beat:  # no rank-1 term exceeds it
            return None
    left, right = svd.vectors()
    rows, columns = left[:, None], (right * svd.values[:, None])[:, None]
    spectral = split_rank_one(rows, shape[:split]) + split_rank_one(columns, shape[split:])
    count = min(MOST_GUESSES, GUESS_WORK // math.prod(shape))
    starts = stack([spectral, random_factors(shape, 1, count, operand.dtype, rng)])
    rounds = halving({3: 2 + count // 2, 5 + count // 8: 1 + count // 16})  # more starts, longer
    fit = ALS(residual, starts).run(rounds)
    return [factor * level for factor, level in zip(fit.factors, residual.levels, strict=True)]


def _levels(power: Array) -> Factors:
    """The relative amplitude of the slices along each mode, (1, I_n)."""
    power = power / (power.mean() or 1.0)
    modes = range(power.ndim)
    means = [power.mean(axis=tuple(m for m in modes if m != n)) for n in modes]
    return [np.sqrt(mean + MOST_GAIN**-2)[None] for mean in means]
