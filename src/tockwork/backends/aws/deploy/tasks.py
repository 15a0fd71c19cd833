"""What a deploy or a removal has to do about ECS, outside CloudFormation."""

import time
from collections.abc import Container
from typing import Any

from botocore.exceptions import ClientError

from tockwork.backends.aws.account import Stack
from tockwork.backends.aws.clients import error_code
from tockwork.backends.aws.deploy.build import Report
from tockwork.backends.aws.named.platforms import resource_name
from tockwork.errors import Conflict

_IAM_SECONDS = 10
_DESCRIBED_AT_ONCE = 100


def make_service_role(stack: Stack, report: Report) -> None:
    """An account's first cluster makes this role itself, and then often fails to find it."""
    try:
        stack.client("iam").create_service_linked_role(AWSServiceName="ecs.amazonaws.com")
    except ClientError as error:
        # Most accounts have it already, so a deployer who may not make it can still go on.
        if error_code(error) in ("InvalidInput", "EntityAlreadyExists", "AccessDenied"):
            return
        raise
    report("Made the account's service-linked role for ECS")
    time.sleep(_IAM_SECONDS)


def check_none_is_dropped(stack: Stack, cluster: str, staying: Container[str]) -> None:
    """A task would lose its role in mid-run, and keep the cluster from being deleted."""
    for task in _running(stack.client("ecs"), cluster):
        family = task["taskDefinitionArn"].rpartition("/")[2].partition(":")[0]
        if (worker := family.removeprefix(resource_name(stack.name, ""))) not in staying:
            raise Conflict(
                f"This would take the worker {worker} off Fargate, where it is still running a "
                "job. Wait for that run or cancel it, and deploy again."
            )


def stop_all(stack: Stack, cluster: str, report: Report) -> None:
    ecs = stack.client("ecs")
    while tasks := [task["taskArn"] for task in _running(ecs, cluster)]:
        report(f"Stopping {len(tasks)} of its tasks on Fargate")
        for task in tasks:
            ecs.stop_task(cluster=cluster, task=task, reason="The stack is being removed")
        for start in range(0, len(tasks), _DESCRIBED_AT_ONCE):
            some = tasks[start : start + _DESCRIBED_AT_ONCE]
            ecs.get_waiter("tasks_stopped").wait(cluster=cluster, tasks=some)


def _running(ecs: Any, cluster: str) -> list[Any]:
    try:
        pages = ecs.get_paginator("list_tasks").paginate(cluster=cluster, desiredStatus="RUNNING")
        return [
            task
            for page in pages
            if page["taskArns"]
            for task in ecs.describe_tasks(cluster=cluster, tasks=page["taskArns"])["tasks"]
        ]
    except ecs.exceptions.ClusterNotFoundException:
        return []  # An earlier removal got this far.
