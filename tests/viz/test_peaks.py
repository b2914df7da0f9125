import numpy as np

from tt_jbss.viz.peaks import envelope, over_peak


def test_the_envelope_is_each_bins_range():
    rows = np.random.default_rng(0).standard_normal((2, 1003))
    starts, low, high = envelope(rows, 40)
    bins = np.split(rows, starts[1:], axis=1)
    np.testing.assert_array_equal(low.T, [chunk.min(axis=1) for chunk in bins])
    np.testing.assert_array_equal(high.T, [chunk.max(axis=1) for chunk in bins])


def test_peaks_become_one_and_zeros_stay():
    values = np.array([[1.0, 0, -1], [-4, 0, 2]])
    np.testing.assert_array_equal(over_peak(values, axis=0), [[0.25, 0, -0.5], [-1, 0, 1]])
    np.testing.assert_array_equal(over_peak(values), values / 4)
