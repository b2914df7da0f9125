"""The number of sources, by the minimum description length (MDL)."""

import numpy as np

from ..core.backend import Tensor
from ..core.checks import check_count
from .snapshots import Observation, observe


def count_sources(snapshots: Tensor, *, n_snapshots: int | None = None) -> int:
    """The number of sources in spatially white noise, by MDL. Coherent sources count as one.

    Parameters
    ----------
    snapshots : (sensors, samples) tensor, or their (sensors, sensors) covariance
    n_snapshots : int
        For a covariance, the number of snapshots behind it.

    Examples
    --------
    >>> from tt_jbss.doa import linear_array, simulate
    >>> count_sources(simulate(linear_array(8), [12, 19, 27], random_state=0))
    3
    """
    seen = observe(snapshots, None)
    if seen.n_snapshots is None:
        if n_snapshots is None:
            raise ValueError("snapshots is a covariance. Pass n_snapshots, the number behind it.")
        seen = seen._replace(n_snapshots=check_count(n_snapshots, "n_snapshots"))
    return count(seen)


def count(seen: Observation) -> int:
    """`count_sources` for a checked observation."""
    length = seen.n_snapshots
    if length is None:
        raise ValueError("Sources cannot be counted from a covariance alone. Pass n_sources.")
    if length < len(seen.covariance):
        raise ValueError(
            f"{length} snapshots are too few to count sources on {len(seen.covariance)} sensors. "
            "Pass n_sources, or more snapshots."
        )
    values = np.linalg.eigvalsh(seen.covariance)
    # Below the rounding of the input, eigenvalues are all alike.
    values = np.maximum(values / values[-1], max(10 * seen.eps, 1e-13))
    n_noise = np.arange(1, len(values) + 1)
    misfit = n_noise * np.log(np.cumsum(values) / n_noise) - np.cumsum(np.log(values))
    parameters = len(values) ** 2 - n_noise**2
    return len(values) - int(n_noise[np.argmin(length * misfit + parameters * np.log(length) / 2)])
