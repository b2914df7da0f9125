"""Checks of what the sensors recorded."""

from typing import NamedTuple

import numpy as np

from ..core import backend
from ..core.backend import Array, Tensor, check_readable, own_resolution
from ..core.checks import as_tensor
from ..core.chunks import spans
from ..core.errors import InputError, refusal
from ..core.precision import to_double
from ..subspace.covariance import is_hermitian, mode_covariance

DIAGONAL_IMAGINARY_SHARE = 1e-5
"""A covariance's diagonal has at most this share of imaginary part, even in single precision."""

MOST_SNAPSHOTS = 2**14
"""Of a longer capture, the loudest stretch of so many is searched for signs of mismatch."""


class Observation(NamedTuple):
    """A covariance on the host, and where it came from."""

    covariance: Array
    n_snapshots: int | None
    """None if the covariance was given."""
    like: Tensor
    """The input, whose backend and precision the results take."""
    aligned: Array | None = None
    """If the receivers were brought in step, the snapshots that they then give."""

    @property
    def eps(self) -> float:
        """The relative rounding error of the input."""
        return own_resolution(self.like)

    def snapshots(self) -> Array:
        """Those behind the covariance, on the host, but no more than `MOST_SNAPSHOTS`."""
        if self.aligned is not None:
            return self.aligned
        first_sensor = to_double(self.like[0])
        stretches = spans(len(first_sensor), MOST_SNAPSHOTS)
        loudest = max(stretches, key=lambda span: abs(first_sensor[span]).sum())
        return to_double(self.like[:, loudest])


def check_signals(signals: Tensor, n_sensors: int | None, name: str) -> Tensor:
    """(sensors, samples) signals that suit an array of `n_sensors`, if that is known."""
    signals = as_tensor(signals, name)
    check_readable(signals, name)
    shape = tuple(signals.shape)
    if len(shape) != 2 or 0 in shape:
        raise refusal(name, f"has shape {shape}. Pass a (sensors, samples) matrix.")
    n_rows, n_columns = shape
    if n_sensors is None:
        looks_transposed = n_rows > n_columns
    else:
        looks_transposed = n_rows != n_sensors and n_columns == n_sensors
    if looks_transposed:
        raise refusal(
            name, f"has shape {shape}, and looks transposed. Pass (sensors, samples): {name}.T."
        )
    if n_sensors not in (None, n_rows):
        raise refusal(
            name,
            f"has {n_rows} channels, but the array has {n_sensors} sensors. "
            "Pass one row per sensor, in the order of the positions.",
        )
    return signals


def check_audio(signals: Tensor, n_microphones: int, name: str) -> Tensor:
    """Real (microphones, samples) signals, without their gradient history."""
    signals = check_signals(signals, n_microphones, name)
    if backend.is_complex(signals):
        raise refusal(
            name,
            "is complex, but audio is real. For snapshots, call find_directions "
            "without sample_rate.",
        )
    return backend.detach(signals)


def check_complex(snapshots: Tensor) -> None:
    """Refuse real snapshots, in which a direction cannot be told from its opposite."""
    if not backend.is_complex(snapshots):
        raise refusal(
            "snapshots",
            "is real, but a direction lies in the phases. For audio, pass sample_rate= "
            "and positions in metres to find_directions. For one tone, pass its analytic signal.",
        )


def observe(snapshots: Tensor, n_sensors: int | None) -> Observation:
    """The covariance of complex snapshots. A Hermitian matrix is taken to be that already."""
    snapshots = check_signals(snapshots, n_sensors, "snapshots")
    if n_sensors is not None:
        check_complex(snapshots)
    if is_hermitian(snapshots):
        seen = Observation(to_double(snapshots), None, snapshots)
    elif _resembles_covariance(snapshots):
        raise refusal(
            "snapshots",
            "is square with a real, positive diagonal, like a covariance, but is not "
            "Hermitian. From snapshots X, form X @ X.conj().T / samples, or pass X itself.",
        )
    else:
        covariance = mode_covariance(snapshots, 0, "snapshots")
        seen = Observation(covariance, snapshots.shape[1], snapshots)
    levels = abs(seen.covariance.diagonal())
    if not levels.all():  # a silent channel would pass for a quiet sensor
        raise InputError(
            f"Channel {levels.argmin()} of $argument is silent. Leave it out, with its position.",
            channel=int(levels.argmin()),
            argument="snapshots",
        )
    return seen


def _resembles_covariance(snapshots: Tensor) -> bool:
    if snapshots.shape[0] != snapshots.shape[1]:
        return False
    diagonal = to_double(snapshots).diagonal()
    return bool(np.all(abs(diagonal.imag) < DIAGONAL_IMAGINARY_SHARE * diagonal.real))
