"""The progress bar of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(is_shown: bool, stage: str = "ALS") -> Iterator[Callable[[float], None]]:
    """A function that takes the error after each sweep, and shows it on a progress bar if asked."""
    if not is_shown:
        yield lambda error: None
        return
    from tqdm import tqdm

    with tqdm(desc=stage, unit="sweep") as bar:

        def show(error: float) -> None:
            bar.set_postfix_str(f"error {error:.6g}", refresh=False)
            bar.update()

        yield show
