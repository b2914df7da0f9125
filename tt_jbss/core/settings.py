"""Settings of the whole process, which a call changes for as long as it runs."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from threadpoolctl import ThreadpoolController


class Counted:
    """A context that overlapping calls share: the first to come enters it, and the last leaves."""

    def __init__(self, context: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        self._context, self._stack = context, contextlib.ExitStack()
        self._lock, self._calls = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._stack.enter_context(self._context())
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._stack.close()


@Counted
def one_blas_thread() -> Any:
    """NumPy's BLAS keeps to the calling thread."""
    return _blas().limit(limits=1)


@Counted
@contextlib.contextmanager
def unrounded_torch_products() -> Iterator[None]:
    """PyTorch multiplies float32 as such, even if the user allows TF32 or bfloat16 instead."""
    backends = sys.modules["torch"].backends
    if hasattr(backends, "fp32_precision"):
        libraries = backends.cuda.matmul, backends.mkldnn.matmul
        rounding = [x for x in libraries if x.fp32_precision not in ("ieee", "none")]
        changes: list[Any] = [(x, "fp32_precision", "ieee") for x in rounding]
    else:  # before PyTorch 2.9
        changes = [(backends.cuda.matmul, "allow_tf32", False)] * backends.cuda.matmul.allow_tf32
    with contextlib.ExitStack() as stack:
        for library, name, value in changes:
            stack.callback(setattr, library, name, getattr(library, name))
            setattr(library, name, value)
        yield


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(internal_api="openblas")
