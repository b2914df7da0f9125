"""Faults of an array that show in its coherence: dead or inverted microphones, and wrong positions.

No test needs a direction, so none is misled by the ghosts that the fault would cause.
"""

import numpy as np
import scipy.fft

from ...core.backend import Array
from ...core.checks import warn
from ...core.errors import InputError, InputWarning
from .analysis import Analysis
from .evidence import PatchEvidence

FAINT = 1e-4
"""A microphone with this share of the others' power, or a bin with this of the strongest's."""
COHERENT = 0.5
"""The squared coherence at which microphones clearly hear the same sound."""
DEAF = 0.1
"""A microphone that reaches only this share of the others' coherence hears noise of its own."""
CLEAR = 0.3
"""The least agreement or disagreement in sign, from 0 to 1, that counts."""
CHANCE = 2
"""So many standard errors of a coherence may be chance, and do not count either."""
EMPHASIS = 4
"""Bins are weighted by this power of their coherence, which leaves those with a sound in them."""
USUAL_LEVEL = 0.75
"""The quantile that stands for a sound microphone's level, even if half of them are silent."""
FAR_APART = 2.6e-3
"""Seconds between neighbours, 0.9 m in air: rare for an array, but usual for centimetres."""
TOO_SOON = 0.05
"""Delays below this share of what the positions allow. An inch is 0.025 of a metre."""
HEARD = 0.15
"""The mean squared coherence that uncorrelated noise stays below, and a source in a room above."""
POOR_FIT = 0.35
"""The mean height of the patches' kernels is about 0.8 in a room, and 0.3 with swapped channels."""


def correct_microphones(
    analysis: Analysis, covariances: Array, n_frames: int, latest: Array
) -> bool:
    """Leave out dead microphones and turn inverted ones, with a warning. Say if there were any.

    Levels are those of the `latest` part of `covariances`, which shows a silence at once.
    """
    gains, used = analysis.gains.copy(), np.flatnonzero(analysis.gains)
    powers, coherences = _coherences(covariances)
    dead = _dead(np.einsum("fii->i", latest).real, coherences)
    if (~dead).sum() < 2 or not np.ptp(analysis.positions[used[~dead], :2], axis=0).any():
        raise InputError(
            "$channel is silent, and the others alone give no direction. Check its microphone.",
            channel=int(used[dead.argmax()]),
        )
    coherences[:, dead] = coherences[:, :, dead] = 0
    inverted = _inverted(powers, coherences, _distances(analysis) * analysis.spacing, n_frames)
    for channel in used[dead].tolist():
        _warn("$channel is silent or hears only noise, so it is left out.", channel)
    for channel in used[inverted].tolist():
        _warn("$channel has the opposite polarity to the rest, so it is inverted.", channel)
    gains[used[dead]] = 0
    gains[used[inverted]] *= -1
    if faulty := bool(dead.any() or inverted.any()):
        analysis.use(gains)
    return faulty


def check_unit(analysis: Analysis, covariances: Array) -> bool:
    """Warn if the positions look like centimetres, millimetres or inches. Say if so."""
    distances = _distances(analysis)
    pairs = np.tri(len(distances), k=-1, dtype=bool).T
    crossings = distances[pairs] / analysis.speed
    if crossings.min() < FAR_APART:
        return False
    coherences = _coherences(covariances)[1][:, pairs]
    # The peak of each pair's generalized cross-correlation.
    lags = np.fft.fftfreq(analysis.size, analysis.rate / analysis.size)
    delays = abs(lags[scipy.fft.irfft(coherences, axis=0).argmax(axis=0)])
    if np.median(delays / crossings) > TOO_SOON or abs(coherences).max() ** 2 < COHERENT:
        return False
    message = (
        f"$argument spans {distances.max():.3g} m, but sound reaches all of it almost at once. "
        "Unless the source is at broadside, the directions are wrong: give positions in metres."
    )
    warn(InputWarning(message, argument="microphones"))
    return True


def check_fit(evidence: PatchEvidence, bins: Array, covariances: Array, n_frames: int) -> None:
    """Warn if the microphones hear the same sound, but its patches are no plane waves."""
    coherences = abs(_coherences(covariances)[1]) ** 2
    n = coherences.shape[1]
    trust = evidence.weights * (coherences.sum(axis=(1, 2)) / (n * (n - 1)))[bins]
    heard = trust.sum() > (HEARD + 1 / n_frames) * evidence.weights.sum()
    if heard and (trust * evidence.kernels.max(axis=-1)).sum() < POOR_FIT * trust.sum():
        message = (
            "The sound fits no distant source. Unless it is diffuse or very near, check that "
            "$argument is in metres, and in the order of the channels."
        )
        warn(InputWarning(message, argument="microphones"))


def _coherences(covariances: Array) -> tuple[Array, Array]:
    """The (bins, microphones) powers, and the coherences with a zero diagonal."""
    powers = np.einsum("fii->fi", covariances).real
    scales = np.where(powers > 0, powers, np.inf) ** -0.5
    apart = 1 - np.eye(powers.shape[1])
    return powers, covariances * (scales[:, :, None] * scales[:, None] * apart)


def _distances(analysis: Analysis) -> Array:
    positions = analysis.positions[analysis.gains != 0]
    return np.linalg.norm(positions[:, None] - positions, axis=-1)


def _dead(levels: Array, coherences: Array) -> Array:
    best = (abs(coherences) ** 2).max(axis=2)
    emphasis = best.max(axis=1) ** EMPHASIS
    hearing = emphasis @ best / (emphasis.sum() or 1)
    deaf = (hearing.max() > COHERENT) & (hearing < DEAF * hearing.max())
    usual = np.sort(levels[2 * hearing >= hearing.max()])  # not those that roar with noise
    return deaf | (levels < FAINT * usual[int(USUAL_LEVEL * len(usual))])


def _inverted(powers: Array, coherences: Array, turns: Array, n_frames: int) -> Array:
    """Microphones less than a quarter wavelength apart agree in sign. `turns` is radians a bin."""
    levels = powers.sum(axis=1)
    reach = np.arange(len(levels))[:, None, None] + 2  # a tone leaks two bins down
    near = (reach * turns < np.pi / 2) & (levels > FAINT * levels.max())[:, None, None]
    trust = near * abs(coherences) ** 2
    agreement = (trust * coherences.real).sum(axis=0) / (trust.sum(axis=0) + COHERENT)
    agreement[abs(agreement) < max(CLEAR, CHANCE / n_frames**0.5)] = 0
    signs = np.ones(len(turns))
    while (votes := signs * (agreement @ signs)).min() < -CLEAR / 2:
        signs[votes.argmin()] *= -1
    return signs * np.copysign(1, signs.sum()) < 0


def _warn(message: str, channel: int) -> None:
    warn(InputWarning(f"{message} Check its wiring.", channel=channel))
