"""Find the places from which people speak, and the segments in which each speaks alone.

The *signature* of a segment is, in each bin, the mean outer product of its frames' directions.
Average linkage on the cosines of the signatures gives small clusters. Most are one talker again, or
two at once, and so a non-negative mixture of other clusters. Those are dropped one by one. What is
new in a cluster counts only as far as it repeats in both its halves, so no chance pattern stays.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.optimize import nnls
from scipy.spatial.distance import squareform

from ...core.backend import Array, Tensor, adjoint, compiled, namespace, to_backend, to_host
from ...core.linalg import abs_squared
from ...microphones.stft import permuted
from ..algebra import inverse_cholesky
from .spectra.excerpt import SEGMENT_FRAMES
from .spectra.moments import (
    LOADING,
    ROUNDING,
    covariances,
    in_blocks,
    loaded,
    packed,
    powers_after,
)

HIGHEST_HERTZ = 4500.0
"""Speech holds little above it."""

AUDIBLE_LEVEL = 4.0
"""A bin of a frame counts from so many times the noise's power on."""

ECHO_LAGS = (2, 3, 4)
"""A frame that is no louder than the ones so many before it holds mostly their echo."""

WEAKEST_AXIS = 1e-3
"""The least share of a bin's directions that is assumed along any axis."""

USUAL_WEIGHT_QUANTILE = 0.9
HEARD_WEIGHT_SHARE = 0.25
"""A segment is clustered if it has this share of the weight at that quantile."""

LEAST_SEGMENTS = 3
MOST_CLUSTERS = 20
"""The tree is cut where it has the most clusters of that size, up to this number."""

LEAST_NOVELTY = 0.3
"""The share of a place's squared signature that repeats, and that no mixture of others explains."""

CHANCE_NOVELTY = 1.5
"""Over its number of segments, what a cluster may show by chance: it was formed to be alike."""

SAME_PLACE_SHARE = 0.75
"""A dropped cluster joins the one that gives this share of its explanation."""

RIDGE = 1e-2
"""Of the largest eigenvalue of the clusters' Gram matrix, as a floor under the others."""


class Signatures(NamedTuple):
    """Those of some `segments` of a recording."""

    segments: Array
    patterns: Array
    """(segments, bins, M²): packed, without their mean over all directions."""
    weights: Array
    """(segments, bins), from 0 to 1. The patterns are multiplied by them."""


