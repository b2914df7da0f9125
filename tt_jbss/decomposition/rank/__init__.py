"""The choice of rank, and its evidence."""
