"""`lambda`: invokes a function, once."""

import base64
from typing import Any, NotRequired

import msgspec
from typing_extensions import TypedDict

from tockwork.actions import ActionKind, Needs
from tockwork.actions.aws import Role, call_aws
from tockwork.actions.step import ActionFailed, Step
from tockwork.expressions import render, render_text
from tockwork.expressions.values import json_or_text
from tockwork.net.aws_clients import PLAIN_NAME, Grant, grant, role_grant
from tockwork.parsing.bodies import BASE64, as_base64, text_of


class Fields(TypedDict):
    function: str
    payload: NotRequired[Any]
    role: NotRequired[Role]
    region: NotRequired[str]
    wait: NotRequired[bool]


def check(fields: Fields) -> None:
    if not fields["function"].strip():
        raise ValueError("function is the name or the ARN of a Lambda function")


async def run(fields: Fields, step: Step) -> Any:
    function = render_text(fields["function"], step.scope).strip()
    payload = msgspec.json.encode(render(fields.get("payload", {}), step.scope))
    wait = fields.get("wait", True)
    how = {"LogType": "Tail"} if wait else {"InvocationType": "Event"}

    def invoke(client: Any) -> tuple[dict[str, Any], bytes]:
        answer = client.invoke(FunctionName=function, Payload=payload, **how)
        return answer, answer["Payload"].read()

    arn = function.split(":")
    region = arn[3] if arn[0] == "arn" and len(arn) > 3 else None
    answer, returned = await call_aws("lambda", invoke, fields, step, once=True, region=region)
    if not wait:
        return None
    if tail := answer.get("LogResult"):
        step.log(base64.b64decode(tail).decode(errors="replace"))
    result = _result(returned) if returned else None
    if "FunctionError" in answer:
        detail = result if isinstance(result, dict) else {}
        said = [str(detail[key]) for key in ("errorType", "errorMessage") if detail.get(key)]
        raise ActionFailed(": ".join([f"{function} failed", *said]), result)
    return result


def _result(returned: bytes) -> Any:
    """A function with a runtime of its own can return any bytes."""
    text = text_of(returned, "")
    return (
        {"body": as_base64(returned), "encoding": BASE64}
        if text is None
        else json_or_text(text, declared=True)
    )


def grants(fields: Fields) -> list[Grant]:
    if "role" in fields:
        return role_grant(fields)
    function, region = fields["function"].strip(), fields.get("region")
    if region and not PLAIN_NAME.fullmatch(region):
        return []
    prefix = f"arn:${{AWS::Partition}}:lambda:{region or '${AWS::Region}'}:"
    if ":function:" not in function:
        prefix += "${AWS::AccountId}:function:"
    return grant("lambda:InvokeFunction", function, "" if function[:4] == "arn:" else prefix)


KIND = ActionKind("lambda", Fields, run, Needs.CONNECTION, check, grants=grants)
