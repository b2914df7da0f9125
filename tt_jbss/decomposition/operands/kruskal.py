"""A CP tensor (a Kruskal tensor) as an operand. It is never formed."""

from collections.abc import Iterator

import numpy as np

from ...core.backend import Array, adjoint
from ...core.checks import check_memory
from ...core.linalg import khatri_rao
from ...core.svd import leading_vectors, numerical_rank
from ..factors import Factors, Model, Modes, gram, leave_one_out, norms, overlaps
from .base import CANCELLATION
from .implicit import Implicit
from .layout import splits
from .sketch import width_for
from .train import Train


class Kruskal(Implicit):
    """The sum of rank-1 `terms` with these `weights`, on the host. Its largest term has norm 1."""

    def __init__(self, weights: Array, terms: Model, order: Modes) -> None:
        super().__init__([x.shape[1] for x in terms], order, np.result_type(weights, *terms))
        self.terms: Model = []
        with np.errstate(divide="ignore"):
            log_weights = np.log(abs(weights))[:, None]
            for factor in terms:
                peaks = abs(factor).max(axis=1, keepdims=True)
                factor = factor.astype(self.dtype) / (peaks + (peaks == 0))
                log_weights = log_weights + np.log(peaks) + np.log(norms(factor))
                self.terms.append(factor / norms(factor))
        if np.isfinite(log_weights.max()):
            self.log_scale = float(log_weights.max())
        self.terms[0] *= np.sign(weights)[:, None] * np.exp(log_weights - self.log_scale)
        self.squared_norm = max(float(overlaps(self.terms).real.sum()), 0.0)
        self._sketches: dict[int, Train] = {}

    def work(self, rank: int) -> int:
        return rank * sum(self.shape) * (3 * len(self.terms[0]) + 4 * rank)

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        return mttkrps_of_model(self.terms, factors, self.order)

    def sketch(self, rank: int, rng: np.random.Generator, *, patience: float = 1.0) -> Train:
        width = min(width_for(rank), len(self.terms[0]))
        if width not in self._sketches:
            self._sketches[width] = self._rounded(width)
        return self._sketches[width]

    def _rounded(self, width: int) -> Train:
        """Its TT-SVD. The modes beyond each bond enter only by the Gram matrix of their terms."""
        terms = [self.terms[mode] for mode in self.order]
        size = 16 * width * len(terms[0]) * max(self.shape)
        check_memory(size, "The train of the CPTensor", "Ask for a lower rank.")
        beyond = np.cumprod([gram(factor) for factor in terms[:0:-1]], axis=0)[::-1]
        cores, carried = [], np.ones((1, len(terms[0])))
        for factor, overlap in zip(terms[:-1], beyond, strict=True):
            squares, vectors = np.linalg.eigh(overlap.T)
            columns = khatri_rao([carried, factor.T])
            basis, values = leading_vectors(columns @ (vectors * abs(squares) ** 0.5), width)
            basis = basis[:, : numerical_rank(values, self.resolution)]
            cores.append(basis.reshape(len(carried), factor.shape[1], -1))
            carried = adjoint(basis) @ columns
        train = Train([*cores, (carried @ terms[-1])[..., None]], self.order)
        tail = self.squared_norm - train.squared_norm
        rounding = CANCELLATION * self.eps * abs(overlaps(terms)).sum()  # terms may cancel
        is_resolved = tail > rounding and width < len(terms[0])
        train.stand_in_for(self, tail if is_resolved else 0.0)
        return train


def formed(model: Model) -> Array:
    """The tensor that a CP `model` on the host stands for."""
    shape = tuple(factor.shape[1] for factor in model)
    split = splits(shape)[0]
    return (khatri_rao(model[:split], -1).T @ khatri_rao(model[split:], -1)).reshape(shape)


def mttkrps_of_model(model: Model, factors: Factors, order: Modes) -> Iterator[Array]:
    """`BatchedOperand.mttkrps` for the tensor that a CP `model` stands for."""
    crosses = leave_one_out(lambda mode: factors[mode].conj() @ model[mode].T, order)
    for mode, cross in zip(order, crosses, strict=True):
        yield cross @ model[mode]
