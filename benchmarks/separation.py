"""JBSS beside IVA-G, IVA-L-SOS, MultiViewICA, MCCA and TCCA, and ICA of each dataset."""

import warnings
from functools import partial

import numpy as np

from tt_jbss import JBSS, metrics

from .harness import DATA, Table, fresh_seeds, limited, timed
from .problems import draw
from .separation_peers import ICA, PEERS, can_run

PROBLEMS = {
    "speech": ("speech", None),
    "speech, 20-30 dB": ("speech", (20, 30)),
    **{kind: (kind, None) for kind in ("laplace", "shared", "gauss", "uniform", "envelope")},
}
SIZES = [(2, 3), (4, 4), (3, 8), (10, 3)]
SPEECH_SIZES = [(2, 3), (2, 5), (3, 4), (4, 4), (6, 3), (2, 8)]
PEER_LIMIT = 45
FAILED = 0.1


def _draw(name, m, r, seed):
    kind, snr = PROBLEMS[name]
    return draw(kind, m, r, seed, snr=snr and np.random.default_rng(seed).uniform(*snr))


def _fit(problem, **options):
    """Seconds, joint ISI and the model. A wrong source count scores 1."""
    with warnings.catch_warnings(action="ignore"):
        seconds, model = timed(lambda: JBSS(**options).fit(problem.recordings))
    if model.n_sources_ != len(problem.sources[0]):
        return seconds, 1.0, model
    return seconds, metrics.joint_isi(model.unmixing_, problem.mixing), model


def _run_peer(name, problem, limit):
    recordings = np.stack(problem.recordings)
    with warnings.catch_warnings(action="ignore"):
        return limited(lambda: PEERS[name](recordings), limit)


def _peer(name, problem, limit=PEER_LIMIT):
    seconds, unmixing = _run_peer(name, problem, limit)
    return (
        (limit, 1.0) if seconds is None else (seconds, metrics.joint_isi(unmixing, problem.mixing))
    )


def _warm_up():
    problem = draw("laplace", 2, 2, 0, n_samples=1000)
    _fit(problem)
    for peer in (PEERS | ICA).values():
        peer(np.stack(problem.recordings))


def _sdr(outputs, problem):
    """The mean scale-invariant SDR in decibels, with one matching of sources for all datasets."""
    if len(outputs[0]) != len(problem.sources[0]):
        return 0.0
    squares = metrics.matched_correlations(outputs, problem.sources) ** 2
    return np.mean(10 * np.log10(squares / (1 - squares)))


def _scores(seconds, unmixing, problem):
    """Joint ISI, SDR and seconds of a peer."""
    if seconds is None:
        return 1.0, 0.0, PEER_LIMIT
    outputs = [w @ x for w, x in zip(unmixing, problem.recordings, strict=True)]
    return metrics.joint_isi(unmixing, problem.mixing), _sdr(outputs, problem), seconds


def _in_true_order(unmixing, problem):
    """Each dataset's filters, matched to its own true sources."""
    return [
        w[metrics.matching(abs(metrics.correlations(s, w @ x)))[1]]
        for w, x, s in zip(unmixing, problem.recordings, problem.sources, strict=True)
    ]


def _all_methods(problem):
    """Joint ISI, SDR and seconds, by method."""
    seconds, isi, model = _fit(problem)
    scores, recordings = {}, problem.recordings
    for name, wiener in ("`JBSS`", False), ("`JBSS`, `wiener=True`", True):
        more, outputs = timed(partial(model.transform, recordings, wiener=wiener))
        scores[name] = isi, _sdr(outputs, problem), seconds + more
    for name, method in ICA.items():
        with warnings.catch_warnings(action="ignore"):
            seconds, unmixing = timed(partial(method, recordings))
        scores[name] = _scores(seconds, _in_true_order(unmixing, problem), problem)
    for name in [name for name in PEERS if name != "TCCA"]:  # too large for some of the sizes
        scores[name] = _scores(*_run_peer(name, problem, PEER_LIMIT), problem)
    return scores


