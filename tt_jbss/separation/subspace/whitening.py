"""Centre and whiten each dataset, leaving out digital silence and isolated spikes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core import backend
from ...core.backend import Array, Tensor, adjoint, compiled, namespace
from ...core.errors import InputError
from ...core.linalg import signed
from ..algebra import within
from ..cumulants.moments import augment, power, products
from ..data.inputs import MIN_SAMPLES, SAMPLES_PER_CHANNEL, check_samples
from ..data.pieces import length, true_runs
from ..data.signals import Signals
from .spikes import find_spikes

SILENCE = 32  # this many equal samples in all of a dataset's channels are no signal
RANK_TOL = 1e-12  # in variance: above the rounding of data that was once stored as float32
SPIKE_ROUNDS = 4  # large spikes hide smaller ones
MINOR_SPIKES = 0.2  # with less than this share of a row's energy, they hide none
SPIKE_SHARE = 0.005  # peaks in more of the samples than this are signal


class Whitened(NamedTuple):
    signals: Signals
    """The usable samples, with unit covariance in the first `ranks` rows of each dataset."""
    ranks: Array
    colouring: Array
    """(M, channels, rows): back from those rows to the channels."""
    spikes: Signals
    """The samples that were left out as spikes, whitened alike."""


def whiten(signals: Signals) -> Whitened:
    """Whiten the usable samples. Flat, duplicated and referenced channels lower the rank."""
    centred, still = _survey(signals)
    silences = true_runs(still)
    silences = silences[silences[:, 1] - silences[:, 0] >= SILENCE] - [1, 0]
    needed = max(SAMPLES_PER_CHANNEL * centred.covariance.shape[1], MIN_SAMPLES)
    sounding = signals.without(silences.clip(0)) if len(silences) else signals
    if needed <= sounding.n_samples < signals.n_samples:
        centred, _ = _survey(sounding)

    first = whitened = _whiten(centred)
    if sounding.n_samples < min(needed, signals.n_samples):  # steps may be a dataset's signal
        warnings.warn(
            f"Only {sounding.n_samples} samples are free of digital silence in all datasets, so "
            "the silence is fitted as signal. Leave out any dataset that is mostly flat.",
            stacklevel=3,
        )
    gaps = np.empty((0, 2), int)
    for _ in range(SPIKE_ROUNDS):
        kept, found = whitened.signals, true_runs(find_spikes(whitened.signals, whitened.ranks))
        if len(found) == 0:
            break
        gaps = np.sort(np.concatenate([gaps, kept.locate(found)]), axis=0)
        if length(gaps) > max(SPIKE_SHARE * signals.n_samples, 10):
            return first
        if power(kept.select(found).read()).sum() < MINOR_SPIKES * kept.n_samples:
            whitened = _whiten(_discounted(kept, found))
            break
        whitened = _whiten(_survey(kept.without(found))[0])
    return whitened._replace(spikes=replace(whitened.signals, runs=gaps, moments=[]))


def _survey(signals: Signals) -> tuple[Signals, Array]:
    """One pass: the centred signals, their covariance, and the samples that repeat the last."""
    signals = replace(signals, offset=None, projection=None)
    # Sums about the first sample keep their digits under any DC offset.
    origin = signals.select(np.array([[0, 1]])).read()
    still, shift, second = replace(signals, offset=origin).sweep(_moments, joined=1)
    if not np.isfinite(second).all():
        check_samples(signals.arrays, signals.runs)
        raise ValueError("The squares of the recordings overflow. Scale them down.")
    return _centred(replace(signals, offset=origin), shift, second), still


def _discounted(signals: Signals, gaps: Array) -> Signals:
    """The centred `signals` without a few samples, whose sums are taken back with no new pass."""
    signals = replace(signals, projection=None)
    dropped, kept = signals.select(gaps).read(), signals.without(gaps)
    shift = -dropped.sum(axis=2, keepdims=True) / kept.n_samples
    second = (signals.n_samples * signals.covariance - products(dropped)[0]) / kept.n_samples
    return _centred(kept, shift, second)


def _centred(signals: Signals, shift: Array, second: Array) -> Signals:
    """Move the offset to the mean, given the first two moments about it."""
    mean = augment(shift)[..., 0]
    covariance = second - np.multiply.outer(mean, mean.conj())
    return replace(signals, offset=signals.offset + shift, moments=[covariance])


@compiled
def _moments(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    xp = namespace(x)
    still = xp.any(xp.all(x[..., 1:] == x[..., :-1], axis=1), axis=0)
    return xp.concat([still[:1], still]), xp.sum(x, axis=2, keepdims=True), *products(x)


def _whiten(centred: Signals) -> Whitened:
    assert centred.offset is not None
    n = len(centred.arrays)
    covariances = within(centred.covariance)[:n]
    variances = np.einsum("mii->mi", covariances).real.clip(0)
    rounding = _epsilons(centred.arrays)[:, None] ** 2 * (
        variances + abs(centred.offset[..., 0]) ** 2
    )
    # Standardizing first makes the rank independent of each channel's unit.
    live = variances > rounding
    deviations = np.sqrt(variances)
    scale = np.divide(1, deviations, out=np.zeros_like(deviations), where=live)
    values, vectors = np.linalg.eigh(scale[:, :, None] * covariances * scale[:, None, :])
    values, vectors = values[:, ::-1], vectors[:, :, ::-1]
    floor = np.einsum("mi,mir->mr", rounding * scale**2, abs(vectors) ** 2)
    kept = np.cumprod(values > np.maximum(floor, RANK_TOL * values[:, :1]), axis=1) > 0
    ranks = kept.sum(axis=1)
    if not ranks.all():
        raise InputError(
            "$dataset is flat in every channel. Leave it out.", dataset=int(ranks.argmin())
        )

    vectors = (signed(vectors) * kept[:, None, :])[:, :, : ranks.max()]
    roots = np.sqrt(np.where(kept, values, 1))[:, None, : ranks.max()]
    signals = centred.project(adjoint(scale[:, :, None] * vectors / roots))
    return Whitened(signals, ranks, deviations[:, :, None] * vectors * roots, signals)


def _epsilons(arrays: Sequence[Tensor]) -> Array:
    return np.array([np.finfo(backend.float_dtype(x)).eps for x in arrays], float)
