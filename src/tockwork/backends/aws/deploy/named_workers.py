"""Adds the named workers to the template."""

import json
import re
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from tockwork.backends.aws.deploy import template as templates
from tockwork.backends.aws.deploy.archives import Archive, Archives, fetched_prefix
from tockwork.backends.aws.deploy.build import PYTHON_VERSION
from tockwork.backends.aws.deploy.grants import allow
from tockwork.backends.aws.deploy.plan import WorkerPlan
from tockwork.backends.aws.named import bootstrap, mailbox
from tockwork.backends.aws.named.platforms import CONTAINER, resource_name
from tockwork.backends.aws.secrets import secrets_path
from tockwork.jobs.settings import fargate_size
from tockwork.limits import MB
from tockwork.worker.job_secrets import KEY_NAME

IMAGE = f"public.ecr.aws/docker/library/python:{PYTHON_VERSION}-slim"
_STACK = "${AWS::StackName}"
_HERE = "${AWS::Region}:${AWS::AccountId}"
_ROLE_OUTPUT = "WorkerRoleArn"
_LAMBDA_MEMORY = 1024
_LAMBDA_DISK_MB = 512
_FARGATE_DISK_GB = 20, 200
_NETWORK = {
    "subnets": ["${FargateSubnet1}", "${FargateSubnet2}"],
    "securityGroups": ["${FargateSecurityGroup}"],
}


