import numpy as np
import pytest

from tt_jbss import JBSS, datasets, metrics


def humming(rng, hertz, n_datasets=3, n_channels=6, n_samples=6000):
    """Noise at 250 Hz, with a tone whose phase differs between the channels."""
    phases = rng.uniform(0, 7, (n_datasets, n_channels, 1))
    hum = 3 * np.sin(2 * np.pi * hertz * np.arange(n_samples) / 250 + phases)
    return hum + rng.normal(size=hum.shape)


@pytest.mark.parametrize("n_samples", [1000, 6000, 50_000])
def test_hum_alone_is_named_and_not_counted(n_samples):
    x = humming(np.random.default_rng(0), 50.02, n_samples=n_samples)
    with pytest.raises(
        ValueError, match="Nothing is shared.*mains hum.* 0.2 times the sample rate"
    ):
        JBSS(random_state=0).fit(x)


@pytest.mark.parametrize("seed", range(6))
def test_the_pitch_of_a_voice_is_no_tone(seed):
    x = datasets.separation_problem("speech", 3, 4, 64_000, snr=30, random_state=seed).recordings
    assert JBSS(refine=False, random_state=0).fit(x).tones_ == []


def test_hum_hides_no_source_and_comes_last(need):
    mne, rng = need("mne"), np.random.default_rng(0)
    source = rng.laplace(size=6000)
    x = humming(rng, 60) + 0.5 * rng.normal(size=(3, 6, 1)) * source
    raws = [mne.io.RawArray(a, mne.create_info(6, 250.0, "eeg"), verbose="error") for a in x]
    with pytest.warns(UserWarning, match=r"\[1, 2\] are a steady tone.* 60 Hz"):
        model = JBSS(random_state=0).fit(raws)
    sources = model.transform(raws)
    assert (
        model.tones_ == [1, 2]
        and np.mean([abs(np.corrcoef(y[0], source)[0, 1]) for y in sources]) > 0.7
    )
    cleaned = model.inverse_transform(sources, exclude=model.tones_)[0].get_data()
    before, after = (abs(np.fft.rfft(a))[:, 1440].sum() for a in (x[0], cleaned))
    assert after < 0.1 * before


@pytest.mark.filterwarnings("ignore:The sources in")
@pytest.mark.parametrize("cycles", [0.006, 0.05])
def test_noisy_periodic_sources_count(cycles):
    rng, t = np.random.default_rng(0), cycles * np.arange(4000)
    sources = np.array([np.sin(2 * np.pi * t), np.sign(np.sin(9.4 * t)), 2 * (2.3 * t % 1) - 1])
    x = rng.normal(size=(3, 6, 3)) @ sources + 0.05 * rng.normal(size=(3, 6, 4000))
    assert (
        metrics.matched_correlations(JBSS(random_state=0).fit_transform(x), [sources] * 3).min()
        > 0.95
    )


@pytest.mark.parametrize(("n_epochs", "length"), [(100, 100), (60, 250), (200, 250)])
def test_hum_in_epochs_is_named_and_not_counted(need, n_epochs, length):
    mne, rng = need("mne"), np.random.default_rng(0)
    onsets = np.cumsum(rng.integers(260, 400, n_epochs))
    x = humming(rng, 50.03, n_samples=onsets[-1] + length)[..., onsets[:, None] + np.arange(length)]
    info = mne.create_info(6, 250.0, "eeg")
    epochs = [mne.EpochsArray(a.swapaxes(0, 1), info, verbose="error") for a in x]
    with pytest.raises(ValueError, match="Nothing is shared.*mains hum.* 50 Hz"):
        JBSS(random_state=0).fit(epochs)


@pytest.mark.filterwarnings("ignore:The sources in")
@pytest.mark.parametrize("n_samples", [2000, 4000, 20_000])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_slow_sources_are_not_drift(n_samples, noise):
    rng, t = np.random.default_rng(0), np.linspace(0, 8, n_samples)
    sources = np.array([np.sin(2 * t), np.sign(np.sin(3 * t)), 2 * (t % 1) - 1])
    x = rng.normal(size=(3, 3, 3)) @ sources + noise * rng.normal(size=(3, 3, n_samples))
    found = JBSS(random_state=0).fit_transform(x)
    assert metrics.matched_correlations(found, [sources] * 3).min() > (0.9 if noise else 0.99)


def test_hum_between_many_bad_segments_is_named(need):
    mne, rng = need("mne"), np.random.default_rng(0)
    info = mne.create_info(6, 250.0, "eeg")
    raws = [
        mne.io.RawArray(x, info, verbose="error") for x in humming(rng, 50.07, n_samples=40_000)
    ]
    for raw in raws:
        raw.set_annotations(mne.Annotations(rng.uniform(0, 159, 60), 0.31, "BAD"))
    with pytest.warns(UserWarning, match="mains hum.* 50 Hz"):
        assert JBSS(1, random_state=0).fit(raws).tones_ == [0]
