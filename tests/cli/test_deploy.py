"""The commands' own part in a deploy. CloudFormation is replaced here, and a local server takes
the jobs; tests/stack deploys for real."""

import pytest

from tests.cli.support import VALUE, cli, cli_json, on_terminal, write_jobs
from tockwork.backends.aws.deploy import bundle, stack
from tockwork.backends.aws.deploy.changes import Change
from tockwork.client.connection import LocalConnection

OUTPUTS = {"ApiUrl": "https://api.example", "TableName": "table"}


@pytest.fixture
def calls(server, monkeypatch):
    made = []

    def deploy(name, project, *, dry_run, state, parameters, report, before_removing_workers):
        made.append((name, parameters))
        report("Bundling")
        exists = name != "new" or not dry_run
        return stack.Deployed([Change("add", "Table", "T")], OUTPUTS, ["Left out: .env"], exists)

    def remove(name, *, delete_data, report):
        made.append((name, delete_data))
        return [] if delete_data else ["the table"]

    monkeypatch.setattr(stack, "deploy", deploy)
    monkeypatch.setattr(stack, "remove", remove)
    monkeypatch.setattr(bundle, "folder_on_stack", lambda name, folder: str(folder))
    monkeypatch.setattr(
        "tockwork.client.calls.StackConnection", lambda _: LocalConnection(server.state)
    )
    return made


def names(server):
    return [job["name"] for job in server.client.jobs()]


def test_deploy_applies_and_prunes(server, calls, tmp_path):
    file, job = tmp_path / "jobs.json", {"description": "{{ $vars.where }}", "action": VALUE}
    stacks = {"prod": {"vars": {"where": "cloud"}}}
    write_jobs(file, {"a": job, "b": job}, stacks=stacks)
    result = cli("deploy", file, "--stack", "prod", "--parameter", "Shards=4=x")
    assert calls == [("prod", {"Shards": "4=x"})]
    assert result.stderr == "Bundling\nWarning: Left out: .env\n"
    assert "Jobs: 2 created." in result.stdout
    assert "https://api.example" in result.stdout
    assert cli_json("show", "a", "--stack", "prod", TOCKWORK_STATE="x")["description"] == "cloud"

    write_jobs(file, {"a": job}, stacks=stacks)
    assert "- b\n" in cli("deploy", file, "--dry-run", TOCKWORK_STACK="prod").stdout
    cli("deploy", "--stack", "prod")
    assert names(server) == ["a", "b"]
    report = cli_json("deploy", file, "--stack", "prod")
    assert report["changes"] == [{"action": "add", "resource": "Table", "kind": "T"}]
    assert (report["outputs"], report["jobs"]["unchanged"]) == (OUTPUTS, 1)
    assert names(server) == ["a"]


def test_a_dry_run_of_a_new_stack_lists_its_jobs(server, calls, tmp_path):
    file = write_jobs(tmp_path / "jobs.json", {"fresh": {"action": VALUE}})
    assert cli("deploy", file, "--stack", "new", "--dry-run").stdout.startswith("+ fresh\n1 job")
    assert "fresh" not in names(server)


def test_nothing_is_deployed_from_bad_files_or_options(calls, tmp_path):
    file = write_jobs(tmp_path / "jobs.json", {"slow": {"timeout": "1h", "action": VALUE}})
    assert "timeout" in cli("deploy", file, "--stack", "prod", exits=1).stderr
    assert "--stack" in cli("deploy", file, exits=2).stderr
    assert "KEY=VALUE" in cli("deploy", file, "--stack", "p", "--parameter", "x", exits=2).stderr
    assert calls == []


def test_remove_needs_consent_and_keeps_the_data(calls):
    assert "--yes" in cli("remove", "--stack", "prod", exits=2).stderr
    assert cli("remove", "--stack", "prod", "--yes").stdout == "Removed prod.\nKept the table\n"
    assert cli_json("remove", "--stack", "prod", "-y", "--delete-data")["kept"] == []
    assert calls == [("prod", False), ("prod", True)]


def test_remove_asks_on_a_terminal():
    shown = on_terminal("remove", "--stack", "prod", "--delete-data", typed="n\n")
    assert "delete all its jobs, runs and secrets?" in shown
    assert shown.rstrip().endswith("Aborted!")
