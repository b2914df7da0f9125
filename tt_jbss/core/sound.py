"""Facts about sound that several packages use."""

SPEED_OF_SOUND = 343.0
"""In metres a second, in air at 20 °C."""

LOWEST_RATE, HIGHEST_RATE = 1_000, 400_000
"""In hertz. A rate outside these is not that of sound, or is in another unit."""
