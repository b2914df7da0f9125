"""The minor subspace solver and tracker, beside `numpy.linalg.eigh` and Yang's PAST."""

import itertools
import time

import numpy as np
import tensorly as tl

from tt_jbss import MinorSubspaceTracker, minor_subspace
from tt_jbss.core.backend import adjoint, to_backend, to_host

from .harness import Table, fresh_seeds, median_time, timed

FORGETTING = 0.99


def normal(rng, *shape):
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / 2**0.5


def random_axes(rng, n):
    return np.linalg.qr(normal(rng, n, n)).Q


def draw(rng, axes, rank, length, streams=()):
    """Signals with power 0.01 along the first `rank` of `axes`, and 1 to 4 along the others."""
    n = axes.shape[-1]
    levels = np.r_[np.full(rank, 0.1), np.linspace(1, 2, n - rank)]
    return axes @ (levels[:, None] * normal(rng, *streams, n, length))


def error(bases, principal):
    """The Frobenius norm of the part of `bases` outside the minor subspace."""
    return np.linalg.matrix_norm(adjoint(principal) @ bases)


def eigh_trajectory(signals, rank, hop):
    covariance, bases = 0, []
    for count, sample in enumerate(np.moveaxis(signals, -1, 0), start=1):
        covariance = FORGETTING * covariance + sample[..., None] * sample[..., None, :].conj()
        if count % hop == 0:
            bases.append(np.linalg.eigh(covariance)[1][..., :rank])
    return np.stack(bases, axis=-3)


def solver(sizes=(8, 64, 256, 1024)):
    table = Table(
        "Minor subspace solver",
        "`minor_subspace(R, 2)` on complex R with eigenvalues evenly spaced from 1 to 1e6. The "
        "angle to the planted subspace is the worst over R scaled by 1e-20, 1 and 1e20, and over "
        "even and geometric spacing.",
        ["n", "angle (rad)", "ms", "eigh ms", "times faster"],
    )
    for n, seed in zip(sizes, fresh_seeds(len(sizes)), strict=True):
        axes, angles = random_axes(np.random.default_rng(seed), n), []
        for values in (np.logspace(0, 6, n), np.linspace(1, 1e6, n)):
            covariance = (axes * values) @ adjoint(axes)
            bases = [minor_subspace(scale * covariance, 2).basis for scale in (1e-20, 1, 1e20)]
            angles.extend(error(np.stack(bases), axes[:, 2:]))
        ours = median_time(lambda c=covariance: minor_subspace(c, 2), budget=0.2)[0]
        peer = median_time(lambda c=covariance: np.linalg.eigh(c), budget=0.2)[0]
        table.add(n, max(angles), 1e3 * ours, 1e3 * peer, peer / ours)
    return table


def seconds_per_sample(signals, rank, read):
    """One `partial_fit` a sample, after a warm-up on the first half. Queued work is included."""
    half = signals.shape[-1] // 2
    tracker = MinorSubspaceTracker(rank).partial_fit(to_backend(signals[..., :half]))
    samples = [to_backend(x.copy()) for x in np.moveaxis(signals[..., half:], -1, 0)]
    narrower = "basis_" if 2 * rank <= signals.shape[-2] else "principal_basis_"
    getattr(tracker, narrower)
    start = time.perf_counter()
    for sample in samples:
        tracker.partial_fit(sample)
        if read:
            getattr(tracker, narrower)
    getattr(tracker, narrower)
    return (time.perf_counter() - start) / len(samples)


SPEED_CASES = [
    *[((), n, 2) for n in (8, 64, 256, 1024)],
    *[((), n, n - 3) for n in (8, 64, 256, 1024)],
    *[((257,), 8, rank) for rank in (2, 5)],
]


