"""The search for the best fit: restarts and deflation, while there is room for a better one."""

import copy
import math

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY
from ..factors import Factors, random_factors, select, stack, unit
from ..operands.base import Operand
from ..operands.dense import Dense
from ..operands.masked import Masked
from ..operands.sketch import SPARE, Sketch
from ..operands.train import Train
from ..solvers.als import ALS
from ..solvers.stopping import halving, settled
from .algebraic import algebraic_start, papers_start, svd_start, wide_groups
from .compression import compress, expand, project
from .deflation import strongest_terms

TINY_TENSOR = 2**10
"""Up to this many entries, a few random restarts find all that a wider search would."""

SMALL = 2**14
"""Up to this many entries, a sweep on the tensor costs little more than one on its sketch."""

TRIAL = settled(6, 1e-3)
"""What a lone start gets before it is judged."""

ROUNDS = halving({8: 12, 18: 5, 28: 3})
"""What the restarts get."""

SHAKE = 0.7
"""The noise, beside a unit vector, that takes a model out of its basin but not far."""

NEARLY_COMPLETE = 0.1
"""Up to this share of missing entries, restarts are compared with those filled in."""

PENALTY = 0.05
"""The weight of a missing entry, as a zero, while restarts are compared; per observed share."""


def search(operand: Operand, rank: int, rng: np.random.Generator) -> ALS:
    """One model in the basin of the best fit that could be found, ready for refinement."""
    sketch = operand.sketch(rank, rng)
    exact = not (sketch.tail or isinstance(operand, Masked))  # the tensor need not be read again
    whole = sketch if exact else operand
    start = algebraic_start(sketch, rank, rng) or svd_start(sketch, rank, rng)
    fit = ALS(_stand_in(whole, sketch), start).run(TRIAL)
    start = fit.factors
    if doubtful := not (fit.exact or _is_conclusive(fit, sketch)):
        small, bases, sketch = _compressed(operand, sketch, fit, rng)
        fit = ALS(small, project(_restarts(sketch, fit, rng), bases)).run(ROUNDS).best()
        start = expand(fit.factors, bases)
    if fit.operand is not whole:
        fit = ALS(whole, start).run(settled(4, 1e-4))
    if isinstance(operand, Dense) and math.prod(operand.shape) > TINY_TENSOR:
        return _recover_missed(fit, operand, doubtful, rng)
    return fit


def unrefined(operand: Operand, rank: int, rng: np.random.Generator) -> Factors:
    """The paper's stages and no more, unless the shape rules them out or they explain nothing."""
    sketch = operand.sketch(rank, rng)
    if (start := papers_start(sketch, rank, rng)) is not None:
        model = select(start, 0)
        rounding = sketch.resolution * abs(sketch.overlaps(model)).max()  # of terms that cancel
        if sketch.squared_error(model) + rounding <= sketch.squared_norm:
            return start
    return search(operand, rank, rng).run(settled(1000, 1e-6)).factors


def _stand_in(operand: Operand, sketch: Sketch | Train) -> Operand:
    """The operand on which the first start is tried."""
    if not isinstance(operand, Masked):
        return sketch if math.prod(operand.shape) > SMALL else operand
    if operand.hidden > NEARLY_COMPLETE:
        operand = copy.copy(operand)
        operand.penalty = PENALTY * (1 - operand.hidden)
    return operand


def _compressed(
    operand: Operand, sketch: Sketch | Train, fit: ALS, rng: np.random.Generator
) -> tuple[Operand, dict[int, Array], Sketch | Train]:
    """The operand on which restarts are compared, its bases, and the sketch that gives them."""
    if not isinstance(operand, Dense) or (full := _completed(operand, fit)) is None:
        return fit.operand, {}, sketch
    rank, large = len(fit.model[0]), math.prod(operand.shape) > SMALL
    # Where the spectrum goes on falling, the ranking of fits depends on more of it.
    structured = large and sketch.tail and not _noise_level(fit, sketch)
    wide = full.sketch(2 * rank + SPARE if structured else rank, rng)
    if operand.hidden > NEARLY_COMPLETE or not large:
        return full if 0 < operand.hidden <= NEARLY_COMPLETE else fit.operand, {}, wide
    return *compress(wide, 2 * (rank + SPARE)), wide


def _completed(operand: Dense, fit: ALS) -> Dense | None:
    return operand.completed(fit.model) if isinstance(operand, Masked) else operand


