"""What the engine asks of a tensor.

The MTTKRP (matricized tensor times Khatri-Rao product) of a mode is the tensor contracted with the
factors of all other modes: the right-hand side of that mode's least-squares problem.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.backend import Array, Tensor
from ...core.linalg import EPS
from ..factors import Factors, Model, Modes, gram, leave_one_out, select

EXACT = 1e-12
"""A relative error that counts as none in double precision."""

CANCELLATION = 1e3
"""Times the rounding of two squared norms: a smaller difference has too few digits left."""


class Operand(ABC):
    """A tensor that is known only through its products. Subclass it, and pass it to `tt_cpd`.

    Attributes
    ----------
    shape : tuple of int
    dtype : dtype
        That of the entries, in NumPy's terms or the active backend's. The model has it too.
    squared_norm : float
        The sum of the squared magnitudes of the entries. The error of a fit is its difference
        from the model's, so a fit ends at a relative error near 1e-7, or 1e-3 in single precision.

    Examples
    --------
    A tensor of 10⁹ entries, all but two of them zero.

    >>> import numpy as np
    >>> from tt_jbss import Operand, tt_cpd
    >>> class TwoEntries(Operand):
    ...     shape, dtype, squared_norm = (1000, 1000, 1000), np.float64, 3.0**2 + 4.0**2
    ...     def mttkrp(self, factors, mode):
    ...         others = [factor[:2] for n, factor in enumerate(factors) if n != mode]
    ...         product = np.zeros_like(factors[mode])
    ...         product[:2] = np.array([[3.0], [4.0]]) * np.prod(others, axis=0)
    ...         return product
    >>> tt_cpd(TwoEntries(), 2, random_state=0).weights.round(6)
    array([4., 3.])
    """

    shape: tuple[int, ...]
    dtype: Any
    squared_norm: float

    @abstractmethod
    def mttkrp(self, factors: Sequence[Tensor], mode: int) -> Tensor:
        """The unfolding along `mode`, times the Khatri-Rao product of the other modes' factors.

        Parameters
        ----------
        factors : list of (I_n, R) tensors
            One for each mode, on the active backend. Complex ones are to be conjugated, as in
            TensorLy's ``unfolding_dot_khatri_rao``.
        mode : int

        Returns
        -------
        (I_mode, R) tensor
        """


class Chain(NamedTuple):
    """A tensor as a product of blocks. All but the first have orthonormal rows."""

    blocks: list[Tensor]
    """Each is a matrix: its left bond, by its modes and its right bond."""
    groups: list[Modes]
    """The modes of each block, in their order there."""
    bases: Sequence[Array] = ()
    """If the blocks hold the core of a Tucker tensor: orthonormal columns for each mode."""


class BatchedOperand(Operand):
    """An operand that serves a whole sweep of many models at once, and says what else it can do.

    Its entries are those of the user's tensor over ``exp(log_scale)``, so that no square overflows.
    """

    dtype: np.dtype
    """That of the models, which is double precision on the host."""
    order: Modes
    """The modes in the order in which a sweep meets them."""
    like: Tensor
    """An array whose backend, device and precision the results take."""
    log_scale = 0.0
    eps = EPS
    """The relative rounding error of its products."""
    resolution = EPS
    """The relative rounding error of the user's entries, and so of the model that goes back."""
    tail = 0.0
    """If it stands in for another operand: the part of `squared_norm` that it has left out."""
    has_entries = False
    """Whether it can show an `excerpt` of its entries."""
    has_train = True
    """Whether it, or its `sketch`, has a `chain`."""
    is_multilinear = True
    """Whether it is one complete tensor, whatever the model, unless it `has_mask`."""
    is_sparse = False
    """Whether it lists its non-zeros."""
    has_mask = False
    """Whether entries have weights, so that each row of a factor has its own normal matrix."""
    mean_weight = 1.0
    """That of its entries, with 0 for a missing one."""

    def __init__(self, shape: Sequence[int], order: Modes, dtype: np.dtype) -> None:
        self.shape, self.order = tuple(shape), order
        self.dtype = np.promote_types(dtype, np.float64)
        self.n_observed: float = math.prod(map(float, shape))

    def stand_in_for(self, source: "BatchedOperand", tail: float) -> None:
        """Count the `tail` that was left out of `source` in all errors, and take its noise."""
        self.tail = tail
        self.squared_norm = self.squared_norm + tail
        self.n_observed, self.resolution = source.n_observed, source.resolution

    @property
    def exact(self) -> float:
        """The relative error at which a model is as exact as the data."""
        return max(EXACT, 4 * self.resolution)

    @abstractmethod
    def mttkrps(self, factors: Factors) -> Iterator[Tensor]:
        """The MTTKRP of each mode in `order`, (models, R, I_n), from the list as it is by then."""

    def mttkrp(self, factors: Sequence[Tensor], mode: int) -> Tensor:
        products = self.mttkrps([factor.mT[None] for factor in factors])
        return dict(zip(self.order, products, strict=True))[mode][0].mT

    def normals(self, factors: Factors) -> Iterator[Tensor]:
        """The normal matrices that go with `mttkrps`: (models, R, R), or (models, I_n, R, R)."""
        return leave_one_out(lambda mode: gram(factors[mode]), self.order)

    def equations(self, factors: Factors) -> Iterator[tuple[Tensor, Tensor]]:
        """The normal equations of each mode in `order`, from the list as it is by then."""
        return zip(self.normals(factors), self.mttkrps(factors), strict=True)

    @abstractmethod
    def squared_error(self, model: Model) -> float:
        """The squared distance to a model, right even when it is tiny."""

    def squared_errors(self, factors: Factors, inner: Tensor, overlaps: Tensor) -> Tensor:
        """`squared_error` for many models, from their inner products with it and their `overlaps`.

        Only where that difference has lost its digits is the tensor read again.
        """
        terms = overlaps.reshape(len(inner), -1).real
        squares = self.squared_norm + terms.sum(axis=1) - 2 * inner
        largest = terms.max(axis=1)
        rounding = CANCELLATION * (self.eps * self.squared_norm + EPS * largest)
        for index in (squares < rounding).nonzero()[0].tolist():
            squares[index] = self.squared_error(select(factors, index))
        return squares + self.resolution**2 * largest  # huge terms that cancel would be rounded

    def at_stake(self, losses: Tensor) -> Tensor:
        """What the gains of a sweep are measured against, for models with these relative errors."""
        return losses

    def work(self, rank: int) -> int:
        """About how many multiplications a sweep of one model takes."""
        return 2 * rank * (math.prod(self.shape) + 2 * rank * sum(self.shape))

    def sketch(
        self, rank: int, rng: np.random.Generator, *, patience: float = 1.0
    ) -> "BatchedOperand":
        """A stand-in that holds what a model of this rank can fit; itself if it is small already.

        With more `patience`, its weak directions are more accurate.
        """
        return self

    def widest_bond(self) -> int:
        """How many singular values it has to show at a bond."""
        return max(
            min(math.prod(self.shape[:n]), math.prod(self.shape[n:]))
            for n in range(1, len(self.shape))
        )

    def without_mask(self) -> "BatchedOperand":
        """An operand in which every entry counts, and whose expectation is this tensor."""
        return self

    def completed(self, model: Model) -> Any:
        """Its entries as an `Unfolded` operand, with any gaps filled from a model; or else None."""
        return None

    def slice_counts(self) -> dict[int, Array]:
        """If it has a mask: for each mode, the observed entries at each index."""
        return {}

    def suffices(self, rank: int) -> bool:
        """Whether a fit to this stand-in is as good as one to its source, within the noise."""
        return not self.tail

    def chain(self, order: Modes | None = None) -> Chain | None:
        """The tensor as input to TT-SVD, in this order of modes or the best; None if it cannot."""
        return None

    def excerpt(self, box: tuple[slice, ...] = ()) -> tuple[Array, Array]:
        """If it `has_entries`: those in a box, or all, on the host; and their weights."""
        raise NotImplementedError
