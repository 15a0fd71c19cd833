"""For the unit tests of a job's function. Nothing here needs a server, a job file or AWS."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from inspect import isawaitable
from typing import Any

import msgspec

from tockwork.schedule.instants import from_datetime
from tockwork.worker.context import Context, encode_output
from tockwork.worker.process.code import with_context

__all__ = ["Context", "call", "make_context"]


def make_context(
    *,
    input: Any = None,
    parent: Any = None,
    parents: Mapping[str, Any] | None = None,
    secrets: Mapping[str, str] | None = None,
    scheduled_for: datetime | str | None = None,
    job: str = "test",
    run_id: str = "test-run",
    attempt: int = 1,
) -> Context:
    """A `ctx` to pass to the function. Its data goes through JSON, as in a real run.

    `scheduled_for` is a datetime or ISO 8601 text, in UTC unless it has a zone. By default, now.
    """
    if isinstance(scheduled_for, str):
        scheduled_for = datetime.fromisoformat(scheduled_for)
    moment = scheduled_for or datetime.now(UTC)
    return Context(
        job,
        run_id,
        attempt,
        from_datetime(moment.replace(tzinfo=moment.tzinfo or UTC)),
        encode_output(input).decode(),
        encode_output(parent).decode(),
        dict(secrets or {}).get,
        {f"parents.{job}": encode_output(one).decode() for job, one in (parents or {}).items()},
    )


def call(function: Callable[..., Any], context: Context | None = None, /, **arguments: Any) -> Any:
    """Calls a sync or async function as a run would, and gives its output as it would be stored.

    Raises what the function raises, or TockworkError if its result could not be a run's output.
    """
    result = with_context(function)(context or make_context(), **_through_json(arguments))
    return _through_json(asyncio.run(_awaited(result)) if isawaitable(result) else result)


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _through_json(value: Any) -> Any:
    return msgspec.json.decode(encode_output(value))
