"""`aws`: makes any AWS API call."""

import math
import re
import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache, partial
from typing import Annotated, Any, NotRequired, TypeVar

from typing_extensions import TypedDict

from tockwork import limits, net
from tockwork.actions import ActionKind, Needs, aws_pages
from tockwork.actions.fields import Object, render_object
from tockwork.actions.step import ActionFailed, Step
from tockwork.actions.threads import in_thread
from tockwork.expressions import render_text
from tockwork.expressions.values import json_or_text
from tockwork.net import aws_clients
from tockwork.parsing.bodies import BASE64, as_base64, text_of
from tockwork.parsing.fields import Check
from tockwork.parsing.spelling import key_suggestion
from tockwork.schedule.instants import SECOND, from_datetime, to_iso

T = TypeVar("T")

_ONLY_READS = re.compile(r"(Batch)?(Get|List|Describe|Head)[A-Z]|(Query|Scan)$")
_LONGEST_CALL_MINUTES = 31
"""A Lambda function may run for 30."""


def _check_role(role: str) -> None:
    if "{{" not in role and not re.fullmatch(r"arn:[\w-]+:iam::\d{12}:role/\S+", role.strip()):
        raise ValueError("a role is an ARN, such as arn:aws:iam::123456789012:role/reports")


Role = Annotated[str, Check(_check_role)]

Fields = TypedDict(
    "Fields",
    {
        "service": str,
        "operation": str,
        "with": NotRequired[Object],
        "role": NotRequired[Role],
        "region": NotRequired[str],
    },
)


def check(fields: Fields) -> None:
    if "{{" in fields["service"] + fields["operation"]:
        return
    service, name = _find(fields["service"], fields["operation"])
    given: Any = fields.get("with", {})
    if isinstance(given, str) or any("{{" in key for key in given):
        return
    shape = aws_clients.session().get_service_model(service).operation_model(name).input_shape
    known = shape.members if shape else {}
    if unknown := [key for key in given if key not in known]:
        hint = key_suggestion(unknown[0], known)
        raise ValueError(f"{name} has no parameter {unknown[0]}{hint}")


async def run(fields: Fields, step: Step) -> Any:
    written = [render_text(text, step.scope) for text in (fields["service"], fields["operation"])]
    parameters = render_object(fields, "with", step.scope)
    try:
        service, name = await in_thread(partial(_find, *written))
    except ValueError as error:
        raise ActionFailed(str(error)) from None

    ended = threading.Event()

    def call(client: Any) -> Any:
        methods = {api: method for method, api in client.meta.method_to_api_mapping.items()}
        fetch = getattr(client, methods[name])
        operation = client.meta.service_model.operation_model(name)
        if config := aws_pages.paging(operation, parameters):
            response = aws_pages.all_pages(fetch, operation, config, parameters, ended)
        else:
            response = fetch(**parameters)
        response.pop("ResponseMetadata", None)
        return _as_json(response | _streams(response))

    try:
        # Repeating a call that changes something is for the job's `retry` to decide.
        return await call_aws(service, call, fields, step, once=not _ONLY_READS.match(name))
    finally:
        ended.set()


async def call_aws(
    service: str,
    call: Callable[[Any], T],
    fields: Mapping[str, Any],
    step: Step,
    *,
    once: bool,
    region: str | None = None,
) -> T:
    """Runs `call` with a client for the fields' `role` and `region`."""
    chosen = {"region": region} | {
        key: render_text(fields[key], step.scope).strip()
        for key in ("role", "region")
        if key in fields
    }
    # Rounded up to whole minutes so that jobs share clients. It ends after the job's timeout, so
    # that the executor is the one to report it.
    minutes = min(math.ceil(step.attempt.timeout / SECOND / 60), _LONGEST_CALL_MINUTES)
    make = partial(aws_clients.client, service, once=once, read_timeout=minutes * 60 + 5, **chosen)
    try:
        # Two separate calls, so that a run cancelled while its client is being made calls nothing.
        client = await in_thread(make)
        return await in_thread(partial(call, client))
    except aws_clients.errors() as error:
        answer = getattr(error, "response", None) or {}
        wait = net.retry_after(answer.get("ResponseMetadata", {}).get("HTTPHeaders", {}))
        raise ActionFailed(aws_clients.explain(error), retry_after=wait) from None


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


@lru_cache(maxsize=256)
def _find(service: str, operation: str) -> tuple[str, str]:
    """Accepts `RunTask`, `run_task` and `run-task` alike. Raises ValueError."""
    services = {_bare(name): name for name in aws_clients.session().get_available_services()}
    if _bare(service) not in services:
        hint = key_suggestion(service, services.values())
        raise ValueError(f"AWS has no service {service}{hint}")
    service = services[_bare(service)]
    model = aws_clients.session().get_service_model(service)
    operations = {_bare(name): name for name in model.operation_names}
    if _bare(operation) not in operations:
        hint = key_suggestion(_bare(operation), operations.values())
        raise ValueError(f"{service} has no operation {operation}{hint}")
    name = operations[_bare(operation)]
    if model.operation_model(name).has_event_stream_output:
        raise ValueError(f"{name} streams events, which needs a python action")
    return service, name


def _as_json(value: Any) -> Any:
    match value:
        case dict():
            return {key: _as_json(item) for key, item in value.items()}
        case list():
            return [_as_json(item) for item in value]
        case datetime():
            return to_iso(from_datetime(value))
        case bytes():
            return as_base64(value)
        case float() if not math.isfinite(value):
            return None
    return value


def _streams(response: dict[str, Any]) -> dict[str, Any]:
    """The content of each stream. A binary `Body` is marked by `BodyEncoding`."""
    content_type = response.get("ContentType") or response.get("contentType") or ""
    read: dict[str, Any] = {}
    for name, value in response.items():
        if hasattr(value, "read"):
            content = _read(value)
            if (text := text_of(content, content_type)) is None:
                read |= {name: content, f"{name}Encoding": BASE64}
            else:
                read[name] = json_or_text(text)
    return read


def _read(stream: Any) -> bytes:
    content = bytearray()
    for chunk in stream.iter_chunks(64 * limits.KB):
        content += chunk
        if len(content) > limits.DATA_BYTES:
            stream.close()
            raise ActionFailed(f"the response is over {limits.DATA_BYTES // limits.MB} MB")
    return bytes(content)


KIND = ActionKind("aws", Fields, run, Needs.CONNECTION, check, grants=aws_clients.role_grant)