def on_speech(sizes=SPEECH_SIZES):
    table = Table(
        "Real speech clips under simulated instantaneous mixing",
        "Clips of 10 s are linked across M datasets as in Ji & Liu's eq. 26, and each dataset is "
        "mixed by a random R × R matrix: there are no delays and no echoes. Medians over one draw "
        f"for each (M, R) in {', '.join(map(str, sizes))}, the same for all methods; clean, and "
        "with white sensor noise 20 to 30 dB down. ISI measures interference alone. SDR is that "
        "of the output, in dB and scale-invariant, so it counts the noise that the unmixing "
        "amplifies too. `JBSS` is `fit`, which also estimates R, then the plain `transform`; the "
        "next row has the same fit and the Wiener estimate, which is meant for noise. FastICA and "
        "picard run on each dataset, by default and at the best settings found for clean speech. "
        "They do not align datasets, so each dataset's outputs are matched to the truth by "
        "themselves. The other methods get one matching for all datasets. A wrong count, or a "
        f"joint peer that is stopped after {PEER_LIMIT} s, scores an ISI of 1 and 0 dB.",
        ["method", "clean: ISI", "SDR", "ms", "in noise: ISI", "SDR", "ms"],
    )
    _warm_up()
    cases = list(zip(sizes, fresh_seeds(len(sizes)), strict=True))
    levels = [
        [_all_methods(_draw(name, m, r, seed)) for (m, r), seed in cases]
        for name in PROBLEMS
        if "speech" in name
    ]
    for method in levels[0][0]:
        medians = np.median([[run[method] for run in runs] for runs in levels], axis=1)
        table.add(method, *(medians * [1, 1, 1e3]).flat)
    return table


def on_other_sources(draws=11):
    table = Table(
        "Other sources, beside the best peer",
        "`JBSS().fit`, which also estimates the source count, on M datasets of R channels; a "
        f"wrong count scores 1. Medians over {draws} draws. IVA-G, IVA-L-SOS, MultiViewICA, MCCA "
        "and TCCA run on a first draw, and the one with the lowest joint ISI runs on the rest. "
        f"Each runs in a forked process and is stopped after {PEER_LIMIT} s, which scores 1. TCCA "
        f"is left out where its tensor is too large. A run fails at an ISI above {FAILED}.",
        [
            "problem",
            "M",
            "R",
            "ISI",
            "failed",
            "ms",
            "best peer",
            "its ISI",
            "failed",
            "its ms",
            "ISI ratio",
            "times faster",
        ],
    )
    _warm_up()
    for name in [name for name in PROBLEMS if "speech" not in name]:
        for m, r in SIZES:
            seeds = fresh_seeds(draws)
            drawn = [_draw(name, m, r, seed) for seed in seeds]
            ours = np.array([_fit(problem)[:2] for problem in drawn])
            first = {p: _peer(p, drawn[0]) for p in PEERS if can_run(p, drawn[0].recordings)}
            best = min(first, key=lambda peer, first=first: first[peer][1])
            theirs = np.array([first[best], *(_peer(best, problem) for problem in drawn[1:])])
            (seconds, isi), (peer_seconds, peer_isi) = np.median([ours, theirs], axis=1)
            failed = [f"{np.mean(runs[:, 1] > FAILED):.0%}" for runs in (ours, theirs)]
            own = isi, failed[0], 1e3 * seconds
            peer = best, peer_isi, failed[1], 1e3 * peer_seconds
            table.add(name, m, r, *own, *peer, isi / peer_isi, peer_seconds / seconds)
    return table


