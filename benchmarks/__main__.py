"""Run the benchmarks, and rewrite their tables in docs/benchmarks.md.

python -m benchmarks                      # everything
python -m benchmarks separation scaling   # some modules
python -m benchmarks subspace.solver      # one table
"""

import argparse
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from .harness import in_new_process, run_table, tables_of

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SECTIONS = {
    "decomposition": "TT-CPD: speed",
    "decomposition_accuracy": "TT-CPD: accuracy",
    "batches": "TT-CPD: batches",
    "ranks": "TT-CPD: the rank",
    "real_tensors": "CP of real tensors",
    "other_tensors": "Sparse, counted, spiked and ragged tensors",
    "separation": "Joint separation",
    "group_recordings": "Joint separation of real recordings",
    "rooms": "Talkers in rooms",
    "subspace": "Minor subspace",
    "directions": "Direction finding",
    "command_line": "Command line",
    "scaling": "Every feature, by backend and size",
    "large_data": "Data beyond memory",
}
PACKAGES = [
    *["numpy", "scipy", "tensorly", "torch", "jax", "dask", "pyttb", "multiviewica", "cca-zoo"],
    *["independent-vector-analysis", "pyroomacoustics", "python-picard", "scikit-learn", "mne"],
]
HEAD = """# Benchmarks

`python -m benchmarks` writes this page. It needs the extras `bench`, `torch`, `jax` and `dask`, and
the [recordings](development.md#recordings). A module or a table, such as `separation` or
`subspace.solver`, can be run alone. Our calls have default arguments unless a table says otherwise.
Seeds are fresh, and each ratio comes from one run. [GPUs](benchmarks-gpu.md) have their own page.

Measured on {cores} cores ({machine}), with Python {python}, {packages}.
"""


def write_page(key, markdown):
    """Replace one table, and keep the others."""
    text = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
    tables = dict(re.findall(r"<!-- (\S+) -->\n(.*?)<!-- end -->", text, re.DOTALL))
    tables[key] = markdown
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    facts = {"machine": platform.machine(), "python": platform.python_version()}
    parts = [HEAD.format(cores=os.cpu_count(), packages=packages, **facts)]
    for module, title in SECTIONS.items():
        own = [
            f"<!-- {k} -->\n{t}<!-- end -->\n"
            for k, t in tables.items()
            if k.startswith(f"{module}.")
        ]
        parts += [f"## {title}\n", *own] if own else []
    PAGE.write_text("\n".join(parts), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description="Rewrite tables of docs/benchmarks.md.")
    parser.add_argument("names", nargs="*", default=SECTIONS, metavar="MODULE[.TABLE]")
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they pin NumPy to slow kernels
        os.environ.pop(variable, None)
    for name in parser.parse_args().names:
        module, _, only = name.partition(".")
        for table in [only] if only else in_new_process(tables_of, module):
            write_page(f"{module}.{table}", in_new_process(run_table, module, table))


if __name__ == "__main__":
    main()
