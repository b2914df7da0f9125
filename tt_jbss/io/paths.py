"""The table of directions over time."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..core.backend import Array

FORMATS = {
    "times": ("time_s", "%.3f"),
    "ids": ("source", "%d"),
    "azimuth": ("azimuth_deg", "%.1f"),
    "elevation": ("elevation_deg", "%.1f"),
    "strength": ("strength", "%.3f"),
}


def write_paths(path: Path, fields: Mapping[str, Array | None]) -> None:
    """Write the fields of a `doa.Paths` as CSV, without those that are None."""
    columns = {FORMATS[name]: values for name, values in fields.items() if values is not None}
    names, formats = zip(*columns, strict=True)
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, formats, delimiter=",", header=",".join(names), comments="")
