import numpy as np

from tt_jbss import doa, viz
from tt_jbss.core.backend import to_backend


def test_each_tracked_source_has_its_own_dots(backend, legible):
    times, ids = np.repeat(np.arange(1.0, 6), 2), np.tile([0, 3], 5)
    azimuth = 10 * times + 100 * ids
    paths = doa.Paths(*map(to_backend, (times, ids, azimuth)), None, to_backend(0 * times))
    ax = viz.plot_directions(paths)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["source 0", "source 3"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), azimuth[1::2])
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    legible(ax.figure)
