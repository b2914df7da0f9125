"""TT-CPD from end to end: plan, TT-SVD, CP of the cores, search among rivals, refinement."""

import math
from typing import Any, NamedTuple

import numpy as np
from tensorly.cp_tensor import CPTensor

from ..core.backend import Array, quiet_host
from ..core.checks import Seed, as_generator, check_count
from .algebra import TINY, Factors, random_factors
from .inputs import Input
from .operands.problem import Problem
from .rank.selection import estimate_rank
from .solvers.als import Descent
from .solvers.refinement import Refinement
from .starts.restarts import search, unrefined


class Result(NamedTuple):
    """A finished decomposition, and what is needed to report on it."""

    cp: CPTensor
    factors: Factors
    history: list[float]
    problem: Problem
    spectra: list[Array] | None

    def errors(self) -> list[float]:
        """The history of refinement. Without one, a pass over the tensor finds the error."""
        if self.history:
            return self.history
        target = self.problem.target
        return [math.sqrt(target.residual([f[0] for f in self.factors]) / (target.energy + TINY))]


@quiet_host()
def decompose(
    given: Input,
    rank: Any,
    init: Any,
    refine: bool,
    refinement: Refinement,
    random_state: Seed,
    sketched: bool = True,
) -> Result:
    """The work behind `tt_cpd`, `cp_als` and `TTCPD`."""
    rng, spectra = as_generator(random_state), None
    if not refine and (given.mask is not None or not (isinstance(init, str) and init == "tt")):
        raise ValueError("mask and init act only on the refinement. Drop them, or refine=False.")
    if isinstance(rank, str):
        if rank != "auto":
            raise ValueError(f"rank is {rank!r}. Pass an int >= 1, or 'auto'.")
        rank, spectra = estimate_rank(given, rng)
    problem = given.pose(check_count(rank, "rank"), rng, sketched=sketched)
    if refinement.verbose:
        print(f"Plan for rank {rank}: {problem.describe()}.")
    if refine:
        fit = _start(problem, init)
        history, factors = refinement.run(fit, problem.frame), fit.factors
    else:
        history, factors = [], unrefined(problem)
    return Result(problem.frame.to_cp(factors), factors, history, problem, spectra)


def _start(problem: Problem, init: Any) -> Descent:
    shape, rank, dtype = problem.shape, problem.rank, problem.target.dtype
    if not isinstance(init, str):
        return Descent(problem.target, problem.frame.from_cp(init, shape, rank, dtype))
    if init not in ("tt", "svd", "random"):
        raise ValueError(f"init is {init!r}. Pass 'tt', 'svd', 'random' or a CPTensor.")
    if not problem.target.energy:
        return Descent(problem.target, [np.zeros((1, rank, size)) for size in shape])
    if init == "tt":
        return search(problem)
    if init == "svd":
        return Descent(problem.target, problem.svd_start())
    return Descent(problem.target, random_factors(shape, rank, 1, dtype, problem.rng))
