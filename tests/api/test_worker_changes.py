"""Removing workers and moving jobs."""

import pytest

from tests.api.caller import Caller
from tests.api.test_applying import apply
from tockwork.engine.changes import Change
from tockwork.engine.records import Handover

CODE = {"action": {"kind": "shell", "command": "true"}}
ON_OLD, ON_NEW = CODE | {"worker": "old"}, CODE | {"worker": "new"}


def deploy(api, jobs, *workers, **options):
    settings = {"workers": {name: {} for name in workers}}
    return apply(api, jobs, settings=settings, appliedBy="deploy", prune=True, **options)


@pytest.fixture
def api():
    api = Caller("prod")
    deploy(api, {"load": ON_OLD}, "old", "new")
    return api


@pytest.mark.parametrize("moved", [ON_NEW, CODE])
def test_only_a_deploy_moves_a_deployed_job(api, moved):
    refusals = (
        apply(api, {"load": moved}, expect=400),
        api("PUT", "/v1/jobs/load", moved, expect=400),
    )
    for refusal in map(str, refusals):
        assert "deployed on the worker 'old'" in refusal and "tockwork deploy" in refusal
    apply(api, {"load": ON_OLD | {"retry": 1}})
    deploy(api, {"load": moved}, "old", "new")
    assert api.world.engine.job("load").spec.worker == moved.get("worker")


def test_a_rename_is_no_way_to_move_a_deployed_job(api):
    renamed = {"renamedFrom": "load"}
    refusals = (
        apply(api, {"import": ON_NEW | renamed}, expect=400),
        api("PUT", "/v1/jobs/import", ON_NEW | renamed, expect=400),
    )
    assert all("deployed on the worker 'old'" in str(refusal) for refusal in refusals)
    assert api.names() == ["load"]
    apply(api, {"import": ON_OLD | renamed})
    assert "deployed on the worker 'old'" in str(apply(api, {"import": ON_NEW}, expect=400))
    deploy(api, {"import": ON_NEW}, "old", "new")
    refusal = api("POST", "/v1/jobs/import/rollback", {"to": 1}, expect=400)
    assert "deployed on the worker 'new'" in str(refusal)


def test_one_deploy_renames_a_job_moves_it_and_removes_its_old_worker(api):
    deploy(api, {"import": ON_NEW | {"renamedFrom": "load"}}, "new")
    assert (api.names(), api.world.engine.job("import").spec.worker) == (["import"], "new")


@pytest.mark.parametrize("stack", ["prod", None])
def test_a_job_outside_the_files_is_named_when_it_loses_a_secret(stack):
    api = Caller(stack)

    def warnings(workers, **options):
        applied = apply(api, {}, settings={"workers": workers}, appliedBy="deploy", **options)
        return {one["job"]: one["message"] for one in applied["warnings"]}

    reads = {"kind": "shell", "command": "echo {{ $secrets.KEY }}"}
    warnings({"billing": {"secrets": ["KEY", "OTHER"]}})
    api.save("named", action=reads, worker="billing")
    api.save("unnamed", action=reads)
    assert warnings({"billing": {"secrets": ["K*"]}}) == {}
    for dry_run in (True, False):
        ((job, message),) = warnings({"billing": {}}, dryRun=dry_run).items()
        assert job == "named" and "secret KEY" in message and "workers.billing.secrets" in message
    assert api.get("/v1/settings") == {"workers": {"billing": {}}}
    ((job, message),) = warnings({"billing": {}, "default": {}}).items()
    assert job == "unnamed" and "workers.default.secrets" in message


def test_naming_the_worker_that_a_job_has_anyway_is_no_move(api):
    deploy(api, {"load": CODE}, "default")
    apply(api, {"load": CODE | {"worker": "default"}})
    assert api.world.engine.job("load").spec.worker == "default"


def test_a_deploy_of_files_without_settings_leaves_no_worker_in_them(api):
    apply(api, {}, settings={"workers": {"old": {}}, "timezone": "Asia/Tokyo"}, appliedBy="deploy")
    apply(api, {"load": CODE}, appliedBy="deploy")
    assert api.get("/v1/settings") == {"timezone": "Asia/Tokyo"}


def test_a_worker_stays_while_a_job_outside_the_files_names_it(api):
    api.save("by-hand", **ON_OLD)
    refusal = str(deploy(api, {"load": ON_NEW}, "new", expect=400))
    assert "by-hand" in refusal and "uses the worker 'old'" in refusal
    api.save("by-hand", **ON_NEW)
    deploy(api, {"load": ON_NEW}, "new")


@pytest.mark.parametrize("executing", [True, False])
def test_a_deploy_is_told_of_the_runs_that_it_would_cut_off(api, executing):
    engine = api.world.engine
    run = engine.run(api("POST", "/v1/jobs/load/runs", {})["id"])
    run.status, run.worker, run.handover = "running", "old", Handover(0, 0)
    run.claim = "token" if executing else None
    engine.commit(Change(run))
    deploy(api, {"load": ON_NEW}, "old", "new", dryRun=True)
    answer = deploy(api, {"load": ON_NEW}, "new", dryRun=True, expect=400 if executing else 200)
    assert (run.id in str(answer)) == executing


def test_locally_a_new_worker_is_there_before_a_job_names_it(monkeypatch):
    api = Caller()
    engine, commit = api.world.engine, api.world.store.commit
    apply(api, {"load": ON_OLD}, settings={"workers": {"old": {}}})

    def commit_and_check(change):
        committed = commit(change)
        assert engine.job("load").spec.worker in api.get("/v1/settings")["workers"]
        return committed

    monkeypatch.setattr(api.world.store, "commit", commit_and_check)
    renamed = {"workers": {"new": {}}}
    apply(api, {"load": ON_NEW | {"onFailure": "nobody"}}, settings=renamed, expect=400)
    assert list(api.get("/v1/settings")["workers"]) == ["old"]
    apply(api, {"load": ON_NEW}, settings=renamed)
    assert list(api.get("/v1/settings")["workers"]) == ["new"]
