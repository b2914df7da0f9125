"""TT-CPD from end to end: TT-SVD, CP of the cores, restarts if needed, refinement."""

import math
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tensorly.cp_tensor import CPTensor

from ..core.backend import Array, Tensor, quiet_host
from ..core.checks import check_count
from ..core.linalg import TINY
from .factors import Factors, random_factors, select
from .inputs import as_operand, refusal
from .models import from_cp, to_cp
from .operands.base import Operand
from .rank.selection import estimate_rank
from .solvers.als import ALS
from .solvers.stopping import Refinement
from .starts.algebraic import svd_start, wide_groups
from .starts.grouping import describe
from .starts.restarts import search, unrefined


class Result(NamedTuple):
    """A finished decomposition, and what is needed to report on it."""

    cp: CPTensor
    operand: Operand
    factors: Factors
    history: list[float]
    spectra: list[Array] | None

    def errors(self) -> list[float]:
        """The history of refinement. Without one, a pass over the tensor finds the error."""
        if self.history:
            return self.history
        squared_error = self.operand.squared_error(select(self.factors, 0))
        return [math.sqrt(squared_error / (self.operand.squared_norm + TINY))]


@quiet_host()
def decompose(
    tensor: Any,
    mask: Tensor | None,
    rank: Any,
    init: Any,
    refine: bool,
    refinement: Refinement,
    rng: np.random.Generator,
) -> Result:
    """The work behind `tt_cpd`, `cp_als` and `TTCPD`, on checked input."""
    if not refine and (mask is not None or not (isinstance(init, str) and init == "tt")):
        raise refusal("refine", "is False, but mask and init act only on the refinement.")
    spectra = None
    if isinstance(rank, str):
        if rank != "auto":
            raise refusal("rank", f"is {rank!r}. Pass an int >= 1, or 'auto'.")
        rank, spectra = estimate_rank(partial(as_operand, tensor, mask), rng)
    operand = as_operand(tensor, mask, rank := check_count(rank, "rank"))
    if refinement.verbose:
        groups = wide_groups(operand.sketch(rank, rng), rank)
        print(f"Plan for rank {rank}: {describe(operand, groups)}.")
    if refine:
        with _progress_bar(refinement.verbose) as bar:
            stop = refinement.rule(lambda fit: to_cp(operand, fit.factors), bar)
            factors = _start(operand, rank, init, rng).run(stop).factors
    else:
        factors = unrefined(operand, rank, rng)
    return Result(to_cp(operand, factors), operand, factors, refinement.errors, spectra)


def _start(operand: Operand, rank: int, init: Any, rng: np.random.Generator) -> ALS:
    if isinstance(init, (CPTensor, tuple, list)) and len(init) == 2:
        return ALS(operand, from_cp(operand, init, rank))
    if not (isinstance(init, str) and init in ("tt", "svd", "random")):
        raise refusal("init", f"is {init!r}. Pass 'tt', 'svd', 'random' or a CPTensor.")
    if init == "tt":
        return search(operand, rank, rng)
    if init == "svd":
        return ALS(operand, svd_start(operand.sketch(rank, rng), rank, rng))
    start = random_factors(operand.shape, rank, 1, operand.dtype, rng)
    return ALS(operand, [factor * bool(operand.squared_norm) for factor in start])


def _progress_bar(shown: bool) -> Any:
    if not shown:
        return nullcontext()
    from tqdm import tqdm

    return tqdm(desc="ALS", unit="sweep")
