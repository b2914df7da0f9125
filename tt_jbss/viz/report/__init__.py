"""A fitted separation as one HTML page."""
