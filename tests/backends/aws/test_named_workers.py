"""What a deploy makes of `settings.workers`, and the requests that launch a worker."""

import json
import subprocess
import sys
import zipfile
from io import BytesIO
from pathlib import Path
from unittest.mock import Mock

import boto3
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.stub import Stubber

from testbed.loopback import reply
from tests.backends.aws.account import BUCKET, TABLE
from tockwork.backends.aws.deploy import archives, build, bundle, changes
from tockwork.backends.aws.deploy.parameters import (
    choose_parameters,
    turn_pollers_off,
    with_concurrency,
)
from tockwork.backends.aws.deploy.plan import plan_for
from tockwork.backends.aws.deploy.stack import _delete_data, add_code, template_for
from tockwork.backends.aws.deploy.template import load_template
from tockwork.backends.aws.named import bootstrap
from tockwork.backends.aws.named.mailbox import Launch
from tockwork.backends.aws.named.platforms import Fargate, Refused
from tockwork.errors import InvalidJobs, TockworkError, Unavailable
from tockwork.jobs.project import load_project

SHELL = {"kind": "shell", "command": "true"}
VPC = {"subnets": ["subnet-0a1b2c3d"], "securityGroups": ["sg-0a1b2c3d"]}
WORKERS = {
    "billing": {"secrets": ["STRIPE_KEY"], "policies": [{"S3ReadPolicy": {"BucketName": "b"}}]},
    "heavy": {"runsOn": "fargate", "memory": 6000, "packages": ["ffmpeg"]},
    "own-image": {"runsOn": "fargate", "image": "example.com/etl:1", "vpc": VPC},
    "own_image": {"vpc": VPC},
}


def project_of(folder, jobs=None, **settings):
    (folder / "jobs.json").write_text(json.dumps({"settings": settings, "jobs": jobs or {}}))
    return load_project([folder], now=0, backend="aws")


def template_of(folder, jobs=None, **settings):
    project = project_of(folder, jobs, **settings)
    plan = plan_for("prod", project)
    (file := folder / "code.zip").touch()
    built = archives.Archive(file, 0)
    named = {name: built._replace(fetched=one.on_fargate) for name, one in plan.named.items()}
    template = template_for(plan, project.settings)
    made = archives.Archives(built, built, named)
    add_code(template, plan, made, "library-1.zip", lambda name: f"s3://code/prod/{name}")
    return template


def statements(template, function):
    for policy in template["Resources"][function]["Properties"]["Policies"]:
        if "Ref" in policy:
            policy = template["Resources"][policy["Ref"]]["Properties"]["PolicyDocument"]
        yield from policy.get("Statement", [])


def invoking(function, **keys):
    return {"action": {"kind": "lambda", "function": function}, **keys}


def test_only_the_shared_worker_passes_roles_and_only_its_tasks_roles_to_ecs(tmp_path):
    template = template_of(tmp_path, workers={key: WORKERS[key] for key in ("billing", "heavy")})
    passing = {
        name: one
        for name, resource in template["Resources"].items()
        if resource["Type"] == "AWS::Serverless::Function"
        for one in statements(template, name)
        if "iam:" in str(one["Action"])
    }
    roles = [{"Fn::GetAtt": [role, "Arn"]} for role in ("FargateRole", "NamedHeavyRole")]
    condition = {"StringEquals": {"iam:PassedToService": "ecs-tasks.amazonaws.com"}}
    only = {"Effect": "Allow", "Action": "iam:PassRole", "Resource": roles, "Condition": condition}
    assert passing == {"Worker": only}


