"""A user's `Operand`, checked, scaled and given the batch axis that the engine works with."""

import math
from collections.abc import Iterator
from numbers import Integral

import numpy as np

from ...core import backend
from ...core.backend import Array, to_backend, to_host
from ...core.errors import InputError, InputTypeError
from ..factors import Factors, Model, overlaps, select
from .base import Operand
from .implicit import Implicit


class Custom(Implicit):
    """`operand` at unit norm. Its `mttkrp` gets one model at a time, on the active backend."""

    has_train = False

    def __init__(self, operand: Operand) -> None:
        self.operand, self.name = operand, type(operand).__name__
        for attribute in "shape", "dtype", "squared_norm":
            if not hasattr(operand, attribute):
                raise InputTypeError(f"{self.name} has no {attribute}. Every Operand needs one.")
        self.like = to_backend(np.zeros(0, self._dtype()))
        shape = self._shape()
        super().__init__(shape, tuple(range(len(shape))), backend.float_dtype(self.like))
        self.eps = float(np.finfo(backend.float_dtype(self.like)).eps)
        self.resolution = self.eps**0.5
        norm = self._norm()
        self.scale, self.squared_norm = norm or 1.0, float(norm > 0)
        self.log_scale = math.log(self.scale)

    def mttkrps(self, factors: Factors) -> Iterator[Array]:
        for mode in self.order:
            models = (select(factors, index) for index in range(len(factors[0])))
            yield np.stack([self._mttkrp(model, mode) for model in models])

    def squared_error(self, model: Model) -> float:
        squares = self.difference_of_norms(model)
        if squares < -self.resolution * (self.squared_norm + abs(overlaps(model)).max()):
            raise InputError(
                f"{self.name}.mttkrp gives products that no tensor of its squared_norm has. Check "
                "that it leaves out the factor of mode, and that the norm is squared."
            )
        return max(squares, 0.0)

    def work(self, rank: int) -> int:
        """That of the factors alone: the cost of the user's product is not known."""
        return 4 * rank**2 * sum(self.shape)

    def _mttkrp(self, model: Model, mode: int) -> Array:
        factors = [to_backend(factor.T.copy(), self.like) for factor in model]
        result = to_host(backend.detach(self.operand.mttkrp(factors, mode)))
        expected = model[mode].T.shape
        if result.shape != expected:
            raise InputError(
                f"{self.name}.mttkrp gave the shape {result.shape} for mode {mode}. "
                f"It must give {expected}: the length of that mode by the rank."
            )
        if not np.isfinite(result).all():
            raise InputError(f"{self.name}.mttkrp gave NaN or infinity for mode {mode}.")
        if result.dtype.kind == "c" and self.dtype.kind != "c":
            raise InputTypeError(f"{self.name}.mttkrp is complex. Give the class a complex dtype.")
        return result.T.astype(self.dtype) / self.scale

    def _dtype(self) -> np.dtype:
        given = self.operand.dtype
        if type(given).__module__ == "torch":
            given = str(given).removeprefix("torch.").replace("bfloat16", "float32")
        try:
            return backend.float_dtype(np.zeros(0, given))
        except TypeError as error:
            raise InputTypeError(f"{self.name}.dtype is {given!r}. Make it a dtype.") from error

    def _shape(self) -> tuple[int, ...]:
        shape = self.operand.shape
        if not np.iterable(shape) or not all(isinstance(size, Integral) for size in shape):
            raise InputTypeError(f"{self.name}.shape is {shape!r}. Make it a tuple of ints.")
        return tuple(map(int, shape))

    def _norm(self) -> float:
        given = self.operand.squared_norm
        value = to_host(backend.detach(given))
        if value.ndim or value.dtype.kind not in "iufc" or not 0 <= value.real < math.inf:
            raise InputError(f"{self.name}.squared_norm is {given!r}. Make it a number >= 0.")
        return math.sqrt(value.real)
