"""A webhook call's body as JSON data, by its content type."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from email.message import Message
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from tockwork.parsing.decoding import decode

FORM_FIELDS = 1000

_FORM = "application/x-www-form-urlencoded"


def read_body(body: bytes, content_type: str | None) -> Any:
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
