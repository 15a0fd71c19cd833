"""`tockwork deploy` and `remove`, on stacks of their own."""

import json
import zipfile

import pytest

from testbed.loopback import serving
from testbed.stack import PROJECT, Stack
from testbed.tools import program
from testbed.waiting import eventually
from tockwork.backends.aws.deploy import build, template
from tockwork.backends.aws.deploy.build import STACK_ROOT, find_uv
from tockwork.backends.aws.deploy.stack import deploy
from tockwork.errors import TockworkError
from tockwork.jobs.project import load_project

JOBS = """
vars: { tier: dev }
stacks:
  own: { vars: { tier: prod } }
settings:
  alarmsTo: [ops@example.com, MONITOR/alarms]
  heartbeat: MONITOR/heartbeat
  worker:
    memory: 640
    policies: [{ SQSPollerPolicy: { QueueName: orders } }]
jobs:
  count:
    action: { kind: python, call: 'tasks:count' }
  tier:
    action: { kind: value, value: '{{ $vars.tier }}' }
  named:
    action: { kind: lambda, function: own-tick }
  unnamed:
    action: { kind: lambda, function: '{{ $input }}' }
"""
TASKS = """
import humanize

def count(ctx):
    return humanize.intcomma(1234567)
"""


@pytest.fixture
def monitor():
    with serving() as server:
        yield server


@pytest.fixture
def project(tmp_path, monitor):
    jobs = JOBS.replace("MONITOR", monitor.url)
    files = {"jobs.yaml": jobs, "tasks.py": TASKS, "requirements.txt": "humanize\ntockwork\n"}
    (folder := tmp_path / "daily").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    (tmp_path / "jobs.yaml").write_text("jobs: {files: {action: {kind: shell, command: ls -A}}}")
    (tmp_path / ".env").write_text("PASSWORD=x")
    return tmp_path


def stack_names(emulator):
    stacks = emulator.client("cloudformation").describe_stacks()["Stacks"]
    return {one["StackName"] for one in stacks if one["StackStatus"] != "DELETE_COMPLETE"}


def test_a_stack_from_its_dry_run_to_its_removal(emulator, project, monitor):
    stack = Stack(emulator, "own")
    rehearsal = stack.cli("deploy", project, "--dry-run")
    assert "AWS::DynamoDB::Table" in rehearsal.stdout + rehearsal.stderr
    assert "own" not in stack_names(emulator)

    stack.cli("deploy", project, "--parameter", "Dashboard=true", "--parameter", "Shards=3")
    worker = emulator.client("lambda").get_function_configuration(FunctionName="own-worker")
    assert worker["MemorySize"] == 640
    assert "DashboardLink" in stack.outputs
    assert stack.json("run", "count", "--wait")["output"] == "1,234,567"
    assert ".env" not in stack.json("run", "files", "--wait")["output"]
    assert stack.json("run", "named", "--wait")["status"] == "succeeded"
    refused = stack.json("run", "unnamed", "--wait", "--input", '"own-api"', check=False)
    assert "AccessDenied" in refused["error"]
    assert stack.json("run", "tier", "--wait")["output"] == "prod"

    def heard(path):
        return [call.body for call in monitor.requests if call.path == path]

    eventually(lambda: heard("/heartbeat"), what="the heartbeat")
    emulator.client("cloudwatch").set_alarm_state(
        AlarmName="own-queue-age", StateValue="ALARM", StateReason="a test"
    )
    eventually(lambda: "own-queue-age is on" in str(heard("/alarms")), what="the alarm")

    later = project / "daily" / "later.yaml"
    later.write_text("jobs: {later: {action: {kind: python, call: 'tasks:count'}}}")
    stack.cli("apply", later)
    assert stack.json("run", "later", "--wait")["output"] == "1,234,567"

    lowered = stack.cli("deploy", project, "--parameter", "Shards=2", check=False)
    assert lowered.returncode == 1 and "cannot go below 3" in lowered.stderr
    assert "Name the job files" in stack.cli("deploy", check=False).stderr
    (project / "daily" / "tasks.py").write_text(TASKS.replace("1234567", "7654321"))
    stack.cli("deploy", project)
    assert stack.json("run", "count", "--wait")["output"] == "7,654,321"

    iam = emulator.client("iam")
    emulator.user_with("reader", stack.outputs["ReadPolicyArn"])
    table = stack.outputs["TableName"]
    removal = stack.cli("remove", "--yes")
    assert table in removal.stdout + removal.stderr
    assert "own" not in stack_names(emulator)
    assert emulator.client("dynamodb").scan(TableName=table)["Count"]
    assert iam.list_attached_user_policies(UserName="reader")["AttachedPolicies"] == []


