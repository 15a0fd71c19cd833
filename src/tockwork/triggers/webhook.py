"""`webhook`: turns an HTTP call into an event, or refuses it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from tockwork import limits
from tockwork.parsing.fields import SecretName, any_case
from tockwork.triggers import PushedKind
from tockwork.triggers.bodies import read_body
from tockwork.triggers.signatures import SCHEMES, Call, Unverified
from tockwork.triggers.watching import Challenge, Event, Refusal

_CREDENTIAL_HEADER = re.compile("authorization|cookie|signature|token|secret|password|api-?key")
_DELIVERY_HEADERS = ("idempotency-key", "webhook-id", "x-github-delivery")


class Fields(TypedDict):
    verify: NotRequired[
        Annotated[
            Literal["token", "standard", "github", "stripe", "slack", "basic"], any_case(*SCHEMES)
        ]
    ]
    secret: NotRequired[SecretName]


def check(fields: Fields) -> None:
    mode = fields.get("verify", "token")
    if mode == "token" and "secret" in fields:
        raise ValueError(
            "`verify: token` makes its own token, which `tockwork hook` shows; "
            "`secret` goes with the other `verify` modes"
        )
    if mode != "token" and "secret" not in fields:
        raise ValueError(f"`verify: {mode}` needs `secret`, the name of a secret")


def receive(
    fields: Mapping[str, Any],
    *,
    body: bytes,
    headers: Mapping[str, str],
    query: Mapping[str, str],
    secret: str | None,
    now: int,
) -> Event | Challenge | Refusal:
    mode = fields.get("verify", "token")
    if len(body) > limits.DATA_BYTES:
        return Refusal(413, f"The body is larger than {limits.DATA_BYTES // limits.MB} MB.")
    if not secret:
        return Refusal(401, "This webhook has no token or secret yet, so it refuses every call.")
    call = Call(body, {name.lower(): value for name, value in headers.items()}, query, now)
    try:
        SCHEMES[mode](call, secret)
        content = read_body(body, call.headers.get("content-type"))
    except Unverified as error:
        return Refusal(401, str(error))
    except (ValueError, LookupError, RecursionError) as error:
        return Refusal(400, f"The body cannot be read: {error}")

    if mode == "slack" and isinstance(content, dict):
        if content.get("type") == "url_verification":
            return Challenge(str(content.get("challenge", "")))
        # Slack's older way to verify, which would let a reader of the run pose as Slack elsewhere.
        content.pop("token", None)
    shown = {
        name: value
        for name, value in call.headers.items()
        # A proxy may repeat the address, token included, in a header of its own.
        if not _CREDENTIAL_HEADER.search(name) and not (mode == "token" and secret in value)
    }
    parameters = {name: value for name, value in query.items() if name != "token"}
    return Event(
        _delivery_id(mode, call, content), {"body": content, "headers": shown, "query": parameters}
    )


def _delivery_id(mode: str, call: Call, content: Any) -> str | None:
    """Taken from the signed part where the provider allows, so that a replay cannot change it."""
    signed = content if isinstance(content, dict) else {}
    match mode:
        case "standard":
            return call.headers["webhook-id"]
        case "stripe" if signed.get("id"):
            return str(signed["id"])
        case "slack":
            return str(signed.get("event_id") or call.headers["x-slack-signature"])
    return next(filter(None, map(call.headers.get, _DELIVERY_HEADERS)), None)


KIND = PushedKind(name="webhook", fields=Fields, receive=receive, check=check)
