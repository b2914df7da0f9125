"""From what the user passed to the problem that fits it."""

import math
from typing import Any

import numpy as np
from tensorly.tt_tensor import TTTensor

from ..core.chunks import CHUNK
from .boundary import Frame, check_dense, check_mask, check_train
from .operands.dense import DenseProblem
from .operands.problem import Problem, TrainProblem
from .stages.train import merge


class Input:
    """A checked tensor, dense or a train, that can be posed at any rank."""

    def __init__(self, tensor: Any, mask: Any = None, *, min_order: int = 3) -> None:
        self.cores, self.mask = None, None
        if not isinstance(tensor, TTTensor):
            self.tensor = check_dense(tensor, min_order=min_order)
            if mask is not None:
                self.mask = check_mask(mask, self.tensor)
        elif mask is None:
            self.cores, self.tensor = check_train(tensor, min_order=min_order)
        else:
            raise ValueError(
                "A TTTensor has no missing entries. Drop mask, or pass a dense tensor."
            )

    def pose(self, rank: int, rng: np.random.Generator, *, sketched: bool = True) -> Problem:
        if self.cores is None:
            return DenseProblem(self.tensor, self.mask, rank, rng, sketched=sketched)
        modes = tuple(range(len(self.cores)))
        train = TrainProblem(self.cores, Frame(self.tensor, modes, 0.0), rank, rng)
        if train.groups(wide=False) or math.prod(train.shape) > CHUNK:
            return train
        # Too short to hold the rank between its ends. As one block, its modes can be reordered.
        block = DenseProblem(merge(train.cores, [modes])[0].reshape(train.shape), None, rank, rng)
        log_scale = block.frame.log_scale + train.frame.log_scale
        block.frame = Frame(self.tensor, block.frame.order, log_scale)
        block.target.resolution = train.target.resolution
        return block
