"""Independent vector analysis (IVA): maximum likelihood, under the learnt scores.

It is that of Kim, Eltoft & Lee (2006), with the correlated datasets of Anderson et al. (2012).

With y_r the vector of source r across the datasets, it maximizes

    Σ_r E[log p_r(y_r)] + Σ_m log |det W_m|
"""

import numpy as np

from ...core.backend import Array, Tensor, adjoint, compiled, namespace
from ...core.linalg import TINY
from ..algebra import patterns, unit_columns
from ..cumulants.moments import augment
from ..data.signals import Signals
from ..subspace.folds import halves
from .newton import Equations
from .scores import FLOOR, ScoreGeometry, Scores, block_length, fit_weights, geometry_of

MAX_PRIVATE_STEPS = 8  # each is a pass over the data, and two or three are usual
UNNOTICED = 1e-5  # a squared leak of -50 dB


def likelihood_equations(sources: Signals, weights: Array) -> Equations:
    """E[score_i y_j] in each dataset, and its derivatives."""
    geometry = geometry_of(sources)
    gradient, slopes = sources.average(_sums, geometry, weights, block=block_length(sources))
    identity = np.eye(len(gradient))
    own = geometry.derivative(slopes) * (patterns(sources.covariance).conj() + FLOOR * identity)
    return Equations(gradient, own, np.broadcast_to(identity, own.shape))


def noise_scores(sources: Signals, weights: Array) -> Array:
    """(blocks, M, pairs): how the likelihood rises with noise that is common to two sources.

    This is the product of their scores within a dataset. Its mean is 0 if there is no sensor noise.
    """
    geometry, block = geometry_of(sources), block_length(sources)
    (products,) = sources.average(_score_products, geometry, weights, joined=1, block=block)
    return products[:, : len(sources.arrays), *np.triu_indices(len(weights), 1)]


def without_private(whitened: Signals, excerpt: Signals, unmixing: Array) -> Array:
    """Tilt the (M, R, rows) `unmixing` until no unshared direction leaks into the sources.

    The shared directions were found from correlations alone; the scores see them more sharply.
    Each step is shrunk as far as the two halves of the time disagree on it.
    """
    m, r, rows = unmixing.shape
    parts = halves(whitened)
    block = min(block_length(excerpt), *(half.n_samples for half in parts))
    for _ in range(MAX_PRIVATE_STEPS):
        geometry = geometry_of(whitened.project(unmixing))
        arguments = unmixing, geometry, fit_weights(excerpt.project(unmixing))
        sums = [half.average(_private_sums, *arguments, block=block) for half in parts]
        gradients, slopes = map(np.array, zip(*sums, strict=True))
        jacobians = geometry.derivative(slopes.mean(axis=0))
        curvature = np.einsum("rnmm->mrn", jacobians).real[:m].clip(1)
        unshared = np.eye(rows) - np.linalg.pinv(unmixing) @ unmixing
        first, second = gradients[:, :m] @ unshared / curvature
        step = (first + second) / 2
        agreement = np.vecdot(first, second).real / (np.vecdot(step, step).real + TINY)
        step *= agreement.clip(0)[..., None]
        unmixing = unit_columns((unmixing - step).mT).mT
        length = np.linalg.norm(step, axis=2, keepdims=True)
        # Stop at a standard error, or where no one could notice the rest.
        if (length**2 < np.maximum((rows - r) / (curvature * whitened.n_samples), UNNOTICED)).all():
            break
    return unmixing


@compiled
def _sums(x: Tensor, geometry: ScoreGeometry, weights: Tensor, *, block: int) -> tuple[Tensor, ...]:
    scores = Scores(x, geometry, weights, block)
    # Weighting each slope by the other source's loudness makes the steps right for speech too.
    loudness = scores.q.reshape(x.shape[1:]).mT
    slopes = namespace(x).stack([own @ loudness for own in scores.slopes()])
    return scores.values @ adjoint(augment(x)), slopes / geometry.dimension[:, 0, 0]


@compiled
def _private_sums(
    x: Tensor, unmixing: Tensor, geometry: ScoreGeometry, weights: Tensor, *, block: int
) -> tuple[Tensor, Tensor]:
    xp, scores = namespace(x), Scores(unmixing @ x, geometry, weights, block)
    slopes = xp.stack([xp.sum(own, axis=1, keepdims=True) for own in scores.slopes()])
    return scores.values @ adjoint(augment(x)), slopes


def _score_products(
    x: Array, geometry: ScoreGeometry, weights: Array, *, block: int
) -> tuple[Array]:
    scores = Scores(x, geometry, weights, block).values
    blocks = scores.reshape(*scores.shape[:2], -1, block).transpose(2, 0, 1, 3)
    return (blocks @ adjoint(blocks),)
