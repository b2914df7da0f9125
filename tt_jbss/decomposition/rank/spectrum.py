"""What the singular values of an unfolding say of the rank, by the Marchenko-Pastur edge."""

import math

import numpy as np

from ...core.backend import Array
from ..operands.base import Operand
from ..operands.dense import Dense
from ..operands.sketch import Sketch, randomized_svd
from ..operands.train import Train
from ..stages.svd import grouped_svd

WIDTHS = (8, 24, 72, 216, 648)
"""Sketches are widened through these until the noise, or the end of the spectrum, shows."""

ALWAYS_WIDE, STEEP, MOST_ENTRIES = 72, 30, 2**25
"""A wider sketch is made only if the spectrum has not fallen by `STEEP`, up to so many entries."""

MINOR = 0.1
"""The share of the squared norm that residue, such as scatter, may hold."""

POSSIBLE, SURE = 1.3, 4.0
"""Two levels of evidence for a singular value. CP fits decide on the values between them."""

MIN_GAP = 1.05
"""Uneven noise slopes, but leaves no gap this wide."""

WHITE, UNEVEN = 1.2, 2.0
"""How far above the edge white noise reaches, and noise that is louder in some slices."""

SMALL_SAMPLE = 12
"""The edge is widened by this over the root of the degrees of freedom behind it."""

PATIENCE = 10.0
"""Counting needs the values near the noise, which take more power steps than a fit does."""


def widest_sketch(operand: Operand, rng: np.random.Generator) -> Sketch | Train:
    """A sketch that reaches into the noise, if there is any within reach."""
    if not isinstance(operand, Dense):
        return operand.sketch(1, rng)
    for width in WIDTHS:
        found = randomized_svd(operand, width, rng, patience=PATIENCE)
        if not found.tail or (count_above_noise(found, POSSIBLE) < width and ends_in_noise(found)):
            break
        too_large = 3 * width * max(found.sides) > MOST_ENTRIES or operand.hidden
        if width >= ALWAYS_WIDE and (too_large or found.values[-1] < found.values[0] / STEEP):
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


def count_above_noise(found: Sketch, confidence: float) -> int:
    """The last singular value that is above the noise and apart from the next."""
    ratios, margins = noise_ratios(found)
    steps = gaps(found)[: len(ratios)]
    above_noise, separated = ratios > margins, steps > MIN_GAP
    signal = above_noise & separated & (ratios * steps**2 > confidence * margins)
    return int(np.flatnonzero(signal).max(initial=-1)) + 1


def ends_in_noise(found: Sketch) -> bool:
    """Whether the last value is at the edge, or near it on a long slope that follows a signal.

    A flat start proves nothing: many components of equal weight give one too.
    """
    ratios, _ = noise_ratios(found)
    sloping = 2 * count_above_noise(found, POSSIBLE) <= len(found.values)
    return bool(ratios[-1] < (UNEVEN if sloping and count_above_noise(found, SURE) else WHITE))


def gaps(found: Sketch) -> Array:
    """Each singular value over the next; 1 for the last."""
    return found.values / (np.append(found.values[1:], found.values[-1]) + np.finfo(float).tiny)


def noise_ratios(found: Sketch) -> tuple[Array, Array]:
    """Each singular value over the largest that white noise would give, were all later ones noise.

    Also gives the ratios that chance could reach.
    """
    m, n = found.sides
    ranks = np.arange(1, min(len(found.values), m - 1, n - 1) + 1)
    freedom = (m - ranks) * (n - ranks)
    variances = np.array([found.beyond(rank) for rank in ranks.tolist()]) / freedom
    edges = np.sqrt(variances) * (np.sqrt(m - ranks + 1) + np.sqrt(n - ranks + 1))
    ratios = found.values[ranks - 1] / (edges + np.finfo(float).tiny ** 0.5)
    return ratios, 1 + SMALL_SAMPLE / np.sqrt(freedom)
