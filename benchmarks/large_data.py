"""JBSS on long recordings: in memory, from disk and on a cluster."""

import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import numpy as np
from distributed import Client
from distributed.sizeof import safe_sizeof

from tt_jbss import JBSS, metrics

from .harness import Table, fresh_seeds, peak_memory, peak_resident, timed
from .problems import draw

CHUNK = 250_000


def _read(path, m, block_id=None):
    start = block_id[1] * CHUNK
    return np.array(np.load(path, mmap_mode="r")[m, :, start : start + CHUNK])


@contextmanager
def _returned_sizes():
    """A list that receives the bytes that each `dask.compute` brings back."""
    sizes, compute = [], dask.compute

    def counting(*tasks):
        results = compute(*tasks)
        sizes.append(safe_sizeof(results))
        return results

    with mock.patch.object(dask, "compute", counting):
        yield sizes


def recordings(lengths=(9_600_000, 32_000_000)):
    table = Table(
        "Long recordings",
        "`JBSS().fit` on four speakers in four datasets of four channels: 10 minutes at 16 kHz, "
        "and 4 GB in an .npy file, which the system may have cached. The cluster has two worker "
        "processes. Memory is what the calling process allocates (with the cluster, the rise of "
        "its resident size), traced during the timed run. A round is one `dask.compute`; some "
        "read only a few samples. The difference is the largest in `mixing_`, against the "
        "in-memory fit.",
        ["input", "MB", "seconds", "MB allocated", "ISI", "difference", "rounds", "MB returned"],
    )
    problem = draw("speech", 4, 4, fresh_seeds(1)[0], n_samples=lengths[0])

    def measure(label, given, reference=None, gauge=peak_memory):
        model = JBSS(random_state=0)
        with _returned_sizes() as sizes:
            seconds, memory = timed(lambda: gauge(lambda: model.fit(given)))
        difference = abs(np.subtract(model.mixing_, reference.mixing_)).max() if reference else ""
        isi, size = metrics.joint_isi(model.unmixing_, problem.mixing), sum(x.nbytes for x in given)
        traffic = (len(sizes), sum(sizes) / 1e6) if sizes else ("", "")
        table.add(label, size / 1e6, seconds, memory / 1e6, isi, difference, *traffic)
        return model

    measure("in memory", problem.recordings)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "recordings.npy"
        np.save(path, np.take(problem.recordings, np.arange(lengths[1]), axis=2, mode="wrap"))
        reference = measure("in memory", np.load(path))
        measure("numpy.memmap", np.load(path, mmap_mode="r"), reference)
        chunks = (4,), (CHUNK,) * (lengths[1] // CHUNK)
        lazy = [
            da.map_blocks(partial(_read, path, m), chunks=chunks, meta=np.empty((0, 0)))
            for m in range(4)
        ]
        measure("Dask, threads", lazy, reference)
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
            measure("Dask, cluster", lazy, reference, peak_resident)
    return table


TABLES = [recordings]
