import subprocess
import sys

import numpy as np
import pytest

from tt_jbss.core import checks as validation

PROBE = """
import sys, warnings, numpy, tensorly
before = tensorly.get_backend(), numpy.geterr(), numpy.random.get_state()[1].tolist()
from tt_jbss import JBSS, MinorSubspace, datasets, doa, metrics, tt_cpd
assert before == (tensorly.get_backend(), numpy.geterr(), numpy.random.get_state()[1].tolist())
print(*sorted({"matplotlib", "torch", "jax", "mne", "pandas", "dask"} & set(sys.modules)))
"""


def test_importing_loads_nothing_heavy_and_changes_no_state():
    assert subprocess.check_output([sys.executable, "-c", PROBE], text=True).strip() == ""


@pytest.mark.parametrize("make", [int, np.int64, np.random.default_rng, np.random.RandomState])
def test_every_kind_of_seed_repeats(make):
    assert validation.as_generator(make(3)).random() == validation.as_generator(make(3)).random()


@pytest.mark.parametrize(
    ("value", "words"),
    [([[1, 2], [3]], "ragged"), (["a"], "numbers"), (np.ma.masked_equal([1, 2], 1), "masked")],
)
def test_what_is_no_array_of_numbers_is_refused(value, words):
    with pytest.raises((TypeError, ValueError), match=words):
        validation.as_tensor(value, "x")
