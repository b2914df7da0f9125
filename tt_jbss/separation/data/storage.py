"""What the model file of `JBSS` holds."""

import os
from typing import Any

import numpy as np

from ...core.backend import to_backend, to_host
from ..subspace.shared import Evidence
from .archive import open_archive, write_archive

FORMAT, VERSION = "tt_jbss.JBSS", 1
MATRICES = ("means_", "whitening_", "unmixing_", "mixing_")  # an array per dataset, as in `Maps`
FACTS = ("n_sources_", "method_", "n_iter_", "n_spikes_", "channel_names_", "sample_rate_")


def write_model(
    path: str | os.PathLike[str], params: dict[str, Any], fitted: dict[str, Any]
) -> None:
    header = {name: fitted[name] for name in (*FACTS, "ambiguous_", "evidence_", "metadata_")}
    arrays = {f"{name}{m}": to_host(x) for name in MATRICES for m, x in enumerate(fitted[name])}
    write_archive(
        path, FORMAT, VERSION, params, header, arrays | {"sharing_": to_host(fitted["sharing_"])}
    )


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters of a saved model, and its fitted attributes on the active backend."""
    with open_archive(path, {FORMAT: VERSION}) as (header, stored):
        return dict(header["params"]), _fitted(header, stored)


def _fitted(header: dict[str, Any], stored: Any) -> dict[str, Any]:
    datasets = range(stored["sharing_"].shape[1])
    return {
        **{name: header[name] for name in FACTS},
        **{name: [to_backend(stored[f"{name}{m}"]) for m in datasets] for name in MATRICES},
        "sharing_": to_backend(stored["sharing_"]),
        "metadata_": header.get("metadata_", {}),
        "ambiguous_": [tuple(group) for group in header["ambiguous_"]],
        "evidence_": header["evidence_"] and Evidence(*np.array(header["evidence_"])),
    }