def failures(draws=100):
    table = Table(
        "Failures, and the gain from refinement",
        f"{draws} draws a problem (speech: {draws // 2}), each with M from 2 to 10 and R from 3 to "
        "8 at random, and R given. Draws in which the model reports sources that it cannot tell "
        "apart are counted, and left out of the other columns. The last two compare the ISI with "
        "that of `refine=False`.",
        [
            "problem",
            "reported ambiguous",
            "ISI",
            "failed",
            "first stage's ISI",
            "worst ratio to it",
            "over 1.2",
        ],
    )
    for name in PROBLEMS:
        runs = []
        for seed in fresh_seeds(draws // 2 if "speech" in name else draws):
            m, r = np.random.default_rng(seed).integers([2, 3], [11, 9])
            problem = _draw(name, m, r, seed)
            (_, isi, model), first = (
                _fit(problem, n_sources=r),
                _fit(problem, n_sources=r, refine=False),
            )
            runs.append([isi, first[1], bool(model.ambiguous_)])
        isi, first, ambiguous = np.transpose(runs)
        isi, first = isi[ambiguous == 0], first[ambiguous == 0]
        shares = [f"{np.mean(x):.0%}" for x in (ambiguous, isi > FAILED, isi > 1.2 * first)]
        table.add(
            name,
            shares[0],
            np.median(isi),
            shares[1],
            np.median(first),
            max(isi / first),
            shares[2],
        )
    return table


def many_datasets(draws=3):
    table = Table(
        "Many datasets",
        f"The laplace problem with 10,000 samples; medians over {draws} draws.",
        ["M", "R", "ISI", "seconds", "IVA-G's ISI", "its seconds", "times faster"],
    )
    _warm_up()
    for m, r in [(30, 15), (101, 4)]:
        drawn = [draw("laplace", m, r, seed) for seed in fresh_seeds(draws)]
        runs = [[*_fit(problem)[:2], *_peer("IVA-G", problem, 60)] for problem in drawn]
        seconds, isi, peer_seconds, peer_isi = np.median(runs, axis=0)
        table.add(m, r, isi, seconds, peer_isi, peer_seconds, peer_seconds / seconds)
    return table


def papers_table(draws=40):
    table = Table(
        "The cumulant stage on the paper's experiment",
        f"Four real speakers in four datasets of four channels, 10 s, {draws} draws, "
        "`refine=False`. The lowest of the 16 correlations in Ji & Liu's table 3 is 0.9863.",
        ["arguments", "draws with all 16 ≥ 0.9863", "median of the lowest"],
    )
    variants = {"default": {}, "`order=4`": {"order": 4}, "`whiten=False`": {"whiten": False}}
    lowest = {name: [] for name in variants}
    for seed in fresh_seeds(draws):
        problem = draw("speech", 4, 4, seed)
        for name, options in variants.items():
            found = _fit(problem, n_sources=4, refine=False, **options)[2].transform(problem[0])
            lowest[name].append(metrics.matched_correlations(found, problem.sources).min())
    for name, values in lowest.items():
        table.add(name, f"{np.mean(np.array(values) >= 0.9863):.0%}", f"{np.median(values):.4f}")
    return table


def _lowest_cosine(model, mixing):
    units = [[a / np.linalg.norm(a, axis=0) for a in side] for side in (mixing, model.mixing_)]
    return metrics.match(abs(np.swapaxes(units[0], 1, 2) @ units[1])).min()


def _beats_per_minute(source, rate):
    """The rate at which the source's power repeats, and the correlation at that period."""
    power = source**2 - np.mean(source**2)
    lags = np.arange(int(0.3 * rate), rate)
    echoes = np.array([power[lag:] @ power[:-lag] for lag in lags]) / (power @ power)
    return 60 * rate / lags[echoes.argmax()], echoes.max()


def special_cases(draws=40):
    table = Table(
        "Counting, more sources than channels, and the foetal ECG",
        f"{draws} draws a row. Counts are at 20 dB, with twice as many channels as sources, M from "
        "2 to 10 and R from 3 to 8. The ECG's 8 leads are lagged by 0 to 3 samples to give 4 "
        "datasets.",
        ["case", "result"],
    )
    for kind in ("speech", "laplace", "shared", "gauss", "uniform", "envelope"):
        right = []
        for seed in fresh_seeds(draws):
            m, r = np.random.default_rng(seed).integers([2, 3], [11, 9])
            problem = draw(kind, m, r, seed, n_channels=2 * r, snr=20)
            right.append(_fit(problem, refine=False)[2].n_sources_ == r)
        table.add(f"source count, {kind}", f"right in {np.mean(right):.0%}")

    cosines, correlations = [], []
    for seed in fresh_seeds(draws):
        recordings, mixing, sources = draw("speech", 4, 5, seed, n_channels=3)
        model = JBSS(5).fit(recordings)
        cosines.append(_lowest_cosine(model, mixing))
        correlations.append(metrics.matched_correlations(model.transform(recordings), sources))
    table.add(
        "5 speakers in 3 channels, M = 4",
        f"all mixing columns at cosine ≥ 0.99 in {np.mean(np.array(cosines) >= 0.99):.0%}; "
        f"median source correlation {np.median(correlations):.3f}",
    )

    leads = np.loadtxt(DATA / "ecg" / "foetal_ecg.dat")[:, 1:].T
    sources = JBSS().fit_transform([leads[:, k : k + leads.shape[1] - 3] for k in range(4)])[0]
    rates = sorted((_beats_per_minute(source, 250) for source in sources), key=lambda x: -x[1])
    table.add(
        "ECG, the two most periodic sources",
        f"{rates[0][0]:.0f} and {rates[1][0]:.0f} beats a minute",
    )
    return table


TABLES = [on_speech, on_other_sources, failures, many_datasets, papers_table, special_cases]
