"""What the worker needs for the functions, roles, buckets and topics that the jobs name.

Only names that are written out count. One that an expression gives is known too late, and an
`aws` action's permissions cannot be told from its operation: both need `worker.policies`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tockwork.jobs.spec import Spec

MOST_GRANTS = 60
"""A role's inline policies hold 10,240 characters in all."""

_PLAIN_NAME = re.compile(r"[\w+=,.@:/$-]+", re.ASCII)
"""No expression, and no wildcard."""

Grant = tuple[str, str]
"""An action, and a resource that may use CloudFormation's pseudo parameters."""


def grants_for(specs: Iterable[Spec], settings: Mapping[str, Any]) -> set[Grant]:
    grants = {grant for spec in specs for grant in _of_job(spec)}
    if settings.get("mail", {}).get("kind") == "ses":
        region = settings["mail"].get("region", "${AWS::Region}")
        # SES also checks the identity's configuration set and, in its sandbox, the recipient.
        grants.add(
            ("ses:SendRawEmail", f"arn:${{AWS::Partition}}:ses:{region}:${{AWS::AccountId}}:*")
        )
    return grants


def as_policy(grants: Iterable[Grant]) -> dict[str, Any]:
    resources = defaultdict(list)
    for action, resource in sorted(grants):
        resources[action].append({"Fn::Sub": resource} if "${" in resource else resource)
    return {
        "Statement": [
            {"Effect": "Allow", "Action": action, "Resource": some}
            for action, some in resources.items()
        ]
    }


def _of_job(spec: Spec) -> Iterator[Grant]:
    polls = [step["until"]["action"] for step in spec.steps if "until" in step]
    for action in (*spec.steps, *polls):
        if "role" in action:
            yield from _grant("sts:AssumeRole", action["role"])
        elif action["kind"] == "lambda":
            yield from _invoking(action["function"].strip(), action.get("region"))
    if spec.trigger and spec.trigger.kind == "folder-watch":
        fields = spec.trigger.fields
        if "role" in fields:
            yield from _grant("sts:AssumeRole", fields["role"])
        else:
            bucket = fields["path"].split("/")[2]
            yield from _grant("s3:ListBucket", bucket, "arn:${AWS::Partition}:s3:::")
    for to in spec.notify.to if spec.notify else ():
        if to.startswith("arn:"):
            yield from _grant("sns:Publish", to)


def _invoking(function: str, region: str | None) -> Iterator[Grant]:
    if region and not _PLAIN_NAME.fullmatch(region):
        return
    prefix = f"arn:${{AWS::Partition}}:lambda:{region or '${AWS::Region}'}:"
    if ":function:" not in function:
        prefix += "${AWS::AccountId}:function:"
    yield from _grant("lambda:InvokeFunction", function, "" if function[:4] == "arn:" else prefix)


def _grant(action: str, name: str, prefix: str = "") -> Iterator[Grant]:
    if _PLAIN_NAME.fullmatch(name):
        yield action, prefix + name
