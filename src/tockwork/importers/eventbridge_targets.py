"""An EventBridge Scheduler target, as the action that makes the same call."""

import json
import re
from functools import cache
from typing import Any, NamedTuple

import msgspec

from tockwork.actions import aws, lambda_
from tockwork.expressions.syntax import escaped
from tockwork.expressions.values import number_or_text
from tockwork.importers.eventbridge_export import Schedule
from tockwork.importers.output import NoEquivalent
from tockwork.net import aws_clients

Parameters = dict[str, Any]

_CONTEXT = {
    "<aws.scheduler.scheduled-time>": "{{ $run.scheduledFor[:19] }}Z",
    "<aws.scheduler.execution-id>": "{{ $run.id }}",
    "<aws.scheduler.attempt-number>": "{{ $run.attempt | string }}",
}
_SCHEDULE_ARN = "<aws.scheduler.schedule-arn>"
_PLACEHOLDER = re.compile(f"({'|'.join(map(re.escape, _CONTEXT))})")
_ECS_NAMES = {"TaskDefinitionArn": "taskDefinition", "TaskCount": "count"}


class _Arn(NamedTuple):
    partition: str
    service: str
    region: str
    account: str
    resource: str

    @classmethod
    def parse(cls, text: str) -> "_Arn":
        parts = text.split(":", 5)
        if len(parts) < 6 or parts[0] != "arn":
            raise NoEquivalent(f"{text} is not an ARN")
        return cls(*parts[1:])

    @property
    def name(self) -> str:
        return self.resource.rpartition("/")[2]


def action_for(schedule: Schedule, warnings: list[str]) -> dict[str, Any]:
    target = schedule.target
    arn = _Arn.parse(target.arn)
    text = target.input
    if text is None:
        text = json.dumps(default_event(schedule.arn, target.arn))
    if schedule.arn:
        text = text.replace(_SCHEDULE_ARN, schedule.arn)
    for unknown in set(re.findall(r"<aws\.scheduler\.[\w-]+>", text)).difference(_CONTEXT):
        warnings.append(f"{unknown} is passed on as it is")

    action: dict[str, Any]
    if arn.service == "lambda":
        # EventBridge invokes asynchronously, which leaves a function's errors to Lambda's retries.
        payload = _template(_json(text))
        action = {
            "kind": lambda_.KIND.name,
            "function": target.arn,
            "payload": payload,
            "wait": False,
        }
    else:
        if arn.resource.startswith("aws-sdk:"):
            service, operation = _sdk_call(arn.resource)
            parameters = {} if target.input is None else _json(text)
        else:
            service, operation, parameters = _templated_call(schedule, arn, text)
        shape = _service_model(service).operation_model(operation).input_shape
        action = {
            "kind": aws.KIND.name,
            "service": service,
            "operation": operation,
            "with": _template(_in_sdk_case(parameters, shape)),
        }
        if region := arn.region or (schedule.arn and _Arn.parse(schedule.arn).region):
            action["region"] = region
    return action | ({"role": target.role_arn} if target.role_arn else {})


def _templated_call(schedule: Schedule, arn: _Arn, text: str) -> tuple[str, str, Parameters]:
    target = schedule.target
    takes_overrides = arn.service in ("ecs", "codebuild", "batch")
    given = _json(text) if takes_overrides and target.input is not None else {}
    match arn.service:
        case "sqs":
            domain = "amazonaws.com.cn" if arn.partition == "aws-cn" else "amazonaws.com"
            url = f"https://sqs.{arn.region}.{domain}/{arn.account}/{arn.resource}"
            message = {"QueueUrl": url, "MessageBody": text, **(target.sqs_parameters or {})}
            return "sqs", "SendMessage", message
        case "sns":
            return "sns", "Publish", {"TopicArn": target.arn, "Message": text}
        case "states":
            return "stepfunctions", "StartExecution", {"stateMachineArn": target.arn, "input": text}
        case "events" if target.event_bridge_parameters:
            event = {"EventBusName": target.arn, **target.event_bridge_parameters, "Detail": text}
            return "events", "PutEvents", {"Entries": [event]}
        case "kinesis" if target.kinesis_parameters:
            record = {"StreamARN": target.arn, **target.kinesis_parameters, "Data": text}
            return "kinesis", "PutRecord", record
        case "firehose":
            delivery = {"DeliveryStreamName": arn.name, "Record": {"Data": text}}
            return "firehose", "PutRecord", delivery
        case "ecs" if target.ecs_parameters:
            return "ecs", "RunTask", _ecs_task(target.arn, target.ecs_parameters, given)
        case "codebuild" if isinstance(given, dict):
            return "codebuild", "StartBuild", {"projectName": arn.name, **given}
        case "batch" if target.batch_parameters and isinstance(given, dict):
            job = {"jobQueue": target.arn, **target.batch_parameters, **given}
            return "batch", "SubmitJob", job
        case "codepipeline":
            return "codepipeline", "StartPipelineExecution", {"name": arn.resource}
        case "sagemaker":
            values = (target.sage_maker_pipeline_parameters or {}).get("PipelineParameterList", [])
            pipeline = {"PipelineName": arn.name, "PipelineParameters": values}
            return "sagemaker", "StartPipelineExecution", pipeline
    raise NoEquivalent(f"no call is known for the target {target.arn}; write it as an aws action")


