"""Recordings as tensors, with how they line up and what MNE knows of them."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...core.backend import Array, Tensor

SAME = 0.6  # the share of all named channels that each dataset needs, to have the same ones


class Recordings(NamedTuple):
    """Arrays or MNE objects, as tensors. The lists have one entry per dataset."""

    arrays: list[Tensor]
    """(channels, samples), with every sample; epochs lie end to end."""
    paired: list[Array | slice]
    """The samples that line up across the datasets."""
    usable: Array | None = None
    """Which of the paired samples lie outside bad segments."""
    channel_names: list[list[str]] | None = None
    sample_rate: float | None = None
    positions: list[Array] | None = None
    """(channels, 3), in metres, with zeros for the channels that a scalp map leaves out."""
    epoch: int | None = None
    """The samples in an epoch, if that is what the recordings hold."""

    def common_channels(self) -> list[Array] | None:
        """Each dataset's channels, numbered alike; None unless most of them are the same in all.

        Arrays with equally many channels may have the same ones. The fit tests whether that helps.
        """
        names: Any = self.channel_names or [range(len(x)) for x in self.arrays]
        numbers = {name: k for k, name in enumerate(dict.fromkeys(itertools.chain(*names)))}
        if min(map(len, names)) < len(numbers) * (1 if self.channel_names is None else SAME):
            return None
        return [np.array([numbers[name] for name in own]) for own in names]

    def aligned(self) -> list[Tensor]:
        return [
            x if isinstance(samples, slice) else x[:, samples]
            for x, samples in zip(self.arrays, self.paired, strict=True)
        ]
