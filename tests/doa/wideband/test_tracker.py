import pickle

import numpy as np
import pytest
import soundfile

from tt_jbss import datasets, doa
from tt_jbss.core.backend import dtype_of, owner, to_backend, to_host

SQUARE = 0.02285 * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


def tracker_of(array=SQUARE, **options):
    return doa.DirectionTracker(array, sample_rate=16_000, **options)


def gap(angles, others):
    return abs((angles - others + 180) % 360 - 180)


@pytest.mark.parametrize("array", [SQUARE, doa.linear_array(4, 0.12)], ids=["square", "line"])
@pytest.mark.parametrize("seed", range(3))
def test_talkers_who_cross_keep_their_identities(record, array, seed):
    truth = np.linspace([-50, 40], [50, -40], 96_000).T
    talkers = datasets.speech_like(2, 96_000, random_state=seed)
    paths = tracker_of(array).track(record(array, truth, sounds=talkers, seed=seed))
    misses = gap(paths.azimuth, truth[:, (16_000 * paths.times).astype(int) - 1])
    assert set(paths.ids) == {0, 1}
    usual = np.array([np.quantile(misses[:, paths.ids == n], 0.8, axis=1) for n in (0, 1)])
    assert sorted(usual.argmin(axis=1)) == [0, 1] and usual.min(axis=1).max() < 10


def test_sources_appear_vanish_and_return(record):
    first, second = record(SQUARE, [40]), record(SQUARE, [250], seed=1)
    quiet = 0.03 * np.random.default_rng(0).standard_normal((4, 48_000))
    tracker, seen = tracker_of(), []
    for part in (quiet, first, quiet[:, :8000], quiet, second, first + second, 0 * quiet, first):
        tracker.partial_fit(part)
        seen.append(dict(zip(tracker.ids_, tracker.directions_.round(-1), strict=True)))
    assert seen == [{}, {0: 40}, {0: 40}, {}, {1: 250}, {0: 40, 1: 250}, {}, {0: 40}]
    assert tracker.summary()["Sources"] == f"0 at {tracker.directions_[0]:.0f}°"


def test_real_talkers(data):
    audio, _ = soundfile.read(data / "array/az180_225_270.wav")
    paths = tracker_of().track(audio.T)
    medians = [np.median(paths.azimuth[paths.ids == n]) for n in set(paths.ids)]
    assert sorted(medians) == pytest.approx([180, 225, 270], abs=4)
    assert 15 < np.median(paths.elevation) < 55


@pytest.mark.parametrize("size", [1, 512, 3001])
def test_blocks_of_any_size_give_the_same(record, size):
    audio = record(SQUARE, [40, 250])[:, : 48_000 if size > 1 else 16_000]
    whole, tracker = tracker_of().fit(audio), tracker_of().partial_fit(audio[:, :0])
    for start in range(0, audio.shape[1], size):
        tracker.partial_fit(audio[:, start : start + size].squeeze())
    assert tracker.n_samples_seen_ == audio.shape[1] and len(whole.ids_) > 0
    for name in ("ids_", "directions_", "strengths_"):
        np.testing.assert_allclose(getattr(tracker, name), getattr(whole, name), atol=1e-2)


def test_the_state_does_not_grow(record):
    tracker, sizes = tracker_of(memory=0.5), []
    for n in range(12):
        tracker.partial_fit(record(SQUARE, [n % 3 * 120], seed=n))
        sizes.append(len(pickle.dumps(tracker)))
    assert tracker.ids_.tolist() == [2]
    assert max(sizes[6:]) < 1.01 * max(sizes[:6])


def test_results_keep_the_backend_and_precision(backend, record):
    audio = to_backend(record(SQUARE, [40], elevation=45).astype(np.float32))
    tracker = tracker_of()
    for found, truth in [(tracker.track(audio).azimuth[-1], 40), (tracker.elevations_, 45)]:
        assert dtype_of(to_host(found)) == np.float32
        np.testing.assert_allclose(to_host(found), truth, atol=2)
    assert owner(tracker.directions_) == owner(tracker.ids_) == backend


def test_only_the_memory_changes_while_it_runs(record):
    audio = record(SQUARE, [40])
    tracker = tracker_of().partial_fit(audio).set_params(memory=60, microphones=SQUARE.copy())
    assert tracker.partial_fit(0 * audio).directions_ == pytest.approx([40], abs=1)
    with pytest.raises(ValueError, match="microphones has changed"):
        tracker.set_params(microphones=-SQUARE).partial_fit(audio)
    assert tracker.fit(audio).directions_ == pytest.approx([220], abs=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.T, "transposed"),
        (lambda x: x[:3], "3 channels"),
        (lambda x: x + 0j, "audio is real"),
        (lambda x: np.where(x > 3, np.nan, x), "NaN"),
    ],
)
def test_a_refused_block_changes_nothing(record, change, message):
    audio = record(SQUARE, [40])
    tracker = tracker_of().partial_fit(audio)
    before = pickle.dumps(tracker)
    with pytest.raises(ValueError, match=message):
        tracker.partial_fit(change(audio))
    assert pickle.dumps(tracker) == before


def test_there_are_no_results_before_the_first_block():
    assert not hasattr(tracker_of(), "directions_")
