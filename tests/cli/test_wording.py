from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

from tt_jbss import io
from tt_jbss.cli.wording import worded
from tt_jbss.core.errors import InputError

ARGS = Namespace(n_sources=None, seed=0, tensor=Path("x.npy"))


@pytest.mark.parametrize(
    ("template", "fields", "expected"),
    [
        ("$dataset, $other", {"dataset": 1, "other": 0}, "$b.npy, a.npy"),
        ("$channel", {"dataset": 1, "channel": 0}, "channel 2"),
        ("$channel", {"dataset": 0, "channel": "Cz"}, "channel Cz"),
        ("$channel", {"channel": 3}, "channel 1 of $b.npy"),
        ("$argument", {"argument": "n_sources", "value": 3}, "--n-sources 3"),
        ("$argument", {"argument": "random_state"}, "--seed"),
        ("$argument", {"argument": "tensor"}, "x.npy"),
        ("$argument", {"argument": "tol", "value": 1}, "tol=1"),
        ("dataset 1 and n_sources", {}, "dataset 1 and n_sources"),
    ],
)
def test_fields_become_files_and_options(template, fields, expected):
    recordings = []
    for name in ["a.npy", "$b.npy"]:
        np.save(name, np.random.default_rng(0).normal(size=(3, 100)))
        recordings.append(io.read_recording(name, io.ReadOptions(columns=["2", "1"])))
    assert worded(InputError(template, **fields), ARGS, recordings) == expected
