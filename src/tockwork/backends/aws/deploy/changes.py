"""CloudFormation's change sets: making one, and following a stack until its update ends."""

import time
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple
from uuid import uuid4

from botocore.exceptions import ClientError

from tockwork.backends.aws.account import Stack
from tockwork.backends.aws.deploy.build import Report
from tockwork.errors import TockworkError

_POLL_SECONDS = 1
_NOTHING_TO_CHANGE = ("didn't contain changes", "No updates are to be performed")
_ACTIONS = {"Add": "add", "Modify": "change", "Remove": "remove"}


class Change(NamedTuple):
    action: str
    """add, change, replace or remove"""
    resource: str
    kind: str


class ChangeSet(NamedTuple):
    named: dict[str, str]
    """As requests name it: with its stack, which is what the deployer's policy allows."""
    stack_id: str
    changes: list[Change]
    needed: bool
    """Also when only outputs change, which are not listed."""


def propose(
    stack: Stack, template: dict[str, str], parameters: dict[str, str], *, new: bool
) -> ChangeSet:
    """`template` is the request's TemplateBody or TemplateURL."""
    cloudformation = stack.cloudformation
    made = cloudformation.create_change_set(
        StackName=stack.name,
        ChangeSetName=f"tockwork-{uuid4().hex}",
        ChangeSetType="CREATE" if new else "UPDATE",
        Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in parameters.items()],
        Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        **template,
    )
    named = {"StackName": stack.name, "ChangeSetName": made["Id"]}
    while (found := cloudformation.describe_change_set(**named))["Status"] in (
        "CREATE_PENDING",
        "CREATE_IN_PROGRESS",
    ):
        time.sleep(_POLL_SECONDS)
    failed, reason = found["Status"] == "FAILED", found.get("StatusReason", "")
    if failed and not any(words in reason for words in _NOTHING_TO_CHANGE):
        refusal = f"CloudFormation refused the stack, and nothing changed: {reason}"
        raise TockworkError("\n".join([refusal, *_failed_checks(stack, named)]))
    while "NextToken" in found:
        more = cloudformation.describe_change_set(**named, NextToken=found["NextToken"])
        found = more | {"Changes": found["Changes"] + more["Changes"]}
    changes = [
        Change(
            "replace"
            if one.get("Replacement") == "True"
            else _ACTIONS.get(one["Action"], "change"),
            one["LogicalResourceId"],
            one["ResourceType"],
        )
        for one in (change["ResourceChange"] for change in found.get("Changes", []))
    ]
    return ChangeSet(named, made["StackId"], changes, needed=not failed)


def _failed_checks(stack: Stack, named: dict[str, str]) -> list[str]:
    """The change set itself says only that a check has failed, and not for which resource."""
    try:
        found = stack.cloudformation.describe_events(**named, Filters={"FailedEvents": True})
    except ClientError as error:
        return [f"Which resource is at fault could not be read: {error}"]
    return [
        f"{event['LogicalResourceId']}: {reason}"
        for event in found.get("OperationEvents", [])
        if event.get("LogicalResourceId")
        and (reason := event.get("ValidationStatusReason") or event.get("ResourceStatusReason"))
    ]


def follow(stack: Stack, stack_id: str, start: Callable[[], object], report: Report) -> None:
    """Starts an operation and reports each resource as it ends. Raises if the operation fails."""
    seen = {event["EventId"] for event in _events(stack, stack_id, set(), most=1)}
    start()
    failures, status = [], None
    while status is None:
        time.sleep(_POLL_SECONDS)
        for event in reversed(_events(stack, stack_id, seen)):
            seen.add(event["EventId"])
            resource, state = event["LogicalResourceId"], event["ResourceStatus"]
            reason = event.get("ResourceStatusReason", "")
            if state.endswith("IN_PROGRESS"):
                continue
            if event["ResourceType"] == "AWS::CloudFormation::Stack":
                status = state
            elif not state.endswith("FAILED"):
                report(f"  {resource}: {state.lower().replace('_', ' ')}")
            elif "cancelled" not in reason:
                failures.append(f"{resource}: {reason}")
                report(f"  {resource}: failed")
    if status not in ("CREATE_COMPLETE", "UPDATE_COMPLETE", "DELETE_COMPLETE"):
        denied = any(word in str(failures) for word in ("not authorized", "AccessDenied"))
        advice = "Ask for the deployer's policy in docs/aws.md" if denied else "Fix the cause"
        raise TockworkError(
            "\n".join([f"The stack ended as {status}. {advice}, and try again.", *failures])
        )


def _events(stack: Stack, stack_id: str, seen: set[str], most: int | None = None) -> list[Any]:
    """Those that are new, newest first."""
    pages = stack.cloudformation.get_paginator("describe_stack_events")
    events = pages.paginate(StackName=stack_id, PaginationConfig={"MaxItems": most})
    return list(takewhile(lambda event: event["EventId"] not in seen, events.search("StackEvents")))