def tracker_speed(cases=SPEED_CASES, length=1100):
    table = Table(
        "Tracker: time per sample",
        "Complex samples, one `partial_fit` call each, beside `eigh` alone on a ready covariance. "
        "*Fed* reads the result at the end. *Read* takes the narrower of `basis_` and "
        "`principal_basis_` after every sample. Both include the periodic exact solutions.",
        ["streams", "n", "rank", "eigh µs", "fed µs", "times faster", "read µs", "times faster"],
    )
    for (streams, n, rank), seed in zip(cases, fresh_seeds(len(cases)), strict=True):
        rng = np.random.default_rng(seed)
        signals = draw(rng, random_axes(rng, n), rank, 2 * length, streams)
        covariance = signals @ adjoint(signals)
        peer = median_time(lambda c=covariance: np.linalg.eigh(c), budget=0.2, most=500)[0]
        fed, read = (seconds_per_sample(signals, rank, read) for read in (False, True))
        count = int(np.prod(streams))
        table.add(count, n, rank, 1e6 * peer, 1e6 * fed, peer / fed, 1e6 * read, peer / read)
    return table


def past_with_qr(samples, n_sources):
    """Projection approximation subspace tracking, made orthonormal after each sample."""
    weights = np.eye(len(samples[0]), n_sources, dtype=samples[0].dtype)
    inverse = np.eye(n_sources, dtype=weights.dtype)
    for x in samples:
        y = adjoint(weights) @ x
        h = inverse @ y
        gain = h / (FORGETTING + np.vdot(y, h))
        inverse = (inverse - np.outer(gain, h.conj())) / FORGETTING
        weights = weights + np.outer(x - weights @ y, gain.conj())
        yield np.linalg.qr(weights).Q


def tracked(samples, n_sources):
    tracker = MinorSubspaceTracker(len(samples[0]) - n_sources)
    return (tracker.partial_fit(x).principal_basis_ for x in samples)


