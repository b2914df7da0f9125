"""Alternating least squares: the loop, its updates and its stopping rules."""
