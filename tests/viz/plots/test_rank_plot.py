import numpy as np
import pytest

from tt_jbss import TTCPD, cross_validate, datasets, rank_evidence, viz


@pytest.fixture
def tensor():
    return datasets.random_tensor((4, 20, 22), 3, snr=20, random_state=0)[0]


def test_the_curves_are_the_evidence(tensor):
    evidence = rank_evidence(tensor, random_state=0)
    left, right = viz.plot_rank(evidence).axes
    np.testing.assert_array_equal(left.lines[0].get_xydata().T, [evidence.ranks, evidence.errors])
    np.testing.assert_array_equal(right.lines[0].get_ydata(), evidence.core_consistency.clip(0))
    assert left.lines[-1].get_xdata()[0] == 3
    (beyond,) = (line for line in right.lines if line.get_label() == "does not apply")
    assert list(beyond.get_xdata()) == [5, 6]


def test_the_curves_are_the_cross_validation(tensor):
    found = cross_validate(tensor, [2, 3], random_state=0)
    for ax, values in zip(viz.plot_rank(found).axes, found[1:], strict=True):
        np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [found.ranks, values])


def test_a_model_needs_an_automatic_rank(tensor):
    assert 3 in viz.plot_rank(TTCPD("auto").fit(tensor)).axes[0].lines[0].get_xdata()
    with pytest.raises(TypeError, match="rank='auto'"):
        viz.plot_rank(TTCPD(3).fit(tensor))
    with pytest.raises(ValueError, match="after calling its fit"):
        viz.plot_rank(TTCPD("auto"))