def test_all_that_workers_add_passes_the_linter(tmp_path):
    jobs = {f"job{n}": invoking(f"function-{n}", worker="heavy") for n in range(100)}
    template = template_of(tmp_path, jobs, workers=WORKERS)
    (file := tmp_path / "template.json").write_text(json.dumps(template))
    command = Path(sys.executable).with_name("cfn-lint"), "--non-zero-exit-code=error", file
    linted = subprocess.run(command, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout
    task = template["Resources"]["NamedHeavyTask"]["Properties"]
    assert (task["Cpu"], task["Memory"]) == ("1024", "6144")
    assert len([one for one in template["Outputs"] if one.endswith("WorkerRoleArn")]) == 5


@pytest.mark.parametrize(
    ("workers", "types"),
    [
        ({}, set()),
        ({"a": {}}, {"SQS"}),
        ({"a": WORKERS["own-image"]}, {"SQS", "ECS"}),
        ({"a": WORKERS["heavy"]}, {"SQS", "ECS", "EC2"}),
    ],
)
def test_a_stack_has_only_what_its_workers_need(tmp_path, workers, types):
    resources, usual = template_of(tmp_path, workers=workers)["Resources"], load_template()
    added = {one["Type"] for name, one in resources.items() if name not in usual["Resources"]}
    assert {one.split("::")[1] for one in added} - {"IAM", "Logs", "Serverless"} == types
    assert not any("Nat" in one for one in added)


def test_every_role_takes_the_permissions_boundary(tmp_path):
    template = template_of(tmp_path, workers=WORKERS)
    resources = template["Resources"]
    makers_of_roles = [
        template["Globals"]["Function"],
        resources["Tick"]["Properties"]["Events"]["Minute"]["Properties"],
        *(one["Properties"] for one in resources.values() if one["Type"] == "AWS::IAM::Role"),
    ]
    choice = ["HasBoundary", {"Ref": "PermissionsBoundary"}, {"Ref": "AWS::NoValue"}]
    assert [one["PermissionsBoundary"] for one in makers_of_roles] == [{"Fn::If": choice}] * 3


def test_an_actions_grant_goes_to_its_worker_and_a_notices_to_the_shared_one(tmp_path):
    topic = "arn:aws:sns:us-east-1:111122223333:pages"
    jobs = {
        "named": invoking("charge", worker="billing", notify=topic),
        "mixed": {"steps": [SHELL, {"kind": "lambda", "function": "rollup"}]},
        "plain": invoking("ping"),
    }
    template = template_of(tmp_path, jobs, workers={"billing": None, "default": None})

    def granted(function):
        text = json.dumps(list(statements(template, function)))
        return {word for word in ("charge", "rollup", "ping", "pages") if word in text}

    assert granted("NamedBilling") == {"charge"}
    assert granted("NamedDefault") == {"rollup"}
    assert granted("Worker") == {"ping", "pages"}


@pytest.mark.parametrize("count", [61, 400])
def test_many_grants_are_all_made_in_policies_that_fit(tmp_path, count):
    template = template_of(tmp_path, {f"j{n}": invoking(f"function-{n}") for n in range(count)})
    assert json.dumps(list(statements(template, "Worker"))).count(":function-") == count
    for name, resource in template["Resources"].items():
        if name.startswith("WorkerGrants"):
            text = json.dumps(resource["Properties"]["PolicyDocument"], separators=(",", ":"))
            text = text.replace('{"Fn::Sub":', "").replace('"}', '"')
            text = text.replace("${AWS::Partition}:lambda:${AWS::Region}", "aws:lambda:eu-north-1")
            assert len(text.replace("${AWS::AccountId}", "1" * 12)) <= 6144


def test_more_grants_than_a_role_holds_are_refused_unless_there_are_patterns(tmp_path):
    jobs = {f"j{n}": invoking(f"function-{n}") for n in range(700)}
    with pytest.raises(InvalidJobs, match="by pattern"):
        plan_for("prod", project_of(tmp_path, jobs))
    plan = plan_for("prod", project_of(tmp_path, jobs, worker={"policies": "AWSLambdaRole"}))
    assert "Not all were granted" in plan.warnings[0] and len(plan.shared.grants) == 7


def test_each_worker_gets_the_requirements_of_its_own_jobs(tmp_path):
    for name in ("requirements.txt", "etl/requirements.txt", "lists/big.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "etl/jobs.json").write_text(
        json.dumps({"jobs": {"load": {"action": SHELL, "worker": "etl"}}})
    )

    def lists(**more):
        workers = {"etl": {}, "big": {"requirements": "lists/big.txt"}, **more}
        plan = plan_for("prod", project_of(tmp_path, {"a": {"action": SHELL}}, workers=workers))
        return {
            one.name: [str(file.relative_to(tmp_path)) for file in one.requirements]
            for one in (plan.shared, *plan.named.values())
            if one.code
        }

    named = {"etl": ["requirements.txt", "etl/requirements.txt"], "big": ["lists/big.txt"]}
    assert lists() == {None: ["requirements.txt"], **named}
    assert lists(default={}) == {"default": ["requirements.txt"], **named}


def test_a_worker_that_cannot_be_made_is_refused_with_its_line(tmp_path):
    project = project_of(tmp_path, workers={"w" * 30: {"requirements": "absent.txt"}})
    with pytest.raises(InvalidJobs) as refusal:
        plan_for("s" * 40, project)
    missing, long = refusal.value.problems
    assert "absent.txt" in missing.message and "64 characters" in long.message
    assert (missing.line, Path(long.file).name) == (1, "jobs.json")


def test_empty_folders_are_deployed_unless_they_are_ignored(tmp_path):
    for name in ("out", "logs", "data/raw", "cache"):
        (tmp_path / "app" / name).mkdir(parents=True)
    (tmp_path / "app/logs/.gitkeep").touch()
    (tmp_path / "app/.tockworkignore").write_text("cache/")
    (tmp_path / "app/jobs.yaml").touch()
    bundle.copy_code(bundle.find_code([tmp_path / "app/jobs.yaml"]), tmp_path / "built")
    build.zip_folder(tmp_path / "built", tmp_path / "built.zip")
    names = zipfile.ZipFile(tmp_path / "built.zip").namelist()
    assert names == ["data/raw/", "jobs.yaml", "logs/", "out/"]


# Parameters, and CloudFormation's answers


def account_with(quota):
    limits = {"AccountLimit": {"UnreservedConcurrentExecutions": quota}}
    return Mock(**{"client.return_value.get_account_settings.return_value": limits})


def chosen_after(deployed, given=None, quota=1000):
    live = {"Parameters": [{"ParameterKey": k, "ParameterValue": v} for k, v in deployed.items()]}
    return choose_parameters(account_with(quota), load_template(), live, given or {}, {})


def test_an_upgrade_drops_the_pollers_and_suits_the_new_defaults_to_the_account():
    released = {"WorkerPollers": "50", "WorkerMemory": "512", "WorkerConcurrency": "46"}
    chosen = chosen_after(released, {"WorkerPollers": "0"}, quota=100)
    assert "WorkerPollers" not in chosen
    assert (chosen["BurstWorkers"], chosen["WorkerMemory"]) == ("34", "1024")
    assert chosen_after(chosen | {"WorkerMemory": "512"}) == chosen | {"WorkerMemory": "512"}

    client = (stack := Mock()).client.return_value
    mapping = {"UUID": "u", "ProvisionedPollerConfig": {"MinimumPollers": 50}, "State": "Enabled"}
    client.list_event_source_mappings.return_value = {"EventSourceMappings": [mapping]}
    client.get_event_source_mapping.return_value = mapping
    turn_pollers_off(stack)
    client.update_event_source_mapping.assert_called_once_with(UUID="u", ProvisionedPollerConfig={})


def test_deleting_the_data_leaves_no_backup_of_the_table(account):
    account.blobs()
    calls = []
    account.dynamodb.meta.events.register(
        "provide-client-params", lambda params, model, **_: calls.append((model.name, params))
    )
    stack = Mock(client=account.client)
    stack.name = "test"
    _delete_data(stack, TABLE, BUCKET)
    off = {"PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": False}}
    table = {"TableName": TABLE}
    assert calls == [("UpdateContinuousBackups", table | off), ("DeleteTable", table)]


