"""`webhook`: turns an HTTP call into an event, or refuses it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from tockwork import limits
from tockwork.errors import TooLarge
from tockwork.parsing.fields import AnyCase, SecretName
from tockwork.triggers import PushedKind, senders, webhook_body
from tockwork.triggers.calls import Call, Challenge, Delivery, Refusal
from tockwork.triggers.signatures import SCHEMES, Unverified
from tockwork.triggers.watching import Event

# Not every key is a credential: Bitbucket names its event in X-Event-Key.
_KEY = (
    "(api|app|application|auth|access|account|admin|client|functions?|licen[cs]e|master|private"
    "|sas|security|service|shared|subscription|webhook)[-_]?key"
)
_CREDENTIAL_HEADER = re.compile(
    "authorization|authentication|cookie|credential|signature|hmac|token|jwt|secret"
    f"|pass(word|wd|phrase)|{_KEY}|(^|-)auth$|^(x-)?key$"
)
_CREDENTIAL_PARAMETER = re.compile(
    f"(x-)?({_KEY}|(access|api|auth)[-_]?token|client[-_]?secret|password)", re.IGNORECASE
)
"""Whole names only, since parameters such as `key`, `code` and `page_token` are a job's data."""

Mode = Literal["token", "standard", "github", "gitlab", "shopify", "stripe", "slack", "basic"]


class Fields(TypedDict):
    verify: NotRequired[Annotated[Mode, AnyCase()]]
    secret: NotRequired[SecretName]
    status: NotRequired[Literal[200, 202]]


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
    fields: Mapping[str, Any], call: Call, secret: str | None
) -> Delivery | Challenge | Refusal:
    mode = fields.get("verify", "token")
    if len(call.body) > limits.DATA_BYTES:
        return Refusal(413, f"The body is larger than {limits.DATA_BYTES // limits.MB} MB.")
    if not secret:
        return Refusal(401, "This webhook has no token or secret yet, so it refuses every call.")
    try:
        SCHEMES[mode](call, secret)
        body = webhook_body.unpacked(call.body, call.headers.get("content-encoding", ""))
        if mode == "token":
            # GitHub's ping and Trello's calls quote the address that they were sent to.
            body = body.replace(secret.encode(), b"***")
        data = webhook_body.read(body, call.headers.get("content-type", ""))
        data = senders.payload(call, data)
    except Unverified as error:
        return Refusal(401, str(error))
    except webhook_body.UnknownPacking as error:
        return Refusal(415, str(error))
    except TooLarge as error:
        return Refusal(413, str(error))
    except (ValueError, RecursionError) as error:
        return Refusal(400, f"The body cannot be read: {error}")

    if challenge := senders.challenge(call, data["body"]):
        return challenge
    if call.method not in ("POST", "PUT"):
        return Refusal(405, f"A {call.method} starts no run. Send the data with POST.")
    # A proxy may repeat the address in a header, and a sender the secret under a name of its own.
    data["headers"] = {
        name: value
        for name, value in call.headers.items()
        if not _CREDENTIAL_HEADER.search(name)
        and not (secret in value if mode == "token" else secret == value)
    }
    data["query"] = {
        name: "***" if _CREDENTIAL_PARAMETER.fullmatch(name) else value
        for name, value in call.query.items()
        if name != "token" and value != secret
    }
    if "\ufffd" in str(data["query"]):
        data["damaged"] = [*data.get("damaged", ()), "query"]
    event = Event(senders.delivery_id(mode, call, data["body"]), data)
    if senders.is_slack(call):
        # Slack takes any other status for a failure, and shows a command's answer to its user.
        return Delivery(event, 200, empty=senders.is_form(call))
    return Delivery(event, fields.get("status", 202))


KIND = PushedKind(name="webhook", fields=Fields, receive=receive, check=check)
