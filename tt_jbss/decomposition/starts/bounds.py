"""Whether a fit leaves room for a better one. No CP model beats the SVD of an unfolding."""

import numpy as np

from ...core.backend import Array
from ...core.linalg import TINY
from ..operands.base import COSTLY, Operand, Unfolded
from ..operands.masked import Masked
from ..operands.sketch import SKELETON_ERROR, Sketch
from ..operands.train import Train
from ..solvers.als import ALS
from .algebraic import wide_groups

MANY = 10
"""Above this rank, compression saves little."""

GAP = 4
"""A ratio of neighbouring squared singular values that no smooth spectrum has at such a rank."""

SMALL_ROOM = 0.25
"""Beside the weakest component, a gain that is too small to come from trading it for another."""

NO_ROOM = 0.01
"""The same, where the room does not look like noise but is less than the bound."""

LOADING = 1e-12
"""Added to the diagonal, relatively, so that equal components leave the overlaps invertible."""

NOISE_LIKE = 3
"""Room of up to so many times what the SVD alone takes from white noise looks like noise."""


def is_costly(operand: Operand, rank: int) -> bool:
    """Whether sweeps are costly, and would be so on a compressed operand too."""
    return rank > MANY and operand.work(rank) > COSTLY


def is_low_rank(sketch: Sketch | Train, rank: int) -> bool:
    """Whether the spectrum ends in rounding, or has a gap after `rank` values."""
    last, following = -np.diff([sketch.beyond(rank + step) for step in (-1, 0, 1)])
    return bool(sketch.exact_rank or 0 < GAP * following < last)


def usefulness(fit: ALS) -> Array:
    """For each component of a lone model, the squared norm that the others cannot make up."""
    overlaps = fit.operand.overlaps(fit.model)
    loading = np.diag(LOADING * overlaps.diagonal() + TINY)
    return 1 / abs(np.linalg.inv(overlaps + loading).diagonal())


def unexplained(fit: ALS) -> float:
    """The squared norm that a lone model leaves of the tensor that its operand stands for."""
    return float(fit.losses[0] ** 2 * fit.operand.squared_norm + fit.operand.tail)


def noise_edge(operand: Unfolded, noise: float) -> float:
    """The largest squared singular value of white noise whose squared norm is `noise`."""
    return noise * sum(side**-0.5 for side in operand.sides) ** 2


def noise_level(fit: ALS, sketch: Sketch | Train) -> float:
    """The squared norm below which a fit of the sketch cannot tell a component from white noise."""
    if not (fit.operand is sketch and isinstance(sketch, Sketch) and sketch.tail):
        return 0.0
    edge = noise_edge(sketch, sketch.beyond(fit.rank))
    return edge if any(sketch.values[fit.rank : fit.rank + 1] ** 2 < 2 * edge) else 0.0


def is_conclusive(fit: ALS, sketch: Sketch | Train, may_miss: int = 1) -> bool:
    """Whether the room for a better fit is so small that no restart can differ by a component.

    The fit `may_miss` some components that are themselves within the noise: deflation finds those.
    """
    rank = fit.rank
    if isinstance(fit.operand, Masked):  # no bound is known
        return unexplained(fit) < NO_ROOM * usefulness(fit).min()
    if len(sketch.shape) > 2 and not wide_groups(sketch, rank):  # the bound is far too low
        return False
    bound = sketch.beyond(rank) + (SKELETON_ERROR * sketch.resolution) ** 2 * sketch.squared_norm
    noise, values = noise_level(fit, sketch), usefulness(fit)
    share: float = len(sketch.shape)
    if isinstance(sketch, Sketch):  # each of its directions takes up noise that a CP model cannot
        m, n = (side - rank for side in sketch.sides)
        share = rank * (m + n + rank) / max(m * n, 1)
    strong, room = values[values > noise], unexplained(fit) - bound
    if len(strong) < rank - may_miss:
        return False
    allowed = SMALL_ROOM if room <= NOISE_LIKE * share * bound else NO_ROOM * (room < bound)
    return room - rank * noise < allowed * strong.min(initial=np.inf)
