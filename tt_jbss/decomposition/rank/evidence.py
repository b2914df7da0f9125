"""What a CP fit says of its rank: the Bayesian information criterion, and core consistency."""

import math
from functools import cached_property, reduce

import numpy as np
from opt_einsum import contract

from ...core.backend import ON_HOST, Array, to_host
from ...core.linalg import EPS, TINY, squared_norms
from ..factors import Factors
from ..operands.base import Operand
from ..operands.dense import Dense
from ..solvers.als import ALS
from ..starts.spare import NEARLY

PENALTY = 0.8
"""Times the usual one of the criterion: still above what a component gains from noise."""

MOST_UNKNOWNS = 0.75
"""Per entry. A model with more can follow noise too closely to be judged."""

SLICE = 16
"""The fewest entries from which the noise level of a slice is estimated."""

CORE_ENTRIES = 2**22
"""The largest partial core that is formed for core consistency."""

CROWDING = 0.25
"""The penalty grows by this power of entries over spare entries: few are soon overfitted."""

QUIETEST = 1e-3
"""The least noise level of a slice over the mean, or one that is fitted exactly would decide."""


class Trial:
    """A fit of `operand` at one rank. An error below `floor` is only rounding."""

    def __init__(self, operand: Operand, fit: ALS, floor: float) -> None:
        self.operand, self.fit, self.error = operand, fit, fit.error()
        self.exact = self.error <= max(NEARLY * operand.exact, floor)

    @cached_property
    def information(self) -> float:
        """The criterion: -inf if the fit is exact, and inf if it has too many unknowns."""
        operand, (entries, unknowns) = self.operand, count_unknowns(self.operand, self.fit.rank)
        if unknowns > MOST_UNKNOWNS * entries or self.exact:
            return math.inf if unknowns > MOST_UNKNOWNS * entries else -math.inf
        log_variance = math.log(self.error**2 / (entries - unknowns))
        if type(operand) is Dense and entries <= ON_HOST:
            left, right = operand.halves(self.fit.model)
            rebuilt = (left.T @ right).reshape(operand.shape)
            log_variance += _unevenness(to_host(operand.tensor) / operand.scale - rebuilt)
        crowding = (entries / (entries - unknowns)) ** CROWDING
        return entries * log_variance + PENALTY * crowding * unknowns * math.log(entries)

    @cached_property
    def consistency(self) -> float:
        """Core consistency in percent, with missing entries filled in; NaN if it does not apply."""
        operand, model = self.operand, self.fit.model
        # Were the residual not scaled up, the filled entries would vouch for the model.
        full = isinstance(operand, Dense) and operand.completed(model, 1 / operand.density)
        return core_consistency(full[0], model, operand.order.index(0)) if full else math.nan


def count_unknowns(operand: Operand, rank: int) -> tuple[int, int]:
    """The observed entries, and the free parameters of a model."""
    shape = operand.shape
    return round(math.prod(shape) * (1 - operand.hidden)), rank * (sum(shape) - len(shape) + 1)


def core_consistency(dense: Dense, model: Factors, first: int) -> float:
    """100 (1 - ‖G - I‖² / R), for the least-squares Tucker core G of the model's factors.

    It is near 100 if the components need no interactions. It does not apply above the mode sizes.
    """
    rank, order, split = len(model[0]), len(model), dense.split
    side = int(split <= order - split)  # the product sums over the side with fewer modes
    summed, kept = (range(split), range(split, order))[:: 1 if side else -1]
    if rank > min(dense.shape) or rank ** len(summed) * max(dense.sides) > CORE_ENTRIES * rank:
        return math.nan
    norms = [np.sqrt(squared_norms(factor) + TINY)[:, None] for factor in model]
    if np.min(weights := math.prod(norms)) < EPS:  # the fit had no use for a component
        return 0.0
    inverses = [np.linalg.pinv((f / norm).T) for f, norm in zip(model, norms, strict=True)]
    inverses[first] /= weights  # by convention, the user's first mode holds them
    partial = dense.contract(reduce(np.kron, (inverses[n] for n in summed)), side)
    terms = [partial.reshape(-1, *(dense.shape[n] for n in kept)), [2 * order, *kept]]
    for n in kept:
        terms += [inverses[n], [order + n, n]]
    core = contract(*terms, [2 * order, *(order + n for n in kept)]).reshape((rank,) * order)
    core[np.diag_indices(rank, order)] -= 1
    return 100 * (1 - float(squared_norms(core.ravel())) / rank)


def _unevenness(residual: Array) -> float:
    """The change in mean log variance if the slices of some mode each have their own; at most 0.

    Without it, a slice of loud noise passes for a component, and a quiet one hides a true one.
    """
    power = abs(residual / abs(residual).max()) ** 2
    levels = [
        np.moveaxis(power, mode, 0).reshape(size, -1).mean(axis=1) / power.mean()
        for mode, size in enumerate(power.shape)
        if power.size >= SLICE * size
    ]
    return min((float(np.log(level + QUIETEST).mean()) for level in levels), default=0.0)
