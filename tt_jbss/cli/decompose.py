"""``tt-jbss decompose``: the CP decomposition of the tensor in a file."""

import time
from argparse import Namespace

import numpy as np

from .. import io
from ..core.errors import InputError
from ..decomposition import TTCPD
from .console import is_interactive, say, say_facts


def run(args: Namespace) -> None:
    name = args.tensor.stem + (".cp.mat" if args.tensor.suffix.lower() == ".mat" else ".cp.npz")
    with io.OutputFolder(args.out, [name], inputs=[args.tensor], overwrite=args.overwrite) as out:
        tensor = io.read_tensor(args.tensor, args.variable)
        mask = np.isfinite(tensor) if args.mask_nan else None
        model = TTCPD(args.rank, mask=mask, random_state=args.seed, verbose=is_interactive())
        start = time.perf_counter()
        try:
            weights, factors = model.fit_transform(tensor)
        except ValueError as error:
            masking = isinstance(error, InputError) and str(error.argument).startswith("mask")
            message = error.reworded(argument="--mask-nan") if masking else error  # type: ignore[attr-defined]
            raise ValueError(f"{args.tensor}: {message}") from error
        seconds = time.perf_counter() - start
        io.write_factors(out.staging / name, weights, factors)
    say_facts(str(args.tensor), {**model.summary(), "Time": f"{seconds:.3g} s"})
    say(f"Wrote {args.out / name}")
