"""The CP form of one core (Ji & Liu, section 2.2): generalized eigenvectors, then ALS."""

from typing import NamedTuple

import numpy as np

from ...core.backend import Array, Tensor
from ...core.linalg import EPS, TINY, khatri_rao, leading_vectors, numerical_rank, squared_norms
from ..factors import Factors, pad, random_factors, select, split_rank_one, stack
from ..operands.base import EXACT
from ..operands.dense import Dense
from ..solvers.als import ALS, Stop
from ..solvers.stopping import settled

N_PENCILS = 4
"""Starts for each core. One pencil is fragile where two of its eigenvalues are close."""

HIGH_RANK = 32
"""Above this, spare pencils cost more than the sweeps that mend a fragile one."""

CORE_RULE = settled(200, 1e-5)
"""A core holds the noise of TT-SVD, which is far above this tolerance."""


class CoreFactors(NamedTuple):
    """A core's CP form: ``core[a, i, b] = sum(incoming[a] * factor[i] * outgoing[b])``."""

    incoming: Tensor
    """L_n, (r, R): along the bond to the left."""
    factor: Tensor
    """B_n, (I, R): the tensor's own factor, up to the order and scale of its columns."""
    outgoing: Tensor
    """R_n, (r', R): along the bond to the right."""


def fit_core(
    core: Array, rank: int, rng: np.random.Generator, stop: Stop = CORE_RULE
) -> CoreFactors:
    """CP-ALS of a core, from starts that are exact if it has that `rank`."""
    scale = float(abs(core).max()) or 1.0
    starts = pencil_starts(core / scale, rank, N_PENCILS, rng)
    errors = _errors(core / scale, starts)
    if errors.min() <= EXACT:
        best = select(pad(select(starts, errors.argmin(axis=0, keepdims=True)), rank, rng), 0)
    else:
        if starts[0].shape[1] < rank:
            guesses = random_factors(core.shape, rank, N_PENCILS, core.dtype, rng)
            starts = stack([pad(starts, rank, rng), guesses])
        best = ALS(Dense(core, scale=scale), starts).run(stop).best().model
    return CoreFactors(best[0].T, best[1].T * scale, best[2].T)


def solve_core(core: Array, rank: int, count: int, rng: np.random.Generator) -> CoreFactors:
    """The best `count` of several pencils, with no ALS, for a core whose bonds have full rank.

    Each matrix has a leading batch axis.
    """
    tight = core.shape[::2] == (rank, rank)
    spare = N_PENCILS * (rank <= HIGH_RANK)
    starts = pencil_starts(core, rank, count + spare, rng, tight)
    if spare:
        starts = select(starts, _errors(core, starts).argsort()[:count])
    return CoreFactors(*(factor.mT for factor in starts))


def pencil_starts(
    core: Array, rank: int, count: int, rng: np.random.Generator, tight: bool = False
) -> Factors:
    """`count` models, each from the eigenvectors of two mixtures of slices.

    Each mixture is L diag(d) Rᵀ, so one divided by another has the eigenvectors L. The models have
    fewer than `rank` components if the core cannot hold more. A `tight` core holds just so many.
    """
    sliced = 1 if min(core.shape[::2]) >= min(rank, core.shape[1]) else int(np.argmin(core.shape))
    modes = [*(n for n in range(3) if n != sliced), sliced]
    cube = core.transpose(modes)
    left = right = np.eye(rank)
    if not tight:
        left, left_values = leading_vectors(cube.reshape(len(cube), -1), rank)
        right, right_values = leading_vectors(cube.swapaxes(0, 1).reshape(cube.shape[1], -1), rank)
        rank = min(numerical_rank(left_values, EPS), numerical_rank(right_values, EPS))
        left, right = left[:, :rank], right[:, :rank]
    rows = left.conj().T @ cube.reshape(len(cube), -1)
    slices = (right.conj().T @ rows.reshape(rank, *cube.shape[1:])).reshape(rank**2, -1)

    # Mixing by the slices' own correlations favours the strong directions over the noise.
    mixtures = rng.standard_normal((2 * count, rank**2)) @ slices.conj() @ slices.T
    jitter = EPS * abs(mixtures).max() + TINY  # so that no matrix below is exactly singular
    mixtures = mixtures + jitter * rng.standard_normal(mixtures.shape)
    first, second = mixtures.reshape(2, count, rank, rank)
    values, vectors = np.linalg.eig(np.linalg.solve(second.mT, first.mT).mT)
    if core.dtype.kind != "c":  # a conjugate pair stands for the real plane that it spans
        vectors = np.where(values.imag[:, None] < 0, vectors.imag, vectors.real)
    vectors += EPS * rng.standard_normal(vectors.shape)
    found = [(left @ vectors).mT, *split_rank_one(np.linalg.inv(vectors) @ rows, cube.shape[1:])]
    return [found[modes.index(n)] for n in range(3)]


def _errors(core: Array, models: Factors) -> Array:
    """The relative error of each model."""
    misfit = models[0].mT @ khatri_rao(models[1:], -1) - core.reshape(len(core), -1)
    squares = squared_norms(misfit.reshape(len(misfit), -1))
    return np.sqrt(squares / (squared_norms(core.ravel()) + TINY))
