"""The model file: an NPZ archive of plain arrays and one JSON header. Nothing is pickled."""

import json
import numbers
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ...core.backend import to_backend, to_host
from ...core.checks import check_memory
from ..subspace.shared import Evidence

FORMAT, VERSION = "tt_jbss.JBSS", 1
MATRICES = ("means_", "whitening_", "unmixing_", "mixing_")  # an array per dataset, as in `Maps`
FACTS = ("n_sources_", "method_", "n_iter_", "n_spikes_", "channel_names_", "sample_rate_")
REMEDY = "Pass a file that JBSS.save or tt-jbss separate wrote."


def write_model(
    path: str | os.PathLike[str], params: dict[str, Any], fitted: dict[str, Any]
) -> None:
    """Replace `path` in one step, so that an interruption leaves the old file or the new."""
    seed = params["random_state"]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "params": params | {"random_state": seed if isinstance(seed, numbers.Integral) else None},
        **{name: fitted[name] for name in (*FACTS, "ambiguous_", "evidence_")},
    }
    arrays: dict[str, Any] = {
        f"{name}{m}": to_host(x) for name in MATRICES for m, x in enumerate(fitted[name])
    }
    text = json.dumps(header, default=lambda x: x.tolist())
    with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".") as folder:
        draft = Path(folder) / "model.npz"
        np.savez(draft, header=text, sharing_=to_host(fitted["sharing_"]), **arrays)
        draft.replace(path)


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters of a saved model, and its fitted attributes on the active backend."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_memory(sum(entry.file_size for entry in archive.infolist()), "It", "")
        with np.load(path, allow_pickle=False) as stored:
            header = json.loads(stored["header"].item())
            found = header["format"], header["version"]
            if found == (FORMAT, VERSION):
                return dict(header["params"]), _fitted(header, stored)
    except (zipfile.BadZipFile, EOFError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a whole JBSS model ({error}). {REMEDY}") from error
    raise ValueError(
        f"{path} has the format {found[0]} {found[1]}, and this tt_jbss reads {FORMAT} {VERSION}. "
        "Upgrade tt_jbss."
    )


def _fitted(header: dict[str, Any], stored: Any) -> dict[str, Any]:
    datasets = range(stored["sharing_"].shape[1])
    return {
        **{name: header[name] for name in FACTS},
        **{name: [to_backend(stored[f"{name}{m}"]) for m in datasets] for name in MATRICES},
        "sharing_": to_backend(stored["sharing_"]),
        "ambiguous_": [tuple(group) for group in header["ambiguous_"]],
        "evidence_": header["evidence_"] and Evidence(*np.array(header["evidence_"])),
    }
