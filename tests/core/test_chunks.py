import numpy as np

from tt_jbss.core.backend import to_backend
from tt_jbss.core.chunks import CHUNK, boxes, first_not_finite, map_reduce, spans


def test_boxes_cover_each_entry_once():
    seen = np.zeros((5, 7, 3), int)
    for box in boxes(seen, 10):
        assert seen[box].size <= 10
        seen[box] += 1
    assert (seen == 1).all()


def test_results_are_joined_or_added():
    x = np.arange(10)
    joined, total = map_reduce(lambda c: (2 * c, c.sum()), ([x[s]] for s in spans(10, 4)), joined=1)
    assert joined.tolist() == (2 * x).tolist() and total == 45


def test_the_first_nan_beyond_the_first_chunk(backend):
    x = np.zeros((3, CHUNK // 2), "f4")
    x[2, 7], x[2, 9] = np.nan, np.inf
    assert first_not_finite(to_backend(x)) == (2, 7)
    assert first_not_finite(to_backend(x), to_backend(~np.isnan(x))) == (2, 9)
    assert first_not_finite(to_backend(x[:2])) is None
