"""From a recording to a model of its room.

A survey finds the steady noise, and the places from which someone speaks alone. The talkers'
spatial covariances then have two starts:

- *by turns*: a mixture model, from the moments of each place;
- *by bins*: the frequency bins are the datasets of a joint separation, whose outline carries over
  (Ji & Liu, 2024). Each bin is separated on its own, and neighbours are aligned.

Where people clearly take turns, the first is enough. Otherwise it is taken only if it is the
likelier and, where both count the same talkers, has no more crosstalk.
"""

import functools
from collections.abc import Callable

import numpy as np

from ...core.backend import Array, adjoint, to_host
from ...core.errors import InputError
from ...microphones.recording import BLOCK, MeasuredAudio
from . import diagonal, mixture
from .counting import SPARE_COMPONENTS, count_talkers, pilot_size
from .diagnosis import doubt
from .model import RoomModel, SpatialModel
from .spectra.excerpt import Reader, spectra_of
from .spectra.whitening import Bins
from .starts import Start
from .survey import survey
from .windows import Windows

LEAST_SECONDS = 0.5
LEAST_SAMPLES = 4 * BLOCK
"""Less than this leaves fewer frames in a bin than its filters have entries."""

TURN_COMPONENTS = 4
"""Of each bin, for the start by turns. Few people speak at once there."""

TRIAL_HERTZ = 2000.0
"""Most of speech lies below. There the turns are found, and the starts are compared."""

CLEAR_TURNS_CROSSTALK = 0.03
"""Over the number of components, since more of them can separate better. Below that, the start by
turns leaves too little to gain for the time that the other one takes."""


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
    start = _best_start(windows, n, rng)
    announce("finishing")
    model = start.model()
    if reader.is_reduced:
        model = _at_all_microphones(model, start.bins, start.hop, windows)
    room = RoomModel(levels, recording.means[live], start.hop, model)
    in_turns = start.method == "turns"
    return room, start.method, doubt(start.bins, start.n_talkers, seconds, in_turns=in_turns)


def _best_start(windows: Windows, n: int | None, rng: np.random.Generator) -> Start:
    n_places = len(windows.survey.places)
    if n_places < (n or 1):
        return _by_bins(windows, n, rng)
    turns = _turns(windows, TRIAL_HERTZ)
    trial = _by_turns(turns, windows, windows.final, TRIAL_HERTZ)
    # One place may be several people who never pause.
    if n_places > 1 and trial.crosstalk < CLEAR_TURNS_CROSSTALK / trial.bins.size:
        return _by_turns(turns, windows, windows.final)
    rival = _by_bins(windows, n, rng)
    # Covariances fit best in their own window, so likelihoods are compared in the rival's.
    alike = trial
    if rival.hop != trial.hop:
        alike = _by_turns(turns, windows, rival.hop, TRIAL_HERTZ)
    if rival.within(alike.bins).cost() < alike.cost():
        return rival
    # Merging two talkers lowers the crosstalk, so it does not judge between two counts.
    if rival.n_talkers == n_places and rival.crosstalk < trial.crosstalk:
        return rival
    # Under overlap, who speaks in the lower bins says too little about the higher ones.
    return _by_turns(_turns(windows), windows, windows.final)


def _turns(windows: Windows, hertz: float = np.inf) -> mixture.Mixture:
    bins = windows.bins(windows.mixture, TURN_COMPONENTS, hertz)
    return mixture.from_places(bins, windows.alone(windows.mixture))


def _by_turns(turns: mixture.Mixture, windows: Windows, hop: int, hertz: float = np.inf) -> Start:
    bins = windows.bins(hop, TURN_COMPONENTS, hertz)
    return Start("turns", hop, bins, mixture.talker_covariances(turns, bins))


def _by_bins(windows: Windows, n: int | None, rng: np.random.Generator) -> Start:
    n = n or count_talkers(functools.partial(windows.bins, windows.pilot))
    size = n + SPARE_COMPONENTS
    if n > len(windows.signals):
        # A shorter window leaves fewer of the talkers in each bin of a frame.
        clusters = mixture.bin_by_bin(windows.bins(windows.mixture, size), n, rng)
        bins = windows.bins(windows.pilot, size)
        return Start("clustering", windows.pilot, bins, mixture.talker_covariances(clusters, bins))
    pilot = windows.bins(windows.pilot, pilot_size(n)).leading(n)
    bins = windows.bins(windows.final, size)
    return Start("diagonalization", windows.final, bins, diagonal.talker_covariances(pilot, bins))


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
