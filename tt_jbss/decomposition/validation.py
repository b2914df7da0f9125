"""`cross_validate`: two-fold cross-validation of CP models, and their split-half stability."""

import inspect
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize_scalar
from scipy.sparse import coo_array

from ..core import backend
from ..core.backend import Array, quiet_host, to_backend
from ..core.boundary import entry
from ..core.checks import Seed, as_generator, check_count, check_memory, warn
from ..core.errors import Complaint, InputTypeError, InputWarning, refusal
from ..core.linalg import EPS, TINY
from .cpd import tt_cpd
from .diagnosis import DegeneracyWarning
from .factors import Model, norms, overlaps, select, unit
from .inputs import FACTORIZED, as_operand, check_input, check_rank
from .losses.huber import Huber, threshold_for
from .losses.squares import least_squares
from .models import from_cp
from .operands.base import BatchedOperand, Operand
from .operands.counts import Counts
from .operands.kruskal import formed
from .operands.nonzeros import Coordinates
from .operands.sparse_half import GroupMask
from .pipeline import decompose


class CrossValidation(NamedTuple):
    """Fits to two halves of a tensor, at several ranks. The arrays are NumPy's, on any backend.

    Examples
    --------
    >>> from tt_jbss import cross_validate, datasets
    >>> tensor, _ = datasets.random_tensor((15, 15, 15), 2, snr=10, random_state=0)
    >>> cross_validate(tensor, [1, 2], random_state=0).ranks
    array([1, 2])
    """

    ranks: Array
    """Ascending. The other arrays have an entry for each."""
    held_out_errors: Array
    """The error of each half's model on the other half, in the measure of the loss."""
    stability: Array
    """The least congruence of the matched components of the two models, from 0 to 1."""


class _Half(NamedTuple):
    """The arguments with which half of a tensor is fitted."""

    tensor: Any
    """A tensor, or an operand that hides the other half itself."""
    mask: Any


@entry
@quiet_host()
def cross_validate(
    tensor: Any, ranks: Iterable[int], *, random_state: Seed = None, **options: Any
) -> CrossValidation:
    """How well CP models of each rank predict unseen entries, and how stable their factors are.

    The entries are dealt at random to two halves, and each half gets a fit. The right rank is the
    last at which the held-out error falls and the stability stays near 1. `viz.plot_rank` draws
    both.

    Parameters
    ----------
    tensor : dense or sparse tensor, of order 3 or more
        Of a sparse one, blocks of entries are dealt, or under the Poisson loss its single events.
    ranks : iterable of int
    random_state : int, Generator or RandomState, optional
    **options
        Those of `tt_cpd`, such as `loss`, `mask` and `non_negative`.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> from tt_jbss import cross_validate, datasets
    >>> tensor, _ = datasets.random_tensor((20, 20, 20), 3, snr=10, random_state=0)
    >>> found = cross_validate(tensor, range(1, 6), random_state=0)
    >>> found.ranks[found.stability > 0.9][-1].item()
    3
    """
    inspect.signature(tt_cpd).bind(tensor, 1, **options)  # refuses what is no option of its
    tensor, mask = check_input(tensor, options.pop("mask", None))
    if isinstance(tensor, (*FACTORIZED, Operand)):
        problem = "has no entries to hold out. Pass a dense or a sparse tensor."
        raise refusal("tensor", problem, InputTypeError)
    ranks, rng = _check_ranks(ranks, tuple(tensor.shape)), as_generator(random_state)
    loss = options.get("loss", "squares")
    halves = _halves(tensor, mask, loss, rng)
    operands = [as_operand(*half) for half in halves]
    if any(x.is_sparse and not x.squared_norm for x in operands):
        raise refusal("tensor", "has too few non-zeros for two halves. Pass a larger one.")
    objective = least_squares(len(tensor.shape))
    complaints: dict[str | None, tuple[int, Complaint]] = {}

    def fitted(rank: int, half: _Half, other: BatchedOperand) -> Model:
        """The model of a half, in the units of the `other`."""
        result = decompose(half.tensor, rank, mask=half.mask, random_state=rng, **options)
        for complaint in result.complaints:
            if not isinstance(complaint, DegeneracyWarning):  # it is what too high a rank does
                complaints.setdefault(complaint.argument, (rank, complaint))
        return select(from_cp(other, result.cp, rank, objective, rng), 0)

    models = [
        [fitted(rank, halves[1], operands[0]), fitted(rank, halves[0], operands[1])]
        for rank in ranks
    ]
    for rank, complaint in complaints.values():
        warn(InputWarning(f"At rank {rank}, on half of the entries: {complaint}"))
    squares = [
        HELD_OUT_ERRORS[loss](operand, [pair[number] for pair in models])
        for number, operand in enumerate(operands)
    ]
    errors = np.sqrt(np.mean(squares, axis=0))
    # A component that is less than the error of one entry is as good as dropped.
    floors = np.minimum(errors, 1) / math.prod(map(math.sqrt, tensor.shape))
    stability = [least_congruence(*pair, floor=x) for pair, x in zip(models, floors, strict=True)]
    return CrossValidation(np.array(ranks), errors, np.array(stability))