def test_warm_writes_are_never_lowered():
    with pytest.raises(TockworkError, match="WarmWrites cannot go below 20000"):
        chosen_after({"WarmWrites": "20000"}, {"WarmWrites": "10000"})


@pytest.mark.parametrize(
    ("quota", "shared", "each"), [(10, "6", 1), (50, "46", 11), (1000, "100", 100)]
)
def test_named_workers_leave_room_in_the_accounts_quota(quota, shared, each):
    workers = {"a": {}, "b": {"concurrency": 7}, "c": {"runsOn": "fargate"}}
    chosen = {"WorkerConcurrency": shared, "BurstWorkers": "0"}
    limited = with_concurrency(account_with(quota), chosen, workers)
    assert [one["concurrency"] for one in limited.values()] == [each, 7, 100]


def test_a_change_set_that_fails_a_check_names_the_resource():
    stack = Mock(cloudformation=boto3.client("cloudformation"))
    stack.name = "prod"
    event = {"LogicalResourceId": "TickLogs", "ValidationStatusReason": "It already exists."}
    with Stubber(stack.cloudformation) as aws:
        aws.add_response("create_change_set", {"Id": "change", "StackId": "stack"})
        aws.add_response("describe_change_set", {"Status": "FAILED", "StatusReason": "A hook."})
        aws.add_response("describe_events", {"OperationEvents": [event]})
        with pytest.raises(TockworkError, match=r"A hook.\nTickLogs: It already exists"):
            changes.propose(stack, {"TemplateBody": "{}"}, {}, new=True)


# Launching