def _ecs_task(cluster: str, settings: Parameters, overrides: Any) -> Parameters:
    task = {"cluster": cluster} | {_ECS_NAMES.get(k, k): value for k, value in settings.items()}
    # A tag is written either as RunTask takes it, or as {NAME: VALUE}.
    if tags := msgspec.convert(task.pop("Tags", []), list[dict[str, str]]):
        task["tags"] = [pair for tag in tags for pair in _tag_pairs(tag)]
    return task | ({"overrides": overrides} if overrides else {})


def _tag_pairs(tag: dict[str, str]) -> list[dict[str, str]]:
    if {key.lower() for key in tag} in ({"key"}, {"key", "value"}):
        return [tag]
    return [{"key": key, "value": value} for key, value in tag.items()]


def _sdk_call(resource: str) -> tuple[str, str]:
    """A universal target names its service as the Java SDK does, such as `sfn`."""
    from botocore.utils import CLIENT_NAME_TO_HYPHENIZED_SERVICE_ID_OVERRIDES as service_ids

    written, _, call = resource.removeprefix("aws-sdk:").partition(":")
    known = aws_clients.session().get_available_services()
    services = {service_ids.get(name, name).replace("-", ""): name for name in known}
    service = services.get(written.lower(), written)
    if service in known:
        for operation in _service_model(service).operation_names:
            if operation.lower() == call.lower():
                return service, operation
    raise NoEquivalent(f"the AWS SDK has no call {written}:{call}")


@cache
def _service_model(service: str) -> Any:
    return aws_clients.session().get_service_model(service)


def _in_sdk_case(value: Any, shape: Any) -> Any:
    """EventBridge capitalises every parameter, whereas many services' own begin in lower case."""
    kind = shape and shape.type_name
    if kind == "list" and isinstance(value, list):
        return [_in_sdk_case(item, shape.member) for item in value]
    if kind == "map" and isinstance(value, dict):
        return {key: _in_sdk_case(item, shape.value) for key, item in value.items()}
    if kind == "structure" and isinstance(value, dict) and not shape.is_document_type:
        spellings = {name.lower(): name for name in shape.members}
        if unknown := [key for key in value if key.lower() not in spellings]:
            raise NoEquivalent(f"{shape.name} has no parameter {unknown[0]}")
        named = {spellings[key.lower()]: item for key, item in value.items()}
        return {name: _in_sdk_case(item, shape.members[name]) for name, item in named.items()}
    return value


def default_event(schedule_arn: str, target_arn: str) -> dict[str, Any]:
    """The event that EventBridge sends for a target without an Input."""
    arn = _Arn.parse(schedule_arn or target_arn)
    return {
        "version": "0",
        "id": "<aws.scheduler.execution-id>",
        "detail-type": "Scheduled Event",
        "source": "aws.scheduler",
        "account": arn.account,
        "time": "<aws.scheduler.scheduled-time>",
        "region": arn.region,
        "resources": [schedule_arn] if schedule_arn else [],
        "detail": "{}",
    }


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_float=number_or_text)
    except ValueError as error:
        raise NoEquivalent(f"its Input is not valid JSON: {error}") from None


def _template(value: Any) -> Any:
    """Placeholders become expressions, and all other text stays as it is."""
    if isinstance(value, dict):
        return {_template(key): _template(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_template(item) for item in value]
    if not isinstance(value, str):
        return value
    *parts, last = _PLACEHOLDER.split(value)
    written = [_CONTEXT.get(part) or escaped(part, before_expression=True) for part in parts]
    return "".join(written) + escaped(last)
