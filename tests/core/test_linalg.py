import numpy as np
import scipy.linalg

from tt_jbss.core.backend import to_backend, to_host
from tt_jbss.core.linalg import khatri_rao, signed


def test_khatri_rao_in_both_layouts(backend):
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=(2, n, 3)) for n in (2, 4, 5))
    expected = scipy.linalg.khatri_rao(scipy.linalg.khatri_rao(a[1], b[1]), c[1])
    columns = khatri_rao([to_backend(x) for x in (a, b, c)])
    rows = khatri_rao([to_backend(x.mT) for x in (a, b, c)], axis=-1)
    np.testing.assert_allclose(to_host(columns)[1], expected, atol=1e-5)
    np.testing.assert_allclose(to_host(rows)[1].T, expected, atol=1e-5)


def test_signed_columns_forget_their_phase(backend):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(2, 5, 6)).view(complex)
    columns[0, :, 0] = 0
    first, second = (to_host(signed(to_backend(columns * turn))) for turn in (1, np.exp(2j)))
    np.testing.assert_allclose(first, second, atol=1e-5)
    np.testing.assert_allclose(abs(first), abs(columns), atol=1e-5)
