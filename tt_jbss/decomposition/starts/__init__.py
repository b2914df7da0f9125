"""Where a fit starts: algebraic solutions, restarts and deflation."""
