"""Sparse, counted, spiked and ragged tensors, beside pyttb and TensorLy."""

import logging
from functools import partial

import numpy as np
import pyttb
import soundfile
from pyttb.gcp.fg_setup import Objectives, setup
from pyttb.gcp.optimizers import LBFGSB
from scipy.optimize import linear_sum_assignment
from scipy.signal import stft
from scipy.sparse import coo_array
from tensorly import datasets
from tensorly.decomposition import parafac2 as tensorlys_parafac2
from tensorly.parafac2_tensor import parafac2_to_slices
from tlviz.data import load_oslo_city_bike

from tt_jbss import parafac2

from .harness import DATA, Table, fresh_seeds, median_time, peak_memory, timed
from .real_tensors import amino_acids, quiet, tt_cpd


def flights():
    file = np.load(DATA / "tensors" / "flights.npz")
    return coo_array((file["counts"].astype(float), tuple(file["indices"].T)))


def knowledge_graph(n_facts=300_000, n_entities=15_000, n_relations=240, n_types=40):
    """Each relation links two types of entities. All frequencies follow Zipf's law."""
    rng = np.random.default_rng()

    def zipf(count, power):
        shares = np.arange(1, count + 1) ** -power
        return shares / shares.sum()

    types = rng.choice(n_types, n_entities, p=zipf(n_types, 0.8))

    def entities(count, powers):
        members = np.flatnonzero(types == rng.choice(n_types, p=zipf(n_types, 0.8)))
        return rng.choice(members, count, p=zipf(len(members), rng.uniform(*powers)))

    facts = [
        [entities(count, (0.2, 0.8)), np.full(count, relation), entities(count, (0.5, 1.3))]
        for relation, count in enumerate(rng.multinomial(2 * n_facts, zipf(n_relations, 0.9)))
    ]
    distinct = rng.permutation(np.unique(np.hstack(facts).T, axis=0))[:n_facts]
    shape = n_entities, n_relations, n_entities
    return coo_array((np.ones(len(distinct)), tuple(distinct.T)), shape)


def at_entries(tensor, weights, factors):
    return np.prod([x[own] for x, own in zip(factors, tensor.coords, strict=True)], 0) @ weights


def squared_error(tensor, weights, factors):
    own = weights @ np.prod([x.T @ x for x in factors], axis=0) @ weights
    return tensor.data @ (tensor.data - 2 * at_entries(tensor, weights, factors)) + own


def poisson_loss(tensor, weights, factors):
    """Minus the log-likelihood, without the terms that no model changes."""
    total = weights @ np.prod([x.sum(axis=0) for x in factors], axis=0)
    return total - tensor.data @ np.log(at_entries(tensor, weights, factors) + 1e-300)


def sparse_tensors(rank=10, n_starts=5, apr_seconds=30):
    table = Table(
        "Sparse tensors at rank 10",
        f"Medians of {n_starts} starts, with set-up, beside pyttb's `cp_als` and `cp_apr`. The "
        f"latter is stopped after {apr_seconds} s, before it has converged. Each relation of the "
        "generated graph links two types of entities, and its frequencies follow Zipf's law. The "
        "losses are the squared error and minus the log-likelihood.",
        [
            "tensor",
            "loss",
            "s",
            "pyttb's time over ours",
            "our loss over pyttb's",
            "our worst start",
        ],
    )
    solvers = {
        "squares": (partial(pyttb.cp_als, printitn=0), squared_error),
        "poisson": (partial(pyttb.cp_apr, printitn=0, stoptime=apr_seconds), poisson_loss),
    }
    for label, tensor in ("flights", flights()), ("knowledge graph", knowledge_graph()):
        indices = np.column_stack(tensor.coords).astype(int)
        theirs = pyttb.sptensor(indices, tensor.data[:, None], tuple(map(int, tensor.shape)))
        for loss, (solver, score) in solvers.items():
            ours, peers = [], []
            for seed in fresh_seeds(n_starts):
                seconds, cp = timed(partial(tt_cpd, tensor, rank, loss=loss, random_state=seed))
                ours.append((seconds, score(tensor, *cp)))
                seconds, (model, *_) = timed(partial(quiet(solver), theirs, rank))
                peers.append((seconds, score(tensor, model.weights, model.factor_matrices)))
            (seconds, value), (peer_seconds, peer_value) = np.median([ours, peers], axis=1)
            ratios = [f"{x / peer_value:.4f}" for x in (value, max(own for _, own in ours))]
            table.add(label, loss, seconds, peer_seconds / seconds, *ratios)
    return table


