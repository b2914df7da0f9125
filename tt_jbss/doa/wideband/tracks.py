"""Sources over time: detections in each segment, joined into tracks by Kalman filters.

Each track circles the array at a nearly constant speed (a coordinated turn), which carries it
through a crossing. A detection moves the track that makes it likeliest, and none if two are about
as likely. One that no track claims starts a tentative track, which is given an identity once it
has led several segments.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from .evidence import RESOLUTION, PatchEvidence, pooled

SCATTER = 0.025
"""The error of the best detections, as a distance between points: 1.5°. Weaker ones err more."""
SPEED = 0.22
"""The deviation of a new source's velocity, per second: a walk at a few metres' distance."""
AGILITY = (0.004, 0.1)
"""The variance that the velocity gains in a second: on a steady course, and at most."""
MANOEUVRE = 0.5
"""Errors that keep to one side by this many deviations double the agility."""
LAG_MEMORY = 0.7
"""What each detection keeps of that running mean of the errors."""
MOVING = 2
"""The squared velocity, over its variance, from which it stands out from its error."""
OVERHEAD = 0.3
"""Nearer than this to the vertical, a source passes over the array instead of circling it."""
COASTING = 5.0
"""The seconds for which a silent source is expected to keep moving."""
GATE = (0.16, 0.3)
"""The least and the most distance from which a track claims a detection."""
DEVIATIONS = 3
"""Between those, the gate is this many deviations wide. A fixed gate merges close talkers."""
CLEAR = 5.0
"""The odds at which a detection belongs to one track and not to the next."""
TENTATIVE = 2.0
"""The seconds of silence after which a track that is unconfirmed is dropped."""
LOST = 0.5
"""After this many seconds of silence, a new track nearby is the same source."""
CONFIRMED = 1.2
"""The credit that confirms a track: that of three good detections, or of more poor ones."""
MOST_CREDIT = 0.6
"""The most that one detection can give, so that none confirms a track alone."""
CREDIT_SECONDS = 3.0
"""Credit fades by 1/e in this time, so that the rare lead of an echo never adds up."""
RUNNER_UP = 0.03
"""The share of its evidence that a source is credited without a lead, as beside a louder tone."""
LEVEL_SECONDS = 5.0
"""How long the best detection sets the scale for the others."""
FLOOR = 1.5
"""The least scale, per unit of a segment's weight, so that the best of mere noise earns little."""
MEMORIES = 4
"""A source's strength fades by 1/e this many times before it vanishes."""
REMEMBERED = 32
"""The sources that keep their identity after they have vanished."""


class Detection(NamedTuple):
    point: Array
    evidence: float
    """Its log-likelihood ratio, beyond chance."""
    lead: float
    """The part of that by which it leads its segment. An echo has none."""


def detect(evidence: PatchEvidence) -> list[list[Detection]]:
    """The two best sources in each segment, if they are beyond chance."""
    grid, nothing = evidence.manifold.grid, np.zeros_like(evidence.weights)
    first, explained = evidence.refine(grid[evidence.gains(nothing).argmax(axis=1)], nothing, 1)
    second, ratios = evidence.refine(grid[evidence.gains(explained).argmax(axis=1)], explained, 1)
    ratios *= (np.vecdot(first - second, first - second) > RESOLUTION**2)[:, None]
    total, sure = pooled(np.array([explained, ratios]), evidence.weights)
    leads = np.maximum(sure - np.maximum(total[::-1], 0), 0)
    return [
        [found for found in map(Detection, points, own, lead) if found.evidence > 0]
        for *points, own, lead in zip(first, second, sure.T.tolist(), leads.T.tolist(), strict=True)
    ]


