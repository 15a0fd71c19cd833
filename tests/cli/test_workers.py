"""Named workers in `validate`, and on a local server."""

import json

import pytest

from tests.cli.support import cli, cli_json
from tockwork.backends.aws.deploy import archives, bundle
from tockwork.errors import TockworkError
from tockwork.jobs.project import load_project

SHELL = {"kind": "shell", "command": "true"}
TASKS = "def read(ctx):\n    return len(ctx.secret(ctx.input))\n"


def write(folder, workers, **jobs):
    (folder / "tasks.py").write_text(TASKS)
    (folder / "jobs.json").write_text(json.dumps({"settings": {"workers": workers}, "jobs": jobs}))
    return folder / "jobs.json"


def test_a_local_server_honours_each_workers_secrets(server, tmp_path):
    python = {"action": {"kind": "python", "call": "tasks:read"}}
    value = {"action": {"kind": "value", "value": "{{ $secrets[$input] | length }}"}}
    jobs = {
        "charge": python | {"worker": "billing"},
        "dump": value | {"worker": "heavy", "timeout": "6h"},
        "unnamed": python,
        "shared": value,
    }
    workers = {
        "billing": {"memory": 2048, "secrets": ["STRIPE_KEY"]},
        "heavy": {"runsOn": "fargate", "packages": ["postgresql-client"], "secrets": "PG*"},
    }
    names, client = ("STRIPE_KEY", "PGPASSWORD"), server.client
    for name in names:
        client.set_secret(name, "open-sesame")

    def readable(job):
        runs = {name: client.wait(client.run(job, name)["id"], timeout=60) for name in names}
        return [name for name, run in runs.items() if run["status"] == "succeeded"]

    client.apply(write(tmp_path, workers, **jobs))
    assert [readable(job) for job in jobs] == [["STRIPE_KEY"], ["PGPASSWORD"], [*names], [*names]]
    client.apply(write(tmp_path, workers | {"default": None}, **jobs))
    assert (readable("unnamed"), readable("shared")) == ([], [*names])
    for job, name in (("charge", "PGPASSWORD"), ("dump", "STRIPE_KEY")):
        error = client.wait(client.run(job, name)["id"], timeout=60)["error"]
        assert f"worker may not read the secret {name}" in error and "not set" not in error


def test_a_secret_kept_in_a_global_does_not_reach_another_workers_job(server, tmp_path):
    python, client = {"action": {"kind": "python", "call": "caching:read"}}, server.client
    (tmp_path / "caching.py").write_text(
        "key = None\ndef read(ctx):\n    global key\n    key = key or ctx.secret('STRIPE_KEY')\n"
    )
    client.set_secret("STRIPE_KEY", "open-sesame")
    workers = {"billing": {"secrets": ["STRIPE_KEY"]}, "other": {}}
    jobs = {name: python | {"worker": name} for name in workers}
    client.apply(write(tmp_path, workers, **jobs), prune=True)
    runs = [client.wait(client.run(job)["id"], timeout=60) for job in [*jobs, *jobs]]
    assert [run["status"] for run in runs] == ["succeeded", "failed"] * 2


@pytest.mark.parametrize(
    ("workers", "job", "complaint"),
    [
        ({"billing": {}}, {"worker": "biling"}, "did you mean 'billing'"),
        ({}, {"worker": "heavy"}, "settings.workers has no 'heavy'"),
        ({"a": {}}, {"worker": "a", "timeout": "1h"}, "'runsOn: fargate'"),
        ({"a": {"packages": ["git"]}}, {}, "'packages' needs 'runsOn: fargate'"),
        ({"a": {"memory": 20_000}}, {}, "needs 'runsOn: fargate'"),
        ({"a": {"runsOn": "fargate", "cpu": 3}}, {}, "0.25, 0.5, 1, 2, 4, 8, 16"),
        ({"a": {"runsOn": "fargate", "cpu": 1, "memory": 9000}}, {}, "at most 8192 MB"),
        ({"a": {"runsOn": "fargate", "packages": "-o x"}}, {}, "not the name of a Debian package"),
        ({"a": {"secrets": "a/b"}}, {}, "give the name of a secret"),
        ({"a": {"requirements": "absent.txt"}}, {}, "there is no file"),
        ({"a/b": {}}, {}, "not a worker's name"),
        ({"a": {"runsOn": "fargate"}}, {"worker": "a", "timeout": "none", "grace": "1h"}, None),
        ({"default": {"runsOn": "fargate"}}, {"timeout": "6h"}, None),
    ],
)
def test_validate_checks_workers_for_a_stack(tmp_path, workers, job, complaint):
    file = write(tmp_path, workers, job=job | {"action": SHELL})
    told = cli("validate", file, "--stack", "prod", exits=1 if complaint else 0)
    assert (complaint or "Valid") in told.stdout + told.stderr


def shell(command, **keys):
    return {"kind": "shell", "command": command, **keys}


