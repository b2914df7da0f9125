"""Talkers in a room: each frequency is an instantaneous mixture, and all are separated jointly."""
