"""Directions of arrival: of narrowband snapshots by the minor subspace, and of audio, also live.

Angles are in degrees, counter-clockwise from +x. A linear array lies along y, so that its angles
are measured from broadside.
"""

from .arrays import circular_array, linear_array, steering_vectors
from .counting import count_sources
from .directions import Directions, Track, find_directions, locate, track_directions
from .scenes import cramer_rao_bound, simulate
from .smoothing import smooth_covariance
from .spectra import Spectrum, music_spectrum, root_music
from .wideband.tracker import DirectionTracker, Paths

__all__ = [
    "DirectionTracker",
    "Directions",
    "Paths",
    "Spectrum",
    "Track",
    "circular_array",
    "count_sources",
    "cramer_rao_bound",
    "find_directions",
    "linear_array",
    "locate",
    "music_spectrum",
    "root_music",
    "simulate",
    "smooth_covariance",
    "steering_vectors",
    "track_directions",
]
