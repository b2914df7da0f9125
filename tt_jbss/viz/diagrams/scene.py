"""A finished drawing as plain shapes, before any colour is chosen. Lengths are in points."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.backend import Array
from .geometry import Box, corners, enclosing
from .graph import Vertex
from .lettering import Lettering


class Label(NamedTuple):
    lettering: Lettering
    centre: complex
    owner: Vertex | str
    """The vertex that it lies on, or else the index that it describes, if any."""


@dataclass
class Scene:
    """Everything to paint."""

    nodes: list[tuple[Vertex, Box]] = field(default_factory=list)
    lines: list[tuple[str, Array]] = field(default_factory=list)
    """An index and the points of one of its lines."""
    labels: list[Label] = field(default_factory=list)
    shades: list[Box] = field(default_factory=list)
    """The ground behind each group."""

    def extent(self) -> Box:
        labels = [label.lettering.box(label.centre) for label in self.labels]
        boxes = [*(box for _, box in self.nodes), *labels, *self.shades]
        return enclosing(np.hstack([corners(boxes), *(points for _, points in self.lines)]))

    def include(self, other: "Scene", shift: complex) -> None:
        """Add a copy of `other`, moved by `shift`."""
        self.nodes += [(v, box._replace(centre=box.centre + shift)) for v, box in other.nodes]
        self.lines += [(index, points + shift) for index, points in other.lines]
        self.labels += [label._replace(centre=label.centre + shift) for label in other.labels]
        self.shades += [box._replace(centre=box.centre + shift) for box in other.shades]
