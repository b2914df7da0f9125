"""Moments and cumulants, and the first stage: mixing matrices from their CP form."""
