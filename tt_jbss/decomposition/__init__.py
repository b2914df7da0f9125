"""CP decomposition by way of a tensor train: TT-SVD, CP-ALS of the cores, alignment, refinement.

`pipeline` is the outline. Imports run one way: operands, solvers, stages, starts, rank.
"""

from .cpd import TTCPD, bond_spectra, cp_als, tt_cpd
from .paper import align, core_als, tt_svd, tt_to_cp
from .stages.cores import CoreFactors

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
