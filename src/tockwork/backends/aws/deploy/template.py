"""Reads `template.yaml`, and adds to it what the job files ask for."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml

from tockwork.backends.aws.deploy.build import STACK_ROOT
from tockwork.errors import TockworkError

_ALARM_ACTIONS = 5


class _Loader(yaml.SafeLoader):
    """Reads CloudFormation's short forms, such as `!Sub`, as their long forms."""


def _long_form(loader: _Loader, tag: str, node: Any) -> dict[str, Any]:
    name = tag if tag in ("Ref", "Condition") else f"Fn::{tag}"
    if isinstance(node, yaml.SequenceNode):
        return {name: loader.construct_sequence(node, deep=True)}
    return {name: node.value.split(".", 1) if tag == "GetAtt" else node.value}


_Loader.add_multi_constructor("!", _long_form)


def load_template() -> dict[str, Any]:
    return load(STACK_ROOT / "template.yaml")


def load(file: Path) -> dict[str, Any]:
    loaded: dict[str, Any] = yaml.load(file.read_bytes(), _Loader)
    return loaded


def set_code(template: dict[str, Any], *, library: str, entry_points: str, worker: str) -> None:
    resources = template["Resources"]
    resources["Library"]["Properties"]["ContentUri"] = library
    for function in ("Tick", "Reactor", "Api"):
        resources[function]["Properties"]["CodeUri"] = entry_points
    resources["Worker"]["Properties"]["CodeUri"] = worker


def add_to_worker(
    template: dict[str, Any],
    policies: list[Any],
    vpc: Mapping[str, list[str]] | None,
    function: str = "Worker",
) -> None:
    worker = template["Resources"][function]["Properties"]
    for policy in policies:
        # SAM would take a lone statement for the name of a policy template.
        lone = isinstance(policy, dict) and "Effect" in policy
        worker["Policies"].append({"Statement": [policy]} if lone else policy)
    if vpc:
        worker["VpcConfig"] = {
            "SubnetIds": vpc["subnets"],
            "SecurityGroupIds": vpc["securityGroups"],
        }


def add_grants(template: dict[str, Any], documents: list[Any], function: str = "Worker") -> None:
    """A role has room for one of them inline."""
    template["Resources"][function]["Properties"]["Policies"] += documents[:1]
    for number, document in enumerate(documents[1:], 1):
        attach(template, function, f"{function}Grants{number}", document)


def attach(template: dict[str, Any], function: str, name: str, document: dict[str, Any]) -> None:
    template["Resources"][name] = {
        "Type": "AWS::IAM::ManagedPolicy",
        "Properties": {"PolicyDocument": {"Version": "2012-10-17", **document}},
    }
    template["Resources"][function]["Properties"]["Policies"].append({"Ref": name})


def add_alarm_recipients(template: dict[str, Any], recipients: list[str]) -> None:
    resources = template["Resources"]
    topics = [to for to in recipients if to.startswith("arn:")]
    urls = [to for to in recipients if "://" in to]
    if len(topics) >= _ALARM_ACTIONS:
        raise TockworkError(f"alarmsTo takes at most {_ALARM_ACTIONS - 1} SNS topics.")
    for resource in resources.values():
        if resource["Type"] == "AWS::CloudWatch::Alarm":
            resource["Properties"]["AlarmActions"] += topics
            resource["Properties"]["OKActions"] += topics
    for address in set(recipients) - {*topics, *urls}:
        # Named after the address, so that reordering asks nobody to confirm again.
        resources[f"AlarmsTo{sha256(address.encode()).hexdigest()[:8]}"] = {
            "Type": "AWS::SNS::Subscription",
            "Properties": {"TopicArn": {"Ref": "Alarms"}, "Protocol": "email", "Endpoint": address},
        }
    if urls:
        reactor = resources["Reactor"]["Properties"]
        reactor["Environment"] = {"Variables": {"TOCKWORK_ALARM_URLS": json.dumps(urls)}}
        reactor["Events"] = {"Alarms": {"Type": "SNS", "Properties": {"Topic": {"Ref": "Alarms"}}}}
