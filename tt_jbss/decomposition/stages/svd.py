"""TT-SVD over groups of modes (Ji & Liu, section 2.1): cut each bond in turn by a truncated SVD."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.backend import Array
from ...core.linalg import EPS, leading_vectors, numerical_rank


def grouped_svd(
    blocks: Sequence[Array],
    counts: Sequence[int],
    ranks: Sequence[int | None],
    eps: float = EPS,
    budget: float | None = None,
) -> tuple[list[Array], list[Array]]:
    """A train with a core for each group of ``counts[n]`` modes, and the spectrum at each bond.

    `blocks` is a chain of (r, I, ..., r') arrays, all but the first with orthonormal rows. The
    norm ends in the last core. `ranks` caps the bonds, rounding of size `eps` is cut off, and
    `budget` is a squared error to share between them.
    """
    cores, spectra, (rest, *waiting) = [], [], blocks
    for bond, count in enumerate(counts):
        while rest.ndim - 2 < count:
            block = waiting.pop(0)
            joined = rest.reshape(-1, len(block)) @ block.reshape(len(block), -1)
            rest = joined.reshape(*rest.shape[:-1], *block.shape[1:])
        size, later = math.prod(rest.shape[1 : 1 + count]), rest.shape[1 + count :]
        if bond == len(ranks):
            break
        matrix = rest.reshape(len(rest) * size, -1)
        basis, values = leading_vectors(matrix, ranks[bond] if budget is None else None)
        keep = min(numerical_rank(values, eps), ranks[bond] or len(values))
        if budget is not None:
            tails = np.append(np.cumsum(values[::-1] ** 2)[::-1], 0)
            keep = min(keep, max(1, int(sum(tails > budget / (len(ranks) - bond)))))
            budget = max(budget - tails[keep], 0.0)
        cores.append(basis[:, :keep].reshape(len(rest), size, keep))
        spectra.append(values)
        rest = (basis[:, :keep].conj().T @ matrix).reshape(keep, *later)
    return [*cores, rest.reshape(len(rest), size, -1)], spectra
