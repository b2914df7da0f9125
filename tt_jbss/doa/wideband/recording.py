"""The sources of a whole recording: forward selection of candidates, then backward elimination.

An echo comes only with its source, and is weaker. So a candidate's *strength* is the evidence by
which it leads all others, summed over the segments in which it does.
"""

import numpy as np

from ...core.backend import Array, Tensor
from ...core.checks import check_count, check_finite, warn
from ...core.chunks import map_chunks, spans
from ...core.errors import InputWarning, refusal
from .analysis import FRAMES_SUMMED, Analysis
from .evidence import RESOLUTION, PatchEvidence, pooled
from .faults import check_fit, check_unit, correct_microphones
from .patches import TINY, Patches

CHUNK = 2**16
"""The samples, over all channels, whose spectra are held at once. They stay in the cache."""
FEWEST = 4
"""The fewest segments in a chunk, which outweigh the margin that each chunk repeats."""
MOST_SEGMENTS = 256
"""A longer recording is represented by a sample of its segments, so that memory is bounded."""
SHIFTS = 2
"""The most steps of mean shift from the grid. More make no measured difference."""
SPARE = 2
"""Candidates beyond those that are needed, since an echo may come before a weak source."""
MOST_SOURCES = 32
"""Far more than can take turns to lead. It bounds the search."""
SUPPORTED = 0.004
"""The strength that noise seldom reaches."""
MINOR = 0.01
"""The share of the leader's strength below which a source is more often one of its echoes."""
ECHO = 0.3
"""The share of the leader's evidence that no echo reaches. Above it, a source need never lead."""
TIE_BREAK = 0.02
"""Candidates that never lead are ranked by this share of all their evidence."""
AMBIGUOUS = 0.9
"""Another direction that fits a source's patches this nearly as well is an alias of it."""


def find_sources(signals: Tensor, analysis: Analysis, n_sources: int | None) -> tuple[Array, Array]:
    """The points and strengths of `n_sources` sources, or of all that have support."""
    if n_sources is not None and check_count(n_sources, "n_sources") > MOST_SOURCES:
        raise refusal("n_sources", f"can be at most {MOST_SOURCES}.")
    length, least = signals.shape[1], analysis.hop + analysis.margin
    if length < least:
        problem = f"has {length} samples. Pass at least {least}, and positions in metres."
        raise refusal("signals", problem)
    patches, covariances = _listen(signals, analysis)
    n_frames = analysis.n_segments(length) * FRAMES_SUMMED
    if correct_microphones(analysis, covariances, n_frames, covariances):
        patches, covariances = _listen(signals, analysis)
    weights = patches.weights / patches.weights.sum()
    patches = patches.joined()
    evidence = PatchEvidence.of(analysis.manifold, patches)
    if not check_unit(analysis, covariances):
        check_fit(evidence, patches.bins, covariances, n_frames)
    search = _Search(evidence)
    while True:
        kept, strengths = _eliminate(search, weights, n_sources)
        wanted = (n_sources or min(len(kept), MOST_SOURCES)) + SPARE
        if not search.extend(wanted):
            break
    if len(kept) < (n_sources or 0):
        problem = f"is {n_sources}, but this array tells only {len(kept)} directions apart."
        raise refusal("n_sources", problem)
    points, ratios = search.points[kept], search.ratios[kept]
    _doubt(evidence, points, ratios, strengths)
    return points, strengths