def tracker_beside_past(sizes=(64, 256, 1024), length=1500):
    table = Table(
        "Tracker: beside PAST",
        "Three sources, 20 dB above the noise, with the principal basis read after every sample. "
        "The peer is Yang's PAST with a QR step. The error is ours over the peer's, once settled.",
        ["n", "samples", "µs", "PAST µs", "times faster", "error, static", "error, drifting"],
    )
    for n, kind in itertools.product(sizes, ("complex", "real")):
        rng = np.random.default_rng(fresh_seeds(1))
        part = np.asarray if kind == "complex" else np.real
        ends, ratios = part(normal(rng, 2, n, 3)), []
        for drift in (0, 5e-4):
            truth = np.linalg.qr(ends[0] + drift * np.arange(length)[:, None, None] * ends[1]).Q
            sources, noise = part(normal(rng, length, 3, 1)), part(normal(rng, length, n))
            samples = list((truth @ sources)[..., 0] + 0.1 * noise)
            runs = [
                median_time(lambda m=method, s=samples: list(m(s, 3)))
                for method in (tracked, past_with_qr)
            ]
            leaks = [bases - truth @ (adjoint(truth) @ np.array(bases)) for _, bases in runs]
            ours, peer = (np.linalg.matrix_norm(leak)[length // 3 :].mean() for leak in leaks)
            ratios.append(ours / peer)
        ours, peer = (1e6 * seconds / length for seconds, _ in runs)
        table.add(n, kind, ours, peer, peer / ours, *ratios)
    return table


def tracker_backends(length=2000):
    table = Table(
        "Tracker: backends",
        "Microseconds per complex sample: fed and read as above, and in a warm `track` call.",
        ["n", "rank", "backend", "fed", "read", "track", "first track call (s)"],
    )
    rng = np.random.default_rng(fresh_seeds(1)[0])
    for n, rank in [(8, 5), (64, 2), (64, 61)]:
        signals = draw(rng, random_axes(rng, n), rank, length)
        for name in ("numpy", "pytorch", "jax"):
            with tl.backend_context(name):
                given, principal = to_backend(signals), 2 * rank > n

                def track(given=given, rank=rank, principal=principal):
                    return to_host(MinorSubspaceTracker(rank).track(given, principal=principal))

                first, warm = timed(track)[0], timed(track)[0] / length
                fed, read = (seconds_per_sample(signals, rank, read) for read in (False, True))
            table.add(n, rank, name, 1e6 * fed, 1e6 * read, 1e6 * warm, first)
    return table


TRACKING_CASES = [((), 8, 5), ((), 64, 2), ((), 64, 61), ((32,), 8, 2), ((32,), 8, 5)]


def both_errors(signals, principal, rank, hop=5):
    """The error of the tracker, updated every sample, and of `eigh`, at every `hop` samples."""
    ours = MinorSubspaceTracker(rank).track(signals)[..., hop - 1 :: hop, :, :]
    errors = [error(bases, principal) for bases in (ours, eigh_trajectory(signals, rank, hop))]
    return np.array([e.reshape(-1, e.shape[-1]).mean(axis=0) for e in errors])


def tracker_accuracy(cases=TRACKING_CASES, trials=3):
    table = Table(
        "Tracker: accuracy",
        f"The tracker's error over that of `eigh` on the same weighted covariance, in {trials} "
        "scenes, with the minor subspace 20 dB down. Recovery is the number of samples after a "
        "jump to a new subspace, until the error is twice its settled value.",
        ["streams", "n", "rank", "static", "drifting", "recovery", "eigh's", "recovery ratio"],
    )
    for streams, n, rank in cases:
        static, drifting, recovery = np.zeros((3, 2))
        for seed in fresh_seeds(trials):
            rng = np.random.default_rng(seed)
            axes, others = random_axes(rng, n), random_axes(rng, n)
            still = draw(rng, axes, rank, 700, streams)
            static += both_errors(still, axes[:, rank:], rank)[:, 40:].mean(axis=1)

            turns = np.exp(2e-3j * np.outer(rng.uniform(-1, 1, n), np.arange(700)))
            truth = (turns.T[:, :, None] * axes[:, rank:])[4::5]
            drifting += both_errors(turns * still, truth, rank)[:, 40:].mean(axis=1)

            jumping = np.concatenate([draw(rng, others, rank, 300, streams), still], axis=-1)
            curves = both_errors(jumping, axes[:, rank:], rank)[:, 60:]
            recovery += 5 * np.argmax(curves < 2 * curves[1, -10:].mean(), axis=1) / trials
        ratios = static[0] / static[1], drifting[0] / drifting[1]
        table.add(int(np.prod(streams)), n, rank, *ratios, *recovery, recovery[0] / recovery[1])
    return table


def tracker_endurance(cases=((8, 5), (32, 2), (32, 29)), length=1_000_000, block=10_000):
    table = Table(
        "Tracker: long runs",
        f"{length:,} complex64 samples, updated at every sample in JAX's compiled loop; then as "
        "many zeros, in blocks; then a new scene. Each error is over that of `eigh`.",
        ["n", "rank", "error at the end", "‖WᴴW - I‖", "moved in silence (rad)", "error after it"],
    )

    def follow(tracker, signals):
        principal = 2 * tracker.rank > len(signals)
        tracker.track(to_backend(signals.astype(np.complex64)), principal=principal)
        return to_host(tracker.basis_)

    def ratio(basis, signals, axes):
        rank, principal = basis.shape[1], axes[:, basis.shape[1] :]
        exact = eigh_trajectory(signals[:, -2000:], rank, 2000)[0]
        return error(basis, principal) / error(exact, principal)

    for (n, rank), seed in zip(cases, fresh_seeds(len(cases)), strict=True):
        rng, tracker = np.random.default_rng(seed), MinorSubspaceTracker(rank)
        axes, others = random_axes(rng, n), random_axes(rng, n)
        with tl.backend_context("jax"):
            for _ in range(length // block):
                basis = follow(tracker, signals := draw(rng, axes, rank, block))
            for _ in range(length // block):
                tracker.partial_fit(to_backend(np.zeros((n, block), np.complex64)))
            moved = error(basis, to_host(tracker.principal_basis_))
            later = follow(tracker, fresh := draw(rng, others, rank, block))
        skew = np.linalg.norm(adjoint(basis) @ basis - np.eye(rank))
        table.add(n, rank, ratio(basis, signals, axes), skew, moved, ratio(later, fresh, others))
    return table


TABLES = [
    solver,
    tracker_speed,
    tracker_beside_past,
    tracker_backends,
    tracker_accuracy,
    tracker_endurance,
]
