"""The template against the code that it must agree with, and what `deploy` adds to it."""

import json
import re
import subprocess
import sys
import tomllib
from fnmatch import fnmatchcase
from unittest.mock import Mock

import pytest

from testbed.backend import drafts
from tockwork.backends.aws.backlogs import split_workers
from tockwork.backends.aws.deploy.build import STACK_ROOT
from tockwork.backends.aws.deploy.grants import grants_for
from tockwork.backends.aws.deploy.parameters import choose_parameters, quota_warnings
from tockwork.backends.aws.deploy.template import add_alarm_recipients, add_to_worker, load_template
from tockwork.backends.aws.worker import TIME_TO_SETTLE
from tockwork.errors import TockworkError
from tockwork.schedule.instants import MINUTE, SECOND

ROLE = "arn:aws:iam::111122223333:role/reports"
TOPIC = "arn:aws:sns:us-east-1:111122223333:pages"
HERE = "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:"


def properties(template, name):
    return template["Resources"][name]["Properties"]


def actions_of(function):
    for statement in properties(load_template(), function)["Policies"][0]["Statement"]:
        actions = statement["Action"]
        for action in [actions] if isinstance(actions, str) else actions:
            yield action, statement["Resource"]


def test_the_longest_action_fits_the_worker_and_its_message_stays_hidden():
    template = load_template()
    timeout = properties(template, "Worker")["Timeout"]
    assert timeout * SECOND > 14 * MINUTE + TIME_TO_SETTLE
    assert timeout <= properties(template, "Queue")["VisibilityTimeout"]


def test_it_deploys_on_a_new_account_and_keeps_the_data():
    resources = load_template()["Resources"]
    assert "ReservedConcurrentExecutions" not in json.dumps(resources)
    assert all(resources[one]["DeletionPolicy"].startswith("Retain") for one in ("Table", "Bucket"))


def test_each_role_holds_only_what_its_function_uses():
    roles = {name: dict(actions_of(name)) for name in ("Tick", "Worker", "Reactor", "Api")}

    def holders(prefix):
        return {name for name, role in roles.items() if any(a.startswith(prefix) for a in role)}

    assert holders("sqs:Send") == {"Tick", "Worker", "Reactor", "Api"}
    assert holders("ssm:Get") == {"Worker", "Api"}
    assert holders("ssm:Put") == {"Api"}
    anywhere = {action for role in roles.values() for action, on in role.items() if on == "*"}
    assert anywhere == {
        "dynamodb:ListStreams",
        "cloudwatch:DescribeAlarms",
        "ssm:DescribeParameters",
    }


@pytest.mark.parametrize("function", ["Tick", "Worker", "Reactor", "Api"])
def test_no_function_can_bring_its_log_group_back_after_a_removal(function):
    statements = properties(load_template(), function)["Policies"][0]["Statement"]
    own = {"Fn::GetAtt": [f"{function}Logs", "Arn"]}
    assert {"Effect": "Deny", "Action": "logs:CreateLogGroup", "Resource": own} in statements


def test_every_public_route_is_throttled_and_the_released_one_keeps_its_key():
    resources = load_template()["Resources"]
    public = {
        name: one["Properties"]["RouteKey"]
        for name, one in resources.items()
        if one.get("Properties", {}).get("AuthorizationType") == "NONE"
    }
    stage = resources["GatewayStage"]
    assert set(public.values()) == stage["Properties"]["RouteSettings"].keys()
    assert public.keys() <= set(stage["DependsOn"])
    assert all(key.split()[1].startswith("/hooks/") for key in public.values())
    assert public["HooksRoute"] == "POST /hooks/{job}"


def deployer_may(action, resource, partition="aws"):
    policy = (STACK_ROOT / "infra" / "deployer-policy.json").read_text().replace("STACK", "prod")

    def covers(patterns, value):
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return any(fnmatchcase(value, pattern) for pattern in patterns)

    return any(
        covers(one["Action"], action) and covers(one["Resource"], f"arn:{partition}:{resource}")
        for one in json.loads(policy)["Statement"]
    )


@pytest.mark.parametrize(
    ("action", "own", "another"),
    [
        ("s3:DeleteBucket", "s3:::prod-bucket-a1b2", "s3:::prod-invoices"),
        ("s3:PutObject", "s3:::tockwork-code-1-r/prod/a.zip", "s3:::tockwork-code-1-r/dev/a.zip"),
        ("dynamodb:DeleteTable", "dynamodb:r:1:table/prod-Table-A1", "dynamodb:r:1:table/prod-a"),
        ("lambda:DeleteFunction", "lambda:r:1:function:prod-tick", "lambda:r:1:function:prod-a"),
        ("sqs:DeleteQueue", "sqs:r:1:prod-DeadLetters-A1", "sqs:r:1:prod-orders"),
        ("iam:PassRole", "iam::1:role/prod-TickMinuteRole-A1", "iam::1:role/prod-admin"),
        ("iam:CreateRole", "iam::1:role/prod-NamedHeavyRole-A1", "iam::1:role/prod-heavy"),
        ("ecs:StopTask", "ecs:r:1:task/prod-workers/a1", "ecs:r:1:task/prod/a1"),
    ],
)
def test_the_deployer_reaches_the_stacks_resources_and_not_their_namesakes(action, own, another):
    assert deployer_may(action, own) and not deployer_may(action, another)
    assert deployer_may(action, own, "aws-us-gov")