def add_workers(
    template: dict[str, Any],
    workers: Mapping[str, WorkerPlan],
    archives: Archives,
    library: str,
    uri: Callable[[str], str],
) -> None:
    """`uri` gives the address of an uploaded file, such as `library`, by its name."""
    resources, before = template["Resources"], set(template["Resources"])
    for name, worker in workers.items():
        archive = archives.named[name]
        function = _add_function(template, name, worker, uri)
        function["CodeUri"] = uri((archives.entry_points if archive.fetched else archive).file.name)
        if worker.on_fargate:
            code = f"{uri(library)} {uri(archive.file.name)}"
            resources[f"{logical_id(name)}Task"] = _task(name, worker.settings, archive, code)
        elif archive.fetched:
            function["Environment"]["Variables"]["TOCKWORK_CODE"] = uri(archive.file.name)
            function["EphemeralStorage"] = {"Size": _LAMBDA_DISK_MB + _disk_needed(archive) // MB}

    shared = resources["Worker"]
    if on_fargate := [worker for worker in workers.values() if worker.on_fargate]:
        parts = templates.load(Path(__file__).with_name("fargate.yaml"))
        template["Conditions"] |= parts["Conditions"]
        resources |= parts["Cluster"]
        template["Outputs"]["ClusterName"] = {"Value": {"Ref": "FargateCluster"}}
        if any("vpc" not in worker.settings for worker in on_fargate):
            resources |= parts["Network"]
            variables = shared["Properties"]["Environment"]["Variables"]
            variables["TOCKWORK_NETWORK"] = _sub(json.dumps(_NETWORK))
    if workers:
        # It must not hear of a worker that cannot be launched yet.
        waited_for = ("Task", "Cluster", "Route", "Routes")
        last = [one for one in resources if one not in before and one.endswith(waited_for)]
        functions = [logical_id(name) for name, one in workers.items() if not one.on_fargate]
        shared["DependsOn"] = [*functions, *last]
        templates.attach(template, "Worker", "WorkerLaunches", _launching(workers))
        _add_notifications(resources)


def any_is_removed(outputs: Mapping[str, str], template: Mapping[str, Any]) -> bool:
    """`outputs` are the deployed stack's."""
    return any(one.endswith(_ROLE_OUTPUT) for one in outputs.keys() - template["Outputs"].keys())


def logical_id(name: str) -> str:
    return f"Named{_title(name)}"


def _title(name: str) -> str:
    if re.fullmatch("[a-z][a-z0-9]*", name):
        return name.capitalize()
    return re.sub("[_-]", "", name.title()) + sha256(name.encode()).hexdigest()[:6]


def _add_function(
    template: dict[str, Any], name: str, worker: WorkerPlan, uri: Callable[[str], str]
) -> dict[str, Any]:
    """A worker on Fargate has one too, which is never invoked. It is there for its role, since
    SAM fills in policy templates only for a function."""
    own, resources, settings = logical_id(name), template["Resources"], worker.settings
    resources[f"{own}Logs"] = {
        "Type": "AWS::Logs::LogGroup",
        "Properties": {
            "LogGroupName": _sub(f"/aws/lambda/{resource_name(_STACK, name)}"),
            "RetentionInDays": {"Ref": "LogDays"},
        },
    }
    logs = {"LogGroup": {"Ref": f"{own}Logs"}, "LogFormat": "JSON", "SystemLogLevel": "WARN"}
    function: dict[str, Any] = {
        "FunctionName": _sub(resource_name(_STACK, name)),
        "Handler": "runner.handler",
        "LoggingConfig": logs,
        "Policies": [{"Statement": _statements(name, settings, uri)}],
    }
    if worker.on_fargate:
        services = {"Service": ["lambda.amazonaws.com", "ecs-tasks.amazonaws.com"]}
        trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": services}
        function["Description"] = f"Holds the role of the worker {name}, which runs on Fargate"
        function["AssumeRolePolicyDocument"] = {"Version": "2012-10-17", "Statement": [trust]}
    else:
        function |= {
            "Description": f"Runs the jobs of the worker {name}",
            "MemorySize": settings.get("memory", _LAMBDA_MEMORY),
            "Timeout": 900,
            "Environment": {"Variables": {"HOME": "/tmp"}},
            # The launcher repeats what is lost.
            "EventInvokeConfig": {"MaximumRetryAttempts": 0, "MaximumEventAgeInSeconds": 3600},
        }
    resources[own] = {"Type": "AWS::Serverless::Function", "Properties": function}
    vpc = None if worker.on_fargate else settings.get("vpc")
    templates.add_to_worker(template, settings.get("policies", []), vpc, own)
    templates.add_grants(template, worker.grants, own)
    template["Outputs"][_title(name) + _ROLE_OUTPUT] = {"Value": _arn(f"{own}Role")}
    return function


def _statements(name: str, settings: Mapping[str, Any], uri: Callable[[str], str]) -> list[Any]:
    mail = f"${{Bucket.Arn}}/{mailbox.PREFIX}/{name}/*"
    secrets = f"arn:${{AWS::Partition}}:ssm:{_HERE}:parameter{secrets_path(_STACK)}"
    code = (uri(f"{prefix}*") for prefix in ("library-", fetched_prefix(name)))
    readable = [mail, *(one.replace("s3://", "arn:${AWS::Partition}:s3:::") for one in code)]
    statements = [
        allow("s3:GetObject", list(map(_sub, readable))),
        allow("s3:PutObject", [_sub(f"{mail}/{one}") for one in mailbox.WRITTEN_BY_RUNNERS]),
        _deny("ssm:GetParameter*", _sub(f"{secrets}/{KEY_NAME}")),
        _deny("logs:CreateLogGroup", _arn(f"{logical_id(name)}Logs")),
    ]
    if listed := settings.get("secrets"):
        statements.append(allow("ssm:GetParameter", [_sub(f"{secrets}/{one}") for one in listed]))
    return statements


def _task(name: str, settings: Mapping[str, Any], archive: Archive, code: str) -> dict[str, Any]:
    own = logical_id(name)
    cpu, memory = fargate_size(settings.get("cpu"), settings.get("memory"))
    variables = {
        "AWS_REGION": {"Ref": "AWS::Region"},
        "AWS_DEFAULT_REGION": {"Ref": "AWS::Region"},
        "TOCKWORK_BUCKET": {"Ref": "Bucket"},
        "TOCKWORK_CODE": code,
        "TOCKWORK_DOMAIN": {"Ref": "AWS::URLSuffix"},
        "TOCKWORK_PACKAGES": " ".join(settings.get("packages", ())),
        "TOCKWORK_STACK": {"Ref": "AWS::StackName"},
    }
    container = {
        "Name": CONTAINER,
        "Image": settings.get("image", IMAGE),
        "EntryPoint": ["python3", "-I", "-c"],
        "Command": [Path(bootstrap.__file__).read_text(encoding="utf-8")],
        "Environment": [{"Name": key, "Value": value} for key, value in variables.items() if value],
        "LinuxParameters": {"InitProcessEnabled": True},
        "StopTimeout": 120,
        "LogConfiguration": {
            "LogDriver": "awslogs",
            "Options": {
                "awslogs-group": {"Ref": f"{own}Logs"},
                "awslogs-region": {"Ref": "AWS::Region"},
                "awslogs-stream-prefix": "task",
            },
        },
    }
    task = {
        "Family": _sub(resource_name(_STACK, name)),
        "RequiresCompatibilities": ["FARGATE"],
        "NetworkMode": "awsvpc",
        "Cpu": str(round(cpu * 1024)),
        "Memory": str(memory),
        "RuntimePlatform": {
            "OperatingSystemFamily": "LINUX",
            "CpuArchitecture": {"Fn::If": ["IsArm", "ARM64", "X86_64"]},
        },
        "TaskRoleArn": _arn(f"{own}Role"),
        "ExecutionRoleArn": _arn("FargateRole"),
        "ContainerDefinitions": [container],
    }
    free, most = _FARGATE_DISK_GB
    if gigabytes := _disk_needed(archive) // (1024 * MB):
        task["EphemeralStorage"] = {"SizeInGiB": min(free + gigabytes, most)}
    return {"Type": "AWS::ECS::TaskDefinition", "Properties": task}


def _disk_needed(archive: Archive) -> int:
    """A file takes whole blocks, and a package's files are small."""
    return archive.size * 5 // 4 + archive.file.stat().st_size


def _launching(workers: Mapping[str, WorkerPlan]) -> dict[str, Any]:
    statements = []
    if names := [name for name, worker in workers.items() if not worker.on_fargate]:
        functions = f"arn:${{AWS::Partition}}:lambda:{_HERE}:function:"
        arns = [_sub(functions + resource_name(_STACK, name)) for name in names]
        statements.append(allow("lambda:InvokeFunction", arns))
    if names := [name for name, worker in workers.items() if worker.on_fargate]:
        ecs = f"arn:${{AWS::Partition}}:ecs:{_HERE}"
        definitions = [_sub(f"{ecs}:task-definition/{resource_name(_STACK, n)}:*") for n in names]
        tasks = _sub(f"{ecs}:task/${{FargateCluster}}/*")
        roles = [_arn("FargateRole"), *(_arn(f"{logical_id(name)}Role") for name in names)]
        to_tasks = {"StringEquals": {"iam:PassedToService": "ecs-tasks.amazonaws.com"}}
        # AWS checks these against the definition or the task, and ministack against the cluster.
        statements += [
            allow("ecs:RunTask", [*definitions, _arn("FargateCluster")]),
            allow(["ecs:DescribeTasks", "ecs:StopTask"], [tasks, _arn("FargateCluster")]),
            allow("iam:PassRole", roles) | {"Condition": to_tasks},
        ]
    return {"Statement": statements}


def _add_notifications(resources: dict[str, Any]) -> None:
    """The policy cannot name the bucket, which S3 lets notify only once the policy is there."""
    sending = allow("sqs:SendMessage", _arn("Queue")) | {
        "Principal": {"Service": "s3.amazonaws.com"},
        "Condition": {"StringEquals": {"aws:SourceAccount": {"Ref": "AWS::AccountId"}}},
    }
    resources["QueuePolicy"] = {
        "Type": "AWS::SQS::QueuePolicy",
        "Properties": {
            "Queues": [{"Ref": "Queue"}],
            "PolicyDocument": {"Version": "2012-10-17", "Statement": [sending]},
        },
    }

    def notification(name: str) -> dict[str, Any]:
        rules = {"prefix": f"{mailbox.PREFIX}/", "suffix": f"/{name}"}
        return {
            "Event": "s3:ObjectCreated:*",
            "Queue": _arn("Queue"),
            "Filter": {"S3Key": {"Rules": [{"Name": k, "Value": v} for k, v in rules.items()]}},
        }

    resources["Bucket"]["DependsOn"] = ["QueuePolicy"]
    resources["Bucket"]["Properties"]["NotificationConfiguration"] = {
        "QueueConfigurations": list(map(notification, mailbox.NOTIFIED))
    }


def _deny(action: str, resource: Any) -> dict[str, Any]:
    return allow(action, resource) | {"Effect": "Deny"}


def _sub(text: str) -> dict[str, str]:
    return {"Fn::Sub": text}


def _arn(resource: str) -> dict[str, list[str]]:
    return {"Fn::GetAtt": [resource, "Arn"]}
