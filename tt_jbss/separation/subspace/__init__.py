"""Which directions of each dataset are shared with the others, and how many."""
