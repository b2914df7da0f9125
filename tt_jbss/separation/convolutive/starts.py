"""A start of the room's model, and the two measures by which starts are compared.

Each measure is blind to one fault. The likelihood sees speech that is given to the wrong talker.
But it rises when the covariances take in some of the other talkers, as those by turns do under
overlap. That fault shows as *crosstalk*: talkers are independent, so the outputs should have
nothing in common.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from ...core.backend import Array, adjoint, to_backend, to_host
from ...microphones import stft
from .model import SpatialModel
from .spectra.excerpt import SURVEY_SECONDS
from .spectra.moments import ROUNDING
from .spectra.whitening import Bins
from .wiener import Filter

CROSSTALK_HERTZ = 1000.0
"""Most of the power of speech lies below, so higher bins would hardly change the crosstalk."""

TALKER_COST = 0.06
"""In nats for each bin of a frame: what a further talker gains by fitting the noise."""


@dataclass(frozen=True, eq=False)
class Start:
    """The talkers that one method has found in the `bins` of a window with this `hop`."""

    method: str
    hop: int
    bins: Bins
    talkers: Array
    """(bins, talkers, M, M): their spatial covariances."""

    @property
    def n_talkers(self) -> int:
        return self.talkers.shape[1]

    def model(self) -> SpatialModel:
        bins = self.bins
        return SpatialModel.of(bins.whitening, bins.dewhitening, self.talkers, bins.noise)

    def within(self, bins: Bins) -> "Start":
        """The same talkers, in `bins` with other components or fewer frequencies."""
        return replace(self, bins=bins, talkers=bins.carried_over(self.talkers, self.bins))

    def cost(self) -> float:
        """The negative log-likelihood of a bin of a frame, plus a charge for each talker."""
        components = self.bins.components
        misfit = Filter.of(self.model(), np.array([0]), components).misfit(components)
        return misfit + TALKER_COST * self.n_talkers

    @functools.cached_property
    def crosstalk(self) -> float:
        """The `crosstalk` of the talkers at the first channel, below `CROSSTALK_HERTZ`."""
        if self.n_talkers == 1:
            return 0.0
        lower = self.within(self.bins.leading(self.bins.size, CROSSTALK_HERTZ))
        components = lower.bins.components
        spectra = to_backend(lower.bins.dewhitening, components) @ components
        images = Filter.of(lower.model(), np.array([0]), spectra).images(spectra)[:, :, 0]
        return crosstalk(to_host(images), self.bins.spacing)


def crosstalk(spectra: Array, spacing: float) -> float:
    """An output's absolute cross-spectrum with another, over its own power, for a typical pair.

    The (bins, outputs, frames) `spectra` are analysed anew with a short window. In the bins of the
    fit, filters can make any outputs uncorrelated, and the few frames leave more to chance.
    """
    whole_hops = np.pad(spectra, [(0, -len(spectra) % stft.OVERLAP), (0, 0), (0, 0)])
    rate = 2 * len(whole_hops) * spacing
    hop = round(SURVEY_SECONDS * rate / stft.OVERLAP)
    short = stft.analyse(stft.synthesise(whole_hops), hop=hop)
    sums = abs(short @ adjoint(short)).sum(axis=0, dtype=float) + ROUNDING**4
    shares = (sums.sum(axis=1) / sums.diagonal() - 1) / (len(sums) - 1)
    return float(np.exp(np.log(shares + ROUNDING).mean()))
