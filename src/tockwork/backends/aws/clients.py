"""The functions' AWS clients, with stated retries and timeouts, and the threads that call them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import get_session

from tockwork.errors import Unavailable

THREADS = 16
"""How many requests one function makes at a time."""

_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 5},
    connect_timeout=2,
    read_timeout=5,
    max_pool_connections=2 * THREADS,
    tcp_keepalive=True,
)
# A client may be shared between threads; the session that makes it may not.
_making = threading.Lock()
# boto3 would add nothing to these clients but a sixth to a cold start.
_session = cache(get_session)


@cache
def client(service: Any) -> Any:
    with _making:
        return _session().create_client(service, config=_CONFIG)


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def reaching(service: str) -> Iterator[None]:
    """Turns what is left after the SDK's retries into the error that the ports promise."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise Unavailable(f"{service} could not be used: {error}") from error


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
