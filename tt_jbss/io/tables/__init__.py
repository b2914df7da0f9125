"""CSV and other text tables, through pandas: a row per sample, a column per channel."""
