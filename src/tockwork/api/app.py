"""Routes a request whose caller is already authenticated. Safe to call from many threads."""

import logging
from collections.abc import Sequence

from tockwork.api.access_schemas import Role
from tockwork.api.backend import Backend
from tockwork.api.errors import error_response, response_for
from tockwork.api.messages import HOOKS, Request, Response
from tockwork.api.public import PUBLIC
from tockwork.api.routing import Route
from tockwork.errors import TockworkError

logger = logging.getLogger(__name__)


class Api:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def answer(self, request: Request) -> Response:
        try:
            return self._route(request)
        except TockworkError as error:
            return response_for(error)
        except Exception:
            logger.exception("%s %r failed", request.method, request.path)
            return error_response(
                500, "the request failed unexpectedly; the server's log has the cause"
            )

    def _route(self, request: Request) -> Response:
        segments = request.path.split("/")
        # Senders add a slash to a webhook's address, and many would not follow a redirect.
        if request.path.startswith(HOOKS) and not segments[-1]:
            segments.pop()
        allowed: list[str] = []
        for route in _routes_for(request.path):
            if (parameters := route.match(segments)) is not None:
                taken = (route.method, *route.other_methods)
                if request.method in taken:
                    refused = forbidden(request, route.roles)
                    return refused or route.call(self.backend, parameters, request)
                allowed += taken
        if allowed:
            methods = ", ".join(allowed)
            return error_response(405, f"this address takes {methods}", {"allow": methods})
        return error_response(404, "there is no such address; /v1/openapi.json lists them")


def forbidden(request: Request, roles: Sequence[Role]) -> Response | None:
    """The refusal for a caller who is no admin and has none of these roles."""
    enough = (*roles, "admin")
    if request.roles is None or any(role in enough for role in request.roles):
        return None
    has = " and ".join(request.roles)
    message = f"this needs the role {' or '.join(enough)}; the token {request.caller!r} has {has}"
    return error_response(403, message)


def _routes_for(path: str) -> Sequence[Route]:
    if path.startswith(HOOKS):
        return PUBLIC
    # Imported late, so that a cold start for a webhook does not load the other handlers.
    from tockwork.api.routes import ROUTES

    return ROUTES
