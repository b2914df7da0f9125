"""The automatic rank: the spectrum if it has a clear gap, and else CP fits at the ranks in doubt.

An information criterion counts every component that stands above the noise. In real data many of
those are residue, such as scatter, which no few components describe. Core consistency tells where
the multilinear part ends and the residue begins.
"""

import math
from collections.abc import Callable

import numpy as np

from ...core.backend import own_resolution
from ...core.errors import Complaint, InputWarning
from ...core.linalg import ROUNDING, numerical_rank
from ..operands.base import Operand
from ..operands.masked import Masked
from ..operands.sketch import SPARE, Sketch
from ..operands.train import Train
from ..solvers.stopping import settled
from ..starts.restarts import TINY_TENSOR
from ..starts.search import search
from ..starts.spare import without_weakest
from . import spectrum
from .evidence import MOST_UNKNOWNS, Trial, count_unknowns
from .spectrum import MINOR, POSSIBLE, SURE, count_above_noise

QUICK = settled(60, 1e-4)
"""What the fit at each rank gets."""

CLEAR_GAP = 2.0
"""Residue fades into the noise. A last value this far above the next is not part of it."""

NARROW = 16
"""An unfolding with no more rows than this may be too narrow to show the rank."""

LOUD = 0.03
"""In a tiny tensor, noise above this share may be components past the width of the unfolding."""

CONSISTENT = 50
"""The core consistency, in percent, from which a model is taken for multilinear."""

RESIDUE, FAINT = 3, 0.005
"""Residue takes at least so many components; or one fewer, if it holds only a `FAINT` share."""

AMPLE = 10
"""With fewer entries than this for each unknown, the criterion is too blunt to count residue."""

DISTINCT, ELBOW = 3, 10
"""The gain over the next that a faint component needs; and that any needs without consistency."""

MARKED_STEP, LEADING = 1.25, 24
"""With no clear rank, the last such gap among so many values serves. Uneven noise has late ones."""

PROMISING = 0.7
"""A high rank is pursued if it cuts the estimate of the noise to this share. Noise would not."""

MOST_WORK = 2**29
"""The multiplications in a sweep, up to which ranks above the width of the unfolding are tried."""

ABOVE_MISFIT = 1.5
"""Spare components take up some of the noise in a train, so the misfit understates it."""


