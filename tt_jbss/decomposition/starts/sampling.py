"""A cheap path through noise: fit a strided block of a large tensor, then sweep the whole once."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from ...core.linalg import TINY
from ..factors import Factors, gram, unit
from ..operands.dense import ON_HOST, Dense
from ..solvers.als import ALS
from ..solvers.stopping import settled
from ..solvers.updates import least_squares

WORTH_SAMPLING = 64 * ON_HOST
"""From this many entries, the block and its slabs cost a small part of a pass."""

NEGLIGIBLE = 0.5
"""A sweep is spared if a high bound on its gain is this share of what the fit takes from noise."""


def strides_of_block(shape: tuple[int, ...]) -> list[int]:
    """Steps that leave about `ON_HOST` entries, by thinning the longest mode each time."""
    steps, sizes = [1] * len(shape), list(shape)
    while math.prod(sizes) > ON_HOST:
        n = sizes.index(max(sizes))
        steps[n] += max(1, steps[n] // 8)
        sizes[n] = math.ceil(shape[n] / steps[n])
    return steps


def fit_by_sample(
    dense: Dense, rank: int, solve: Callable[[Dense], ALS | None]
) -> tuple[ALS, float] | None:
    """A fit after one sweep, and the squared error that the noise in its block does not explain.

    `solve` fits the block, or gives None if that would take a search.
    """
    strided = [slice(None, None, step) for step in strides_of_block(dense.shape)]

    def part(whole_mode: int | None) -> Dense:
        box = (slice(None) if n == whole_mode else cut for n, cut in enumerate(strided))
        return Dense(dense.tensor[tuple(box)], None, dense.split, scale=dense.scale)

    if (small := solve(block := part(None))) is None:
        return None
    # Each factor at full length is a least-squares fit to the slab that extends the block that way.
    start, modes = [], range(len(strided))
    for n, size in enumerate(dense.shape):
        factors = [np.zeros((1, rank, size)) if m == n else small.factors[m] for m in modes]
        equations = zip(part(n).mttkrps(factors), block.normals(factors), strict=True)
        start.append(least_squares(factors[n], *next(itertools.islice(equations, n, None))))
    fit = ALS(dense, start).run(settled(1, 0))

    unknowns, entries = rank * sum(dense.shape), math.prod(dense.shape)
    unexplained = fit.losses[0] ** 2 * dense.squared_norm
    moved = _inner(start, start) + _inner(fit.factors, fit.factors) - 2 * _inner(start, fit.factors)
    fit.within_noise = moved * _contraction(fit) <= NEGLIGIBLE * unknowns * unexplained / entries
    noise = small.losses[0] ** 2 * block.squared_norm * entries / math.prod(block.shape)
    return fit, unexplained - noise


def _inner(first: Factors, second: Factors) -> float:
    products = [a.conj() @ b.mT for a, b in zip(first, second, strict=True)]
    return float(np.prod(products, axis=0).sum().real)


def _contraction(fit: ALS) -> float:
    """About the share of a start's excess error that a sweep leaves, if that error is noise.

    Two modes pull on each other only within the span of their factors, by the congruence of the
    components in all other modes. Outside it they do so through the noise.
    """
    cosines = np.sort([abs(gram(unit(factor)) - np.eye(fit.rank)) for factor in fit.model], axis=0)
    within = (cosines[2:].prod(axis=0) ** 2).sum(axis=1).max() * fit.rank / min(fit.operand.shape)
    weakest = fit.operand.overlaps(fit.model).diagonal().real.min()
    noise = fit.losses[0] ** 2 * fit.operand.squared_norm / math.prod(fit.operand.shape)
    return float(within + noise * sum(fit.operand.shape) / (weakest + TINY))
