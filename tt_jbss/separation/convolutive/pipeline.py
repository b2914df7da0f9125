"""From a recording to a model of its room.

A survey finds the steady noise, and the places from which someone speaks alone. The talkers'
spatial covariances then have two starts:

- *by turns*: a mixture model, from the moments of each place;
- *by bins*: the frequency bins are the datasets of a joint separation, whose outline carries over
  (Ji & Liu, 2024). Each bin is separated on its own, and neighbours are aligned.

Where people clearly take turns, the first is enough. Otherwise the likelihood chooses.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.backend import Array, adjoint, to_host
from ...core.errors import InputError
from ...microphones.recording import BLOCK, MeasuredAudio
from . import diagonal, mixture
from .counting import count_talkers
from .diagnosis import doubt
from .model import RoomModel, SpatialModel
from .spectra.excerpt import Reader, spectra_of
from .spectra.whitening import Bins
from .survey import survey
from .wiener import Filter
from .windows import Windows

LEAST_SECONDS = 0.5
LEAST_SAMPLES = 4 * BLOCK
"""Less than this leaves fewer frames in a bin than its filters have entries."""

TURN_COMPONENTS = 4
"""Of each bin, for the start by turns. Few people speak at once there."""

SPARE_COMPONENTS = 3
"""Beyond one for each talker, for the start by bins. They hold echoes and noise."""

TRIAL_HERTZ = 2000.0
"""Most of speech lies below. There the turns are found, and the starts are compared."""

CLEAR_TURNS_OVERLAP = 0.025
"""With less `overlap` than this, people clearly take turns. Speech at once has 0.03 to 0.25."""

CLEAR_TURNS_SECONDS = 4.0
"""For each place. In less, the mixture model can make any speech look like turns."""

CROWDED_TURNS_OVERLAP = 0.06
"""The limit for more talkers than channels, where the start by bins is slow and much weaker."""

TALKER_COST = 0.06
"""In nats for each bin of a frame: what a further talker gains by fitting the noise."""

TIED_COST = 0.01
"""Within this, the start by bins is taken: in speech at once it has the fewer bad failures."""

OVERLAP_COST = 1.5
"""In nats for each component, for overlap beyond clear turns. The covariances by turns then take
in some of the other talkers, which raises the likelihood and separates worse."""


class Start(NamedTuple):
    method: str
    hop: int
    bins: Bins
    talkers: Array
    """(bins, talkers, M, M): their spatial covariances."""


def check_length(n_samples: int, rate: float) -> None:
    """Refuse a clip that holds too few frames."""
    least = max(LEAST_SECONDS * rate, LEAST_SAMPLES)
    if n_samples < least:
        raise InputError(
            f"The audio is too short for its window: {n_samples} samples at {rate:g} Hz. Pass at "
            f"least {least / rate:.2g} s, as (microphones, samples); 10 s or more separate well."
        )


def fit_room(
    recording: MeasuredAudio,
    live: Array,
    rate: float,
    n: int | None,
    rng: np.random.Generator,
    announce: Callable[[str], None],
) -> tuple[RoomModel, str, str | None]:
    """The model of `n` talkers, or of as many as are counted; its method; and any doubt."""
    levels = recording.levels(live)
    reader = Reader.of(recording, levels, rate)
    seconds = BLOCK * int(recording.sounding(levels).sum()) / rate
    windows = Windows(reader, survey(reader, n), max(seconds, LEAST_SECONDS))
    announce("separating")
    method, hop, bins, talkers = _best_start(windows, n, rng)
    announce("finishing")
    model = SpatialModel.of(bins.whitening, bins.dewhitening, talkers, bins.noise)
    if reader.is_reduced:
        model = _at_all_microphones(model, bins, hop, windows)
    room = RoomModel(levels, recording.means[live], hop, model)
    return room, method, doubt(bins, model.n_talkers, seconds, in_turns=method == "turns")


def _best_start(windows: Windows, n: int | None, rng: np.random.Generator) -> Start:
    n_places = len(windows.survey.places)
    if n_places < (n or 1):
        return _by_bins(windows, n, rng)
    alone = windows.alone(windows.mixture)
    turns = mixture.from_places(windows.bins(windows.mixture, TURN_COMPONENTS, TRIAL_HERTZ), alone)
    if not _are_clear(turns, windows, n):
        rival = _by_bins(windows, n, rng)
        if _is_likelier(rival, turns, windows):
            return rival
        # Under overlap, who speaks in the lower bins says too little about the higher ones.
        turns = mixture.from_places(windows.bins(windows.mixture, TURN_COMPONENTS), alone)
    bins = windows.bins(windows.final, TURN_COMPONENTS)
    return Start("turns", windows.final, bins, mixture.talker_covariances(turns, bins))


def _are_clear(turns: mixture.Mixture, windows: Windows, n: int | None) -> bool:
    """Whether people clearly take turns. One place may be several people who never pause."""
    (channels, length), n_places = windows.signals.shape, len(windows.survey.places)
    if n_places == 1 or length < CLEAR_TURNS_SECONDS * n_places * windows.reader.rate:
        return False
    if n is not None and n > channels:
        return turns.overlap() < CROWDED_TURNS_OVERLAP
    return turns.overlap() < CLEAR_TURNS_OVERLAP


def _by_bins(windows: Windows, n: int | None, rng: np.random.Generator) -> Start:
    n = n or count_talkers(functools.partial(windows.bins, windows.pilot))
    size = n + SPARE_COMPONENTS
    if n > len(windows.signals):
        # A shorter window leaves fewer of the talkers in each bin of a frame.
        clusters = mixture.bin_by_bin(windows.bins(windows.mixture, size), n, rng)
        bins = windows.bins(windows.pilot, size)
        return Start("clustering", windows.pilot, bins, mixture.talker_covariances(clusters, bins))
    pilot, bins = windows.bins(windows.pilot, size).leading(n), windows.bins(windows.final, size)
    return Start("diagonalization", windows.final, bins, diagonal.talker_covariances(pilot, bins))


def _is_likelier(rival: Start, turns: mixture.Mixture, windows: Windows) -> bool:
    """Whether the start by bins explains the lower bins better than the `turns` do."""
    trial = windows.bins(rival.hop, TURN_COMPONENTS, TRIAL_HERTZ)
    by_turns = _cost(trial, mixture.talker_covariances(turns, trial)) + TIED_COST
    if rival.method == "diagonalization":
        by_turns += OVERLAP_COST * trial.size * max(turns.overlap() - CLEAR_TURNS_OVERLAP, 0)
    return _cost(trial, trial.carried_over(rival.talkers, rival.bins)) < by_turns


def _cost(bins: Bins, talkers: Array) -> float:
    model = SpatialModel.of(bins.whitening, bins.dewhitening, talkers, bins.noise)
    misfit = Filter.of(model, np.array([0]), bins.components).misfit(bins.components)
    return misfit + TALKER_COST * model.n_talkers


def _at_all_microphones(
    model: SpatialModel, bins: Bins, hop: int, windows: Windows
) -> SpatialModel:
    """A `model` of the reader's channels, with each microphone regressed on its white `bins`."""
    count, _, frames = bins.components.shape
    regressors, parts = adjoint(bins.components) / frames, []
    for group in windows.reader.groups():
        spectra = spectra_of(group.signals(windows.stretches), hop, count)
        parts.append(to_host(spectra @ regressors))
    whitening = model.whitening @ windows.reader.basis.astype(np.float32)
    return SpatialModel(whitening, np.concatenate(parts, axis=1), model.sources)
