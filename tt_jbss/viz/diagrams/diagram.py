"""Tensor-network diagrams: network -> graph -> layout -> scene -> artists."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from .formats import as_network
from .graph import HUB, Graph, as_graph, check_names
from .layout import Layout, natural_layout
from .network import ROLES, Network
from .painter import paint
from .placement import arrange

HUB_ROOM = 0.6
"""A hub moves aside if a node is nearer than this share of the nodes' spacing."""


def draw(
    tensor: Any,
    *,
    labels: Mapping[str, str] | None = None,
    sizes: bool = True,
    highlight: str | Collection[str] = (),
    colors: Mapping[str, ColorType] | None = None,
    positions: Mapping[str, tuple[float, float]] | None = None,
    style: str = "light",
    ax: Axes | None = None,
) -> Axes:
    """Draw a tensor network.

    A train is a chain, CP and Tucker are stars, and a ring is a ring. The spacing grows until no
    label touches anything. ``ax.figure.savefig`` writes the result as PNG, SVG or PDF.

    Parameters
    ----------
    tensor : tensor, factorized tensor, einsum string or Network
        Anything that `as_network` takes. Its table gives the names of nodes and indices.
    labels : dict, optional
        The text for a node or an index, by name. Math goes between ``$``; "" hides a label.
    sizes : bool
        Whether bonds and legs show their sizes.
    highlight : str or list of str
        The nodes and indices to stress.
    colors : dict, optional
        The colour for a role, a node or an index.
    positions : dict, optional
        The (x, y) of some or all nodes, in data coordinates. A natural bond is 1 long.
    style : {"light", "dark"}
    ax : Axes, optional
        The diagram, type included, is scaled to fit it. A new figure is sized to the diagram.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from tensorly.random import random_tt
    >>> from tt_jbss.viz import draw
    >>> train = random_tt((4, 5, 6, 7), (1, 2, 3, 2, 1))
    >>> ax = draw(train, highlight=["G2", "r2"], labels={"i1": "time"})
    >>> ax.figure.savefig("train.svg")
    >>> ax = draw("ij,jk,kl->il", style="dark")
    """
    network = as_network(tensor)
    names = [*network.nodes, *network.ends]
    check_names("labels", labels or {}, names)
    highlight = check_names("highlight", highlight, names)
    check_names("colors", colors or {}, [*ROLES, *names])
    graph = as_graph(network, labels or {}, sizes=sizes)
    scene, unit = arrange(graph, lay_out(network, graph, positions or {}))
    return paint(scene, unit=unit, style=style, colors=colors, highlight=highlight, ax=ax)


def lay_out(network: Network, graph: Graph, positions: Mapping[str, tuple[float, float]]) -> Layout:
    """The natural layout, with the network's and then the caller's choices laid over it."""
    positions = network.positions | dict(positions)
    check_names("positions", positions, [vertex.name for vertex in graph.vertices])
    layout = natural_layout(graph)
    for n, vertex in enumerate(graph.vertices):
        if vertex.name in positions:
            place = np.asarray(positions[vertex.name], dtype=float)
            if place.shape != (2,) or not np.isfinite(place).all():
                raise ValueError(f"The position of {vertex.name!r} is {place}. Pass a finite x, y.")
            layout.positions[n] = complex(*place)
    if network.nodes.keys() <= positions.keys():
        _centre_hubs(graph, layout, positions)
    for bond in graph.bonds:
        start, end = ends = np.array([bond.start, bond.end])
        chord = layout.positions[end] - layout.positions[start]
        is_moved = any(graph.vertices[n].name in positions for n in ends)
        if is_moved and abs(chord.imag) > abs(chord.real):
            layout.directions.clear()  # legs that hang down were meant for a level chain
    return Layout(layout.positions, layout.directions | network.directions)


def _centre_hubs(graph: Graph, layout: Layout, placed: Collection[str]) -> None:
    """Put each hub that the user left out among its nodes, and aside if that place is taken."""
    for n, vertex in enumerate(graph.vertices):
        if vertex.role == HUB and vertex.name not in placed:
            others = np.delete(layout.positions, n)
            step = (np.ptp(layout.positions[:n].real) + np.ptp(layout.positions[:n].imag)) / n or 1
            spokes = np.array([bond.end for bond in graph.bonds if bond.start == n])
            centre = layout.positions[spokes].mean()
            while abs(others - centre).min() < HUB_ROOM * step:
                centre += 0.25j * step
            layout.positions[n] = centre
