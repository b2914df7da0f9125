"""Pictures that come with results, and must never cost them."""

import contextlib
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def optional_picture(label: str) -> Iterator[None]:
    """Around the drawing of a picture: any failure becomes a warning that gives its reason."""
    try:
        yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        warnings.warn(f"{label} could not be drawn ({reason}).", stacklevel=1)
