"""The count of correlated sources, from the whitened recordings to the evidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from ..data.signals import EXCERPT, Signals
from ..subspace.cca import sensor_space
from ..subspace.preparation.drift import BRIEF
from ..subspace.tones import shared_lines, shared_rhythm
from ..subspace.whitening import Whitened
from .averages import AverageCovariances
from .blocks import Blocks, blocks_of, memory
from .correlation import Correlations, Covariances, count_correlations
from .covariances import group_covariances, real_rows
from .evidence import Evidence, SignFlipTest
from .request import Request

MAX_RHYTHMS = 2
"""So many times, a rhythm that the test has found is set aside and the test repeated."""

MAX_AVERAGED = 2**13
"""Each surrogate reads all partial averages. With more samples, they are compared one to one."""


class Count(NamedTuple):
    evidence: Evidence
    tones: Array
    """The frequencies that were set aside, in cycles per sample."""
    blocks: str
    """What was flipped."""


def count_correlated(whitened: Whitened, excerpt: Signals, most: int, request: Request) -> Count:
    """Test up to `most` directions, without the tones.

    The test reads the samples with their drift, since a trend across blocks would not commute with
    the flips. A steady rhythm links the blocks too, and unrelated rhythms of one rate pass. So if
    that is most of what was found, it becomes a tone and the test starts again.
    """
    signals = replace(whitened.tested, projection=whitened.whitening, trend=None, moments=[])
    sample = excerpt.select(np.array([[0, min(excerpt.n_samples, EXCERPT)]]))
    blocks = blocks_of(signals, memory(sample), brief=BRIEF)
    tones = shared_lines(whitened.signals, whitened.ranks, request.sample_rate)

    def count(chosen: Blocks) -> Correlations:
        groups = _covariances(chosen, tones, request.conditions)
        return _count(groups, whitened.dewhitening, request.channels, most, request.test)

    some = blocks.spread(EXCERPT)
    for n_rhythms in range(MAX_RHYTHMS + 1):
        tested, found = some, count(some)
        if some is not blocks and found.evidence.n_sources < most:
            tested, found = blocks, count(blocks)
        may_be_rhythm = found.filters.size and not (len(signals.cuts) or signals.is_complex)
        if n_rhythms == MAX_RHYTHMS or not may_be_rhythm:
            break
        rhythm = shared_rhythm(sample.project(found.filters).read(), blocks.stretch)
        if len(rhythm) == 0:
            break
        tones = np.append(tones, rhythm)
    return Count(found.evidence, tones, tested.describe(request.conditions is not None))


def count_white(sources: Signals, test: SignFlipTest, period: float | None = None) -> Evidence:
    """Test a few white rows of each dataset, tones and all.

    If they are tones, of this longest `period`, blocks are just long enough to hold them.
    """
    rows = sources.covariance.shape[1]
    identity = np.tile(np.eye(rows), (len(sources.arrays), 1, 1))
    blocks = blocks_of(sources, memory(sources) if period is None else period / 4)
    return _count(group_covariances(blocks, np.empty(0)), identity, None, rows, test).evidence


def _covariances(blocks: Blocks, tones: Array, conditions: Array | None) -> Covariances:
    if conditions is None or len(conditions) == 1 or blocks.signals.n_samples > MAX_AVERAGED:
        return group_covariances(blocks, tones)
    n_parts = blocks.count // len(conditions)
    parts = conditions[:, None] * n_parts + np.arange(n_parts)
    return AverageCovariances.of(blocks, tones, parts.ravel())


def _count(
    groups: Covariances,
    dewhitening: Array,
    channels: list[Array] | None,
    most: int,
    test: SignFlipTest,
) -> Correlations:
    if groups.whitening.shape[1] > dewhitening.shape[2]:  # real parts above imaginary ones
        as_real = np.concatenate([real_rows(dewhitening + 0j), real_rows(1j * dewhitening)], axis=2)
        sensors = sensor_space(as_real @ np.linalg.inv(groups.whitening), None)
        return count_correlations(groups, sensors, most, test, parts=2)
    sensors = sensor_space(dewhitening @ np.linalg.inv(groups.whitening), channels)
    return count_correlations(groups, sensors, most, test)
