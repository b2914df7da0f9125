"""The progress bars of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .solvers.als import AFTER_SWEEP

SEARCH_DELAY = 0.5
"""The seconds after which a search gets a bar. Most are over by then."""


@contextmanager
def progress(
    is_shown: bool, stage: str = "ALS", delay: float = 0.0
) -> Iterator[Callable[[float], None]]:
    """A function that takes the error after each sweep, and shows it on a progress bar if asked."""
    if not is_shown:
        yield lambda error: None
        return
    from tqdm import tqdm

    with tqdm(desc=stage, unit="sweep", delay=delay) as bar:

        def show(error: float) -> None:
            bar.set_postfix_str(f"error {error:.6g}", refresh=False)
            bar.update()

        yield show


@contextmanager
def search_progress(is_shown: bool) -> Iterator[None]:
    """A context in which, if asked, a bar counts the sweeps of all the fits that a search makes."""
    with progress(is_shown, "Search", SEARCH_DELAY) as show:
        token = AFTER_SWEEP.set(show if is_shown else None)
        try:
            yield
        finally:
            AFTER_SWEEP.reset(token)