def _listen(signals: Tensor, analysis: Analysis) -> tuple[Patches, Array]:
    """The patches of at most `MOST_SEGMENTS` segments, and the covariances of all.

    Segments are drawn by priority sampling, which keeps the sums of their weights unbiased.
    """
    n, hop = signals.shape[0], analysis.hop
    cuts = spans(analysis.n_segments(signals.shape[1]), max(CHUNK // (n * hop), FEWEST))
    chunks = ([signals[:, cut.start * hop : cut.stop * hop + analysis.margin]] for cut in cuts)
    rng, priorities, bar, total = np.random.default_rng(0), np.empty(0), 0.0, np.zeros(())
    held: list[Patches] = []
    with np.errstate(invalid="ignore", over="ignore"):
        for done, (patches, covariances) in enumerate(map_chunks(analysis.listen, chunks), 1):
            total, held = total + covariances, [*held, patches]
            draws = 1 - rng.random(len(patches.weights))
            priorities = np.append(priorities, patches.weights.sum(axis=1) / draws)
            if len(priorities) > 2 * MOST_SEGMENTS or done == len(cuts):
                best, rest = np.split(np.argsort(-priorities), [MOST_SEGMENTS])
                held = [Patches(*(np.concatenate(x)[best] for x in zip(*held, strict=True)))]
                priorities, bar = priorities[best], float(priorities[rest].max(initial=bar))
    if not (np.isfinite(total).all() and total.any()):
        check_finite(signals, "signals")
        raise refusal("signals", "is silent, or too large to square. Pass audio of ordinary size.")
    weights = held[0].weights
    scales = np.maximum(bar / (weights.sum(axis=1, keepdims=True) + TINY), 1)
    return held[0]._replace(weights=weights * scales), total


class _Search:
    """Forward selection: each candidate is the point that best explains what the others leave."""

    def __init__(self, evidence: PatchEvidence) -> None:
        self.evidence, self.grid = evidence, evidence.manifold.grid
        self.points = np.empty((0, self.grid.shape[1]))
        self.ratios = np.empty((0, evidence.weights.shape[1]), np.float32)
        self.untried = np.ones(len(self.grid), bool)

    def extend(self, count: int) -> bool:
        """Seek candidates until there are `count`. Say if there are new ones."""
        before = len(self.points)
        while len(self.points) < count and self.untried.any():
            explained = self.ratios.sum(axis=0, keepdims=True)
            gains = self.evidence.gains(explained)[0]
            start = self.grid[np.where(self.untried, gains, -1).argmax(), None]
            point, ratios = self.evidence.refine(start, explained, SHIFTS)
            self.untried &= _apart(self.grid, start) & _apart(self.grid, point)
            if _apart(self.points, point).all() and not self._is_alias(ratios[0]):
                self.points = np.concatenate([self.points, point])
                self.ratios = np.concatenate([self.ratios, ratios])
        return len(self.points) > before

    def _is_alias(self, ratios: Array) -> bool:
        """Whether a candidate explains the very patches that an earlier one does."""
        weighted = self.ratios * self.evidence.weights
        own = ratios**2 @ self.evidence.weights[0]
        sizes = np.sqrt(np.vecdot(weighted, self.ratios) * own)
        return bool(np.any(weighted @ ratios > AMBIGUOUS * sizes))


def _eliminate(search: _Search, weights: Array, n_sources: int | None) -> tuple[list[int], Array]:
    """Drop the weakest candidate until `n_sources` are left, or until all have support."""
    ratios, kept = search.ratios.reshape(-1, *weights.shape), list(range(len(search.points)))
    # The click of an edit reaches all microphones at once. A source there must lead twice.
    clicks = ~_apart(search.points, np.zeros(1))
    while kept:
        total, sure = pooled(ratios[kept], weights)
        best, second = np.sort(np.vstack([total, np.zeros((2, total.shape[1]))]), axis=0)[:-3:-1]
        leads = np.maximum(sure - np.where(total == best, second, best), 0)
        leads = leads.sum(axis=1) - clicks[kept] * leads.max(axis=1)
        overall = np.maximum(sure, 0).sum(axis=1)
        strengths = np.maximum(leads, overall - ECHO * overall.max())
        enough = _supported(strengths).all() if n_sources is None else len(kept) <= n_sources
        if enough:
            return kept, strengths
        del kept[np.argmin(strengths + TIE_BREAK * np.maximum(total, 0).sum(axis=1))]
    return kept, np.empty(0)


def _supported(strengths: Array) -> Array:
    return strengths > max(SUPPORTED, MINOR * strengths.max(initial=0))


def _doubt(evidence: PatchEvidence, points: Array, ratios: Array, strengths: Array) -> None:
    """Warn of the sources that are guesses, and of those that have an alias."""
    manifold, supported = evidence.manifold, _supported(strengths)
    azimuths = manifold.angles(points)[0]
    if not supported.all():
        guesses = ", ".join(f"{angle:.0f}°" for angle in np.sort(azimuths[~supported]))
        message = (
            f"The recording gives no support to a source at {guesses}: that is a guess. "
            "Lower $argument, or leave it out."
        )
        warn(InputWarning(message, argument="n_sources"))
    shares = (ratios / (1 + ratios.sum(axis=0)))[supported] ** 2
    fits = [own @ evidence.kernels[0] for own in evidence.weights * shares]
    elsewhere = _apart(manifold.grid, points[:, None]).all(axis=0)
    for fit, point, azimuth in zip(fits, points[supported], azimuths[supported], strict=True):
        other = (fit * elsewhere).argmax()
        detached = np.linalg.norm(manifold.grid[other] - point) > 2 * RESOLUTION
        if detached and fit[other] > AMBIGUOUS * fit.max():
            alias = manifold.angles(manifold.grid[other])[0]
            message = (
                f"The source at {azimuth:.0f}° fits {alias:.0f}° as well: its band is too narrow "
                "for microphones so far apart. Put some closer together."
            )
            warn(InputWarning(message))


def _apart(points: Array, point: Array) -> Array:
    gaps = points - point
    return np.vecdot(gaps, gaps) > RESOLUTION**2
