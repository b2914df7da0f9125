"""Recordings on the way in, as a stream of samples, and the model file."""