def many_nonzeros(rank=10, shape=(200_000, 100_000, 2000)):
    table = Table(
        "Many non-zeros at rank 10",
        "Events from 20 topics in 200,000 x 100,000 x 2,000, with 32-bit indices. Memory is the "
        "peak allocated, together with the input, over the input's. About 0.3 GB of it is "
        "the factors and the work on one block, whatever the entries.",
        ["million entries", "loss", "s", "s for each million", "memory"],
    )
    rng = np.random.default_rng()
    topics = [rng.dirichlet(np.full(size, 0.1), 20) for size in shape]
    for millions in 2, 10, 50:
        count = millions * 10**6 // 20
        indices = [
            np.hstack([rng.choice(len(p), count, p=p).astype(np.int32) for p in mode])
            for mode in topics
        ]
        tensor = coo_array((np.ones(20 * count), indices), shape)
        size = tensor.data.nbytes + sum(x.nbytes for x in tensor.coords)
        for loss in "squares", "poisson":
            seconds, peak = timed(partial(peak_memory, partial(tt_cpd, tensor, rank, loss=loss)))
            table.add(millions, loss, seconds, seconds / millions, 1 + peak / size)
    return table


def congruence(first, second):
    """The least of the matched components."""
    units = ([x / np.linalg.norm(x, axis=0) for x in factors] for factors in (first, second))
    scores = np.prod([abs(a.T @ b) for a, b in zip(*units, strict=True)], axis=0)
    return scores[linear_sum_assignment(-scores)].min()


def outliers(n_draws=5):
    table = Table(
        "Spikes in the amino acids",
        f"Medians of {n_draws} draws at rank 3. The match is the least congruence with the factors "
        "of least squares on the clean tensor. pyttb's `gcp_opt` gets Huber's loss, L-BFGS-B, the "
        "tensor over its deviation, and the threshold that our residuals give.",
        ["spikes", "height", "ms", "match", "least squares", "pyttb", "pyttb's time over ours"],
    )
    logging.disable(logging.WARNING)
    clean, rng = amino_acids(), np.random.default_rng()
    truth = tt_cpd(clean, 3).factors
    for count, height in (0, 0), (30, 20), (600, 20), (6000, 1):
        rows = []
        for _ in range(n_draws):
            tensor = clean.copy()
            tensor.flat[rng.choice(tensor.size, count, replace=False)] = height * clean.max()
            seconds, cp = median_time(partial(tt_cpd, tensor, 3, loss="huber"))
            threshold = 2 * np.median(abs(tensor - cp.to_tensor())) / clean.std()
            given = pyttb.tensor(tensor / clean.std())
            loss = setup(Objectives.HUBER, given, threshold)
            solve = partial(quiet(pyttb.gcp_opt), given, 3, loss, LBFGSB(), printitn=0)
            peer_seconds, (peer, *_) = median_time(solve)
            found = cp.factors, tt_cpd(tensor, 3).factors, peer.factor_matrices
            rows.append([seconds, peer_seconds, *(congruence(x, truth) for x in found)])
        seconds, peer_seconds, *matches = np.median(rows, axis=0)
        matches = [f"{match:.4f}" for match in matches]
        table.add(count, height, 1e3 * seconds, *matches, peer_seconds / seconds)
    return table


def ragged_sets():
    rng = np.random.default_rng()
    speech = []
    for path in sorted(DATA.glob("audio/speech*")):
        frames = abs(stft(soundfile.read(path)[0], nperseg=256)[2]).T ** 0.5
        speech += np.split(frames, np.cumsum(rng.integers(50, 150, size=6)))[:-1]
    image = datasets.load_indian_pines()
    classes = np.asarray(image.ticks[0])
    rides = load_oslo_city_bike().to_numpy().astype(float)
    rides = [days[days.any(axis=1)] for days in rides.reshape(len(rides), -1, 24)]
    runs = np.nan_to_num(datasets.load_kinetic().tensor).reshape(64, -1, 60)
    return {
        "speech: clips x frames x 129 bins": [x for x in speech if len(x) >= 50],
        "Indian pines: classes x pixels x 200 bands": [
            image.tensor[classes == label].astype(float) for label in range(1, 17)
        ],
        "Oslo bikes: stations x open days x 24 hours": [x for x in rides if len(x) > 10],
        "kinetic, cut short: runs x times x 120": [x.T[: rng.integers(30, 61)] for x in runs],
    }


def ragged(n_starts=3):
    table = Table(
        "PARAFAC2 of real ragged slices",
        f"Medians of {n_starts} starts, beside TensorLy's `parafac2`.",
        ["slices", "rank", "ms", "TensorLy's time over ours", "our error over TensorLy's"],
    )
    for label, slices in ragged_sets().items():

        def measured(solver, rank, seed, slices=slices):
            seconds, model = timed(partial(solver, slices, rank, random_state=seed))
            return seconds, np.linalg.norm(np.vstack(parafac2_to_slices(model)) - np.vstack(slices))

        for rank in 3, 4:
            runs = [
                [measured(solver, rank, seed) for solver in (parafac2, tensorlys_parafac2)]
                for seed in fresh_seeds(n_starts)
            ]
            (seconds, error), (peer_seconds, peer_error) = np.median(runs, axis=0)
            table.add(
                label, rank, 1e3 * seconds, peer_seconds / seconds, f"{error / peer_error:.4f}"
            )
    return table


TABLES = [sparse_tensors, many_nonzeros, outliers, ragged]
