"""The rank of a tensor, from the singular values at the bonds of its train."""

import math
import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...core.backend import Array, to_host
from ...core.linalg import numerical_rank
from ..operands.base import Operand
from ..operands.dense import ON_HOST, Dense
from ..operands.masked import Masked
from ..operands.sketch import Sketch, randomized_svd
from ..operands.train import Train
from ..solvers.stopping import settled
from ..stages.svd import grouped_svd
from ..starts.restarts import TINY_TENSOR, search

Pose: TypeAlias = Callable[[int | None], Operand]
"""Gives the operand for a fit at some rank."""

WIDTHS = (8, 24, 72)
"""Sketches are widened through these until the noise, or the end of the spectrum, shows."""

POSSIBLE, SURE = 1.3, 4.0
"""Two levels of evidence for a singular value. CP fits decide on the values between them."""

PENALTY = 0.8
"""Times the usual one of the criterion: still above what a component gains from noise."""

SLICE = 16
"""The fewest entries from which the noise level of a slice is estimated."""

NARROW = 16
"""An unfolding with no more rows than this may be too narrow to show the rank."""


def estimate_rank(given: Pose, rng: np.random.Generator) -> tuple[int, list[Array]]:
    """The number of components that stand out from the noise, and the bond spectra."""
    operand = given(None)
    found, eps, masked = (
        widest_sketch(operand, rng),
        operand.resolution,
        isinstance(operand, Masked),
    )
    spectra = spectra_of(operand, found)
    widest = max(
        numerical_rank(values, 16 * eps if found is operand else eps) for values in spectra
    )
    if isinstance(found, Train):
        return _rank_of_train(given, spectra, widest, rng), spectra
    short = min(vectors.shape[1] for vectors in found.vectors)
    if not masked and found.exact_rank:
        return widest, spectra
    sure, possible = _count_above_noise(found, SURE), _count_above_noise(found, POSSIBLE)
    if short <= NARROW:
        first = max(min(sure - 1, short // 2), 1)  # past half, too few values are left as noise
        # A rank above `short` passes for loud noise. Where fits are cheap, look past it.
        loud = (
            math.prod(found.shape) <= TINY_TENSOR and found.beyond(sure) > 0.03 * found.squared_norm
        )
        ranks, patience = range(first, 2 * short + 1), short if loud or not sure else 2
    elif not _ends_in_noise(found) and found.tail:
        steps = (found.values[:-1] / found.values[1:])[: WIDTHS[1]]  # uneven noise has late ones
        rank = int(np.flatnonzero(steps >= min(1.25, steps.max())).max()) + 1
        warnings.warn(
            f"The first {len(found.values)} singular values of tensor fall without reaching noise, "
            f"so it has no clear rank. Using {rank}, the last marked step among the leading ones. "
            "Look at bond_spectra(tensor), and pass a rank.",
            stacklevel=4,
        )
        return rank, spectra
    else:
        # With a mask the zeros act as noise, and hide weak components.
        hidden = 8 if masked else int(sure < possible)
        ranks, patience = range(max(sure, 1), max(possible, 1) + hidden + 1), 1
    return (ranks[0] if len(ranks) == 1 else _compare_fits(given, ranks, patience, rng)), spectra


def widest_sketch(operand: Operand, rng: np.random.Generator) -> Sketch | Train:
    if not isinstance(operand, Dense):
        return operand.sketch(1, rng)
    for width in WIDTHS:
        found = randomized_svd(operand, width, rng, patience=10.0)
        if not found.tail or (
            _count_above_noise(found, POSSIBLE) < width and _ends_in_noise(found)
        ):
            break
    return found


def spectra_of(operand: Operand, sketch: Sketch | Train) -> list[Array]:
    """The singular values at each bond of a sketch, in the user's order and units."""
    if isinstance(sketch, Train):
        spectra = sketch.spectra
    else:
        ranks = [2 * len(sketch.values)] * (len(sketch.shape) - 1)
        _, spectra = grouped_svd(sketch.blocks(operand.order), [1] * len(sketch.shape), ranks)
    return [values * math.exp(operand.log_scale) for values in spectra]


def _noise_ratios(found: Sketch) -> tuple[Array, Array]:
    """Each singular value over the largest that white noise would give, were all later ones noise.

    Also gives the degrees of freedom behind each estimate of the noise.
    """
    m, n = (vectors.shape[1] for vectors in found.vectors)
    ranks = np.arange(1, min(len(found.values), m - 1, n - 1) + 1)
    freedom = (m - ranks) * (n - ranks)
    variances = np.array([found.beyond(rank) for rank in ranks]) / freedom
    edges = np.sqrt(variances) * (np.sqrt(m - ranks + 1) + np.sqrt(n - ranks + 1))
    return found.values[ranks - 1] / (edges + np.finfo(float).tiny ** 0.5), freedom


def _ends_in_noise(found: Sketch) -> bool:
    """Whether the last value is at the edge of white noise, or near it after a long, even slope."""
    even = 2 * _count_above_noise(found, POSSIBLE) <= len(found.values)
    return bool(_noise_ratios(found)[0][-1] < (2.0 if even else 1.2))


def _count_above_noise(found: Sketch, confidence: float) -> int:
    """The last singular value that is above the noise and apart from the next.

    Uneven noise also rises above the white edge, but as a slope without steps.
    """
    ratios, freedom = _noise_ratios(found)
    values = np.append(found.values, found.values[-1])
    steps = (values[:-1] / (values[1:] + np.finfo(float).tiny))[: len(ratios)]
    margin = 1 + 12 / np.sqrt(freedom)
    signal = (ratios > margin) & (steps > 1.05) & (ratios * steps**2 > confidence * margin)
    return int(np.flatnonzero(signal).max(initial=-1)) + 1


def _compare_fits(given: Pose, ranks: range, patience: int, rng: np.random.Generator) -> int:
    """The best of `ranks` by the Bayesian information criterion of its CP fit."""
    scores: dict[int, float] = {}
    best = ranks[0]
    for rank in ranks:
        if rank > best + patience or scores.get(best) == -math.inf:
            break
        scores[rank] = _information(given, rank, rng)
        best = min(scores, key=scores.__getitem__)
    # In a narrow unfolding, one quiet slice makes the noise of all the others look like signal.
    for rank in range(ranks[0] - 1, 0, -1):
        if rank < best - patience + 1:
            break
        scores[rank] = _information(given, rank, rng)
        best = min(sorted(scores), key=scores.__getitem__)
    return best


def _information(given: Pose, rank: int, rng: np.random.Generator) -> float:
    """The criterion of a quick fit: -inf if that is exact, and inf if it has too many unknowns."""
    operand = given(rank)
    shape = operand.shape
    entries = round(math.prod(shape) * (1 - operand.hidden))
    unknowns = rank * (sum(shape) - len(shape) + 1)
    if unknowns > 0.75 * entries:
        return math.inf
    fit = search(operand, rank, rng).run(settled(40, 1e-3))
    if fit.errors[0] <= 1e3 * operand.exact:
        return -math.inf
    log_variance = math.log(fit.errors[0] ** 2 / (entries - unknowns))
    if isinstance(operand, Dense) and not operand.hidden and entries <= ON_HOST:
        left, right = operand.halves(fit.model)
        rebuilt = (left.T @ right).reshape(shape)
        log_variance += _unevenness(to_host(operand.tensor) / operand.scale - rebuilt)
    crowding = (entries / (entries - unknowns)) ** 0.25  # few spare entries are easier to overfit
    return entries * log_variance + PENALTY * crowding * unknowns * math.log(entries)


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
    return min((float(np.log(level + 1e-3).mean()) for level in levels), default=0.0)


def _rank_of_train(given: Pose, spectra: list[Array], widest: int, rng: np.random.Generator) -> int:
    """A train shows no noise floor. But noise is what a CP fit at its widest bond cannot follow."""
    misfit = search(given(widest), widest, rng).run(settled(40, 1e-3)).errors[0]
    counts = [np.count_nonzero(v > 1.5 * misfit * math.hypot(*v)) for v in spectra]
    return int(np.clip(max(counts), 1, widest))