class Lens(NamedTuple):
    """Turns the spectra of a recording into signatures. Both fields are (bins, M, M)."""

    denoising: Array
    """It whitens the steady noise."""
    spreading: Array
    """It half whitens the directions of the speech, which close microphones crowd together."""

    @classmethod
    def of(cls, spectra: Tensor, noise: Array, spacing: float) -> Self:
        spectra = spectra[: int(HIGHEST_HERTZ / spacing)]
        mixture = covariances(spectra)
        floor = loaded(mixture, LOADING) - mixture
        denoising = inverse_cholesky(noise[: len(spectra)] + floor)
        weights = _weights(spectra, denoising) / _powers(spectra)
        shares, axes = np.linalg.eigh(covariances(spectra, weights))
        shares = shares / (shares.sum(axis=1, keepdims=True) + ROUNDING**3) + WEAKEST_AXIS
        return cls(denoising, adjoint(axes * shares[:, None] ** -0.25))

    def signatures(self, spectra: Tensor, segments: Array) -> Signatures:
        """Of the first `segments` in the `spectra`, as many as are whole."""
        bins, m, _ = self.spreading.shape
        count = min(spectra.shape[-1] // SEGMENT_FRAMES, len(segments))
        spectra = spectra[:bins, :, : count * SEGMENT_FRAMES]
        inputs = spectra, to_backend(self.spreading, spectra), _weights(spectra, self.denoising)
        by_bins = in_blocks(_segment_sums, *inputs, size=m * spectra.shape[-1])
        sums, totals = (np.ascontiguousarray(to_host(x).swapaxes(0, 1)) for x in by_bins)
        patterns = sums - totals[..., None] * np.eye(m, dtype=np.float32).ravel() / m
        return Signatures(
            segments[:count], patterns / (totals[..., None] + 1), totals / (totals + 1)
        )


class Cluster(NamedTuple):
    """Segments with like signatures."""

    segments: Array
    patterns: Array
    """(2, bins, M²): the sums over its earlier and its later segments."""
    weights: Array
    """(2, bins): likewise."""

    def joined(self, other: "Cluster") -> "Cluster":
        segments = np.union1d(self.segments, other.segments)
        return Cluster(segments, self.patterns + other.patterns, self.weights + other.weights)


def find_places(chunks: Iterable[Signatures], least: int) -> list[Array]:
    """The segments of each place, the largest first. There are `least`, if the clusters allow."""
    places: list[Cluster] = []
    for signatures in chunks:
        places = _distinct(places + _clusters(signatures), least)
    return sorted((place.segments for place in places), key=len, reverse=True)


@compiled
def _powers(spectra: Tensor) -> Tensor:
    return namespace(spectra).sum(abs_squared(spectra), axis=1) + ROUNDING**3


def _weights(spectra: Tensor, denoising: Array) -> Tensor:
    """(bins, frames): near 1 at onsets well above the noise, where the direct sound rules."""
    return _audible_onsets(_powers(spectra), powers_after(denoising, spectra))


@compiled
def _audible_onsets(powers: Tensor, over_noise: Tensor) -> Tensor:
    xp, longest = namespace(powers), max(ECHO_LAGS)
    audible = xp.clip(1 - AUDIBLE_LEVEL / (xp.mean(over_noise, axis=1) + ROUNDING), min=0)
    padded = xp.concat([xp.zeros_like(powers[:, :longest]), powers], axis=1)
    past = sum(padded[:, longest - lag : -lag] for lag in ECHO_LAGS) / len(ECHO_LAGS)
    return audible * (powers / (powers + past)) ** 2


@compiled
def _segment_sums(spectra: Tensor, spreading: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """For each bin and segment, the weighted outer products of the directions, and the weights."""
    xp, (bins, m, _), vectors = namespace(spectra), spectra.shape, spreading @ spectra
    vectors = vectors * xp.sqrt(weights / _powers(vectors))[:, None]
    vectors = permuted(vectors.reshape(bins, m, -1, SEGMENT_FRAMES), 0, 2, 1, 3)
    totals = xp.sum(weights.reshape(bins, -1, SEGMENT_FRAMES), axis=-1)
    return packed(vectors @ adjoint(vectors)), totals


def _clusters(signatures: Signatures) -> list[Cluster]:
    segments, patterns, weights = signatures
    heard = weights.mean(axis=1)
    rows = np.flatnonzero(heard > HEARD_WEIGHT_SHARE * np.quantile(heard, USUAL_WEIGHT_QUANTILE))
    if len(rows) < LEAST_SEGMENTS:
        return []
    units = patterns[rows].reshape(len(rows), -1)
    units /= np.linalg.norm(units, axis=1, keepdims=True) + ROUNDING
    distances = np.maximum(squareform(1 - units @ units.T, checks=False), 0)
    clusters = []
    for members in _finest_cut(linkage(distances, "average")):
        own = np.sort(rows[members])
        halves = np.array_split(own, 2)
        sums = (np.array([x[half].sum(axis=0) for half in halves]) for x in (patterns, weights))
        clusters.append(Cluster(segments[own], *sums))
    return clusters


def _finest_cut(tree: Array) -> list[list[int]]:
    """The leaves of each large cluster, at the last level that has the most of them."""
    members = {leaf: [leaf] for leaf in range(len(tree) + 1)}
    large: dict[int, list[int]] = {}
    best: list[list[int]] = []
    for node, (left, right) in enumerate(tree[:, :2].astype(int).tolist(), len(members)):
        members[node] = members.pop(left) + members.pop(right)
        large.pop(left, None)
        large.pop(right, None)
        if len(members[node]) >= LEAST_SEGMENTS:
            large[node] = members[node]
        if len(large) > MOST_CLUSTERS:
            best = []
        elif len(large) >= len(best):
            best = list(large.values())
    return best


def _distinct(clusters: list[Cluster], least: int) -> list[Cluster]:
    """Drop the least novel cluster, until all are novel or only `least` are left."""
    while len(clusters) > least:
        novelties, explained = _novelties(clusters)
        novelties -= [CHANCE_NOVELTY / len(cluster.segments) for cluster in clusters]
        weakest = int(novelties.argmin())
        if novelties[weakest] > LEAST_NOVELTY:
            break
        nearest = int(explained[weakest].argmax())
        if explained[weakest, nearest] > SAME_PLACE_SHARE * explained[weakest].sum():
            clusters[nearest] = clusters[nearest].joined(clusters[weakest])
        del clusters[weakest]
    return clusters


def _novelties(clusters: list[Cluster]) -> tuple[Array, Array]:
    """Each cluster's novelty, and what each other cluster explains of its squared signature.

    Each is judged in the bins in which both its halves were heard.
    """
    halves = np.array([cluster.patterns for cluster in clusters])
    weights = np.array([cluster.weights for cluster in clusters]) + LOADING
    means = (halves.sum(axis=1) / weights.sum(axis=1)[..., None]).swapaxes(0, 1)
    support = weights.prod(axis=1) / weights.sum(axis=1)
    grams = np.tensordot(support, means @ means.mT, 1).astype(float)
    repeated = support @ (np.vecdot(halves[:, 0], halves[:, 1]) / weights.prod(axis=1)).T

    count = len(clusters)
    novelties, explained = np.zeros(count), np.zeros((count, count))
    for k, gram in enumerate(grams):
        squared_norm, others = gram[k, k], np.arange(count) != k
        # A cluster's own chance pattern inflates its norm, and its halves' product lacks that.
        np.fill_diagonal(gram, (gram.diagonal() + repeated[k]) / 2)
        shares = _non_negative_shares(gram[np.ix_(others, others)], gram[k, others])
        explained[k, others] = shares * gram[k, others]
        novelties[k] = (repeated[k, k] - explained[k].sum()) / (squared_norm + ROUNDING)
    return novelties, explained


def _non_negative_shares(gram: Array, products: Array) -> Array:
    """Non-negative least squares, from the normal equations."""
    values, axes = np.linalg.eigh(gram)
    roots = np.sqrt(np.maximum(values, RIDGE * abs(values[-1]) + ROUNDING))
    return nnls((axes * roots).T, axes.T @ products / roots)[0]
