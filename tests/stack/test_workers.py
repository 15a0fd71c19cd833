"""Named workers on a stack of their own, with IAM enforced and ECS tasks as local processes."""

import os
import signal

import pytest

from testbed.stack import Stack
from testbed.waiting import eventually
from tockwork import Client
from tockwork.backends.aws.deploy import bundle
from tockwork.backends.aws.deploy.stack import deploy, remove
from tockwork.errors import Conflict
from tockwork.jobs.project import load_project

JOBS = """
settings:
  workers:
    default:
    billing:
      memory: 2048
      secrets: [STRIPE_KEY]
      policies: [S3ReadPolicy: { BucketName: invoices }]
    big: { requirements: big.txt }
    heavy: { runsOn: fargate, cpu: 2, memory: 8192, packages: [postgresql-client], secrets: PG* }
jobs:
  probe:
    worker: billing
    action: { kind: python, call: 'tasks:probe' }
  unnamed:
    action: { kind: shell, command: 'test -d spool/out && ./where.sh' }
  waits:
    worker: billing
    steps:
      - { name: first, kind: shell, command: 'echo before >&2; echo 20' }
      - { kind: wait, for: 1s }
      - { kind: value, value: '{{ $steps.first + 1 }}' }
  after-waiting:
    schedule: { kind: afterParent, parent: waits }
    action: { kind: value, value: '{{ $parent * 2 }}' }
  libraries:
    worker: big
    action: { kind: shell, command: 'python3 -c "import humanize" && echo ${PYTHONPATH-unset}' }
  libraries-in-a-task:
    worker: heavy
    action: { kind: shell, command: 'python3 -c "import boto3" && echo ${PYTHONPATH-unset}' }
  large:
    worker: big
    action: { kind: python, call: 'tasks:large' }
  dump:
    worker: heavy
    timeout: 6h
    action: { kind: shell, command: './dump.sh {{ $input }} {{ $secrets.PGPASSWORD }}' }
"""
TASKS = """
import os
import boto3

def probe(ctx):
    def tried(call, **request):
        try:
            call(**request)
        except Exception as error:
            return getattr(error, "response", {}).get("Error", {}).get("Code") or str(error)
        return "allowed"

    s3, ssm, bucket = boto3.client("s3"), boto3.client("ssm"), os.environ["TOCKWORK_BUCKET"]
    table, queue = os.environ["TOCKWORK_TABLE"], os.environ["TOCKWORK_QUEUE"]
    secrets = "/tockwork/named/secrets"
    print(ctx.secret("STRIPE_KEY"))
    return {
        "own secret": tried(ssm.get_parameter, Name=f"{secrets}/STRIPE_KEY"),
        "own policy": tried(s3.get_object, Bucket="invoices", Key="one"),
        "through ctx": tried(ctx.secret, name="PGPASSWORD"),
        "other secret": tried(ssm.get_parameter, Name=f"{secrets}/PGPASSWORD"),
        "table": tried(boto3.client("dynamodb").scan, TableName=table),
        "queue": tried(boto3.client("sqs").send_message, QueueUrl=queue, MessageBody="{}"),
        "other's mail": tried(s3.get_object, Bucket=bucket, Key="mail/heavy/a/b/request"),
        "other's outcome": tried(s3.put_object, Bucket=bucket, Key="mail/heavy/a/b/outcome"),
        "own request": tried(s3.put_object, Bucket=bucket, Key="mail/billing/a/b/request"),
        "a run's data": tried(s3.get_object, Bucket=bucket, Key="some.run/output"),
        "listing": tried(s3.list_objects_v2, Bucket=bucket),
        "other worker": tried(boto3.client("lambda").invoke, FunctionName="named-worker-big"),
    }

def large():
    import humanize
    return [humanize.intcomma(1234567), "bundle.big." in humanize.__file__]
"""
DUMP = """#!/bin/sh
trap 'echo cleaning up >&2; exit 1' TERM
echo $$ >> "$1"
echo "dumping with $2" >&2
until [ -e "$1.done" ]; do sleep 0.1; done
echo dumped
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    files = {"jobs.yaml": JOBS, "tasks.py": TASKS, "big.txt": "humanize", "dump.sh": DUMP}
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "where.sh").write_text("#!/bin/sh\necho $AWS_LAMBDA_FUNCTION_NAME\n")
    for script in folder.glob("*.sh"):
        script.chmod(0o755)
    (folder / "spool" / "out").mkdir(parents=True)
    return folder


@pytest.fixture(scope="module")
def named(shared_emulator, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", shared_emulator.url)
        patch.setattr(bundle, "BUNDLE_BYTES", 50_000)  # So that one small library is too much.
        patch.setattr("tockwork.backends.aws.deploy.tasks._IAM_SECONDS", 0)
        project = load_project([folder], now=0, backend="aws")
        assert deploy("named", project, report=print).warnings == []
        stack = Stack(shared_emulator, "named")
        stack.api_client = client = Client(stack="named")
        client.apply_project(project, deploying=True)
        client.set_secret("STRIPE_KEY", "sk-live-12345")
        client.set_secret("PGPASSWORD", "hunter2-hunter2")
        yield stack


@pytest.fixture
def client(named):
    return named.api_client


def finished(client, run):
    return client.wait(run["id"], timeout=240)


def dumping(client, marks):
    """Starts a run on Fargate, and returns once its log shows that it is at work."""
    run = client.run("dump", str(marks))
    eventually(lambda: "dumping with ***" in client.log(run["id"]), 180, what="a live log")
    return run


def left_by(named, task, file):
    return (named.emulator.folder / "tasks" / task.rpartition("/")[2] / file).read_text()


def tasks(named):
    return named.client("ecs").list_tasks(cluster="named-workers", desiredStatus="RUNNING")[
        "taskArns"
    ]


@pytest.fixture(scope="module", autouse=True)
def killed(named, tmp_path_factory):
    """A run whose task has died. Noticing that takes a minute, in which the other tests run."""
    run = dumping(named.api_client, marks := tmp_path_factory.mktemp("killed") / "marks")
    (task,) = tasks(named)
    os.kill(int(left_by(named, task, "pid")), signal.SIGKILL)
    marks.with_suffix(".done").touch()
    eventually(lambda: not tasks(named), what="the task's end")
    return run


def test_a_job_reaches_its_own_secret_and_policy_and_nothing_else(named, client):
    s3 = named.client("s3")
    s3.create_bucket(Bucket="invoices")
    s3.put_object(Bucket="invoices", Key="one")
    for key in ("mail/heavy/a/b/request", "some.run/output"):
        s3.put_object(Bucket=named.outputs["BucketName"], Key=key)
    run = finished(client, client.run("probe"))
    assert run["status"] == "succeeded", run["error"]
    found = run["output"]
    assert (found.pop("own secret"), found.pop("own policy")) == ("allowed", "allowed")
    assert "PGPASSWORD" in found.pop("through ctx")
    assert all(code.startswith("AccessDenied") for code in found.values()), found
    assert "***\n" in client.log(run["id"])
    assert "NamedBillingRole" in named.outputs["BillingWorkerRoleArn"]


def test_the_default_worker_takes_code_that_names_none_with_its_modes_and_empty_folders(client):
    assert finished(client, client.run("unnamed"))["output"] == "named-worker-default"


def test_a_run_waits_between_steps_and_its_child_follows(named, client):
    run = finished(client, client.run("waits"))
    assert (run["output"], client.log(run["id"])) == (21, "before\n")
    assert named.wait_for_runs("after-waiting")[0]["output"] == 42


def test_requirements_that_do_not_fit_a_function_are_unpacked_when_it_starts(client):
    assert finished(client, client.run("large"))["output"] == ["1,234,567", True]


@pytest.mark.parametrize("job", ["libraries", "libraries-in-a-task"])
def test_a_commands_python_has_the_libraries_and_no_other_is_given_them(named, client, job):
    assert finished(client, client.run(job))["output"] == "unset"
    eventually(lambda: not tasks(named), what="the task's end")


def test_a_task_streams_its_log_and_runs_once_when_launched_twice(named, client, tmp_path):
    run = dumping(client, marks := tmp_path / "marks")
    ecs = named.client("ecs")
    (first,) = ecs.describe_tasks(cluster="named-workers", tasks=tasks(named))["tasks"]
    again = {"taskDefinition": first["taskDefinitionArn"], "overrides": first["overrides"]}
    ecs.run_task(cluster="named-workers", **again)
    eventually(lambda: tasks(named) == [first["taskArn"]], what="the second task's end")
    marks.with_suffix(".done").touch()
    assert finished(client, run)["output"] == "dumped"
    assert len(marks.read_text().split()) == 1
    assert "recommends postgresql-client" in left_by(named, first["taskArn"], "installed")
    eventually(lambda: not tasks(named), what="the task's end")


def test_a_cancelled_task_gets_sigterm(named, client, tmp_path):
    run = dumping(client, tmp_path / "marks")
    client.cancel(run["id"])
    assert finished(client, run)["status"] == "cancelled"
    assert "cleaning up" in client.log(run["id"])
    eventually(lambda: not tasks(named), what="the task's end")


def test_a_run_is_interrupted_when_its_task_dies(client, killed):
    ended = client.wait(killed["id"], timeout=300)
    assert ended["status"] == "interrupted" and "exit status 137" in ended["error"]
    assert "dumping" in client.log(killed["id"])


def test_a_busy_worker_stays_deployed_until_removal_stops_its_tasks(named, client, tmp_path):
    dumping(client, tmp_path / "marks")
    (without := tmp_path / "jobs.yaml").write_text("jobs: {}")
    with pytest.raises(Conflict, match="heavy off Fargate"):
        deploy("named", load_project([without], now=0, backend="aws"), report=print)
    (task,) = tasks(named)
    pid = left_by(named, task, "pid")
    remove("named", delete_data=True, report=print)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)
