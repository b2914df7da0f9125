"""MAT files: through SciPy up to format 7, and through h5py for format 7.3.

An array inside a struct or a cell is named as MATLAB would index it: ``EEG.data``,
``runs(2).x`` or ``trial{1}``.
"""

import io
import math
import shutil
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.io import loadmat, matlab, savemat

from ...core.backend import Array
from ..files import check_size, cut_short, parsing, require
from .containers import NUMBERS, Container

NUMBER_CLASSES = ("double", "single", "int", "uint", "logical")
HEADER_BYTES, SUBSYSTEM_AT = 128, 116
"""Near its end the header has the offset of the element that holds MATLAB's objects."""
COMPRESSED, COMPLEX_FLAG = 15, 0x800
"""The type of a compressed element, and the bit that marks a complex array."""
PEEK = 2**12
"""The bytes that are read of each variable: plenty to unpack its first five words."""
MOST_ELEMENTS = 1000
"""A longer array of structs or cells lists events, not recordings, and is not searched."""
DEEPEST = 16
"""Of structs and cells within each other. References in a file may form a loop."""


class Element(NamedTuple):
    """Where a variable lies in a file of format 5 to 7, and what its first bytes say."""

    start: int
    stop: int
    n_bytes: int
    """When it is not compressed."""
    is_complex: bool


def open_mat(path: Path) -> Container:
    with parsing(path, "a MAT file"):
        version = matlab.matfile_version(path)[0]
    return Mat73(path) if version == 2 else Mat(path, has_elements=version == 1)


