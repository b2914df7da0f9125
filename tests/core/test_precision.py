import numpy as np
import pytest

from tt_jbss.core.backend import to_backend, to_host
from tt_jbss.core.precision import sums_of_products


@pytest.mark.parametrize("length", [5, 2048, 2049, 50_001])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_partial_sums_add_up_to_the_whole(backend, length, dtype):
    rows = np.random.default_rng(0).standard_normal((3, 2 * length), "f").view(dtype)[:, :length]
    exact = rows.astype(complex) @ rows.astype(complex).conj().T
    found = to_host(sums_of_products(to_backend(rows)))
    np.testing.assert_allclose(found, exact, atol=2e-6 * length)
