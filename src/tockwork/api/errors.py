"""Errors as HTTP responses, and back."""

from collections.abc import Mapping

import msgspec

from tockwork.api import schemas
from tockwork.api.messages import JSON, Response
from tockwork.errors import (
    Conflict,
    Forbidden,
    InvalidJobs,
    NotFound,
    Problem,
    ScheduleError,
    TockworkError,
    TooLarge,
    Unavailable,
)

MOST_PROBLEMS = 1000
_LONGEST_TEXT = 2000
_STATUSES = {Forbidden: 403, NotFound: 404, Conflict: 409, TooLarge: 413, Unavailable: 503}
_ERRORS = {status: kind for kind, status in _STATUSES.items()} | {431: TooLarge}


def problem_json(problem: Problem) -> schemas.Problem:
    message, job, field, file, line = problem
    return {"message": message, "job": job, "field": field, "file": file, "line": line}


def error_response(status: int, message: str, headers: Mapping[str, str] = {}) -> Response:
    kind = _ERRORS.get(status, TockworkError)
    return _response(status, {"error": kind.__name__, "message": _shortened(message)}, headers)


def response_for(error: TockworkError) -> Response:
    if isinstance(error, ScheduleError):
        body = schemas.Error(error="ScheduleError", message=error.message, field=error.field)
        return _response(400, body)
    if isinstance(error, InvalidJobs):
        told = list(map(_cut, error.problems[:MOST_PROBLEMS]))
        if untold := len(error.problems) - len(told):
            told.append(Problem(f"and {untold:,} more problems"))
        problems = list(map(problem_json, told))
        body = schemas.Error(error="InvalidJobs", message=str(InvalidJobs(told)), problems=problems)
        if field := next((problem.field for problem in told if problem.field), None):
            body["field"] = field
        return _response(400, body)
    statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return error_response(next(statuses, 400), str(error))


def error_in(response: Response) -> TockworkError:
    try:
        body = msgspec.json.decode(response.body, type=schemas.Error)
    except msgspec.DecodeError:
        # From a gateway or a proxy, or from another program that has taken the port.
        kind = Unavailable if response.status >= 500 else _ERRORS.get(response.status)
        excerpt = response.body[:200].decode(errors="replace")
        return (kind or TockworkError)(f"the answer was HTTP {response.status}: {excerpt!r}")
    if body["error"] == "ScheduleError":
        return ScheduleError(body["field"], body["message"])
    if body["error"] == "InvalidJobs":
        return InvalidJobs([Problem(**problem) for problem in body["problems"]])
    return _ERRORS.get(response.status, TockworkError)(body["message"])


def _shortened(text: str) -> str:
    """Cuts out the middle: a message may quote a huge name, with the cause before or after it."""
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}...{text[-half:]}"


def _cut(problem: Problem) -> Problem:
    message, job, field, *_ = problem
    return problem._replace(
        message=_shortened(message), job=job and _shortened(job), field=field and _shortened(field)
    )


def _response(status: int, body: schemas.Error, headers: Mapping[str, str] = {}) -> Response:
    return Response(status, msgspec.json.encode(body), JSON, headers)
