import math
import string

import numpy as np
import pytest
import tensorly as tl

from tt_jbss import cross_cumulants
from tt_jbss.separation.cumulants import tensors as cumulants


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for k in range(len(rest)):
            yield [*rest[:k], [items[0], *rest[k]], *rest[k + 1 :]]


def by_definition(arrays):
    axes, total = string.ascii_lowercase[: len(arrays)], 0
    for partition in partitions(list(range(len(arrays)))):
        names = ["".join(axes[m] for m in part) for part in partition]
        moments = [
            np.einsum(f"{'z,'.join(name)}z->{name}", *(arrays[m] for m in part)) / len(arrays[0].T)
            for name, part in zip(names, partition, strict=True)
        ]
        weight = (-1) ** (len(partition) - 1) * math.factorial(len(partition) - 1)
        total = total + weight * np.einsum(f"{','.join(names)}->{axes}", *moments)
    return total


def draw(sizes, n_samples, seed=0, imaginary=0):
    rng = np.random.default_rng(seed)
    shapes = [(size, n_samples) for size in sizes]
    return [rng.exponential(size=shape) + imaginary * rng.random(shape) for shape in shapes]


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize(
    "sizes", [(2, 3), (3, 1, 2), (2, 3, 2, 4), (2,) * 5, (1, 2, 1, 2, 2, 1, 2)]
)
def test_matches_the_sum_over_set_partitions(sizes, imaginary):
    arrays = draw(sizes, 203, imaginary=imaginary)
    blocks = zip(*(np.array_split(x, 3, axis=1) for x in arrays), strict=True)
    expected = np.stack([by_definition(block) for block in blocks], axis=-1)
    np.testing.assert_allclose(cross_cumulants(arrays, n_blocks=3), expected, atol=1e-9)


def test_chunks_and_offsets_change_nothing(monkeypatch):
    arrays = draw((2, 3, 2, 2), 3001)
    whole = cross_cumulants(arrays, n_blocks=2)
    monkeypatch.setattr(cumulants, "CHUNK", 1)
    np.testing.assert_allclose(cross_cumulants([x + 1e4 for x in arrays], n_blocks=2), whole, 1e-7)


def test_the_recursion_also_holds_without_centring():
    arrays = draw((2, 1, 3, 2), 100)
    moments = cumulants.joint_moments(arrays)[..., None] / 100
    found = cumulants.cumulants_from_moments(moments, centred=False)[..., 0]
    np.testing.assert_allclose(found, by_definition(arrays), atol=1e-12)


@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-12), ("float32", 1e-5)])
def test_backends_agree(backend, dtype, atol):
    arrays = draw((2, 3, 2, 2), 400)
    given = [tl.tensor(x.astype(dtype), dtype=getattr(tl.backend, dtype)) for x in arrays]
    found = cross_cumulants(given, n_blocks=1)
    assert type(found) is type(given[0]) and found.dtype == given[0].dtype
    np.testing.assert_allclose(tl.to_numpy(found)[..., 0], by_definition(arrays), atol=atol)


def test_an_oversized_tensor_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"would take 8e\+04 GB"):
        cross_cumulants(np.zeros((6, 100, 200)))


@pytest.mark.parametrize(
    ("n_blocks", "error", "words"),
    [(0, ValueError, "n_blocks is 0"), (2.5, TypeError, "whole"), (99, ValueError, "fewer blocks")],
)
def test_bad_block_counts(n_blocks, error, words):
    with pytest.raises(error, match=words):
        cross_cumulants(draw((2, 2), 100), n_blocks=n_blocks)


def test_nan_and_overflow_are_named(backend):
    arrays = draw((2, 3), 100)
    with pytest.raises(ValueError, match="overflow"):
        cross_cumulants([tl.tensor(x * 1e200) for x in arrays])
    with pytest.raises(ValueError, match="underflow"):
        cross_cumulants([tl.tensor(x * 1e-200) for x in arrays])
    assert not tl.to_numpy(cross_cumulants([tl.tensor(0 * x) for x in arrays])).any()
    arrays[1][2, 17] = np.nan
    with pytest.raises(ValueError, match="dataset 1 has NaN in channel 2 at sample 17"):
        cross_cumulants([tl.tensor(x) for x in arrays])
