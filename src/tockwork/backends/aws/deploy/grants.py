"""What the worker needs for the functions, roles, buckets and topics that the jobs name.

Only names that are written out count. One that an expression gives is known too late, and an
`aws` action's permissions cannot be told from its operation: both need `worker.policies`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tockwork import actions, triggers
from tockwork.jobs.spec import Spec
from tockwork.net.aws_clients import Grant, grant

MOST_GRANTS = 60
"""A role's inline policies hold 10,240 characters in all."""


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
        yield from actions.kind(action["kind"]).grants(action)
    if spec.trigger:
        yield from triggers.kind(spec.trigger.kind).grants(spec.trigger.fields)
    for to in spec.notify.to if spec.notify else ():
        if to.startswith("arn:"):
            yield from grant("sns:Publish", to)
