"""For the unit tests of a job's function, or of a pipeline. Nothing here needs a server or AWS."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime
from inspect import isawaitable
from typing import Any

import msgspec

from tockwork.backends.memory.result import PipelineResult
from tockwork.schedule.instants import from_datetime
from tockwork.worker.context import Context, encode_output
from tockwork.worker.process.code import with_context

__all__ = ["Context", "PipelineResult", "call", "make_context", "run_pipeline"]

FilePath = str | os.PathLike[str]


def make_context(
    *,
    input: Any = None,
    parent: Any = None,
    parents: Mapping[str, Any] | None = None,
    key: str | None = None,
    previous: Any = None,
    secrets: Mapping[str, str] | None = None,
    scheduled_for: datetime | str | None = None,
    job: str = "test",
    run_id: str = "test-run",
    attempt: int = 1,
) -> Context:
    """A `ctx` to pass to the function. Its data goes through JSON, as in a real run.

    `scheduled_for` is a datetime or ISO 8601 text, in UTC unless it has a zone. By default, now.
    """
    data = {f"parents.{name}": one for name, one in (parents or {}).items()}
    data |= {"input": input, "parent": parent, "key": key, "previous": previous}
    return Context(
        job,
        run_id,
        attempt,
        _instant(scheduled_for),
        {name: encode_output(one).decode() for name, one in data.items()},
        dict(secrets or {}).get,
    )


def call(function: Callable[..., Any], context: Context | None = None, /, **arguments: Any) -> Any:
    """Calls a sync or async function as a run would, and gives its output as it would be stored.

    Raises what the function raises, or TockworkError if its result could not be a run's output.
    """
    result = with_context(function)(context or make_context(), **_through_json(arguments))
    return _through_json(asyncio.run(_awaited(result)) if isawaitable(result) else result)


def run_pipeline(
    path: FilePath | Iterable[FilePath],
    job: str,
    input: Any = None,
    secrets: Mapping[str, str] | None = None,
    replace: Mapping[str, Any] | None = None,
    *,
    answers: Mapping[str, Any] | None = None,
    scheduled_for: datetime | str | None = None,
) -> PipelineResult:
    """Runs a job of these files or folders, and all that follows it, in this process. The clock
    is virtual, so retries and waits take no time. No schedule fires, and no notice is sent.

    `replace` has a stand-in for each job that is not to run: an output, an exception to raise, or
    a function to call. `answers` has the answer to each job's callback.
    """
    # The engine takes most of a second to import, which tests of one function need not pay.
    from tockwork.backends.memory import pipeline
    from tockwork.jobs.project import load_project

    now = _instant(scheduled_for)
    return pipeline.run_pipeline(
        load_project([path] if isinstance(path, str | os.PathLike) else path, now=now),
        job,
        given=_through_json(input),
        now=now,
        secrets=secrets or {},
        stand_ins={name: _as_function(one) for name, one in (replace or {}).items()},
        answers=_through_json(answers or {}),
    )


def _as_function(stand_in: Any) -> Callable[..., Any]:
    def fail() -> None:
        raise stand_in

    kind = stand_in if isinstance(stand_in, type) else type(stand_in)
    if issubclass(kind, BaseException):
        return fail
    return stand_in if callable(stand_in) else lambda: stand_in


def _instant(moment: datetime | str | None) -> int:
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    moment = moment or datetime.now(UTC)
    return from_datetime(moment.replace(tzinfo=moment.tzinfo or UTC))


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _through_json(value: Any) -> Any:
    return msgspec.json.decode(encode_output(value))
