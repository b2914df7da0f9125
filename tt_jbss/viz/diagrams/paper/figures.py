"""Ji & Liu's figures 1 to 5, drawn from a run. Cores are numbered from 1, as in the paper."""

from typing import Any

from matplotlib.axes import Axes

from ....core.checks import check_count
from ..equation import draw_equation
from ..formats import as_network, dense_network
from ..network import Network
from . import networks
from .stages import Stages, check_stages


def draw_formats(stages: Stages, *, style: str = "light", ax: Axes | None = None) -> Axes:
    """Figure 1: the tensor, its CP form and its train.

    Parameters
    ----------
    stages : Stages
        From `run_stages`.
    style, ax
        As in `draw`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from tt_jbss import datasets, viz
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> stages = viz.run_stages(tensor, 3, random_state=0)
    >>> viz.draw_formats(stages).figure.savefig("figure1.pdf")
    """
    train = check_stages(stages).train
    row = [dense_network(train.shape), "≈", cp_network(stages), "≈", train]
    return draw_equation(row, style=style, ax=ax)


def draw_link(stages: Stages, *, style: str = "light", ax: Axes | None = None) -> Axes:
    """Figure 2: CP is a train of diagonal cores, and any other train differs only on its bonds.

    Parameters
    ----------
    stages : Stages
        From `run_stages`.
    style, ax
        As in `draw`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from tt_jbss import datasets, viz
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> ax = viz.draw_link(viz.run_stages(tensor, 3, random_state=0))
    """
    rows = {
        "CP, as a train of diagonal cores": networks.cp_train(check_stages(stages)),
        "An invertible $Q_n$ on each bond changes the cores, not the tensor": (
            networks.gauged_train(stages)
        ),
        "The train that TT-SVD finds": as_network(stages.train),
    }
    return _draw_rows(rows, style=style, ax=ax)


def draw_cores(stages: Stages, *, style: str = "light", ax: Axes | None = None) -> Axes:
    """Figure 3: each inner core in its CP form [L_n, B_n, R_n].

    Parameters
    ----------
    stages : Stages
        From `run_stages`.
    style, ax
        As in `draw`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from tt_jbss import datasets, viz
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> ax = viz.draw_cores(viz.run_stages(tensor, 3, random_state=0))
    """
    return draw_equation([networks.factored_train(check_stages(stages))], style=style, ax=ax)


def draw_ambiguities(
    stages: Stages, *, core: int = 2, style: str = "light", ax: Axes | None = None
) -> Axes:
    """Figure 4: the permutation Π and the scales Λ that CP-ALS leaves open in one inner `core`.

    Parameters
    ----------
    stages : Stages
        From `run_stages`.
    core : int
        From 2 to N - 1, for a tensor of order N.
    style, ax
        As in `draw`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from tt_jbss import datasets, viz
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> ax = viz.draw_ambiguities(viz.run_stages(tensor, 3, random_state=0))
    """
    n = _check_core(core, last=len(check_stages(stages).train) - 1)
    row = [networks.factored_cores(stages, n), "=", networks.ambiguous_core(stages, n)]
    return draw_equation(row, style=style, ax=ax)


def draw_neighbours(
    stages: Stages, *, core: int = 2, style: str = "light", ax: Axes | None = None
) -> Axes:
    """Figure 5: an inner `core` and the next, the link between them, and their alignment.

    Parameters
    ----------
    stages : Stages
        From `run_stages`.
    core : int
        From 2 to N - 2, for a tensor of order N.
    style, ax
        As in `draw`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from tt_jbss import datasets, viz
    >>> tensor, _ = datasets.random_tensor((4, 5, 6, 7), 3, random_state=0)
    >>> ax = viz.draw_neighbours(viz.run_stages(tensor, 3, random_state=0))
    """
    n = _check_core(core, last=len(check_stages(stages, min_order=4).train) - 2)
    link = rf"$R_{{{n}}}^T L_{{{n + 1}}} = \mathrm{{Diag}}(\gamma_{{{n}}})\,P_{{{n}}}$"
    rows = {
        "Two neighbouring cores": networks.factored_cores(stages, n, n + 1),
        f"Their link is a scaled permutation: {link}": networks.linked_cores(stages, n),
        "Alignment moves it into the right core": networks.aligned_cores(stages, n),
    }
    return _draw_rows(rows, highlight=[f"R{n}", f"L{n + 1}"], style=style, ax=ax)


def cp_network(stages: Stages) -> Network:
    """The paper's CP form has no weights: its hub is the identity tensor."""
    return as_network((None, stages.cp.factors))


def _draw_rows(rows: dict[str, Network], **options: Any) -> Axes:
    return draw_equation(*([network] for network in rows.values()), captions=list(rows), **options)


def _check_core(core: int, *, last: int) -> int:
    if check_count(core, "core", minimum=2) > last:
        raise ValueError(f"core is {core}. Pass a number from 2 to {last}.")
    return int(core)
