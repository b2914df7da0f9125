"""Split-half reliability: how well fits to two halves of the time agree on each source."""

from dataclasses import replace

import numpy as np

from ..core.backend import Array, adjoint
from ..metrics import match, matching
from .algebra import within
from .data.signals import Signals
from .pipeline import Pipeline
from .refinement.newton import normalize
from .subspace.preparation.loop import prepare

N_SEGMENTS = 32  # whole segments are drawn, which keeps the autocorrelation


def resampled_agreement(
    signals: Signals, unmixing: Array, pipeline: Pipeline, n_resamples: int
) -> Array:
    """(R,): for each source of the (M, R, channels) `unmixing`, how well the two halves agree."""
    centred = replace(prepare(signals, pipeline.channels)[0].signals, projection=None)
    own = within(centred.covariance)[: len(unmixing)]
    reference = normalize(centred, unmixing) @ own
    edges = np.linspace(0, signals.n_samples, N_SEGMENTS + 1).astype(int)

    def refitted(segments: Array) -> Array:
        runs = np.stack([edges[segments], edges[segments + 1]], axis=1)
        half, _ = prepare(signals.select(runs), pipeline.channels)
        return normalize(centred, pipeline.separate(half).unmixing @ half.whitening)

    scores = []
    for _ in range(n_resamples):
        first, second = map(refitted, np.sort(pipeline.rng.permutation(N_SEGMENTS).reshape(2, -1)))
        _, order = matching(abs(reference @ adjoint(first)).sum(axis=0))
        scores.append(match(abs(first[:, order] @ own @ adjoint(second))).mean(axis=0))
    return np.mean(scores, axis=0).clip(0, 1)
