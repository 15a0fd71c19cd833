"""What workers need for the functions, roles, buckets and topics that the jobs name.

Only names that are written out count. One that an expression gives is known too late, and an
`aws` action's permissions cannot be told from its operation: both need `policies`.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tockwork import actions, triggers
from tockwork.jobs.spec import Spec
from tockwork.jobs.workers import worker_for
from tockwork.net.aws_clients import Grant, grant

_POLICY_CHARACTERS = 5800
"""A managed policy holds 6,144, and a role's inline policies 10,240 in all."""
_LONGEST_VALUES = {"${AWS::Partition}": 10, "${AWS::Region}": 16, "${AWS::AccountId}": 12}


def grants_for(
    specs: Iterable[Spec], settings: Mapping[str, Any], worker: str | None = None
) -> set[Grant]:
    """An action's grants go to its job's worker. The shared one polls and sends every notice."""
    workers, grants = settings.get("workers", {}), set[Grant]()
    for spec in specs:
        if worker_for(spec.worker, spec.steps, workers) == worker:
            for action in actions.with_polls(spec.steps):
                grants.update(actions.kind(action["kind"]).grants(action))
        if worker is None:
            grants.update(_around_runs(spec))
    if worker is None and settings.get("mail", {}).get("kind") == "ses":
        region = settings["mail"].get("region", "${AWS::Region}")
        # SES also checks the identity's configuration set and, in its sandbox, the recipient.
        grants.add(
            ("ses:SendRawEmail", f"arn:${{AWS::Partition}}:ses:{region}:${{AWS::AccountId}}:*")
        )
    return grants


def as_policies(grants: Iterable[Grant]) -> list[dict[str, Any]]:
    """As many documents as it takes for each to fit IAM's limit."""
    documents: list[dict[str, list[Any]]] = []
    room = 0
    for action, resource in sorted(grants):
        size = _size(resource)
        if size > room or action not in documents[-1]:
            size += len(json.dumps(allow(action, [])))
        if size > room:
            documents.append(defaultdict(list))
            room = _POLICY_CHARACTERS
        documents[-1][action].append({"Fn::Sub": resource} if "${" in resource else resource)
        room -= size
    return [{"Statement": [allow(*pair) for pair in one.items()]} for one in documents]


def allow(action: str | list[str], resource: Any) -> dict[str, Any]:
    return {"Effect": "Allow", "Action": action, "Resource": resource}


def _size(resource: str) -> int:
    for name, length in _LONGEST_VALUES.items():
        resource = resource.replace(name, "x" * length)
    return len(json.dumps(resource)) + 1


def _around_runs(spec: Spec) -> Iterator[Grant]:
    if spec.trigger:
        yield from triggers.kind(spec.trigger.kind).grants(spec.trigger.fields)
    for to in spec.notify.to if spec.notify else ():
        if to.startswith("arn:"):
            yield from grant("sns:Publish", to)
