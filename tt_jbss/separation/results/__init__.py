"""What a fit gives: sources, their sharing and their reliability."""
