"""A mixture of complex angular central Gaussians (cACGMM), one class for each talker.

Speech is sparse, so one talker mostly owns a bin of a frame, and the frame's direction tells
which (Ito et al., 2016). With spatial covariances Rₙ and priors π, expectation-maximization raises

    Σ over bins and frames of  log Σₙ πₙ / (det Rₙ · (xᴴ Rₙ⁻¹ x)^M).

Priors that all bins of a frame share say who speaks when, and give the classes one order.
Posteriors are (bins, talkers, frames), and covariances are packed as (bins, talkers, M²).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.backend import Array, Tensor, adjoint, compiled, namespace, to_backend, to_host
from ...core.linalg import abs_squared
from ...microphones.stft import permuted
from .alignment import align, reordered
from .spectra.hermitian import factorize
from .spectra.moments import BAND, LOADING, band_near, in_blocks, packed, smoothed, unpacked
from .spectra.whitening import Bins

LEAST_PRIOR = 1e-3
"""No talker is ruled out of a frame by the other bins."""

PLACED_STEPS = 3
"""From the frames in which each talker is alone."""

UNALIGNED_STEPS = 20
"""From a random start, with constant priors in each bin."""

ALIGNED_STAGES = ((500.0, 10), (40.0, 10))
"""After those: the hertz over which priors are shared, and the steps. Each stage aligns first."""

LEAST_PURITY = 1e-12
"""It keeps the weights from subnormal numbers, which are slow."""

CONTRAST = 1.25
"""The power of a final covariance. What leaks in from others fills its weak axes most."""


class Purity(NamedTuple):
    """A bin of a frame counts for a talker's final covariance by this `power` of their share in
    three bands of so many `hertz` around it. That leaves the moments in which they are alone."""

    power: int
    hertz: float


IN_TURNS = Purity(power=16, hertz=80.0)
AT_ONCE = Purity(power=8, hertz=30.0)
"""Among people who speak at once, nobody has more than a harmonic to themselves."""


class Frames(NamedTuple):
    """What the steps read of the bins."""

    products: Tensor
    """(bins, M², frames)."""
    presence: Tensor
    """(bins, 1, frames)."""

    @classmethod
    def of(cls, bins: Bins) -> Self:
        xp = namespace(bins.presence)
        return cls(bins.products(), xp.repeat(bins.presence, BAND, axis=0)[:, None])

    def part(self, bins: slice) -> "Frames":
        return Frames(self.products[bins], self.presence[bins])


class Mixture(NamedTuple):
    bins: Bins
    shapes: Tensor
    """The covariances, of unit trace."""
    posteriors: Tensor
    purity: Purity

    def overlap(self) -> float:
        """The share of the speech's energy that is not the main talker's of its frame."""
        xp, bins = namespace(self.posteriors), self.bins
        speech = abs_squared(bins.components[:, 0]) * xp.repeat(bins.presence, BAND, axis=0)
        energies = to_host(xp.sum(self.posteriors * speech[:, None], axis=0))
        return float(1 - energies.max(axis=0).sum() / energies.sum())


def from_places(bins: Bins, alone: Array) -> Mixture:
    """Fit from (talkers, frames) weights of the frames in which each talker is `alone`."""
    frames = Frames.of(bins)
    posteriors = to_backend(alone[None] + LOADING, frames.products)
    shapes = _first_shapes(frames, posteriors)
    shapes, posteriors = _iterated(frames, shapes, posteriors, PLACED_STEPS, len(bins.noise))
    return Mixture(bins, shapes, posteriors, IN_TURNS)


def bin_by_bin(bins: Bins, n: int, rng: np.random.Generator) -> Mixture:
    """Fit `n` talkers who are never alone: cluster each bin on its own, and align the bins."""
    frames, (count, _, length) = Frames.of(bins), bins.components.shape
    posteriors = to_backend(rng.random((count, n, length), np.float32), frames.products)
    shapes = _first_shapes(frames, posteriors)
    shapes, posteriors = _iterated(frames, shapes, posteriors, UNALIGNED_STEPS, None)
    for hertz, steps in ALIGNED_STAGES:
        shares = to_host(posteriors)
        order = align(shares, bins)
        shapes, posteriors = (
            to_backend(reordered(x, order), frames.products) for x in (to_host(shapes), shares)
        )
        band = band_near(hertz / bins.spacing, count)
        shapes, posteriors = _iterated(frames, shapes, posteriors, steps, band)
    return Mixture(bins, shapes, posteriors, AT_ONCE)


def talker_covariances(mixture: Mixture, bins: Bins) -> Array:
    """(bins, talkers, M, M), for the `bins` of another window: without noise, loudest first."""
    frames, (power, hertz) = Frames.of(bins), mixture.purity
    posteriors = _adapted(mixture, bins, frames)
    band = band_near(hertz / bins.spacing, len(bins.noise))
    sums, totals, energies = map(to_host, _pure_sums(frames, posteriors, band=band, power=power))
    speech = unpacked(sums) - totals[..., None] * bins.noise[:, None].astype(np.complex64)
    powers, axes = np.linalg.eigh(speech)
    powers = np.maximum(powers / (abs(powers).max(axis=-1, keepdims=True) + LOADING**4), LOADING)
    order = np.argsort(-bins.powers() @ energies[..., 0])
    return ((axes * powers[..., None, :] ** CONTRAST) @ adjoint(axes))[:, order]


def _adapted(mixture: Mixture, bins: Bins, frames: Frames) -> Tensor:
    """The posteriors of a `mixture` in other `bins`, after a step there."""
    xp, lower = namespace(frames.products), bins.leading(bins.size, mixture.bins.highest)
    known, count = len(lower.noise), len(bins.noise)
    carried = lower.carried_over(unpacked(to_host(mixture.shapes)), mixture.bins)
    shapes = _normalized(to_backend(packed(carried), frames.products))
    equal = to_backend(np.ones((1, shapes.shape[1], frames.products.shape[-1])), shapes)
    shapes, posteriors = _iterated(frames.part(slice(known)), shapes, equal, 1, known)
    if known < count:
        # The mixture lacks the higher bins, so these start from who speaks in the lower ones.
        posteriors = _priors(posteriors, frames.presence[:known], band=known)
        alone = _raised(posteriors, mixture.purity.power)
        shapes = xp.concat([shapes, _first_shapes(frames.part(slice(known, None)), alone)])
    return _iterated(frames, shapes, posteriors, 1, count)[1]


@compiled
def unit_precisions(shapes: Tensor) -> Tensor:
    """The inverses of packed covariances, scaled to a determinant of 1."""
    xp, matrices = namespace(shapes), permuted(unpacked(shapes), 2, 3, 0, 1)
    factors = factorize(matrices)
    inverses = factors.inverse() * xp.exp(factors.log_determinants() / len(matrices))
    return packed(xp.permute_dims(inverses, (2, 3, 0, 1)))


def likelihoods(forms: Tensor, m: int) -> Tensor:
    """Up to a factor for each bin and frame, from the quadratic `forms` of `unit_precisions`."""
    xp = namespace(forms)
    return xp.exp(m * xp.log(xp.min(forms, axis=1, keepdims=True) / forms))


def bayes(priors: Tensor, likelihoods: Tensor) -> Tensor:
    """The posteriors."""
    joint = (priors + LEAST_PRIOR) * likelihoods
    return joint * (1 / namespace(joint).sum(joint, axis=1, keepdims=True))


def _iterated(
    frames: Frames, shapes: Tensor, posteriors: Tensor, steps: int, band: int | None
) -> tuple[Tensor, Tensor]:
    """Steps with priors that `band` bins share. With None, a bin's priors are constant in time."""
    xp, size = namespace(shapes), math.prod(frames.products.shape[1:])
    for _ in range(steps):
        priors = _priors(posteriors, frames.presence, band=band)
        priors = xp.broadcast_to(priors, (len(shapes), *priors.shape[1:]))
        shapes, posteriors = in_blocks(_step, *frames, unit_precisions(shapes), priors, size=size)
    return shapes, posteriors


