import numpy as np
import pytest

from tt_jbss.core.backend import full_precision, to_host


@pytest.fixture
def error():
    """The relative error of a CP or TT tensor on the observed entries, computed from scratch."""

    def measure(model, tensor, mask=True):
        tensor, rebuilt = to_host(tensor), to_host(full_precision()(model.to_tensor)())
        scale = np.abs(np.where(mask, tensor, 0)).max().astype(float)
        difference = np.where(mask, rebuilt - tensor, 0) / scale
        return np.linalg.norm(difference) / np.linalg.norm(np.where(mask, tensor, 0) / scale)

    return measure
