"""How often tt_cpd finds the best fit and the right rank, and the paper's figures 6 and 7."""

import warnings
from functools import partial

import numpy as np
from tensorly.decomposition import parafac

from tt_jbss import DegeneracyWarning, cp_als, tt_cpd
from tt_jbss.datasets import random_tensor
from tt_jbss.metrics import performance_index

from .harness import Table, fresh_seeds


def best_fit(trials=100):
    table = Table(
        "Reaching the best fit in noise",
        f"The share of {trials} tensors, 5 x ... x 5 x 10 of rank 4, whose error is within 0.05% "
        "of that of ALS started at the true factors, in %.",
        ["order", "0 dB", "10 dB", "20 dB"],
    )

    def reached(order, snr, seed):
        tensor, truth = random_tensor((5,) * (order - 1) + (10,), 4, snr=snr, random_state=seed)
        best = cp_als(tensor, 4, init=truth, return_errors=True)[1][-1]
        return tt_cpd(tensor, 4, return_errors=True)[1][-1] <= 1.0005 * best

    for order in range(5, 9):
        hits = [[reached(order, snr, s) for s in fresh_seeds(trials)] for snr in (0, 10, 20)]
        table.add(order, *100 * np.mean(hits, axis=1))
    return table


def automatic_rank(trials=60):
    table = Table(
        'rank="auto" at 20 dB',
        f"Over {trials} tensors each.",
        ["shape", "rank", "right, %", "too low, %", "too high, %"],
    )
    cases = [(5,) * 4 + (10,), (5,) * 6 + (10,), (8,) * 4, (20, 25, 30), (8, 9, 10)]
    for shape, rank in zip(cases, (4, 5, 6, 10, 3), strict=True):
        tensors = (random_tensor(shape, rank, snr=20, random_state=s) for s in fresh_seeds(trials))
        found = np.array([tt_cpd(tensor, "auto").rank for tensor, _ in tensors])
        shares = 100 * np.mean([found == rank, found < rank, found > rank], axis=1)
        table.add(" x ".join(map(str, shape)), rank, *shares)
    return table


def paper_figures(trials=150):
    solvers = {
        "tt_cpd": tt_cpd,
        "the paper's stages": partial(tt_cpd, refine=False),
        "FastALS": cp_als,
        "parafac": parafac,
    }
    table = Table(
        "The paper's figures 6 and 7",
        f"The mean performance index of the M mixing matrices over {trials} tensors, with "
        "I = R = 3 and K = 10; lower is better. Figure 6 is M = 7, and figure 7 the others.",
        ["M", "SNR, dB", *solvers],
    )
    for order in 7, 4, 6, 8:
        for snr in 0, 10, 20, 30:
            scores = []
            for seed in fresh_seeds(trials):
                tensor, truth = random_tensor((3,) * order + (10,), 3, snr=snr, random_state=seed)
                # At 0 dB a few fits do diverge. The index counts them.
                with warnings.catch_warnings(action="ignore", category=DegeneracyWarning):
                    fits = [solve(tensor, 3) for solve in solvers.values()]
                scores.append([performance_index(cp[1][:-1], truth[1][:-1]) for cp in fits])
            table.add(order, snr, *np.mean(scores, axis=0))
    return table


TABLES = [best_fit, automatic_rank, paper_figures]
