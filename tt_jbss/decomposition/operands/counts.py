"""Counts as an operand. Its distance to a model of their rates is the Poisson deviance."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import xlogy

from ...core.backend import Array
from ...core.checks import check_memory
from ...core.chunks import boxes
from ...core.errors import refusal
from ...core.linalg import TINY
from ..factors import Factors, Model, leave_one_out
from .base import BatchedOperand
from .implicit import Implicit
from .nonzeros import Coordinates
from .sparse import Sparse, side_by_side


class Counts(Implicit):
    """The entries of `source`, which is `Sparse` or has entries, as counts.

    The deviance of rates m, under the weights w of a mask, is 2 Σ w (x log(x / m) - x + m). It
    takes the place of the squared error, and the sum of the counts that of the squared norm.
    """

    def __init__(self, source: Any) -> None:
        super().__init__(source.shape, source.order, source.dtype)
        self.n_observed, self.mean_weight = source.n_observed, source.mean_weight
        self.weights: BatchedOperand | None = source.weights if source.has_mask else None
        self.events: Sparse = source
        """The counts times their weights."""
        self.unit = 0.0
        """For a dense tensor, its least count above zero: for whole numbers mostly 1."""
        weighted_logs = 0.0
        if source.has_entries:
            entries, weights = _nonzero_entries(source)
            self.events = Sparse(entries._replace(values=entries.values * weights))
            weighted_logs = entries.values @ xlogy(weights, weights)
            self.unit = float(entries.values.min(initial=entries.values.max(initial=0)))
        _refuse_negative(self.events)
        values = [block.matrix.data for block in self.events.blocks]
        self.squared_norm = float(sum(x.sum() for x in values))
        logs = sum(x @ np.log(x + TINY) for x in values) - weighted_logs
        self.saturated = float(logs) - self.squared_norm
        """The log-likelihood of rates that equal the counts, but for the terms that all share."""

    def work(self, rank: int) -> int:
        return 2 * self.events.work(rank)

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        raise NotImplementedError("Counts are fitted by their likelihood, not by least squares.")

    def exposures(self, factors: Factors) -> Iterator[Array]:
        """The MTTKRPs of the weights: how fast the sum of the rates grows with each unknown."""
        if self.weights is not None:
            return self.weights.mttkrps(factors)
        return leave_one_out(lambda mode: factors[mode].sum(axis=2, keepdims=True), self.order)

    def sum_of_rates(self, model: Model) -> float:
        """The weighted sum of a model's entries."""
        exposure = next(self.exposures([factor[None] for factor in model]))
        return float((exposure * model[self.order[0]]).sum())

    def rates(self, model: Model) -> Iterator[tuple[Array, Array]]:
        """The non-zero counts and a model's entries there, by block."""
        columns = [side_by_side(factor) for factor in model]
        for block in self.events.blocks:
            left, right = (side.product(columns) for side in block.sides)
            yield block.matrix.data, block.sampled_product(left, right)

    def squared_error(self, model: Model) -> float:
        logs = sum(counts @ np.log(rates + TINY) for counts, rates in self.rates(model))
        return self.deviance(float(logs), self.sum_of_rates(model))

    def deviance(self, logs: float, sum_of_rates: float) -> float:
        """That of rates m with this sum, whose Σ w x log m is `logs`."""
        return max(2 * (self.saturated - logs + sum_of_rates), 0.0)

    def allotted(self, model: Model) -> tuple[Model, float]:
        """The expectation step: the components share each count, in the ratio of their rates.

        It gives each component's sum over each slice, laid out as a model, and Σ w x log m.
        """
        columns = [side_by_side(factor) for factor in model]
        totals, logs = [np.zeros_like(x) for x in columns], 0.0
        for block in self.events.blocks:
            products = [side.product(columns) for side in block.sides]
            rates = block.sampled_product(*products)
            rates += TINY
            ratios = block.like_matrix(block.matrix.data / rates)
            logs += block.matrix.data @ np.log(rates, out=rates)
            for number, matrix in enumerate([ratios, ratios.T]):
                shares = matrix @ products[1 - number]
                shares *= products[number]
                for mode in block.sides[number].indices:
                    block.sides[number].add_by_index(totals[mode], shares, mode)
        return [total.T for total in totals], logs


def _nonzero_entries(source: BatchedOperand) -> tuple[Coordinates, Array]:
    """The observed non-zeros of a dense operand, and their weights, read a chunk at a time."""
    parts, n_bytes = [], 0
    for box in boxes(np.broadcast_to(0, source.shape)):
        entries, weights = source.excerpt(box)
        found = np.nonzero(entries)
        indices = [(x + span.start).astype(np.int32) for x, span in zip(found, box, strict=True)]
        parts.append([entries[found], weights[found], *indices])
        n_bytes += sum(x.nbytes for x in parts[-1])
        check_memory(n_bytes, "The non-zero counts", "Fit a part of the tensor.")
    values, weights, *indices = map(np.concatenate, zip(*parts, strict=True))
    return Coordinates(indices, values, source.shape), weights


def _refuse_negative(events: Sparse) -> None:
    for block in events.blocks:
        lowest = block.matrix.data.argmin()
        if block.matrix.data[lowest] < 0:
            problem = f"has a negative count at index {block.index_of(lowest)}, counted from 0"
            raise refusal("tensor", f"{problem}. Correct it, or use least squares.")
