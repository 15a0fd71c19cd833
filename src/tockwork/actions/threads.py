"""Threads for blocking calls.

Unlike ThreadPoolExecutor's, they end when idle, and never hold up the process's exit: a Lambda
invocation that was cancelled may go on blocking for a quarter of an hour.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

THREADS = 1024
IDLE_SECONDS = 10.0

_calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
_lock = threading.Lock()
_threads = 0
_unfinished = 0


def in_thread(call: Callable[[], T]) -> asyncio.Future[T]:
    """Cancelling does not stop a call that has begun: give it a timeout or abort it."""
    global _threads, _unfinished
    future = asyncio.get_running_loop().create_future()
    with _lock:
        if _threads <= _unfinished and _threads < THREADS:
            threading.Thread(target=_work, name="action", daemon=True).start()
            _threads += 1
        _unfinished += 1
    _calls.put((call, future))
    return future


def _work() -> None:
    global _threads
    while True:
        try:
            _perform(*_calls.get(timeout=IDLE_SECONDS))
        except Empty:
            with _lock:
                if _threads > _unfinished:
                    _threads -= 1
                    return


def _perform(call: Callable[[], Any], future: asyncio.Future[Any]) -> None:
    global _unfinished
    value = failure = None
    try:
        if not future.cancelled():
            value = call()
    except Exception as error:
        failure = error
    with _lock:
        _unfinished -= 1
    with suppress(RuntimeError):  # The loop has closed.
        future.get_loop().call_soon_threadsafe(_deliver, future, value, failure)


def _deliver(future: asyncio.Future[Any], value: Any, failure: Exception | None) -> None:
    if future.cancelled():
        return
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(value)
