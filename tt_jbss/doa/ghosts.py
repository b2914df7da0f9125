"""Ghosts: directions whose waveform is what mismatched receivers make of a stronger one.

A receiver adds distortions of a signal s(t) to it. Its filter adds s(t - k), a drift of its phase
adds t·s(t), and an imbalance of its I and Q branches adds the image s*(t). Where receivers differ
in these, one emitter fills several dimensions. On a few sensors those often pass for plane waves,
but their waveforms give them away: another emitter's cannot be predicted from s.

So the waveform w of each direction is regressed on the distortions D(s) of the stronger ones:

    minimize ‖w - h·D(s)‖² + ‖h·D(w)‖² over h.

The second term charges for gain, as if w had leaked into s. Without it, an emitter in a band of its
own could be predicted by amplifying its leak. With it, s explains over half of w only at the
frequencies where s is the stronger.
"""

import numpy as np
from scipy.special import betaincc

from ..core.backend import Array, adjoint
from ..core.linalg import TINY
from .arrays import Geometry
from .fitting import SIGNIFICANCE
from .snapshots import Observation

LAGS = np.arange(-3, 4)
"""In samples. They hold over 80% of what a small delay adds to a white signal."""

N_DISTORTIONS = len(LAGS) + 2
"""Of one waveform: its lags, of which 0 changes nothing, its drift and its image."""

STRONGEST_IMAGE = 0.1
"""In amplitude, against its signal. A stronger tone at the mirrored frequency is an emitter."""


def has_ghost(seen: Observation, geometry: Geometry, angles: Array) -> bool:
    """Whether the waveform from one of `angles` is mostly a distortion of the stronger ones.

    The distortions must explain over half of what exceeds its noise. They must also explain more
    than they would of an unrelated waveform, whose share follows a beta distribution.
    """
    assert seen.n_snapshots is not None
    snapshots = seen.snapshots()
    snapshots = snapshots / (abs(snapshots).max() or 1)
    n_independent = min(seen.n_snapshots, snapshots.shape[1])
    waveforms, noises = _waveforms(snapshots, geometry.steering(angles))
    energies, shares = np.vecdot(waveforms, waveforms).real, _predicted_shares(waveforms)
    for n_stronger in range(1, len(angles)):
        energy, share, noise = energies[n_stronger], shares[n_stronger], noises[n_stronger]
        n_fitted = n_stronger * (N_DISTORTIONS - 1)  # the plain copies are out already
        n_left = n_independent - n_stronger * N_DISTORTIONS
        if n_left <= 0 or betaincc(n_fitted, n_left, share) > SIGNIFICANCE:
            continue
        share_by_chance = n_fitted / (n_fitted + n_left)
        unexplained = energy * (1 - share) / (1 - share_by_chance)
        if unexplained - noise < (energy - noise) / 2:
            return True
    return False


def _waveforms(snapshots: Array, steering: Array) -> tuple[Array, Array]:
    """What comes from each direction, clearest first, and the energy of the noise in each.

    Plain copies of the stronger ones are taken out. They add no dimension, being coherent echoes or
    leaks through errors of calibration.
    """
    gram, beams = snapshots @ adjoint(snapshots), np.linalg.pinv(steering)
    beams /= np.linalg.norm(beams, axis=1, keepdims=True)  # or two close ones would seem strong
    beams = beams[np.argsort(-np.vecdot(beams, beams @ gram).real)]
    for k in range(1, len(beams)):
        products = beams[k - 1 :] @ gram @ beams[k - 1].conj()
        beams[k:] -= np.outer(products[1:] / (products[0] + TINY), beams[k - 1])
    sensor_noise = np.linalg.eigvalsh(gram)[: -len(beams)].mean()
    return beams @ snapshots, sensor_noise * np.vecdot(beams, beams).real


def _predicted_shares(waveforms: Array) -> Array:
    """The share of each waveform that the regression on those before it explains."""
    distortions = _distortions(waveforms).reshape(-1, waveforms.shape[1])
    gram = distortions @ adjoint(distortions)
    products = distortions @ adjoint(waveforms)
    charges = np.append(np.ones(N_DISTORTIONS - 1), 1 / STRONGEST_IMAGE)
    explained = np.zeros(len(waveforms))
    for k in range(1, len(waveforms)):
        stronger, own = slice(k * N_DISTORTIONS), slice(k * N_DISTORTIONS, (k + 1) * N_DISTORTIONS)
        penalty = np.kron(np.eye(k), gram[own, own] * np.outer(charges, charges))
        gains = np.linalg.lstsq(gram[stronger, stronger] + penalty, products[stronger, k])[0]
        explained[k] = np.vdot(products[stronger, k], gains).real
    return explained / (np.vecdot(waveforms, waveforms).real + TINY)


def _distortions(waveforms: Array) -> Array:
    """(waveforms, `N_DISTORTIONS`, samples): each at all lags, with a drift, and as its image."""
    length = waveforms.shape[1]
    shifted = waveforms[:, (np.arange(length) - LAGS[:, None]) % length]
    drifting = waveforms * np.linspace(-1, 1, length)
    return np.hstack([shifted, drifting[:, None], waveforms.conj()[:, None]])