@dataclass(eq=False)
class TrackedSource:
    """One track. All axes share one covariance."""

    point: Array
    velocity: Array
    covariance: tuple[float, float, float]
    """The variance of the point, its covariance with the velocity, and the velocity's variance."""
    last_point: Array
    """Where it was last heard."""
    silent: float = 0.0
    """The seconds since."""
    moving: bool = False
    """Whether its velocity then stood out from the error."""
    lag: Array | float = 0.0
    """The running mean of its errors, in deviations."""
    credit: float = 0.0
    strength: float = 0.0
    identity: int | None = None

    def predict(self, seconds: float, turning: Array) -> None:
        """The Kalman prediction. `turning` gives the velocity of a point that circles the array."""
        self.silent += seconds
        if self.silent > COASTING:
            return
        around = turning @ self.point
        angle = seconds * (self.velocity @ around) / max(around @ around, OVERHEAD**2)
        self.velocity = self.velocity + angle * (turning @ self.velocity)
        self.point = self.point + seconds * self.velocity
        lag = np.vdot(self.lag, self.lag) / MANOEUVRE**2
        agility = min(AGILITY[0] * (1 + float(lag) ** 2), AGILITY[1])
        (own, cross, velocity), t = self.covariance, seconds
        self.covariance = (
            own + t * (2 * cross + t * (velocity + t * agility / 3)),
            cross + t * (velocity + t * agility / 2),
            velocity + t * agility,
        )

    def observe(self, point: Array, variance: float) -> None:
        """The Kalman update."""
        (own, cross, velocity), error = self.covariance, point - self.point
        spread = own + variance
        self.lag = LAG_MEMORY * self.lag + (1 - LAG_MEMORY) / spread**0.5 * error
        self.last_point = self.point = self.point + own / spread * error
        self.velocity = self.velocity + cross / spread * error
        left = variance / spread
        self.covariance, self.silent = (own * left, cross * left, velocity - cross**2 / spread), 0
        self.moving = self.velocity @ self.velocity > MOVING * self.covariance[2]

    def estimate(self) -> Array:
        """Where it is expected; but a source that was not clearly moving stays where it was."""
        return self.point if self.moving else self.last_point


class Tracks:
    """The sources of one stream, for an array that extends along `axes`."""

    def __init__(self, axes: Array, first_identity: int = 0) -> None:
        self.turning = np.outer(axes[:, 1], axes[:, 0]) - np.outer(axes[:, 0], axes[:, 1])
        self.sources: list[TrackedSource] = []
        self.vanished: list[TrackedSource] = []
        self.next_identity, self.level = first_identity, 0.0

    def present(self) -> list[TrackedSource]:
        """The confirmed sources, by identity."""
        confirmed = (source for source in self.sources if source.identity is not None)
        return sorted(confirmed, key=lambda source: source.identity or 0)

    def step(self, found: list[Detection], weight: float, seconds: float, memory: float) -> None:
        """Take in a segment: its detections, the total weight of its patches, and its length."""
        self.level *= math.exp(-seconds / LEVEL_SECONDS)
        self.level = max([self.level, *(detection.evidence for detection in found)])
        fading = math.exp(-MEMORIES * seconds / memory)
        for source in self.sources + self.vanished:
            source.predict(seconds, self.turning)
            source.credit *= math.exp(-seconds / CREDIT_SECONDS)
            source.strength *= fading
        for point, evidence, lead in found:
            for source in self._assign(point, SCATTER**2 * self.level / evidence):
                source.strength += (1 - fading) * evidence / weight
                earned = (lead + RUNNER_UP * evidence) / max(self.level, FLOOR * weight)
                source.credit += min(earned**0.5, MOST_CREDIT)
                if source.identity is None and source.credit > CONFIRMED:
                    self._confirm(source)
        gone = [s for s in self.present() if s.silent > memory]
        self.vanished = (self.vanished + gone)[-REMEMBERED:]
        self.sources = [
            s for s in self.sources if s.silent <= (TENTATIVE if s.identity is None else memory)
        ]

    def _assign(self, point: Array, variance: float) -> list[TrackedSource]:
        """The sources that a detection keeps alive. It moves one, or in a crossing none."""
        claims = []
        for source in self.sources:
            spread, gap = source.covariance[0] + variance, _distance(source.point, point)
            if source.silent and gap < min(max(DEVIATIONS * spread**0.5, GATE[0]), GATE[1]):
                cost = (gap**2 / spread + len(point) * math.log(spread)) / 2
                claims.append((source.identity is None, cost, source))
        if not claims:
            self.sources.append(TrackedSource(point, 0 * point, (variance, 0, SPEED**2), point))
            return self.sources[-1:]
        _, least, best = min(claims, key=lambda claim: claim[:2])  # the confirmed come first
        crossing = [s for new, cost, s in claims if not new and cost < least + math.log(CLEAR)]
        if len(crossing) < 2:
            best.observe(point, variance)
            return [best]
        for source in crossing:
            source.silent = 0
        return crossing

    def _confirm(self, source: TrackedSource) -> None:
        """Give a source the identity of a silent one that may have come here, or a new one."""

        def remoteness(other: TrackedSource) -> float:
            return min(_distance(source.point, p) for p in (other.last_point, other.point))

        silent = [other for other in self.present() if other.silent > LOST] + self.vanished
        earlier = min(silent, key=remoteness, default=None)
        if earlier is not None and remoteness(earlier) < GATE[1]:
            source.identity = earlier.identity
            (self.vanished if earlier in self.vanished else self.sources).remove(earlier)
        else:
            source.identity, self.next_identity = self.next_identity, self.next_identity + 1


def _distance(point: Array, other: Array) -> float:
    return math.dist(point.tolist(), other.tolist())
