"""An exact start where only one side of the unfolding holds the rank: the second compound matrix.

The other side then spans the components' rank-1 matrices a_r b_rᵀ. With E_1 ... E_R a basis of that
span, Σ f_s E_s has rank 1 if its 2 x 2 minors vanish, which is linear in the matrix f fᵀ. So the
symmetric solutions are F diag(d) Fᵀ, and generalized eigenvectors give F.
"""

import math

import numpy as np
from opt_einsum import contract

from ...core.backend import Array
from ..factors import random_factors
from ..operands.sketch import Sketch
from ..stages.cores import solve_core
from .grouping import Group

MOST_COMPONENTS = 40
"""The cost grows with the sixth power of the rank."""


def compound_groups(sketch: Sketch, rank: int) -> tuple[Group, ...]:
    """Two groups that share a side and have enough minors, then the other side; or none."""
    halves = range(sketch.split), range(sketch.split, len(sketch.shape))
    for near, far in (
        (halves, halves[::-1]) if rank <= min(MOST_COMPONENTS, len(sketch.values)) else ()
    ):
        for cut in range(1, len(near)):
            groups = tuple(near[:cut]), tuple(near[cut:]), tuple(far)
            minors = (math.comb(math.prod(sketch.shape[n] for n in g), 2) for g in groups[:2])
            if math.prod(minors) >= math.comb(rank, 2):
                return groups
    return ()


def compound_start(
    sketch: Sketch, groups: tuple[Group, ...], rank: int, rng: np.random.Generator
) -> list[Array]:
    """The two sides of the unfolding, (1, R, size) each, with rank-1 matrices in the first."""
    side, sizes = int(0 in groups[2]), [math.prod(sketch.shape[n] for n in g) for g in groups[:2]]
    near, far = sketch.vectors[side][:rank], sketch.vectors[1 - side][:rank]
    first, second = np.triu_indices(rank)
    # Minors between random pairs of directions stand for all the others.
    left, right = (f[0] for f in random_factors(sizes, 4 * len(first), 1, sketch.dtype, rng))
    left, right = left.reshape(2, -1, sizes[0]), right.reshape(2, -1, sizes[1])
    (a, b), (c, d) = contract("pki,rij,qkj->pqkr", left, near.reshape(rank, *sizes), right)
    minors = a[:, first] * d[:, second] - b[:, first] * c[:, second]
    minors += a[:, second] * d[:, first] - b[:, second] * c[:, first]
    solutions = np.linalg.eigh(minors.conj().T @ minors).eigenvectors[:, :rank]
    core = np.zeros((rank, rank, rank), sketch.dtype)
    core[first, :, second] += solutions
    core[second, :, first] += solutions
    mixing = solve_core(core, rank, 1, rng).incoming[0]
    unmixed = np.linalg.pinv(mixing) * sketch.values[:rank] @ far
    return [(mixing.T @ near)[None], unmixed[None]]
