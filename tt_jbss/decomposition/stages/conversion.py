"""From a tensor train to CP form (Ji & Liu, section 2.2)."""

from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor

from ...core.checks import Seed, as_generator, check_count
from ..boundary import as_train
from ..inputs import Input
from ..starts.restarts import unrefined


def tt_to_cp(train: TTTensor, rank: int, *, random_state: Seed = None) -> CPTensor:
    """Convert a tensor train to CP form: CP-ALS of each inner core, then alignment.

    This is exact if the train is a CP tensor of that rank whose factors have no parallel columns.
    Otherwise `tt_cpd` of the train fits better. Modes too narrow for the rank are merged first.
    Where no merging serves, or the result would fit worse than zero does, ALS takes over.

    Parameters
    ----------
    train : TTTensor or list of cores
        Of order 3 or more. Bonds wider than `rank` are truncated.
    rank : int
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    CPTensor
        With unit columns and descending weights.

    Examples
    --------
    >>> import numpy as np
    >>> from tt_jbss import datasets, tt_svd
    >>> tensor, _ = datasets.random_tensor((4, 4, 4, 4, 10), 3, random_state=0)
    >>> np.allclose(tt_to_cp(tt_svd(tensor, 3), 3).to_tensor(), tensor)
    True
    """
    problem = Input(as_train(train)).pose(check_count(rank, "rank"), as_generator(random_state))
    return problem.frame.to_cp(unrefined(problem))
