"""``tt-jbss decompose``: the CP decomposition of the tensor in a file."""

import itertools
import math
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

from .. import io
from ..decomposition import TTCPD, RankEvidence
from .console import is_interactive, say, say_facts
from .wording import worded


def run(args: Namespace) -> None:
    name = _result_name(args.tensor)
    inputs = [args.tensor, *filter(None, [args.init])]
    if args.fixed_modes and not args.init:
        raise ValueError("--fixed-modes needs the factors to keep. Name their file with --init.")
    with io.staging(args.out, [name], inputs=inputs, overwrite=args.overwrite) as out:
        tensor = io.read_tensor(args.tensor, args.variable)
        if args.mask_nan and not isinstance(tensor, np.ndarray):
            raise ValueError(
                f"{args.tensor} is sparse, and has no missing entries. Drop --mask-nan."
            )
        model = TTCPD(
            args.rank,
            init=io.read_factors(args.init, tensor.ndim) if args.init else "tt",
            mask=np.isfinite(tensor) if args.mask_nan else None,
            loss=args.loss,
            non_negative=args.non_negative == [] or _joined(args.non_negative) or False,
            l2_reg=args.l2_reg,
            fixed_modes=_joined(args.fixed_modes) or None,
            n_starts=args.n_starts,
            random_state=args.seed,
            verbose=is_interactive(),
        )
        start = time.perf_counter()
        try:
            weights, factors = model.fit_transform(tensor)
        except (ValueError, TypeError) as error:
            text = worded(error, args)
            raise ValueError(
                text if str(args.tensor) in text else f"{args.tensor}: {text}"
            ) from error
        seconds = time.perf_counter() - start
        io.write_factors(out / name, weights, factors)
    say_facts(str(args.tensor), {**model.summary(), "Time": f"{seconds:.3g} s"})
    if model.evidence_ is not None and len(model.evidence_.ranks) > 1:
        say_facts("Ranks that were fitted", _describe(model.evidence_))
    say(f"Wrote {args.out / name}")


def _result_name(path: Path) -> str:
    if path.suffix.lower() == ".mat":
        return f"{path.stem}.cp.mat"
    if path.suffix.lower() == ".gz":
        path = path.with_suffix("")
    return f"{path.stem}.cp.npz"


def _joined(groups: list[list[int]] | None) -> list[int]:
    return list(itertools.chain(*groups or ()))


def _describe(evidence: RankEvidence) -> dict[str, str]:
    return {
        str(rank): f"error {error:.4g}"
        + ("" if math.isnan(percent) else f", core consistency {percent:.0f}%")
        for rank, error, percent in zip(*evidence[1:], strict=True)
    }
