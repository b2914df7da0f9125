"""Independent vector analysis of whitened bins, with a Gaussian model of time-varying variance.

For the filters W of each bin, with outputs y = W x, it minimizes

    mean over frames of  Σₙ (|yₙ|² / vₙ + log vₙ)  -  log |det W|²

in turn over the variances v, which a range of bins shares, and over W, by iterative source
steering: rank-one updates that need no inverse.
"""

from ...core.backend import Tensor, compiled, namespace
from .moments import output_powers, smoothed, weighted_covariances


def steered(filters: Tensor, covariances: Tensor) -> Tensor:
    """One sweep over (M, M, bins) `filters`, given each output's weighted covariance."""
    xp = namespace(filters)
    for k in range(len(filters)):
        row, conjugate = filters[k], xp.conj(filters[k])
        first, *rest = (covariances[:, :, j] * conjugate[j] for j in range(len(row)))
        pulled = sum(rest, first)
        inverse = 1 / xp.sum(pulled * row, axis=1).real
        filters = filters - (xp.sum(pulled * filters, axis=1) * inverse)[:, None] * row
        filters = xp.concat([filters[:k], (row * xp.sqrt(inverse[k]))[None], filters[k + 1 :]])
    return filters


@compiled
def iva_step(filters: Tensor, products: Tensor, *, band: int, reach: int = 0) -> Tensor:
    """Update the filters, with one variance for each `band` of bins and `reach` more each side."""
    variances = smoothed(output_powers(filters, products, band), reach)
    return steered(filters, weighted_covariances(1 / variances, products))
