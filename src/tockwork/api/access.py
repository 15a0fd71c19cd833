"""Routes that tell a caller what it may do, and manage a local server's tokens."""

from typing import Annotated

from msgspec import Meta

from tockwork.api import access_schemas
from tockwork.api.access_schemas import ROLES, Role
from tockwork.api.access_tokens import AccessToken, AccessTokens
from tockwork.api.backend import Backend
from tockwork.api.routing import Body
from tockwork.errors import TockworkError
from tockwork.schedule.instants import to_iso


class TokenRequest(Body):
    name: str
    roles: Annotated[list[Role], Meta(min_length=1)]


def get_caller(
    backend: Backend, caller: str, roles: tuple[Role, ...] | None
) -> access_schemas.Caller:
    """Say who is calling, and with which roles."""
    if roles is None:
        return {"name": caller, "roles": None if backend.kind == "aws" else list(ROLES)}
    return {"name": caller, "roles": list(ROLES if "admin" in roles else roles)}


def check_run_role(backend: Backend) -> None:
    """Do nothing. A caller who may not start runs gets 403."""


def check_admin_role(backend: Backend) -> None:
    """Do nothing. A caller who is no admin gets 403."""


def list_tokens(backend: Backend) -> access_schemas.TokenPage:
    """List a local server's tokens, by name. The tokens themselves cannot be read."""
    return {"items": list(map(_token_json, _tokens(backend).all())), "next": None}


def create_token(backend: Backend, body: TokenRequest, caller: str) -> access_schemas.NewToken:
    """Create a token for a local server."""
    made, token = _tokens(backend).create(body.name, body.roles, backend.engine.now(), caller)
    return {**_token_json(made), "token": token}


def revoke_token(backend: Backend, name: str) -> None:
    """Revoke a token, from its next request on."""
    _tokens(backend).revoke(name)


def _tokens(backend: Backend) -> AccessTokens:
    if backend.access_tokens is None:
        raise TockworkError(
            "only a local server has tokens; on AWS, attach the policy in the stack's output "
            "ReadPolicyArn, RunPolicyArn or AdminPolicyArn"
        )
    return backend.access_tokens


def _token_json(token: AccessToken) -> access_schemas.Token:
    return {
        "name": token.name,
        "roles": list(token.roles),
        "createdAt": to_iso(token.created_at),
        "createdBy": token.created_by,
    }