def test_the_wheel_deploys_alone_and_removal_can_take_the_data(emulator, tmp_path):
    emulator.run(find_uv(), "build", "--wheel", "--out-dir", tmp_path, STACK_ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    stack = Stack(emulator, "wheel")
    stack.cli("deploy", PROJECT, PYTHONPATH=str(tmp_path / "installed"))
    stack.cli("secret", "set", "word", input="sesame")
    assert stack.json("run", "hello", "--wait")["output"] == "hello"

    outputs = stack.outputs
    stack.cli("remove", "--yes", "--delete-data")
    assert outputs["TableName"] not in emulator.client("dynamodb").list_tables()["TableNames"]
    assert outputs["BucketName"] not in str(emulator.client("s3").list_buckets()["Buckets"])
    left = emulator.client("ssm").get_parameters_by_path(Path="/tockwork/wheel", Recursive=True)
    assert left["Parameters"] == []


def test_a_first_deploy_that_fails_names_the_cause_and_can_be_repeated(emulator, monkeypatch):
    emulator.client("events").create_event_bus(Name="taken")
    doomed = template.load_template()
    doomed["Resources"]["Clash"] = {
        "Type": "AWS::Events::EventBus",
        "Properties": {"Name": "taken"},
    }
    monkeypatch.setattr(template, "load_template", lambda: doomed)
    with pytest.raises(TockworkError, match=r"(?s)ROLLBACK_COMPLETE.*Clash: .*already exists"):
        deploy("again", load_project([PROJECT], now=0, backend="aws"), report=print)
    stack = Stack(emulator, "again")
    stack.cli("deploy", PROJECT)
    assert stack.json("run", "hello", "--wait")["output"] == "hello"
    stack.cli("remove", "--yes", "--delete-data")


def test_somebody_elses_stack_is_left_alone(emulator, project):
    template = json.dumps({"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}})
    emulator.client("cloudformation").create_stack(StackName="theirs", TemplateBody=template)
    for command in (("deploy", project), ("remove", "--yes")):
        refusal = Stack(emulator, "theirs").cli(*command, check=False)
        assert refusal.returncode == 1 and "is not Tockwork's" in refusal.stderr


def test_the_template_with_all_that_deploy_can_add_passes_the_linter(emulator, tmp_path):
    whole = template.load_template()
    template.set_code(whole, library="s3://a/b", entry_points="s3://a/c", worker="s3://a/d")
    vpc = {"subnets": ["subnet-0a1b2c3d"], "securityGroups": ["sg-0a1b2c3d"]}
    statement = {"Effect": "Allow", "Action": "glue:StartJobRun", "Resource": "*"}
    template.add_to_worker(whole, ["AmazonS3ReadOnlyAccess", statement], vpc)
    template.add_alarm_recipients(whole, ["ops@example.com", "https://example.com/alarms"])
    (tmp_path / "template.json").write_text(json.dumps(whole))
    emulator.run(program("sam"), "validate", "--lint", "--template", tmp_path / "template.json")


def test_the_default_build_holds_machine_code_for_arm64_only(tmp_path):
    pins = f"--requirements={STACK_ROOT / 'infra' / 'requirements.txt'}"
    build.install(tmp_path, "arm64", "--no-deps", "--no-build", pins)
    elf_aarch64 = (183).to_bytes(2, "little")
    assert {file.read_bytes()[18:20] for file in tmp_path.rglob("*.so")} == {elf_aarch64}