def _usefulness(fit: ALS) -> Array:
    """For each component of a lone model, the squared norm that the others cannot make up."""
    overlaps = fit.operand.overlaps(fit.model)
    loading = np.diag(1e-12 * overlaps.diagonal() + TINY)
    return 1 / abs(np.linalg.inv(overlaps + loading).diagonal())


def _noise_edge(operand: Dense | Sketch, noise: float) -> float:
    """The largest squared singular value of white noise whose squared norm is `noise`."""
    return noise * sum(side**-0.5 for side in operand.sides) ** 2


def _noise_level(fit: ALS, sketch: Sketch | Train) -> float:
    """The squared norm below which a fit of the sketch cannot tell a component from white noise."""
    rank = len(fit.model[0])
    if not (fit.operand is sketch and isinstance(sketch, Sketch) and sketch.tail):
        return 0.0
    edge = _noise_edge(sketch, sketch.beyond(rank))
    return edge if any(sketch.values[rank : rank + 1] ** 2 < 2 * edge) else 0.0


def _is_conclusive(fit: ALS, sketch: Sketch | Train) -> bool:
    """Whether the room for a better fit looks like noise, and is small beside every component.

    No CP model beats the truncated SVD, so then no restart can differ from this fit by a component.
    One that is itself within the noise is left to `_recover_missed`.
    """
    operand, rank = fit.operand, len(fit.model[0])
    if isinstance(operand, Masked) or not wide_groups(sketch, rank):
        return False
    bound, noise, values = sketch.beyond(rank), _noise_level(fit, sketch), _usefulness(fit)
    room = fit.errors[0] ** 2 * operand.squared_norm + operand.tail - bound
    share: float = len(sketch.shape)
    if isinstance(sketch, Sketch):  # each of its directions takes up noise that a CP model cannot
        m, n = (side - rank for side in sketch.sides)
        share = rank * (m + n + rank) / max(m * n, 1)
    strong = values[values > noise]
    if len(strong) < rank - 1 or room > 3 * share * bound:
        return False
    return room - rank * noise < 0.25 * strong.min(initial=np.inf)


def _restarts(sketch: Sketch | Train, fit: ALS, rng: np.random.Generator) -> Factors:
    """The first fit, and starts that differ from it a little, in one component, and entirely."""

    def guesses(rank: int, count: int) -> Factors:
        return random_factors(sketch.shape, rank, count, sketch.dtype, rng)

    first, rank = fit.factors, len(fit.model[0])
    noise = guesses(rank, 4 if math.prod(sketch.shape) <= TINY_TENSOR else 10)
    shaken = [unit(unit(f) + SHAKE * shake) for f, shake in zip(first, noise, strict=True)]
    reseeded = _replace(first, np.resize(_usefulness(fit).argsort(), 2), guesses(1, 2))
    pencils = algebraic_start(sketch, rank, rng, 2) or guesses(rank, 2)
    return stack([first, shaken, reseeded, pencils, svd_start(sketch, rank, rng), guesses(rank, 4)])


def _replace(model: Factors, components: Array, seeds: Factors) -> Factors:
    """A copy of one model for each rank-1 seed, which takes the place of one of `components`."""
    copies = [factor.repeat(len(components), axis=0) for factor in model]
    for factor, seed in zip(copies, seeds, strict=True):
        factor[np.arange(len(components)), components] = seed[:, 0]
    return copies


def _recover_missed(fit: ALS, operand: Dense, doubtful: bool, rng: np.random.Generator) -> ALS:
    """Trade the weakest component for one from the residual, for as long as that pays.

    Unless the fit is `doubtful`, a better one can only be hiding in the noise.
    """
    for _ in range(0 if fit.exact else len(fit.model[0])):
        values, unexplained = _usefulness(fit), fit.errors[0] ** 2 * fit.operand.squared_norm
        edge = _noise_edge(operand, unexplained) / (1 - operand.hidden) ** 2
        if values.min() > (unexplained if doubtful else edge):
            break
        full = _completed(operand, fit)
        if not (seeds := full and strongest_terms(full, fit.model, values.min(), rng)):
            break
        weakest = np.full(len(seeds[0]), values.argmin())
        trial = ALS(fit.operand, _replace(fit.factors, weakest, seeds)).run(settled(6, 1e-4)).best()
        if trial.errors[0] >= fit.errors[0] * (1 - 1e-4):
            break
        fit = trial
    return fit
