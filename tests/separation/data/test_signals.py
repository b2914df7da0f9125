import numpy as np
import pytest

from tt_jbss.separation.data import signals
from tt_jbss.separation.data.runs import true_runs
from tt_jbss.separation.data.signals import Signals


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_selections_and_projections_match_plain_indexing(seed, lazy, monkeypatch, need):
    monkeypatch.setattr(signals, "CHUNK", 1)
    monkeypatch.setattr(signals, "TASK", 6000)
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((3, 2, 9000)) + (1j * rng.random((3, 2, 9000)) if seed % 2 else 0)
    first, matrices = np.repeat(rng.random(90) < 0.8, 100), rng.standard_normal((3, 4, 2))
    first[3000:6000] = False
    second = rng.random(first.sum()) < 0.01
    arrays = [need("dask.array").from_array(a, chunks=(1, 777)) if lazy else a for a in x]
    view = Signals.of(arrays).select(true_runs(first)).project(matrices).select(true_runs(~second))
    expected = (matrices @ x[..., first][..., ~second])[[2, 0]]
    covariance = np.einsum("mit,ljt->milj", expected, expected.conj()) / expected.shape[2]
    for _ in range(2):  # without and with the covariance of the whole at hand
        np.testing.assert_allclose(view.subset([2, 0]).read(), expected)
        np.testing.assert_allclose(
            view.subset([2, 0]).covariance[:2, :, :2], covariance, atol=1e-12
        )
        assert len(view.covariance) == 3 * (1 + seed % 2)
