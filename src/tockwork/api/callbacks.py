"""Answering a `callback`: through the API, or through its own URL, which needs no sign-in."""

import hmac
import html
from urllib.parse import parse_qsl, urlencode

import msgspec

from tockwork.actions.attempt import Answer
from tockwork.api import schemas
from tockwork.api.backend import Backend
from tockwork.api.messages import JSON, Request, Response
from tockwork.api.routing import Route
from tockwork.engine.commands import control
from tockwork.engine.commands.claims import CALLBACKS
from tockwork.engine.ids import is_run_id
from tockwork.engine.records import UNFINISHED, Run, run_key
from tockwork.errors import Conflict, NotFound, TockworkError
from tockwork.triggers import webhook_body

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{job}</title><h1>{job}</h1><p>{text}</p>{buttons}</html>"""
_BUTTON = '<form method="post" action="?{query}"><p><button>{label}</button></p></form>'
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; form-action 'self'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
}


def show_callback(backend: Backend, run: str, body: Request) -> Response:
    """Show a page with Approve and Reject. A GET never answers, as mail scanners follow links."""
    found = _verified(backend, run, body)
    if found.answered_by or found.status not in UNFINISHED or not backend.engine.job_of(found):
        return _page(found, "This run is no longer waiting for an answer.")
    token = {"token": found.callback_token}
    buttons = "".join(
        _BUTTON.format(query=html.escape(urlencode(query)), label=label)
        for label, query in (("Approve", token), ("Reject", token | {"reject": "true"}))
    )
    return _page(found, f"The run {found.id} is waiting for your answer.", buttons)


def answer_callback(backend: Backend, run: str, body: Request) -> Response:
    """Answer a callback with the request's body. `reject=true` in the query rejects it."""
    found = _verified(backend, run, body)
    query = dict(parse_qsl(body.query, keep_blank_values=True))
    # Taking a misspelt rejection for an approval would be the worst reading.
    reject = query.pop("reject", "false").lower()
    if reject not in ("true", "false", "1", "0", "") or query.keys() != {"token"}:
        raise TockworkError("the query takes only the token, and reject=true to reject")
    try:
        value = webhook_body.read(body.body, body.headers.get("content-type", ""))["body"]
    except (ValueError, RecursionError) as error:
        raise TockworkError(f"the body cannot be read: {error}") from None
    answer = Answer(value, reject not in ("false", "0"), "the callback URL")
    from_browser = "text/html" in body.headers.get("accept", "")
    try:
        control.answer(backend.engine, run, answer)
    except Conflict as error:
        if not from_browser:
            raise
        return _page(found, f"{error}.")._replace(status=409)
    if from_browser:
        return _page(found, "Rejected." if answer.rejected else "Approved.")
    return Response(200, msgspec.json.encode(schemas.Accepted(run=run)), JSON)


def _verified(backend: Backend, run_id: str, request: Request) -> Run:
    run = backend.engine.read(Run, run_key(run_id)) if is_run_id(run_id) else None
    token = dict(parse_qsl(request.query)).get("token", "")
    if (
        run
        and run.callback_token
        and hmac.compare_digest(token.encode(), run.callback_token.encode())
    ):
        return run
    raise NotFound("there is no such callback; check that the whole URL was copied")


def _page(run: Run, text: str, buttons: str = "") -> Response:
    page = _PAGE.format(job=html.escape(run.job), text=html.escape(text), buttons=buttons)
    return Response(200, page.encode(), "text/html; charset=utf-8", _PAGE_HEADERS)


ROUTES = (
    Route("GET", CALLBACKS + "{run}", show_callback),
    Route("POST", CALLBACKS + "{run}", answer_callback),
)
