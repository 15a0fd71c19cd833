"""Runs the engine's independent pieces of work side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from tockwork.backends.aws.clients import THREADS

_pool = ThreadPoolExecutor(THREADS)


def side_by_side(work: Callable[[Any], Any], things: Sequence[Any]) -> list[Any]:
    """`map`, which may be nested: a caller does itself what no thread has taken up."""
    if len(things) < 2:
        return [work(thing) for thing in things]
    futures = [_pool.submit(work, thing) for thing in things]
    try:
        # From the end, since the threads start at the beginning.
        own = {
            number: work(things[number])
            for number in reversed(range(len(things)))
            if futures[number].cancel()
        }
    finally:
        # Lambda freezes any thread that outlives its invocation.
        wait([future for future in futures if not future.cancel()])
    return [own[n] if n in own else future.result() for n, future in enumerate(futures)]
