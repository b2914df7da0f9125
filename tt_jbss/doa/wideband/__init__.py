"""Directions in audio: patches of the spectrogram, the evidence that they pool, and its tracks."""
