"""Keeps the garbage collector out of a function's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Modules and service models last as long as the process. Searching them for garbage would take
    a sixth of the start, and most of each later full collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
