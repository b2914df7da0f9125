"""The CP form of one core, and its alignment with a neighbour (Ji & Liu, section 2.2)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...core.backend import Array, Tensor, to_backend
from ...core.checks import Seed, as_generator, as_tensor, check_count
from ..algebra import (
    EPS,
    TINY,
    Factors,
    dominant,
    energy,
    khatri_rao,
    numerical_rank,
    pad,
    random_factors,
    select,
    split_rank_one,
    stack,
)
from ..boundary import host_array
from ..operands.targets import EXACT, Dense
from ..solvers.als import Descent
from .sketch import Sketch

N_PENCILS = 4
"""Starts for each core. One pencil is fragile where two of its eigenvalues are close."""

CORE_SWEEPS = 200


class CoreFactors(NamedTuple):
    """A core's CP form: ``core[a, i, b] = sum(incoming[a] * factor[i] * outgoing[b])``."""

    incoming: Tensor
    """L_n, (r, R): along the bond to the left."""
    factor: Tensor
    """B_n, (I, R): the tensor's own factor, up to the order and scale of its columns."""
    outgoing: Tensor
    """R_n, (r', R): along the bond to the right."""


def core_als(core: Tensor, rank: int, *, random_state: Seed = None) -> CoreFactors:
    """CP-ALS of one (r, I, r') core, from a start that is exact if the core has that `rank`.

    Examples
    --------
    >>> from tt_jbss import datasets, tt_svd
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> core = tt_svd(tensor, 3)[1]
    >>> np.allclose(np.einsum("ar,ir,br->aib", *core_als(core, 3)), core)
    True
    """
    like, array = as_tensor(core, "core"), host_array(core, "core")
    if array.ndim != 3 or array.size == 0:
        raise ValueError(f"core has shape {array.shape}. Pass one (r, I, r') core of a train.")
    scale = float(abs(array).max()) or 1.0
    found = fit_core(array / scale, check_count(rank, "rank"), as_generator(random_state))
    return CoreFactors(*(to_backend(f, like) for f in found._replace(factor=found.factor * scale)))


def align(left: CoreFactors, right: CoreFactors) -> CoreFactors:
    """Give `right` the column order and scale of its neighbour `left` (Ji & Liu, eq. 16-18).

    Without noise, ``left.outgoing.T @ result.incoming`` is then the identity.

    Examples
    --------
    >>> from tt_jbss import datasets, tt_svd
    >>> train = tt_svd(datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)[0], 3)
    >>> left, right = core_als(train[1], 3), core_als(train[2], 3)
    >>> np.allclose(left.outgoing.T @ align(left, right).incoming, np.eye(3))
    True
    """
    first = CoreFactors(*(host_array(f, "left") for f in left))
    second = CoreFactors(*(host_array(f, "right") for f in right))
    if first.outgoing.shape != second.incoming.shape:
        raise ValueError(
            f"left.outgoing has shape {first.outgoing.shape} and right.incoming has "
            f"{second.incoming.shape}. Pass neighbouring cores, in order and at one rank."
        )
    like = as_tensor(right[1], "right")
    return CoreFactors(*(to_backend(f, like) for f in match(first, second)))


def match(left: CoreFactors, right: CoreFactors) -> CoreFactors:
    """`align`, on the host."""
    link = left.outgoing.T @ right.incoming  # (R, R): diag(gamma) P if noise-free
    # A row-wise argmax can pick one column twice under noise. Logarithms ignore the scales.
    rows, order = linear_sum_assignment(np.log(abs(link) + TINY), maximize=True)
    gamma = link[rows, order]
    incoming = right.incoming[:, order] / np.where(gamma == 0, 1, gamma)
    return CoreFactors(incoming, right.factor[:, order] * gamma, right.outgoing[:, order])


def fit_core(core: Array, rank: int, rng: np.random.Generator) -> CoreFactors:
    """`core_als`, on the host."""
    starts, errors = pencil_starts(core, rank, N_PENCILS, rng)
    if errors.min() <= 100 * EXACT:
        best = pad(select(starts, errors.argmin(axis=0, keepdims=True)), rank, rng)
    else:
        if starts[0].shape[1] < rank:
            guesses = random_factors(core.shape, rank, N_PENCILS, core.dtype, rng)
            starts = stack([pad(starts, rank, rng), guesses])
        target = Dense(Sketch.of_matrix(core.reshape(len(core), -1), core.shape, 1))
        best = Descent(target, starts).run(CORE_SWEEPS, 1e-5).factors
    return CoreFactors(*(factor[0].T for factor in best))


def pencil_starts(
    core: Array, rank: int, count: int, rng: np.random.Generator
) -> tuple[Factors, Array]:
    """`count` models, each from the eigenvectors of two mixtures of slices, and their errors.

    Each mixture is L diag(d) Rᵀ, so one divided by another has the eigenvectors L. The models have
    fewer than `rank` components if the core cannot hold more.
    """
    sliced = 1 if min(core.shape[::2]) >= min(rank, core.shape[1]) else int(np.argmin(core.shape))
    modes = [*(n for n in range(3) if n != sliced), sliced]
    cube = core.transpose(modes)
    left, left_values = dominant(cube.reshape(len(cube), -1), rank)
    right, right_values = dominant(cube.swapaxes(0, 1).reshape(cube.shape[1], -1), rank)
    rank = min(numerical_rank(left_values, 64 * EPS), numerical_rank(right_values, 64 * EPS))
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
    found = [(left @ vectors).mT, *split_rank_one(np.linalg.solve(vectors, rows), cube.shape[1:])]
    misfit = found[0].mT @ khatri_rao(found[1:]) - cube.reshape(len(cube), -1)
    errors = np.sqrt(energy(misfit.reshape(count, -1)) / (energy(core.ravel()) + TINY))
    return [found[modes.index(n)] for n in range(3)], errors
