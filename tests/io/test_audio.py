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


@pytest.mark.parametrize("suffix", EXACT + LOSSY)
@pytest.mark.parametrize("kept", [0.3, 0.97])
def test_every_container_is_refused_if_truncated(suffix, kept, capfd):
    path = save(suffix)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        read_recording(path)
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", EXACT + LOSSY)
def test_a_file_that_ends_in_its_header_gets_one_error_and_no_traceback(suffix):
    path = save(suffix)
    content = path.read_bytes()
    for length in range(1, 110, 3):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=f"{path} .*(truncated|no samples|known type)"):
            read_recording(path)


@pytest.mark.parametrize(
    ("suffix", "after", "skip", "size"),
    [
        ("wav", b"data", 0, b"\xff" * 4),
        ("wav", b"data", 0, (0x7FFFF000).to_bytes(4, "little")),
        ("wav", b"data", 0, bytes(4)),
        ("wav", b"data", 0, (8000).to_bytes(4, "little")),
        ("rf64", b"ds64", 4, bytes(24)),
        ("aiff", b"SSND", 0, bytes(4)),
        ("aiff", b"SSND", 0, (8008).to_bytes(4)),
        ("au", b".snd", 4, b"\xff" * 4),
        ("au", b".snd", 4, (8000).to_bytes(4)),
        ("caf", b"data", 0, b"\xff" * 8),
        ("caf", b"data", 0, (8004).to_bytes(8)),
        ("flac", b"fLaC", 18, bytes(4)),
    ],
)
def test_a_header_that_gives_no_length_or_too_little(suffix, after, skip, size):
    recording = read_recording(patch(save(suffix), after, skip, size))
    np.testing.assert_allclose(recording.signals(), SIGNALS, atol=2**-15)


def test_compressed_sound_beyond_its_header_is_reported():
    with pytest.warns(UserWarning, match="goes on after the 0.5 s"):
        read_recording(patch(save("flac"), b"fLaC", 18, (8000).to_bytes(4)))


@pytest.mark.parametrize("tag", [b"LIST\x20\x4e\0\0", b"ID3\3\0\0\0\0"])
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