@pytest.mark.parametrize(
    ("code", "message", "status", "raised"),
    [
        ("ThrottlingException", "Rate exceeded", 400, Unavailable),
        ("ClientException", "You've reached the limit on the number of vCPUs", 400, Unavailable),
        ("ServerException", "", 500, Unavailable),
        ("AccessDeniedException", "no", 400, Refused),
        ("InvalidParameterException", "The subnet does not exist", 400, Refused),
    ],
)
def test_only_a_lack_of_room_is_waited_out(code, message, status, raised):
    ecs = boto3.client("ecs")
    with Stubber(ecs) as aws:
        aws.add_client_error("run_task", code, message, status)
        with pytest.raises(raised, match=code):
            Fargate(lambda: ecs, "c", "f", {"subnets": ["s"]}).start(Launch("mail/w/r/c", 1))


def test_a_refusal_inside_a_success_is_waited_out_and_the_next_launch_has_a_new_token():
    ecs, tokens = boto3.client("ecs"), []
    ecs.meta.events.register(
        "provide-client-params", lambda params, **_: tokens.append(params["clientToken"])
    )
    start = Fargate(lambda: ecs, "c", "f", {"subnets": ["s"]}).start
    with Stubber(ecs) as aws:
        aws.add_response("run_task", {"tasks": [], "failures": [{"reason": "Capacity is gone"}]})
        aws.add_response("run_task", {"tasks": [{"taskArn": "task"}]})
        with pytest.raises(Unavailable, match="Capacity is gone"):
            start(Launch("mail/w/r/c", 1))
        assert start(Launch("mail/w/r/c", 2)) == "task"
    assert len(set(tokens)) == 2 and len(tokens[0]) <= 64


# The bootstrap, on a Python that has no packages


@pytest.fixture
def boot(listener, tmp_path):
    """`listener` is S3, and the endpoint from which a container gets its credentials."""
    keys = {"AccessKeyId": "ASIA1", "SecretAccessKey": "secret", "Token": "token"}
    with zipfile.ZipFile(archive := BytesIO(), "w") as zipped:
        entry = zipfile.ZipInfo("python/tockwork/backends/aws/named.py")
        entry.external_attr = 0o100755 << 16
        zipped.writestr(entry, "import os; print('started', os.access(__file__, os.X_OK))")

    def answer(handler):
        wants_keys = handler.path == "/keys"
        reply(json.dumps(keys).encode() if wants_keys else archive.getvalue(), 200)(handler)

    listener.answer = answer
    environment = {
        "PATH": str(tmp_path),
        "TMPDIR": str(tmp_path),
        "AWS_REGION": "eu-north-1",
        "AWS_ENDPOINT_URL": listener.url,
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{listener.url}/keys",
        "TOCKWORK_BUCKET": "data",
        "TOCKWORK_CODE": "s3://code/prod/library-1.zip",
        "TOCKWORK_LAUNCH": json.dumps({"mailbox": "mail/w/r/c", "number": 2}),
    }
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)

    def boot(python=sys.version_info[:2], **more):
        source = Path(bootstrap.__file__).read_text().replace("(3, 13)", str(python))
        command = tmp_path / "bare/bin/python3", "-I", "-c", source
        return subprocess.run(command, env=environment | more, capture_output=True, text=True)

    return boot


def assert_signed_as_by_the_sdk(listener, call):
    headers = {name.lower(): value for name, value in call.headers.items()}
    signed = {name: value for name, value in headers.items() if name.startswith("x-amz-")}
    request = AWSRequest(call.method, listener.url + call.path, signed, call.body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials("ASIA1", "secret", "token"), "s3", "eu-north-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert headers["authorization"].endswith(f"Signature={signer.signature(text, request)}")


def test_the_bootstrap_signs_its_own_request_and_starts_the_runner(boot, listener):
    assert boot().stdout == "started True\n"
    assert listener.requests[-1].path == "/code/prod/library-1.zip"
    assert_signed_as_by_the_sdk(listener, listener.requests[-1])


def test_the_bootstrap_reports_why_it_cannot_start(boot, listener, tmp_path):
    (tmp_path / "apt-get").write_text("#!/bin/sh\necho 'E: Unable to locate nosuch' >&2; exit 100")
    (tmp_path / "apt-get").chmod(0o755)
    assert boot(TOCKWORK_PACKAGES="nosuch").returncode == 1
    report = listener.requests[-1]
    assert report.path == "/data/mail/w/r/c/failure"
    assert report.body == b"2 apt-get update failed: E: Unable to locate nosuch"
    assert_signed_as_by_the_sdk(listener, report)
