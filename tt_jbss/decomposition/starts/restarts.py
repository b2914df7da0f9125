"""Restarts: many starts near a first fit and far from it, compared by successive halving."""

import math

import numpy as np

from ...core.backend import Array
from ..factors import Factors, random_factors, replaced, stack, unit
from ..operands.base import COSTLY, Operand
from ..operands.dense import Dense
from ..operands.masked import Masked
from ..operands.sketch import SPARE, Sketch
from ..operands.train import Train
from ..solvers.als import ALS
from ..solvers.stopping import NON_NEGATIVE_PACE, halving, settled
from ..solvers.updates import non_negative
from .algebraic import algebraic_start, svd_start
from .bounds import is_costly, noise_level, usefulness
from .compression import compress, expand, project

TINY_TENSOR = 2**10
"""Up to this many entries, a few random restarts find all that a wider search would."""

SMALL = 2**14
"""Up to this many entries, a sweep on the tensor costs little more than one on its sketch."""

ROUNDS, FEWER_ROUNDS = halving({8: 12, 18: 5, 28: 3}), halving({5: 4, 10: 2, 16: 1})
"""What the restarts get; and if they are non-negative, and so free of swamps."""

WINNER = settled(100, NON_NEGATIVE_PACE)
"""What the best non-negative one then gets, while its sweeps are still cheap."""

GENERATIONS, RESEEDED = 2, 7
"""Non-negative minima differ by a component or two, so redrawing one beats a random start."""

WEAK = 0.1
"""The norm of such a component. HALS, unlike least squares, lets a strong one upset the others."""

PEAKED = 8
"""The power that its entries are raised to. Flat non-negative vectors would all grow alike."""

LONE = settled(15, 1e-3)
"""What the first fit gets in their place, where sweeps are costly."""

NEARLY_COMPLETE = 0.9
"""From this density of a mask, restarts are compared with the missing entries filled in."""

SHAKE = 0.7
"""The noise, beside a unit vector, that takes a model out of its basin but not far."""

SHAKEN, FEW_SHAKEN = 10, 4
"""The restarts that are made so, and for a tiny tensor. With fewer, real tensors fit worse."""


def best_restart(fit: ALS, operand: Operand, rng: np.random.Generator) -> tuple[ALS, Factors]:
    """The best of many fits to a small stand-in for `operand`, and its factors at full size."""
    small, bases, sketch = _compressed(fit, operand, rng)
    if small.work(fit.rank) > 4 * COSTLY or is_costly(small, fit.rank):
        return fit.run(LONE), fit.factors
    if not fit.objective.modes(non_negative):
        fit = ALS(small, project(_restarts(fit, sketch, rng), bases), fit.objective).run(ROUNDS)
        return fit.best(), expand(fit.factors, bases)
    fit = ALS(small, project(fit.factors, bases), fit.objective)
    for _ in range(GENERATIONS):
        seeds = random_factors(small.shape, 1, RESEEDED, small.dtype, rng)
        seeds = [unit(seed**PEAKED) * WEAK ** (n == 0) for n, seed in enumerate(seeds)]
        fit = ALS(small, stack([fit.factors, _reseeded(fit, seeds)]), fit.objective)
        if fit.run(FEWER_ROUNDS).best().exact:
            break
    fit.run(WINNER)
    return fit, expand(fit.factors, bases)


def _compressed(
    fit: ALS, operand: Operand, rng: np.random.Generator
) -> tuple[Operand, dict[int, Array], Sketch | Train]:
    """The operand on which restarts are compared, its bases, and the sketch that gives them."""
    rank, sketch, large = fit.rank, operand.sketch(fit.rank, rng), math.prod(operand.shape) > SMALL
    if not isinstance(operand, Dense) or is_costly(operand, rank):
        return fit.operand, {}, sketch
    if isinstance(operand, Masked):
        if not (found := operand.completed(fit.model)):
            return operand, {}, sketch
        if operand.density < NEARLY_COMPLETE:
            return operand, {}, found[0].sketch(rank, rng)
        operand = found[0]
    kept = fit.objective.modes(non_negative)
    # Where the spectrum goes on falling, the ranking of fits depends on more of it.
    falling = large and sketch.tail and not noise_level(fit, sketch)
    sketch = operand.sketch(rank, rng, wide=bool(falling))
    if not large:
        return operand, {}, sketch
    return *compress(sketch, 2 * (rank + SPARE), kept), sketch


def _reseeded(fit: ALS, seeds: Factors) -> Factors:
    """Copies of a lone model, each with a seed for one component: the least useful ones first."""
    return replaced(fit.factors, np.resize(usefulness(fit).argsort(), len(seeds[0])), seeds)


def _restarts(fit: ALS, sketch: Sketch | Train, rng: np.random.Generator) -> Factors:
    """The first fit, and starts that differ from it a little, in one component, and entirely."""

    def guesses(rank: int, count: int) -> Factors:
        return random_factors(sketch.shape, rank, count, sketch.dtype, rng)

    first, rank = fit.factors, fit.rank
    reseeded = _reseeded(fit, guesses(1, 2))
    noise = guesses(rank, FEW_SHAKEN if math.prod(sketch.shape) <= TINY_TENSOR else SHAKEN)
    shaken = [unit(unit(f) + SHAKE * shake) for f, shake in zip(first, noise, strict=True)]
    pencils = algebraic_start(sketch, rank, rng, 2) or guesses(rank, 2)
    return stack([first, shaken, reseeded, pencils, svd_start(sketch, rank, rng), guesses(rank, 4)])
