"""A cheap path through noise: fit a strided block of a large tensor, then sweep the whole once."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from ...core.backend import ON_HOST
from ...core.linalg import TINY
from ..factors import Factors, select
from ..operands.dense import Dense
from ..operands.kruskal import Kruskal
from ..solvers.als import ALS
from ..solvers.stopping import settled
from ..solvers.sweep import sweep
from ..solvers.updates import PLAIN, least_squares

WORTH_SAMPLING = 64 * ON_HOST
"""From this many entries, the block and its slabs cost a small part of a pass."""

BLOCKS = 3
"""The blocks that are tried. With many short modes, a component is often weak in one of them."""

NEGLIGIBLE = 0.1
"""A sweep is spared if it would gain less than this share of what the fit takes from noise."""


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

    `solve` fits a block, or gives None if that would take a search.
    """

    def part(whole_mode: int | None) -> Dense:
        box = (slice(None) if n == whole_mode else cut for n, cut in enumerate(strided))
        return Dense(dense.tensor[tuple(box)], None, dense.split, scale=dense.scale)

    for offset in range(BLOCKS):
        strided = [slice(offset % step, None, step) for step in strides_of_block(dense.shape)]
        if small := solve(block := part(None)):
            break
    else:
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
    fit.within_noise = _excess(start, fit) <= NEGLIGIBLE * unknowns * unexplained / entries
    noise = small.losses[0] ** 2 * block.squared_norm * entries / math.prod(block.shape)
    return fit, unexplained - noise


def _excess(start: Factors, fit: ALS) -> float:
    """About the squared error that further sweeps would gain, after one from `start` to `fit`.

    The modes pull on each other through the model, which the same sweep shows on a tensor that
    holds nothing else, and through the noise.
    """
    clean, operand = Kruskal(fit.model), fit.operand
    through_model = clean.squared_error(select(sweep(clean, start, PLAIN)[0], 0))
    weakest = operand.overlaps(fit.model).diagonal().real.min()
    noise = fit.losses[0] ** 2 * operand.squared_norm / math.prod(operand.shape)
    moved = clean.squared_error(select(start, 0))
    return float(through_model + moved * noise * sum(operand.shape) / (weakest + TINY))