def test_the_pins_cover_the_dependencies_and_name_no_registry():
    pins = (STACK_ROOT / "infra" / "requirements.txt").read_text()
    declared = tomllib.loads((STACK_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    recipe = (STACK_ROOT / "infra" / "pin-requirements").read_text()
    laptop_only = re.search(r"^echo (.*?) \|", recipe, re.M)[1].split()
    names = {re.match(r"[\w-]+", one)[0].lower() for one in declared} - set(laptop_only)
    assert names <= set(re.findall(r"^([\w-]+)==", pins, re.M)), "run infra/pin-requirements"
    assert "://" not in pins


@pytest.mark.parametrize("function", ["worker", "tick", "reactor"])
def test_a_function_starts_without_what_only_saving_a_job_needs(function, monkeypatch, tmp_path):
    for name in ("STACK", "TABLE", "SHARDS", "BUCKET", "QUEUE"):
        monkeypatch.setenv(f"TOCKWORK_{name}", "1")
    monkeypatch.setenv("LAMBDA_TASK_ROOT", str(tmp_path))
    script = f"import {function}, gc, sys; {function}.handler; print(*sys.modules)"
    script += "; assert gc.isenabled() and gc.get_freeze_count()"
    command = sys.executable, "-B", "-c", script
    loaded = subprocess.check_output(command, cwd=STACK_ROOT / "functions", text=True).split()
    assert {"pydantic", "yaml", "rich", "click"}.isdisjoint(loaded)
    assert "aws_lambda_powertools.utilities.data_classes" not in loaded


def invoking(function, **fields):
    return {"action": {"kind": "lambda", "function": function, **fields}}


@pytest.mark.parametrize(
    ("job", "grants"),
    [
        (invoking("rollup:live"), {("lambda:InvokeFunction", f"{HERE}rollup:live")}),
        (
            invoking("arn:aws:lambda:eu-north-1:111122223333:function:f"),
            {("lambda:InvokeFunction", "arn:aws:lambda:eu-north-1:111122223333:function:f")},
        ),
        (invoking("rollup", role=ROLE), {("sts:AssumeRole", ROLE)}),
        (invoking("{{ $input.function }}"), set()),
        (invoking("*"), set()),
        ({"action": {"kind": "aws", "service": "s3", "operation": "list_buckets"}}, set()),
        ({"notify": {"to": [TOPIC, "ops@example.com"]}}, {("sns:Publish", TOPIC)}),
        (
            {"trigger": {"kind": "folder-watch", "path": "s3://drop/in"}},
            {("s3:ListBucket", "arn:${AWS::Partition}:s3:::drop")},
        ),
    ],
)
def test_the_worker_is_granted_what_a_job_names(job, grants):
    assert grants_for([drafts({"a": job})[0].spec], {}) == grants


def test_settings_reach_the_template():
    template = load_template()
    statement = {"Effect": "Allow", "Action": "ecs:RunTask", "Resource": "*"}
    vpc = {"subnets": ["subnet-1"], "securityGroups": ["sg-1"]}
    add_to_worker(template, ["AmazonS3ReadOnlyAccess", statement], vpc)
    add_alarm_recipients(template, ["ops@example.com", TOPIC, "https://example.com/a@b"])
    worker = properties(template, "Worker")
    assert worker["Policies"][1:] == ["AmazonS3ReadOnlyAccess", {"Statement": [statement]}]
    assert worker["VpcConfig"] == {"SubnetIds": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}
    assert properties(template, "TickAlarm")["AlarmActions"] == [{"Ref": "Alarms"}, TOPIC]
    subscribed = [name for name in template["Resources"] if name.startswith("AlarmsTo")]
    assert [properties(template, name)["Endpoint"] for name in subscribed] == ["ops@example.com"]
    assert "example.com/a@b" in str(properties(template, "Reactor")["Environment"])


@pytest.mark.parametrize(("quota", "workers"), [(5, "2"), (10, "6"), (50, "46"), (1000, "100")])
def test_a_new_stacks_workers_leave_room_in_the_accounts_quota(quota, workers):
    limits = {
        "AccountLimit": {"ConcurrentExecutions": 5000, "UnreservedConcurrentExecutions": quota}
    }
    stack = Mock(**{"client.return_value.get_account_settings.return_value": limits})
    stack.cloudformation.meta.endpoint_url = "https://cloudformation.us-east-1.amazonaws.com"
    template = load_template()
    chosen = choose_parameters(stack, template, None, {}, {})
    assert (chosen["WorkerConcurrency"], chosen["Architecture"]) == (workers, "arm64")
    assert bool(quota_warnings(stack, chosen)) == (quota <= 10)
    for more in ({"WorkerConcurrency": "1000"}, {"BurstWorkers": "1000"}):
        assert "hold up the tick" in quota_warnings(stack, chosen | more)[0]
    with pytest.raises(TockworkError, match="WorkerConcurrency is one of 2, 6, "):
        choose_parameters(stack, template, None, {"WorkerConcurrency": "many"}, {})
    steps = template["Parameters"]["WorkerConcurrency"]["AllowedValues"]
    mapped = {str(step): {"Most": split_workers(step)[0]} for step in steps}
    assert template["Mappings"]["Workers"] == mapped
    assert all(sum(split_workers(step)) == step for step in steps[1:])
