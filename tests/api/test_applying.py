import pytest

from tests.api.caller import ACTION, Caller
from tockwork.api.applying import apply_served
from tockwork.engine.commands import catalog, control
from tockwork.engine.queries import installation, job_views
from tockwork.engine.records import limit_key
from tockwork.errors import InvalidJobs
from tockwork.jobs.project import load_project
from tockwork.jobs.starter import EXAMPLE

DAILY = {"action": ACTION, "schedule": "0 12 * * *"}


def apply(api, jobs, expect=200, **options):
    filed = {name: {"definition": job, "file": "jobs.yaml"} for name, job in jobs.items()}
    return api("POST", "/v1/apply", {"jobs": filed, **options}, expect=expect)


def serve(api, path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"defaults: {{action: {{kind: value, value: 1}}}}\n{text}\n")
    engine = api.world.engine
    project = load_project(
        [path],
        now=engine.now(),
        applied_by="serve",
        installed_settings=installation.settings(engine),
        check_graph=False,
    )
    return changes(apply_served(engine, project, [path.parent]))


def changes(applied):
    return {one["job"]: one["change"] for one in applied["changes"]}


def test_a_dry_run_shows_the_differences_and_changes_nothing(api):
    apply(api, {"same": DAILY, "edited": DAILY, "gone": DAILY})
    jobs = {"same": DAILY, "edited": {"action": ACTION, "retry": 2}, "new": DAILY}
    options = {"prune": True, "settings": {"heartbeat": "https://example.com/beat"}}
    planned = apply(api, jobs, dryRun=True, **options)
    assert changes(planned) == {"edited": "updated", "gone": "deleted", "new": "created"}
    assert planned["unchanged"] == 1
    assert planned["changes"][0]["keys"] == [
        {"key": "retry", "before": None, "after": 2},
        {"key": "schedule", "before": "0 12 * * *", "after": None},
    ]
    assert [one["key"] for one in planned["settings"]] == ["heartbeat"]
    assert (api.names(), api.get("/v1/settings")) == (["edited", "gone", "same"], {})
    assert apply(api, jobs, **options) == planned
    assert (api.names(), api.get("/v1/settings")) == (
        ["edited", "new", "same"],
        options["settings"],
    )


def test_an_error_names_every_job_and_changes_nothing(api):
    jobs = {"good": DAILY, "a": {}, "b": DAILY | {"timeout": 5}}
    error = apply(api, jobs, expect=400, settings={"timezone": "Asia/Tokyo"})
    assert {problem["job"] for problem in error["problems"]} == {"a", "b"}
    assert (api.names(), api.get("/v1/settings")) == ([], {})


def test_each_kind_of_apply_prunes_its_own(api, tmp_path):
    api.save("by-api")
    apply(api, {"by-apply": DAILY})
    apply(api, {"by-deploy": DAILY}, appliedBy="deploy")
    serve(api, tmp_path / "here" / "jobs.yaml", "jobs: {here: {}}")
    serve(api, tmp_path / "here-too" / "jobs.yaml", "jobs: {elsewhere: {}}")
    assert serve(api, tmp_path / "here" / "jobs.yaml", "jobs: {}") == {"here": "deleted"}
    assert changes(apply(api, {}, appliedBy="deploy", prune=True)) == {"by-deploy": "deleted"}
    assert changes(apply(api, {})) == {}
    assert set(changes(apply(api, {}, prune=True))) == {"by-apply", "elsewhere"}
    assert api.names() == ["by-api"]


def test_a_deploy_deletes_what_left_the_files_though_it_was_applied_meanwhile():
    api = Caller(stack="prod")

    def send(file, *names, **options):
        filed = {name: {"definition": DAILY, "file": file} for name in names}
        return changes(api("POST", "/v1/apply", {"jobs": filed, **options}))

    deploy = {"appliedBy": "deploy", "prune": True}
    send("/ci/jobs.yaml", "stays", "deployed", **deploy)
    send("/laptop/jobs.yaml", "stays", "deployed", "applied")
    send("/laptop/trial.yaml", "trial")
    assert send("/ci/jobs.yaml", "stays", **deploy) == {"deployed": "deleted"}
    assert send("/laptop/jobs.yaml", "stays", **deploy) == {"applied": "deleted"}
    assert api.names() == ["stays", "trial"]


@pytest.mark.parametrize(
    ("changed", "name"),
    [
        ({"billing": {"secrets": ["OTHER"]}}, "billing"),
        ({"billing": {"secrets": ["KEY"], "runsOn": "fargate"}}, "billing"),
        ({"billing": {"secrets": ["KEY"]}, "default": None}, "default"),
        ({}, "billing"),
    ],
)
def test_on_a_stack_only_a_deploy_changes_workers(changed, name):
    api, deployed = Caller("prod"), {"workers": {"billing": {"secrets": ["KEY"]}}}
    apply(api, {}, settings=deployed, appliedBy="deploy")
    apply(api, {"same": DAILY}, settings=deployed)
    apply(api, {"no-settings": DAILY})
    refusal = apply(api, {"other": DAILY}, settings={"workers": changed}, expect=400)
    assert f"settings.workers.{name}" in str(refusal) and "tockwork deploy" in str(refusal)
    assert api.names() == ["no-settings", "same"]
    apply(api, {}, settings={"workers": changed}, appliedBy="deploy")


