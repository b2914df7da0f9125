"""Blocked cross-validation of multiset CCA: fit to three quarters of the time, score on the rest.

The score of a penalty is the sum of its components' squared held-out correlations.
"""

from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint
from ...core.linalg import TINY
from ..algebra import JITTER, apart, within
from ..cumulants.moments import augment, centred, products, sums_and_products
from ..data.signals import EXCERPT, Signals
from .cca import Penalty, SensorSpace, components, links_of, metric_of

N_FOLDS = 4  # each costs an analysis for every penalty
STRETCH = 250  # the least samples in a stretch, so that folds are unrelated despite slow signals
MAX_TURNS = 8  # the folds take turns this often, so that each sees every part of a long recording
N_SCORED = 6  # components in a score, where their number is not known yet
OVERFIT = 0.2  # components that lose a smaller share on held-out samples need no penalty
LEANING = 1.5  # standard errors that may be given up for a stronger penalty
# A factor of ten apart, since held-out scores change slowly with either penalty.
LOADINGS = (Penalty(), Penalty(0.003), Penalty(0.03), Penalty(0.3))
PULLS = (Penalty(0.003, 0.1), Penalty(0.003, 1.5), Penalty(0.05, 1.5))


class Folds(NamedTuple):
    """The covariances of parts of the time."""

    held_out: Array
    """(folds, D, rows, D, rows)."""
    sizes: Array
    """The samples in each."""
    n_datasets: int
    means: Array | None = None
    """(folds, M, rows, 1): about which the covariances were taken."""

    @property
    def training_shares(self) -> Array:
        """(folds, folds): in each row, the share of each fold in the samples of all others."""
        sizes = self.sizes * (1 - np.eye(len(self.sizes)))
        return sizes / sizes.sum(axis=1, keepdims=True)

    def training(self, fold: int | slice = slice(None)) -> Array:
        """The covariance of all samples but those of a `fold`."""
        return np.tensordot(
            self.training_shares[fold].astype(self.held_out.dtype), self.held_out, 1
        )

    def whole(self) -> Array:
        """The second moments of all samples."""
        assert self.means is not None
        shares = self.sizes / self.sizes.sum()
        (between,) = products(np.moveaxis(self.means[..., 0], 0, 2) * np.sqrt(shares))
        return np.tensordot(shares.astype(self.held_out.dtype), self.held_out, 1) + between


