"""NPY, NPZ and MAT files, through NumPy and SciPy. No pickle is ever loaded."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat, matlab, savemat

from ..core.backend import Array
from .channels import TIME, choose_channels, role_by_values
from .files import check_file, check_size, parsing
from .recording import ReadOptions, Recording

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
RATE_NAMES = ("fs", "sfreq", "sr", "srate", "rate", "sample_rate", "samplerate", "sampling_rate")
MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical")


class Variable(NamedTuple):
    """The array that was taken from a file, and the sample rate stored beside it."""

    name: str
    array: Array
    sample_rate: float | None


@dataclass(kw_only=True)
class ArrayRecording(Recording):
    variable: str
    rows: Array
    """(all channels, samples)."""
    transposed: bool

    def dataset(self) -> Array:
        rows, used = self.rows[:, : self.n_samples], self.channels.used
        return rows if used == list(range(len(rows))) else rows[used]

    def write_sources(self, path: Path, sources: Array) -> None:
        _save(path, {"sources": sources})

    def write_cleaned(self, path: Path, signals: Array) -> None:
        rows = self.rows[:, : self.n_samples].astype(np.result_type(self.rows, signals))
        rows[self.channels.used] = signals
        _save(path, {self.variable: rows.T if self.transposed else rows})


def read_array(path: Path, options: ReadOptions) -> ArrayRecording:
    """Read a vector or a matrix, whose longer axis is time."""
    name, array, rate = _load(path, options.variable)
    if array.ndim > 2 or array.size < 2:
        raise ValueError(
            f"{path} holds an array of shape {array.shape}. "
            "Save each dataset to a file of its own, as a (channels, samples) matrix."
        )
    check_size(path, max(array.itemsize, 8) * array.size)
    rows = np.atleast_2d(array)
    notes = [f"The variable is {name}."] if name else []
    if transposed := rows.shape[0] > rows.shape[1]:
        rows = rows.T
        notes.append(f"Its shape {array.shape} is read as (samples, channels).")
    names = [str(i) for i in range(len(rows))]
    roles = [role_by_values(row) for row in rows]
    recording = ArrayRecording(
        path=path,
        channels=choose_channels(path, names, options.columns, roles.__getitem__),
        n_samples=rows.shape[1],
        sample_rate=rate or options.sample_rate,
        notes=notes,
        variable=name,
        rows=rows,
        transposed=transposed,
    )
    recording.estimate_rate({names[i]: rows[i] for i, role in enumerate(roles) if role == TIME})
    return recording


def read_tensor(path: str | Path, variable: str | None = None) -> Array:
    """The array in an NPY, NPZ or MAT file. An NPY file is mapped, not read."""
    path = Path(path)
    check_file(path)
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        raise ValueError(f"{path} is not a tensor file. Pass one of: {', '.join(ARRAY_SUFFIXES)}.")
    return _load(path, variable, min_axes=3).array


def write_factors(path: Path, weights: Array, factors: Sequence[Array]) -> None:
    """Write a CP decomposition to an NPZ or MAT file."""
    _save(path, {"weights": weights} | {f"factor_{n}": f for n, f in enumerate(factors)})


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _save(path: Path, arrays: Mapping[str, Array]) -> None:
    if _is_mat(path):
        savemat(path, arrays, long_field_names=True)
    elif path.suffix == ".npz":
        np.savez(path, **arrays)  # type: ignore[arg-type]
    else:
        (array,) = arrays.values()
        np.save(path, array)


def _load(path: Path, variable: str | None, min_axes: int = 2) -> Variable:
    if path.suffix.lower() == ".npy":
        with parsing(path, "an NPY file of numbers"):
            name, array, rate = "", np.asarray(np.lib.format.open_memmap(path, mode="r")), None
    else:
        list_shapes, fetch = (
            (_mat_shapes, _mat_array) if _is_mat(path) else (_npz_shapes, _npz_array)
        )
        shapes = list_shapes(path)
        name = _choose_variable(path, shapes, variable, min_axes)
        check_size(path, 8 * math.prod(shapes[name]))
        array = fetch(path, name)
        rates = (
            n for n, shape in shapes.items() if n.lower() in RATE_NAMES and math.prod(shape) == 1
        )
        rate = next((float(fetch(path, n).real.item()) for n in rates), None)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{path} holds {array.dtype} values. Save a plain array of numbers.")
    if rate is not None and not 0 < rate < math.inf:
        raise ValueError(f"{path} gives a sample rate of {rate:g}. Correct it, or leave it out.")
    return Variable(name, array, rate)


def _choose_variable(
    path: Path, shapes: Mapping[str, tuple[int, ...]], wanted: str | None, min_axes: int
) -> str:
    """The `wanted` variable, or else the only one with `min_axes` axes longer than 1."""
    if not shapes:
        raise ValueError(f"{path} holds no array of numbers. Save one outside any struct or cell.")
    fitting = [name for name, shape in shapes.items() if sum(n > 1 for n in shape) >= min_axes]
    candidates = fitting or [name for name, shape in shapes.items() if math.prod(shape) > 1]
    if wanted is not None and wanted in shapes:
        return wanted
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    held = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    lacking = "" if wanted is None else f"no array {wanted!r}, only "
    raise ValueError(f"{path} holds {lacking}{held}. Choose one with --variable.")


def _npz_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The shapes of the numeric arrays, from their headers alone."""
    npy, shapes = np.lib.format, {}
    with parsing(path, "an NPZ file"), zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                short = npy.read_magic(file) == (1, 0)
                header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
                shape, _, dtype = header(file)
            if dtype.kind in "biufc":
                shapes[member.removesuffix(".npy")] = shape
    return shapes


def _npz_array(path: Path, name: str) -> Array:
    with parsing(path, "an NPZ file"), np.load(path) as archive:
        return archive[name]


def _mat_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    with parsing(path, "a MAT file"):
        if matlab.matfile_version(path)[0] < 2:
            listing = matlab.whosmat(path)
            return {name: shape for name, shape, kind in listing if kind.startswith(MATLAB_NUMBERS)}
    raise ValueError(f"{path} is in MATLAB's format 7.3. Save it again with save(..., '-v7').")


def _mat_array(path: Path, name: str) -> Array:
    with parsing(path, "a MAT file"):
        return np.asarray(loadmat(path, variable_names=[name])[name])
