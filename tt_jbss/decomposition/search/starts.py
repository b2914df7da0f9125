"""Where a descent begins: the paper's stages, singular vectors, and a start that is allowed."""

import math
from dataclasses import replace

import numpy as np

from ...core.backend import Array, matched, namespace
from ...core.linalg import TINY, squared_norms
from ...core.precision import to_double
from ..compression import Compression, TrainSVD, together
from ..constraints.free import FREE
from ..factors import Factors, norms, overlaps, pad, positive_factors, random_factors
from ..losses.squares import SQUARES, least_squares
from ..operands.base import BatchedOperand
from ..operands.sketch import width_for
from ..solvers.als import ALS
from ..solvers.objective import Objective
from ..solvers.stopping import FEW_SWEEPS, WARM_UP, Stop
from ..solvers.sweep import DAMPING
from ..stages.conversion import can_convert, train_to_cp
from ..stages.cores import draw_probes
from ..stages.grouping import grouping, widest_bonds
from .compound import compound_start


def rank_shown(train: TrainSVD, rank: int) -> int:
    """`rank`, or less if the bonds are narrower than the shape allows: then fewer may suffice."""
    widest = max(train.bonds)
    return widest if widest < max(widest_bonds(train.sizes, rank)) else rank


def algebraic_starts(
    compression: Compression,
    rank: int,
    rng: np.random.Generator,
    count: int = 1,
    stop: Stop | None = None,
) -> Factors | None:
    """Up to `count` models from the paper's stages; None if the modes cannot hold the rank."""
    train = compression.train
    if train is None:
        return None
    shown = rank_shown(train, rank)
    found: Factors | None
    if can_convert(train.sizes, train.bonds, shown):
        cores = together(train.cores)
        xp, n_inner = namespace(cores[0]), len(grouping(train.sizes, train.bonds, shown)) - 2
        copies = [xp.concat([core[None]] * count) for core in cores]
        probes = matched(draw_probes(count * max(n_inner, 1), shown, rng), cores[0])
        found = train_to_cp(copies, probes, stop=stop)
    else:
        found = compound_start(train, shown, rng)
    if found is None:
        return None
    factors = [to_double(found[train.order.index(mode)]) for mode in range(len(found))]
    first = compression.operand.order[0]
    return pad(weighted_in(factors, first), rank, first, rng)


def svd_start(compression: Compression, rank: int, rng: np.random.Generator) -> Factors:
    """The start that `parafac` takes: each mode's leading singular vectors, then random ones."""
    operand, train = compression.operand, compression.train
    factors = random_factors(operand.shape, rank, 1, operand.dtype, rng)
    if train is not None:
        for mode, factor in enumerate(factors):
            vectors = to_double(train.singular_vectors(mode, rank))
            factor[0, : vectors.shape[1]] = vectors.T
    return factors


def pruned_start(operand: BatchedOperand, rank: int, rng: np.random.Generator) -> Factors:
    """For an operand with no train: a short fit with components to spare, less its weakest.

    It begins from positive vectors, since a sparse tensor is mostly of one sign.
    """
    guess = positive_factors(operand.shape, width_for(rank), 1, rng)
    if not operand.squared_norm:  # sweeps would only come ever closer to zero
        return [0 * factor[:, :rank] for factor in guess]
    wide = ALS(operand, guess, least_squares(len(guess))).run(WARM_UP)
    kept = strongest_components(overlaps(wide.model).real, rank)
    return [factor[:, kept] for factor in wide.factors]


def strongest_components(products: Array, count: int) -> Array:
    """Backward elimination: drop, in turn, the component that the others can best make up for.

    `products` are the inner products of the components.
    """
    kept, targets = np.arange(len(products)), products.sum(axis=1)
    products = products + np.diag(DAMPING * products.diagonal() + TINY)
    while len(kept) > count:
        inverse = np.linalg.inv(products[np.ix_(kept, kept)])
        weights = inverse @ targets[kept]
        kept = np.delete(kept, abs(weights**2 / inverse.diagonal()).argmin())
    return kept


def weighted_in(factors: Factors, mode: int) -> Factors:
    """The same models with unit components in all modes but one."""
    lengths = [norms(factor) for factor in factors]
    units = [factor / length for factor, length in zip(factors, lengths, strict=True)]
    units[mode] = units[mode] * math.prod(lengths)
    return units


def feasible(factors: Factors, objective: Objective) -> Factors:
    """Allowed models near these. A component takes the sign that its projection changes least.

    A mode without a constraint makes up for the change of sign, if there is one.
    """
    xp, factors, signs = namespace(factors[0]), list(factors), 1
    for mode in objective.moving:
        if mode in objective.unconstrained:
            continue
        factor, project = factors[mode], objective.constraints[mode].project
        same, opposite = project(factor), project(-factor)
        flips = (squared_norms(opposite + factor) < squared_norms(same - factor))[..., None]
        factors[mode] = project(xp.where(flips, -factor, factor))
        signs = signs * (1 - 2 * xp.astype(flips, factor.dtype))
    for mode in objective.unconstrained[:1]:
        factors[mode] = factors[mode] * signs
    return factors


def relaxed(objective: Objective) -> Objective:
    """Least squares with no ridge, in which only the fixed factors are still constrained."""
    constraints = tuple(own if own.is_fixed else FREE for own in objective.constraints)
    return replace(objective, loss=SQUARES, constraints=constraints, ridges=())


def prepared(operand: BatchedOperand, start: Factors, objective: Objective) -> Factors:
    """An allowed start from any other, by way of a short fit to `operand` with no constraints.

    Bounds, a ridge or priors would push components of the wrong scale or sign to zero.
    """
    if objective.is_plain:
        return start
    free = ALS(operand, start, relaxed(objective)).run(FEW_SWEEPS).factors
    return feasible(rescaled(free, objective), objective)


def rescaled(factors: Factors, objective: Objective) -> Factors:
    """The same models with their weights in the `carriers`, or else shared by all that move."""
    factors = list(factors)
    sharing = objective.carriers or objective.moving
    lengths = {mode: norms(factors[mode]) for mode in objective.moving}
    share = math.prod(length ** (1 / len(sharing)) for length in lengths.values())
    for mode, length in lengths.items():
        factors[mode] = factors[mode] / length * (share if mode in sharing else 1)
    return factors