@compiled
def _priors(posteriors: Tensor, presence: Tensor, *, band: int | None) -> Tensor:
    xp = namespace(posteriors)
    if band is None:
        return xp.mean(posteriors, axis=-1, keepdims=True)
    if band < len(presence):
        return nearby(posteriors, band)
    sums = xp.sum(posteriors * presence, axis=0, keepdims=True)
    return sums / xp.sum(sums, axis=1, keepdims=True)


def nearby(posteriors: Tensor, band: int) -> Tensor:
    """Their mean over each bin's `band` and the two beside it."""
    xp = namespace(posteriors)
    means = xp.mean(posteriors.reshape(-1, band, *posteriors.shape[1:]), axis=1)
    return xp.repeat(smoothed(means, axis=0), band, axis=0)


@compiled
def _step(
    products: Tensor, presence: Tensor, precisions: Tensor, priors: Tensor
) -> tuple[Tensor, Tensor]:
    forms = abs(precisions @ products) + LOADING
    posteriors = bayes(priors, likelihoods(forms, math.isqrt(products.shape[1])))
    return _normalized((presence * posteriors / forms) @ products.mT), posteriors


@compiled
def _first_shapes(frames: Frames, posteriors: Tensor) -> Tensor:
    weights = frames.presence / _traces(frames.products, axis=1)
    return _normalized((posteriors * weights) @ frames.products.mT)


@compiled
def _pure_sums(frames: Frames, posteriors: Tensor, *, band: int, power: int) -> tuple[Tensor, ...]:
    """Each talker's weighted sum of the products, the sum of those weights, and their energy."""
    xp, powers = namespace(posteriors), _traces(frames.products, axis=1)
    purity = _raised(nearby(posteriors, band), power)
    weights = (posteriors + LOADING) * purity * (frames.presence / xp.sqrt(powers))
    totals = xp.sum(weights, axis=-1, keepdims=True)
    return weights @ frames.products.mT, totals, posteriors @ powers.mT


def _raised(shares: Tensor, power: int) -> Tensor:
    return namespace(shares).clip(shares, min=LEAST_PURITY ** (1 / power)) ** power


@compiled
def _normalized(sums: Tensor) -> Tensor:
    identity = np.eye(math.isqrt(sums.shape[-1])).ravel()
    return sums / _traces(sums, axis=-1) + to_backend(LOADING * identity, sums)


def _traces(rows: Tensor, axis: int) -> Tensor:
    """Of matrices that are packed along `axis`."""
    xp = namespace(rows)
    diagonals = xp.moveaxis(rows, axis, 0)[:: math.isqrt(rows.shape[axis]) + 1]
    return xp.expand_dims(xp.sum(diagonals, axis=0), axis=axis) + LOADING**3