@pytest.mark.parametrize(
    ("action", "refused"),
    [
        (shell("echo {{ $secrets.OTHER }}"), True),
        (shell("true", env={"KEY": "{{ $secrets['OTHER'] | trim }}"}), True),
        (shell("true", until={"action": SHELL, "when": "$result == $secrets.OTHER"}), True),
        (shell("true", until={"action": shell("echo {{ $secrets.OTHER }}"), "when": "true"}), True),
        ({"kind": "http", "url": "https://example.com", "method": "POST", "sign": "OTHER"}, True),
        ({"kind": "switch", "cases": [{"when": "$secrets.OTHER", "branch": "a"}]}, True),
        (shell("echo {{ $secrets.PGUSER }} {{ $secrets[$input] }}"), False),
        (shell("echo '$secrets.OTHER' {{ '$secrets.OTHER' }}"), False),
    ],
)
def test_validate_refuses_a_secret_that_the_jobs_worker_does_not_list(tmp_path, action, refused):
    file = write(tmp_path, {"a": {"secrets": "PG*"}}, job={"steps": [SHELL, action], "worker": "a"})
    errors = cli_json("validate", file, exits=int(refused))["errors"]
    message = "its worker may not read the secret OTHER; add it to settings.workers.a.secrets"
    assert [(one["field"], one["message"]) for one in errors] == [("steps[1]", message)] * refused


def test_a_run_names_its_worker(server, tmp_path):
    client = server.client
    file = write(tmp_path, {"billing": {}}, bill={"action": SHELL, "worker": "billing"})
    client.apply(file, prune=True)
    run = client.wait(client.run("bill")["id"], timeout=60)
    assert [one["worker"] for one in client.runs("bill")] == ["billing"]
    assert "Worker billing" in " ".join(server.cli("show", run["id"]).stdout.split())


def test_validate_reports_what_will_not_fit(tmp_path, monkeypatch):
    def install(lists, target, architecture):
        (target / "library.so").write_bytes(bytes(int(lists[0].read_text())))

    def errors(size, workers, exits=0):
        (tmp_path / "requirements.txt").write_text(str(size))
        file = write(tmp_path, workers, job={"action": SHELL})
        report = cli_json("validate", file, "--stack", "prod", exits=exits)
        return "".join(error["message"] for error in report["errors"])

    monkeypatch.setattr(bundle, "install", install)
    monkeypatch.setattr(bundle, "BUNDLE_BYTES", 10_000)
    monkeypatch.setattr(archives, "UNPACKED_BYTES", 100_000)
    assert errors(1000, {}) == errors(20_000, {"default": {}}) == ""
    assert "Add a worker named default" in errors(20_000, {}, exits=1)
    assert "Give it 'runsOn: fargate'" in errors(200_000, {"default": {}}, exits=1)
    assert errors(200_000, {"default": {"runsOn": "fargate"}}) == ""


@pytest.mark.parametrize("runs_on", ["lambda", "fargate"])
def test_validate_reports_requirements_that_cannot_be_installed(tmp_path, monkeypatch, runs_on):
    def install(lists, target, architecture):
        raise TockworkError(f"there is no {lists[0].read_text()}")

    monkeypatch.setattr(bundle, "install", install)
    (tmp_path / "own.txt").write_text("iniconfig==99.0")
    file = write(tmp_path, {"a": {"runsOn": runs_on, "requirements": "own.txt"}})
    (warning,) = cli_json("validate", file, "--stack", "prod")["warnings"]
    assert "settings.workers.a" in warning["message"] and "iniconfig==99.0" in warning["message"]


def test_an_error_in_the_settings_leads_to_no_false_ones_in_jobs(tmp_path):
    (tmp_path / "jobs.yaml").write_text("""
        settings:
          unknownTimezone: fallback
          limits: { api: { concurrency: 1 } }
          workers: { billing: { cpu: 2 }, default: { runsOn: fargate } }
        defaults: { action: { kind: shell, command: 'true' } }
        jobs:
          named: { worker: billing, limits: [api] }
          long: { timeout: 6h, timezone: Mars/Olympus }
          wrong: { retry: often }
    """)
    errors = cli_json("validate", tmp_path, "--stack", "prod", exits=1)["errors"]
    assert [one["field"] for one in errors] == ["settings.workers.billing", "retry"]


def test_a_file_that_cannot_be_read_may_be_the_one_with_the_workers(tmp_path):
    (tmp_path / "settings.yaml").write_text("settings: { workers: { billing: {")
    (tmp_path / "jobs.json").write_text(
        json.dumps({"jobs": {"a": {"action": SHELL, "worker": "billing"}}})
    )
    (error,) = cli_json("validate", tmp_path / "settings.yaml", tmp_path / "jobs.json", exits=1)[
        "errors"
    ]
    assert error["file"].endswith("settings.yaml")


def test_a_stack_changes_one_key_of_a_worker(tmp_path):
    (tmp_path / "jobs.yaml").write_text("""
        settings: { workers: { heavy: { runsOn: fargate, secrets: [KEY] } } }
        stacks: { prod: { settings: { workers: { heavy: { memory: 8192 } } } } }
        jobs: {}
    """)
    heavy = load_project([tmp_path], now=0, stack="prod").settings["workers"]["heavy"]
    assert heavy == {"runsOn": "fargate", "secrets": ["KEY"], "memory": 8192}
