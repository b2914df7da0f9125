"""Safeguarded quasi-Newton steps on the unmixing matrices, with a block-diagonal Hessian.

Near a solution the unknowns split by pair of sources: how much of j leaks into i in each dataset,
and of i into j. So each pair has its own small system, and its own step length.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint
from ...core.linalg import TINY
from ..data.signals import Signals

MAX_STEP = 0.5  # the largest leak that a step may add: the pairs part only near a solution
MAX_UPDATE = 0.8  # the norm of all pairs' steps together: below 1, no matrix can turn singular
CHANCE_CURVATURE = 20  # over all samples; less than this is noise, and is not divided by
SECANT_RANGE = (0.5, 4)  # how far one step may change a pair's step length
LENGTH_RANGE = (0.05, 1.5)  # of that length


class Equations(NamedTuple):
    """Estimating equations for the relative update ``W + E @ W``, per sample."""

    gradient: Array
    """(D, R, R), for each entry of E."""
    own: Array
    """(R, R, D, D): how the equations of E[:, i, j] change with E[:, i, j]."""
    mutual: Array
    """(R, R, D, D): how they change with the conjugate of E[:, j, i]."""


class NewtonFit(NamedTuple):
    unmixing: Array
    """(M, R, R), giving outputs of unit variance."""
    n_iter: int
    change: float
    """The last step, in standard errors, if the limit on steps ended the fit; else 0."""
    curvature: Array
    """(R, R): the least information that a sample gives on each pair."""


class AdaptiveEquations:
    """Estimating equations whose scores are fitted anew at steps 1, 3, 7, 15 and so on.

    `fit_scores` gives the weights of the sources' scores, and `equations` uses them.
    """

    def __init__(
        self,
        fit_scores: Callable[[Signals], Array],
        equations: Callable[[Signals, Array], Equations],
    ) -> None:
        self.fit_scores = fit_scores
        self.equations = equations
        self.n_calls = 0

    def __call__(self, sources: Signals) -> Equations:
        self.n_calls += 1
        if (self.n_calls + 1).bit_count() == 1:
            self.weights = self.fit_scores(sources)
        return self.equations(sources, self.weights)


class PairSolver:
    """The pairs' Hessians, made positive and inverted."""

    def __init__(self, equations: Equations, n_samples: int) -> None:
        _, own, mutual = equations
        self.pairs = i, j = np.triu_indices(len(own), 1)
        top = np.concatenate([own[i, j], mutual[i, j]], axis=2)
        bottom = np.concatenate([adjoint(mutual[i, j]), own[j, i].conj()], axis=2)
        values, self.vectors = np.linalg.eigh(np.concatenate([top, bottom], axis=1))
        self.curvature = np.zeros(own.shape[:2])
        self.curvature[i, j] = self.curvature[j, i] = values[:, 0]
        self.values = np.maximum(abs(values), CHANCE_CURVATURE / n_samples)

    def pack(self, x: Array) -> Array:
        """(..., D, R, R) to (..., pairs, 2D)."""
        i, j = self.pairs
        return np.concatenate([x[..., i, j], x[..., j, i].conj()], axis=-2).mT

    def unpack(self, x: Array) -> Array:
        """(pairs, 2D) to (D, R, R)."""
        (i, j), d = self.pairs, x.shape[1] // 2
        update = np.zeros((d, *self.curvature.shape), x.dtype)
        update[:, i, j], update[:, j, i] = x[:, :d].T, x[:, d:].T.conj()
        return update

    def solve(self, packed: Array) -> Array:
        weights = packed[..., None, :] @ self.vectors.conj() / self.values[:, None, :]
        return (weights @ self.vectors.mT)[..., 0, :]


def newton(
    signals: Signals,
    unmixing: Array,
    equations_at: Callable[[Signals], Equations],
    n_iter_max: int,
    tol: float,
    patience: float = math.inf,
    near: float = math.inf,
) -> NewtonFit:
    """Solve ``equations_at(sources) = 0``, until a step is below `tol` standard errors.

    It also ends if, `patience` times, a step of under `near` standard errors is no shorter than the
    shortest before it.
    """
    m, r, _ = unmixing.shape
    lengths, previous, shortest = np.ones(r * (r - 1) // 2), None, math.inf
    for n_iter in range(1, n_iter_max + 1):
        unmixing = normalize(signals, unmixing)
        equations = equations_at(signals.project(unmixing))
        solver = PairSolver(equations, signals.n_samples)
        gradient = solver.pack(equations.gradient)
        direction = -solver.solve(gradient)
        slope = np.vecdot(gradient, -direction).real
        if previous is not None:
            # The secant along the last step: shorter after an overshoot, longer after a crawl.
            last_direction, last_slope = previous
            remaining = np.vecdot(gradient, -last_direction).real / (last_slope + TINY)
            lengths = (lengths / (1 - remaining).clip(*SECANT_RANGE)).clip(*LENGTH_RANGE)
        previous = direction, slope

        lengths = np.minimum(lengths, MAX_STEP / (abs(direction).max(axis=1) + TINY))
        update = solver.unpack(lengths[:, None] * direction)[:m]
        update *= min(1, MAX_UPDATE / (np.linalg.norm(update, 2, axis=(1, 2)).max() + TINY))
        unmixing = unmixing + update @ unmixing
        change = float(np.sqrt(signals.n_samples * slope.mean() / direction.shape[1]))
        patience -= shortest <= change < near
        shortest = min(change, shortest)
        if change < tol or patience == 0:
            return NewtonFit(normalize(signals, unmixing), n_iter, 0.0, solver.curvature)
    return NewtonFit(normalize(signals, unmixing), n_iter_max, change, solver.curvature)


def normalize(signals: Signals, unmixing: Array) -> Array:
    """Scale each row to give unit variance."""
    own = signals.own_covariance
    return unmixing / np.sqrt(np.vecdot(unmixing, unmixing @ own).real)[..., None]
