"""CP decomposition by way of a tensor train: TT-SVD, CP-ALS of the cores, alignment, refinement."""

from .cpd import TTCPD, cp_als, tt_cpd
from .rank.selection import bond_spectra
from .stages.conversion import tt_to_cp
from .stages.cores import CoreFactors, align, core_als
from .stages.svd import tt_svd

__all__ = [
    "TTCPD",
    "CoreFactors",
    "align",
    "bond_spectra",
    "core_als",
    "cp_als",
    "tt_cpd",
    "tt_svd",
    "tt_to_cp",
]