def fold_runs(signals: Signals, n_folds: int = N_FOLDS, stretch: int = STRETCH) -> list[Array]:
    """The runs of each fold. They take turns and keep epochs whole; few epochs give fewer."""
    n_turns = int(np.clip(signals.n_samples // (n_folds * stretch), 1, MAX_TURNS))
    edges = np.linspace(0, signals.n_samples, n_folds * n_turns + 1).astype(int)
    cuts = signals.cuts
    if len(cuts):
        edges = np.unique([0, *cuts[abs(edges[1:-1, None] - cuts).argmin(axis=1)], edges[-1]])
    runs = np.stack([edges[:-1], edges[1:]], axis=1)
    return [runs[k::n_folds] for k in range(min(n_folds, len(runs)))]


def halves(signals: Signals) -> list[Signals]:
    """Two halves of the time, which take turns in longer stretches than the folds."""
    return [signals.select(runs) for runs in fold_runs(signals, 2, 4 * STRETCH)]


def folds_of(signals: Signals, nuisance: Array | float = 0, stretch: int = STRETCH) -> Folds:
    """`nuisance` is the covariance of what was notched out, but filters should still shun."""
    parts = [signals.select(runs) for runs in fold_runs(signals, stretch=stretch)]
    means, held_out = map(np.stack, zip(*map(_mean_and_covariance, parts), strict=True))
    if np.ndim(nuisance):
        held_out += nuisance
    sizes = np.array([part.n_samples for part in parts])
    return Folds(held_out, sizes, len(signals.arrays), means)


def _mean_and_covariance(white: Signals) -> tuple[Array, Array]:
    """Wide signals take half the time in single precision."""
    if not white.is_wide or white.n_samples > EXCERPT:
        mean, second = white.average(sums_and_products)
        return mean, centred(mean, second)
    x = white.read_single()
    mean = x.mean(axis=2, keepdims=True)
    x = augment(np.subtract(x, mean, out=x))
    rows = x.reshape(-1, x.shape[2])
    return mean, (rows @ adjoint(rows) / x.shape[2]).reshape(x.shape[:2] * 2)


def penalties(sensors: SensorSpace) -> tuple[Penalty, ...]:
    return LOADINGS + PULLS * sensors.is_common


def best_penalty(folds: Folds, sensors: SensorSpace, rank: int) -> Penalty:
    """The penalty under which `rank` components serve held-out samples best, if they need any."""
    fitted, plain = correlations(folds, sensors, Penalty(), rank)
    if (plain.mean(axis=0) > (1 - OVERFIT) * fitted.mean(axis=0)).all():
        return Penalty()
    penalized = [correlations(folds, sensors, own, rank)[1] for own in penalties(sensors)[1:]]
    held_out = np.array([plain, *penalized])
    scores = (held_out * abs(held_out)).sum(axis=2)
    return penalties(sensors)[strongest_as_good(scores.T)]


def strongest_as_good(scores: Array) -> Array:
    """The last penalty that (folds, penalties, ...) `scores` cannot tell from the best.

    This is Breiman's one-standard-error rule, on the differences within each fold.
    """
    n_folds, n_penalties = scores.shape[:2]
    best = np.take_along_axis(scores, scores.mean(axis=0).argmax(axis=0)[None, None], axis=1)
    deficits = best - scores
    errors = deficits.std(axis=0) / np.sqrt(max(n_folds - 1, 1))
    is_as_good = deficits.mean(axis=0) <= LEANING * errors
    return n_penalties - 1 - is_as_good[::-1].argmax(axis=0)


def clarity(folds: Folds, sensors: SensorSpace) -> float:
    """The best sum of squared held-out correlations, as far as the folds agree on them."""
    some = LOADINGS[::2] + PULLS[:1] * sensors.is_common
    held_out = np.array([correlations(folds, sensors, penalty)[1] for penalty in some])
    agreed = held_out.mean(axis=1) - held_out.std(axis=1)
    return float((agreed.clip(0) ** 2).sum(axis=1).max())


def correlations(
    folds: Folds, sensors: SensorSpace, penalty: Penalty, count: int = N_SCORED
) -> Array:
    """(2, folds, components): M - 1 times each one's correlation, in training and held out."""
    training = folds.training()
    links = links_of(training, folds.n_datasets)
    d, rows = folds.held_out.shape[-2:]
    found = components(links, metric_of(within(training), sensors, penalty), min(count, rows))
    shape = len(links), -1, d, rows
    filters = found.reshape(shape).swapaxes(1, 2)
    images = filters @ folds.held_out.reshape(len(links), d, rows, -1)
    images = images.reshape(*images.shape[:3], d, rows)
    patterns = np.einsum("fmklj,flkj->fkml", images, filters.conj())
    deviations = np.sqrt(abs(np.einsum("fkmm->fkm", patterns)) + JITTER)
    cosines = patterns.real / deviations[..., None] / deviations[..., None, :]
    # Each dataset counts as much as it did in training, so a subgroup's source is not diluted.
    parts = np.vecdot(found.reshape(shape), (found @ links).reshape(shape))
    weights = np.sqrt(abs(parts) / (abs(parts).sum(axis=2, keepdims=True) + TINY))
    pairs = weights[..., None] * weights[..., None, :] * apart(folds.n_datasets, d)
    return np.array([parts.real.sum(axis=2), (cosines * pairs).sum(axis=(2, 3))])