class Mat(Container):
    """Formats 4 to 7. Structs and cells cannot be listed without reading them."""

    suffix = ".mat"

    def __init__(self, path: Path, *, has_elements: bool) -> None:
        super().__init__(path)
        with parsing(path, "a MAT file"):
            listing = matlab.whosmat(path)
            names = [name for name, _, _ in listing]
            self.elements = dict(zip(names, _elements(path), strict=True)) if has_elements else {}
        if any(element.stop > path.stat().st_size for element in self.elements.values()):
            raise cut_short(path)
        nested = [name for name, _, kind in listing if kind in ("struct", "cell")]
        check_size(path, sum(self.elements[name].n_bytes for name in nested))
        for name, shape, kind in listing:
            if kind.startswith(NUMBER_CLASSES) and not name.startswith("__"):
                self.add(name, shape, name in self.elements and self.elements[name].is_complex)
        self.nested = {}
        for name, holder, index in _leaves(self._load(nested) if nested else {}):
            self.nested[name] = array = holder[index]
            self.add(name, array.shape, array.dtype.kind == "c")

    def read(self, name: str) -> Array:
        array = self.nested[name] if name in self.nested else self._load([name])[name]
        return array if isinstance(array, np.ndarray) else array.toarray()  # a sparse mask

    def write_copy(self, path: Path, name: str, array: Array) -> None:
        """Only the variable that holds the array is written anew. The others keep their bytes."""
        top = name.split(".")[0].split("(")[0].split("{")[0]
        with self.path.open("rb") as old:
            header = bytearray(old.read(HEADER_BYTES))
            spliced = bool(self.elements) and header.endswith(b"IM")  # the order that SciPy writes
            variables = self._load_with_classes([top] if spliced else None)
            for leaf, holder, index in _leaves(variables):
                if leaf == name:
                    holder[index] = array
            fresh = io.BytesIO()
            try:
                writable = {key: _writable(value) for key, value in variables.items()}
                savemat(fresh, writable, long_field_names=True)
            except (TypeError, matlab.MatWriteError) as error:
                raise ValueError(
                    f"{self.path} cannot be written again: {top} holds MATLAB objects or is too "
                    "large. Save it with -v7.3, or save the signals as a variable of their own."
                ) from error
            if not spliced:
                path.write_bytes(fresh.getbuffer())
                return
            start, stop = self.elements[top][:2]
            (subsystem,) = struct.unpack_from("<Q", header, SUBSYSTEM_AT)
            if any(element.start == subsystem > start for element in self.elements.values()):
                growth = fresh.tell() - HEADER_BYTES - (stop - start)
                struct.pack_into("<Q", header, SUBSYSTEM_AT, subsystem + growth)
            with path.open("wb") as new:
                new.writelines([header, old.read(start - HEADER_BYTES)])
                new.write(fresh.getbuffer()[HEADER_BYTES:])
                old.seek(stop)
                shutil.copyfileobj(old, new)

    def _load(self, names: list[str] | None, **options: bool) -> dict[str, Any]:
        with parsing(self.path, "a MAT file"):
            variables = loadmat(self.path, variable_names=names, **options)
        return {name: value for name, value in variables.items() if not name.startswith("__")}

    def _load_with_classes(self, names: list[str] | None) -> dict[str, Any]:
        """MATLAB stores a double such as 250 in one byte, and it must be written as a double."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
            variables = self._load(names, mat_dtype=True)
        if self.complex or not self.elements:  # asked for the classes, SciPy drops imaginary parts
            pairs = zip(_leaves(variables), _leaves(self._load(names)), strict=True)
            for (_, holder, index), (_, plain, _) in pairs:
                if plain[index].dtype.kind == "c":
                    holder[index] = plain[index]
        return variables


class Mat73(Container):
    """Format 7.3 is HDF5, with the axes reversed and with references for the items of cells."""

    suffix = ".mat"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.h5py = require("h5py", f"Reading {path}")
        self.places: dict[str, tuple[str, Any]] = {}
        """For each array its dataset, and the dataset and index that refer to it, if any."""
        with parsing(path, "a MAT file"), self.h5py.File(path) as file:
            for name in file:
                if not name.startswith("#"):
                    self._list(name, file[name], None, 0)

    def read(self, name: str) -> Array:
        with parsing(self.path, "a MAT file"), self.h5py.File(self.path) as file:
            stored = file[self.places[name][0]][()].T
        return stored["real"] + 1j * stored["imag"] if stored.dtype.names else stored

    def write_copy(self, path: Path, name: str, array: Array) -> None:
        shutil.copyfile(self.path, path)
        place, referrer = self.places[name]
        stored = array.T
        if np.iscomplexobj(array):
            parts = [("real", array.real.dtype), ("imag", array.real.dtype)]
            stored = np.ascontiguousarray(stored).view(parts)
        with self.h5py.File(path, "r+") as file:
            if file[place].dtype == stored.dtype:
                file[place][...] = stored
                return
            attributes = dict(file[place].attrs)
            del file[place]
            dataset = file.create_dataset(place, data=stored)
            kind = "single" if array.real.dtype == np.float32 else "double"
            dataset.attrs.update(attributes | {"MATLAB_class": np.bytes_(kind)})
            if referrer:
                file[referrer[0]][referrer[1]] = dataset.ref

    def _list(self, name: str, node: Any, referrer: Any, depth: int) -> None:
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        if depth > DEEPEST or {"MATLAB_empty", "MATLAB_sparse"} & set(node.attrs):
            return
        if isinstance(node, self.h5py.Group):
            for field in node:
                if isinstance(node.get(field, getlink=True), self.h5py.HardLink):
                    self._list(f"{name}.{field}", node[field], None, depth + 1)
        elif self.h5py.check_ref_dtype(node.dtype) and node.size <= MOST_ELEMENTS:
            # An array of structs has an array for each field.
            owner, _, field = name.rpartition(".")
            for k, (index, reference) in enumerate(np.ndenumerate(node[()]), 1):
                item = f"{name}{{{k}}}" if kind == "cell" else f"{owner}({k}).{field}"
                self._list(item, node.file[reference], (node.name, index), depth + 1)
        elif kind.startswith(NUMBER_CLASSES) and not (node.external or node.is_virtual):
            self.add(name, node.shape[::-1], node.dtype.names is not None)
            self.places[name] = node.name, referrer


def _elements(path: Path) -> Iterator[Element]:
    """SciPy gives neither the size of a struct nor whether an array is complex. The tags do."""
    with path.open("rb") as file:
        order = "<" if file.read(HEADER_BYTES).endswith(b"IM") else ">"
        while len(head := file.read(PEEK)) > 8:
            start = file.tell() - len(head)
            kind, stored = struct.unpack_from(f"{order}2I", head)
            if kind == COMPRESSED:
                head = zlib.decompressobj().decompress(head[8:], 20)
            _, n_bytes, _, _, flags = struct.unpack_from(f"{order}5I", head)
            yield Element(start, file.seek(start + 8 + stored), n_bytes, bool(flags & COMPLEX_FLAG))


def _writable(value: Any) -> Any:
    """SciPy loads a struct without fields as an array that holds None, and cannot write that."""
    if type(value) is np.ndarray and value.dtype.hasobject:
        if value.dtype.kind == "O" and value.size == 1 and value.item() is None:
            return {}
        for part in [value[field] for field in value.dtype.names or ()] or [value]:
            for index, item in np.ndenumerate(part):
                part[index] = _writable(item)
    return value


def _leaves(variables: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each array of numbers in what SciPy loaded: its name, what holds it, and its index there."""

    def search(name: str, holder: Any, index: Any) -> Iterator[tuple[str, Any, Any]]:
        value = holder[index]
        if type(value) is not np.ndarray:
            return
        if value.dtype.kind in NUMBERS:
            yield name, holder, index
        elif value.dtype.kind in "OV" and math.prod(value.shape) <= MOST_ELEMENTS:
            for k, at in enumerate(np.ndindex(value.shape[::-1]), 1):  # MATLAB counts down columns
                if value.dtype.names is None:
                    yield from search(f"{name}{{{k}}}", value, at[::-1])
                item = name if value.size == 1 else f"{name}({k})"
                for field in value.dtype.names or ():
                    yield from search(f"{item}.{field}", value[field], at[::-1])

    for name in variables:
        yield from search(name, variables, name)
