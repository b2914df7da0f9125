"""What a fit gives: the sources, their sharing, and which cannot be told apart."""