def test_an_edit_stands_until_the_job_changes_in_its_file(api, tmp_path):
    file = tmp_path / "jobs.yaml"
    serve(api, file, "jobs: {a: {}}")
    assert api("PUT", "/v1/jobs/a/schedule", "@daily")["origin"]["edited"]
    assert api.world.engine.job("a").spec.folder == str(tmp_path.resolve())
    assert serve(api, file, "jobs: {a: {}, b: {}}") == {"a": "kept", "b": "created"}
    assert serve(api, file, "jobs: {a: {retry: 1}, b: {}}") == {"a": "updated"}
    assert api.get("/v1/jobs/a")["nextRuns"] == []


def test_a_served_files_unknown_parent_is_placed(api, tmp_path):
    with pytest.raises(InvalidJobs) as raised:
        serve(api, tmp_path / "jobs.yaml", "jobs:\n  a: {onFailure: nobody}")
    assert raised.value.problems[0].line == 3


def test_stored_jobs_follow_a_change_of_the_installations_zone(api, tmp_path):
    file = tmp_path / "jobs.yaml"
    api.save("follows", **DAILY)
    api.save("has-its-own", **DAILY, timezone="UTC")
    serve(api, file, "jobs: {edited: {}, removed: {}}")
    api("PUT", "/v1/jobs/edited/schedule", "0 12 * * *")
    changed = serve(api, file, "settings: {timezone: Asia/Tokyo}\njobs: {edited: {}}")
    assert changed == {"follows": "updated", "edited": "updated", "removed": "deleted"}
    assert {job["name"]: job["nextRuns"][0] for job in api.get("/v1/jobs")["items"]} == {
        "edited": "2027-03-02T03:00:00.000Z",
        "follows": "2027-03-02T03:00:00.000Z",
        "has-its-own": "2027-03-01T12:00:00.000Z",
    }
    assert api.get("/v1/jobs/edited")["origin"]["edited"]
    assert api.get("/v1/jobs/follows")["origin"] is None


def test_on_aws_a_long_apply_is_finished_by_repeating_it():
    api = Caller(stack="prod")
    api.world.apply({f"old-{number}": {} for number in range(250)})
    commit = api.world.store.commit

    def slow_commit(change):
        api.world.now += 100
        return commit(change)

    api.world.store.commit = slow_commit
    jobs = {f"new-{number}": DAILY for number in range(200)}
    left = [apply(api, jobs, settings={"timezone": "Asia/Tokyo"})["remaining"] for _ in range(3)]
    assert left[0] > left[1] > left[2] == 0
    zones = [job.spec.timetable.zone for job in job_views.all_jobs(api.world.engine)]
    assert zones == ["Asia/Tokyo"] * 450
    assert api.get("/v1/settings") == {"timezone": "Asia/Tokyo"}


def test_on_aws_the_limits_of_lambda_apply():
    error = apply(Caller(stack="prod"), {"a": DAILY | {"timeout": "1h"}}, expect=400)
    assert "until" in error["message"]


def test_large_definitions_are_exported_in_pages_that_lambda_can_return(api):
    large = {"action": {"kind": "value", "value": "x" * 100_000}}
    apply(api, {f"job-{number:02}": large for number in range(50)})
    pages = api.pages("/v1/definitions")
    assert [len(page) for page in pages] == [32, 18]
    assert pages[1][0] == {"name": "job-32", "definition": large}


def test_serving_other_files_drops_the_example_and_warns_of_the_rest(api, tmp_path):
    engine = api.world.engine
    serve(api, tmp_path / "old" / "jobs.yaml", "jobs: {old: {}}")
    example = load_project([EXAMPLE], now=engine.now(), applied_by="serve")
    (warning,) = apply_served(engine, example, [EXAMPLE])["warnings"]
    assert warning["file"].endswith("old/jobs.yaml")
    serve(api, tmp_path / "new" / "jobs.yaml", "jobs: {new: {}}")
    assert api.names() == ["new", "old"]


@pytest.mark.parametrize("before", [None, {"rate": "50/s"}, {"concurrency": 10}])
def test_a_limit_is_tightened_before_the_jobs_that_go_with_it_are_saved(api, monkeypatch, before):
    world, save_settings = api.world, catalog.save_settings
    limits = {"crm": before} if before else {}
    apply(api, {"a": {"action": ACTION, "concurrency": 2}}, settings={"limits": limits})
    world.outcomes["a"] = None
    for _ in range(4):
        control.run_now(world.engine, "a")
    world.wait()

    def save_after_the_workers(engine, values):
        world.wait()
        save_settings(engine, values)

    monkeypatch.setattr(catalog, "save_settings", save_after_the_workers)
    job = {"action": ACTION, "concurrency": 4, "limits": ["crm"]}
    apply(api, {"a": job}, settings={"limits": {"crm": {"concurrency": 2}}})
    world.wait()
    assert len(world.held) == 2


def test_an_apply_that_is_refused_tightens_no_limit(api):
    apply(api, {}, settings={"limits": {"crm": {"concurrency": 10}}})
    orphan = {"action": ACTION, "schedule": {"kind": "afterParent", "parent": "nobody"}}
    apply(api, {"a": orphan}, expect=400, settings={"limits": {"crm": {"concurrency": 2}}})
    assert api.world.store.get(limit_key("crm")).concurrency == 10