def least_congruence(first: Model, second: Model, *, floor: float = 0.0) -> float:
    """That of the worst pair in the best matching of components.

    One whose weight is only rounding, or under the share `floor` of the largest, scores 0.
    """

    def is_present(model: Model) -> Array:
        weights = np.prod([norms(factor) for factor in model], axis=0)
        return weights > max(floor, EPS**0.5) * weights.max() + TINY**0.5

    pairs = zip(first, second, strict=True)
    congruences = math.prod(abs(unit(a).conj() @ unit(b).T) for a, b in pairs)
    congruences = congruences * is_present(first) * is_present(second).T
    return min(float(congruences[linear_sum_assignment(congruences, maximize=True)].min()), 1.0)


def _check_ranks(ranks: Any, shape: tuple[int, ...]) -> list[int]:
    listed = list(ranks) if np.iterable(ranks) else []
    if not listed:
        raise refusal("ranks", f"is {ranks!r}. Pass the ranks to try, such as range(1, 7).")
    return sorted({check_rank(check_count(rank, "each of ranks"), shape) for rank in listed})


def _halves(tensor: Any, mask: Any, loss: str, rng: np.random.Generator) -> list[_Half]:
    if isinstance(tensor, Coordinates) and loss == "poisson":
        if (tensor.values.real < 0).any():  # a repeat may make up for it
            merged = coo_array(
                (1.0 * tensor.values, tuple(tensor.indices)), tensor.shape, copy=True
            )
            merged.sum_duplicates()
            tensor = tensor._replace(indices=merged.coords, values=merged.data)
        first = _thinned(tensor.values, rng)
        parts = [tensor._replace(values=x) for x in (first, tensor.values - first)]
        return [_Half(part.take(np.flatnonzero(part.values)), None) for part in parts]
    if isinstance(tensor, Coordinates):
        groups = GroupMask.random(tensor.shape, rng)
        return [_Half(as_operand(tensor, x), None) for x in (groups, groups.complement())]
    check_memory(2 * math.prod(tensor.shape), "The masks of the halves", "Validate on a part.")
    is_first = rng.integers(2, size=tuple(tensor.shape), dtype=bool)
    masks = [to_backend(x, tensor) for x in (is_first, ~is_first)]
    if mask is not None:
        masks = [mask * x for x in masks]
    if not all(backend.namespace(x).any(x != 0) for x in masks):
        raise refusal("tensor", "has too few observed entries for two halves. Pass a larger one.")
    return [_Half(tensor, x) for x in masks]


def _thinned(counts: Array, rng: np.random.Generator) -> Array:
    """Each event with a chance of one half. The two halves of Poisson counts are independent."""
    events = np.where((counts.real > 0) & (counts.real < 1 / EPS), np.floor(1.0 * counts.real), 0)
    has_rest = rng.integers(2, size=len(counts), dtype=bool)
    return rng.binomial(events.astype(np.int64), 0.5) + np.where(has_rest, counts - events, 0)


def _squared_errors(held_out: BatchedOperand, models: list[Model]) -> list[float]:
    """Those of models, over the squared norm."""
    return [held_out.squared_error(model) / (held_out.squared_norm + TINY) for model in models]


def _deviances(held_out: BatchedOperand, models: list[Model]) -> list[float]:
    """Those of models, for each count. Each is mixed with the mean rate, in its best proportion.

    Without that, one count in a slice that the other half left empty would be infinitely unlikely.
    """
    counts = Counts(held_out)
    total = counts.squared_norm
    mean_rate = total / (counts.mean_weight * math.prod(counts.shape))

    def least(model: Model) -> float:
        blocks, sum_of_rates = list(counts.rates(model)), counts.sum_of_rates(model)

        def deviance(share: float) -> float:
            logs = sum(x @ np.log((1 - share) * m + share * mean_rate + TINY) for x, m in blocks)
            return counts.deviance(float(logs), (1 - share) * sum_of_rates + share * total)

        return minimize_scalar(deviance, bounds=(0, 1)).fun

    return [least(model) / (total + TINY) for model in models]


def _clipped_errors(held_out: BatchedOperand, models: list[Model]) -> list[float]:
    """Squared errors clipped at the best model's threshold, over the squared norm of that model."""
    entries, _ = held_out.excerpt()
    thresholds = [threshold_for(abs(entries - formed(model))[entries != 0]) for model in models]
    best = int(np.argmin(thresholds))
    squared_norm = overlaps(models[best]).real.sum() * held_out.mean_weight + TINY
    return [Huber(thresholds[best]).squared_error(held_out, x) / squared_norm for x in models]


HELD_OUT_ERRORS = {"squares": _squared_errors, "poisson": _deviances, "huber": _clipped_errors}
