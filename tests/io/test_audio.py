from pathlib import Path

import numpy as np
import pytest
import soundfile

from tt_jbss.io import read_recording

SIGNALS = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 40_000))
EXACT = ["wav", "wavex", "rf64", "w64", "aiff", "aif", "au", "caf", "flac", "nist", "sph", "avr"]
LOSSY = ["mp3", "ogg", "opus"]


def save(suffix, signals=SIGNALS):
    path = Path(f"sound.{suffix}")
    form = {"aif": "AIFF", "sph": "NIST", "opus": "OGG"}.get(suffix, suffix)
    soundfile.write(path, signals.T, 16_000, "OPUS" if suffix == "opus" else None, format=form)
    return path


def patch(path, after, skip, new):
    content = bytearray(path.read_bytes())
    at = content.index(after) + len(after) + skip
    content[at : at + len(new)] = new
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("suffix", EXACT + LOSSY)
def test_every_container_gives_what_soundfile_gives(suffix):
    path = save(suffix)
    np.testing.assert_allclose(read_recording(path).signals().T, soundfile.read(path)[0], atol=1e-6)


def test_a_truncated_file_gives_what_is_left_and_its_length():
    path = save("wav")
    path.write_bytes(path.read_bytes()[: 44 + 4 * 16_000])
    recording = read_recording(path)
    np.testing.assert_allclose(recording.signals(), SIGNALS[:, :16_000], atol=2**-15)
    assert recording.facts()["Length"] == "16,000 samples at 16000 Hz (1.0 s)"


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", sorted({*EXACT, *LOSSY} - {"au"}))  # AU needs no header
def test_a_file_that_ends_in_its_header_gets_one_error_and_no_traceback(suffix):
    path = save(suffix)
    content = path.read_bytes()
    for length in range(1, 24):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=f"{path} .*(truncated|no samples)"):
            read_recording(path)


@pytest.mark.parametrize(
    ("suffix", "after", "skip"), [("wav", b"data", 0), ("flac", b"fLaC", 18)], ids=["wav", "flac"]
)
def test_a_header_without_a_length_is_refused_with_the_remedy(suffix, after, skip):
    with pytest.raises(ValueError, match="wrong length, write it anew"):
        read_recording(patch(save(suffix), after, skip, bytes(4)))


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg"])
def test_a_title_says_nothing_of_the_length(suffix):
    with soundfile.SoundFile(f"a.{suffix}", "w", 16_000, 2) as file:
        file.title = "Rehearsal, truncated"
        file.write(SIGNALS.T)
    assert read_recording(f"a.{suffix}").n_samples == 40_000


@pytest.mark.parametrize("tag", [b"LIST\x20\x4e\0\0", b"ID3\3\0\0\0\0", b"APETAGEX"])
def test_metadata_after_the_sound_is_no_sound(tag):
    path = save("wav")
    path.write_bytes(path.read_bytes() + tag + np.random.default_rng(0).bytes(20_000))
    assert read_recording(path).n_samples == 40_000


def test_results_are_loud_and_unclipped():
    recording = read_recording(save("wav"))
    recording.write_sources(Path(), "a", SIGNALS[[0, 1, 1]] * [[1e-6], [1e3], [0]])
    peaks = abs(soundfile.read("a.sources.wav")[0]).max(axis=0)
    np.testing.assert_allclose(peaks, [0.9, 0.9, 0], 1e-6)
    recording.write_cleaned(Path(), "a", 5 * SIGNALS)
    np.testing.assert_allclose(soundfile.read("a.cleaned.wav")[0].T, 5 * SIGNALS, rtol=1e-6)