class Selection:
    """The `rank` of a tensor, with the `spectra` and the `trials` that led to it.

    ``pose(rank)`` gives the operand for a fit, and ``pose(None)`` that for the spectra.
    """

    def __init__(self, pose: Callable[[int | None], Operand], rng: np.random.Generator) -> None:
        self.pose, self.rng, self.operand = pose, rng, pose(None)
        self.trials: dict[int, Trial] = {}
        self.complaints: list[Complaint] = []
        self.floor = own_resolution(self.operand.like) / 2
        found = spectrum.widest_sketch(self.operand, rng)
        self.spectra = spectrum.spectra_of(self.operand, found)
        self.rank = self._of_train() if isinstance(found, Train) else self._of_dense(found)

    def trial(self, rank: int) -> Trial:
        if rank not in self.trials:
            fit = search(operand := self.pose(rank), rank, self.rng).run(QUICK)
            self.trials[rank] = Trial(operand, fit, self.floor)
        return self.trials[rank]

    def _information(self, rank: int) -> float:
        entries, unknowns = count_unknowns(self.operand, rank)
        return math.inf if unknowns > MOST_UNKNOWNS * entries else self.trial(rank).information

    def _of_train(self) -> int:
        """A train shows no noise floor. But noise is what a fit at its widest bond leaves."""
        widest = max(numerical_rank(v, self.operand.resolution) for v in self.spectra)
        misfit = self.trial(widest).error
        noise = ABOVE_MISFIT * misfit
        counts = [np.count_nonzero(v > noise * math.hypot(*v)) for v in self.spectra]
        return int(np.clip(max(counts), 1, widest))

    def _of_dense(self, found: Sketch) -> int:
        if not found.beyond(0):
            return 1
        if isinstance(self.operand, Masked):
            return self._of_masked(found)
        return self._of_clean(found) or self._of_noisy(found)

    def _of_masked(self, found: Sketch) -> int:
        """Only fits can tell: the zeros in the sketch add singular values, and hide others."""
        short, sure = min(found.sides), max(count_above_noise(found, SURE), 1)
        ranks = range(min(sure, max(short // 2, 1)), 2 * short + 1)
        return self._before_residue(1) or self._least_information(ranks, 2, 2)

    def _of_clean(self, found: Sketch) -> int | None:
        """The rank, if the spectrum ends in rounding: that of the work, or of half precision."""
        if found.exact_rank:
            noise = _cut_noise(found) * math.exp(self.operand.log_scale)
            return max(numerical_rank(v[v > noise], found.resolution) for v in self.spectra)
        rank = _needed(found, self.floor**2)
        return max(rank, 1) if rank < len(found.values) - 1 else None

    def _of_noisy(self, found: Sketch) -> int:
        short = min(found.sides)
        sure, possible = count_above_noise(found, SURE), count_above_noise(found, POSSIBLE)
        floored = spectrum.ends_in_noise(found) if found.tail else True
        roomy = floored and short > NARROW and 0 < sure < short - SPARE
        clear = roomy and spectrum.gaps(found)[sure - 1] >= CLEAR_GAP
        if clear and sure == possible:
            return sure
        if rank := self._with_residue(found, sure, possible):
            return rank
        if short <= NARROW:
            return self._of_narrow(found, sure)
        if not floored:
            return self._without_floor(found)
        ratios, margins = spectrum.noise_ratios(found)
        crowded = 2 * sure > short or 2 * found.beyond(sure) > found.beyond(0)
        hidden = crowded and ratios[0] > margins[0] and not clear
        if hidden and (rank := self._past_width(found, max(sure, 1))):
            return rank
        ranks = range(max(sure, 1), max(possible, 1) + (sure < possible) + 1)
        return ranks[0] if len(ranks) == 1 else self._least_information(ranks, 1, 0)

    def _with_residue(self, found: Sketch, sure: int, possible: int) -> int | None:
        """The rank before the residue, if the minor values among the `possible` ones are that.

        Residue fades into the noise. A few faint components end at an elbow instead.
        """
        first = _needed(found, MINOR)
        if possible - first < (RESIDUE - 1 if min(found.sides) > NARROW else 0):
            return None
        faint = range(max(first + 1, sure), min(possible, first + RESIDUE + 1) + 1)
        return self._before_residue(next(filter(self._is_last, faint), first))

    def _is_last(self, rank: int) -> bool:
        """Whether the gains end here. It takes two to tell, since a fit may miss its minimum."""
        return all(self._stands_out(rank, ELBOW, step) for step in (1, 2))

    def _of_narrow(self, found: Sketch, sure: int) -> int:
        short = min(found.sides)
        first = max(min(sure - 1, short // 2), 1)  # past half, too few values are left as noise
        loud = math.prod(found.shape) <= TINY_TENSOR and found.beyond(sure) > LOUD * found.beyond(0)
        patience = short if loud or not sure else 2
        return self._least_information(range(first, 2 * short + 1), patience, patience - 1)

    def _least_information(self, ranks: range, patience: int, back: int) -> int:
        """The best of `ranks`, looking up to `patience` past the best and `back` before it."""
        best = ranks[0]
        for rank in ranks[1:]:
            if rank > best + patience or self._information(best) == -math.inf:
                break
            best = min(best, rank, key=self._information)
        # In a narrow unfolding, one quiet slice makes the noise of all the others look like signal.
        for rank in range(ranks[0] - 1, 0, -1):
            if rank < best - back:
                break
            best = min(rank, best, key=self._information)
        return best

    def _before_residue(self, first: int) -> int | None:
        """The last multilinear rank from `first` on, if several minor components follow it."""
        first = max(first, 1)
        last = top = best = first - 1
        while top < min(last + RESIDUE, best + 2):
            top += 1
            _, unknowns = count_unknowns(self.operand, min(top, last + 1))
            if math.prod(self.operand.shape) < AMPLE * unknowns or self.trial(top).exact:
                return None
            best = min(max(best, first), top, key=self._information)
            last = top if best == top and self.trial(top).consistency >= CONSISTENT else last

        while last > first and self._gain(last) < FAINT and not self._stands_out(last, DISTINCT):
            last -= 1  # consistent by chance
        elbows = (rank for rank in range(last + 1, top) if self._stands_out(rank, ELBOW))
        last = max((rank for rank in elbows if self._gain(rank) > FAINT), default=last)
        if last < first or best < last + RESIDUE - 1:
            return None
        if math.isnan(self.trial(last + 1).consistency) and not self._stands_out(last, ELBOW):
            return None
        left = self.trial(last).error ** 2
        if best < last + RESIDUE:
            return last if left - self.trial(best).error ** 2 < FAINT else None
        return last if left < MINOR else None

    def _stands_out(self, rank: int, times: float, step: int = 1) -> bool:
        return self._gain(rank) > times * self._gain(rank + step)

    def _gain(self, rank: int) -> float:
        """The share of the squared norm that this rank explains and no lower one does."""
        lower = [trial.error for r, trial in self.trials.items() if r < rank]
        before = min([self.trial(rank - 1).error if rank > 1 else 1.0, *lower])
        return max(before**2 - self.trial(rank).error ** 2, 0.0)

    def _past_width(self, found: Sketch, other: int) -> int | None:
        """A rank that the unfolding is too narrow to show: overshoot it, then drop components."""
        rank, beaten = min(found.sides), self.trial(other)
        while self.operand.work(rank) <= MOST_WORK and self._information(rank) < math.inf:
            trial, (entries, unknowns) = self.trial(rank), count_unknowns(self.operand, rank)
            noise = trial.error**2 / (1 - unknowns / entries)
            if noise > PROMISING * beaten.error**2:
                return None
            if noise < MINOR and trial.information < beaten.information:
                break
            rank += max(rank // 2, 1)
        else:
            return None
        while self._information(rank + 1) < self._information(rank):
            rank += 1
        while rank > 1:
            known = self.trial(rank)
            fewer = Trial(known.operand, without_weakest(known.fit).run(QUICK), self.floor)
            if fewer.information > known.information < self._information(rank - 1):
                break
            rank -= 1
            if fewer.information <= known.information:
                self.trials[rank] = fewer
        return rank

    def _without_floor(self, found: Sketch) -> int:
        steps = spectrum.gaps(found)[:LEADING]
        rank = int(np.flatnonzero(steps >= min(MARKED_STEP, steps.max())).max()) + 1
        message = (
            f"The first {len(found.values)} singular values of tensor fall without reaching noise, "
            f"so it has no clear rank. Using {rank}, the last marked step among the leading ones. "
            "Look at rank_evidence(tensor), and set $argument."
        )
        self.complaints.append(InputWarning(message, argument="rank"))
        return rank


def _needed(found: Sketch, share: float) -> int:
    """How many singular values leave no more than this `share` of the squared norm."""
    return sum(found.beyond(rank) > share * found.beyond(0) for rank in range(len(found.values)))


def _cut_noise(found: Sketch) -> float:
    """The norm of the values that fade into rounding with no gap: the top of faint noise."""
    values = np.append(found.values, ROUNDING * found.resolution * found.values[0])
    gaps = np.flatnonzero(values[:-1] >= CLEAR_GAP * values[1:])
    return math.hypot(*found.values[gaps[-1] + 1 :]) if len(gaps) else 0.0
