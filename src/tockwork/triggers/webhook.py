"""`webhook`: turns an HTTP call into an event, or refuses it."""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.message import Message
from functools import lru_cache
from typing import Annotated, Any, Literal, NotRequired
from urllib.parse import parse_qsl

import msgspec
from typing_extensions import TypedDict

from tockwork import limits
from tockwork.parsing.decoding import decode
from tockwork.parsing.fields import AnyCase, SecretName
from tockwork.triggers import PushedKind
from tockwork.triggers.signatures import SCHEMES, Call, Unverified
from tockwork.triggers.watching import Challenge, Event, Refusal

FORM_FIELDS = 1000

_FORM = "application/x-www-form-urlencoded"
_CREDENTIAL_HEADER = re.compile("authorization|cookie|signature|token|secret|password|api-?key")
_DELIVERY_HEADERS = ("idempotency-key", "webhook-id", "x-github-delivery")


class Fields(TypedDict):
    verify: NotRequired[
        Annotated[Literal["token", "standard", "github", "stripe", "slack", "basic"], AnyCase()]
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
        content = _read_body(body, call.headers.get("content-type"))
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


def _read_body(body: bytes, content_type: str | None) -> Any:
    """The body as JSON data, by its content type."""
    if not body:
        return None
    media_type, charset, boundary = _understand(content_type or "")
    if media_type == "multipart/form-data":
        return _form(_parts(body, boundary))
    text = decode(body, charset)
    if media_type.endswith(("/json", "+json")):
        return msgspec.json.decode(text)
    # `curl -d` calls whatever it sends a form, and some senders name no type at all.
    if (media_type == _FORM or not content_type) and text.startswith(("{", "[")):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text)
    if media_type == _FORM and "=" in text:
        return _form(
            parse_qsl(text, keep_blank_values=True, encoding=charset, max_num_fields=FORM_FIELDS)
        )
    return text


@lru_cache(maxsize=64)
def _understand(content_type: str) -> tuple[str, str, str]:
    message = Message()
    message["content-type"] = content_type
    return (
        message.get_content_type(),
        message.get_content_charset("utf-8"),
        message.get_boundary(""),
    )


def _form(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    form: dict[str, list[Any]] = {}
    for name, value in fields:
        form.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in form.items()}


def _parts(body: bytes, boundary: str) -> Iterable[tuple[str, Any]]:
    from email import message_from_bytes, policy

    if body.count(f"--{boundary}".encode()) > FORM_FIELDS + 1:
        raise ValueError(f"the form has more than {FORM_FIELDS} fields")
    head = f'Content-Type: multipart/form-data; boundary="{boundary}"\r\n\r\n'.encode()
    message = message_from_bytes(head + body, policy=policy.HTTP)
    if message.defects:
        raise ValueError("the form's parts do not match its boundary")
    for part in message.iter_parts():
        name = str(part.get_param("name", "", "content-disposition"))
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            raise ValueError(f"the form's field {name} has parts of its own")
        if (file_name := part.get_filename()) is None:
            # Not `decode`: a field is not a file, so a byte order mark in it is data.
            yield name, content.decode(part.get_content_charset("utf-8"))
        else:
            file = {"name": file_name, "contentType": part.get_content_type(), "size": len(content)}
            yield name, file | {"content": base64.b64encode(content).decode()}


KIND = PushedKind(name="webhook", fields=Fields, receive=receive, check=check)
