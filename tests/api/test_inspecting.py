"""A job's state, a run's steps, the grid of pipeline runs, and planned runs."""

import json

import pytest

from tockwork.actions.attempt import Finished, Suspended

FAILED = Finished("failed", error="no route")


def start(api, name, **body):
    run = api("POST", f"/v1/jobs/{name}/runs", body)["id"]
    api.world.wait("1s")
    return run


def states(api, name):
    """They do not depend on how many runs the caller asks for."""
    listed = [api.get("/v1/jobs", names=name, recent=n)["items"][0]["states"] for n in (0, 1, 50)]
    assert listed == [api.get(f"/v1/jobs/{name}")["states"]] * 3
    return listed[0]


def after(parent, **keys):
    return {"kind": "afterParent", "parent": parent, **keys}


@pytest.mark.parametrize("overlap", ["skip", "queue"])
def test_a_running_job_is_running_whatever_became_of_later_triggers(api, overlap):
    api.save("job", overlap=overlap)
    assert states(api, "job") == ["idle"]
    api.world.outcomes["job"] = None
    for _ in range(60):
        start(api, "job")
    assert states(api, "job") == ["running"]
    del api.world.outcomes["job"]
    api.world.finish()
    assert states(api, "job") == ["healthy"]


def test_a_job_is_failing_from_a_failed_attempt_until_a_success(api):
    api.save("job", retry={"count": 1, "delays": ["1h"]}, notify={"to": ["https://example.com/"]})
    start(api, "job")
    api.world.outcomes["job"] = FAILED
    failed = start(api, "job")
    assert api.get("/v1/status")["troubledJobs"] == {"job": ["failing"]}
    api("POST", f"/v1/runs/{api.get(f'/v1/runs/{failed}')['nextAttempt']}/cancel")
    api.world.wait("2h")
    assert states(api, "job") == ["failing"]
    del api.world.outcomes["job"]
    start(api, "job")
    assert states(api, "job") == ["healthy"]
    assert api.world.sent == []


def test_a_fan_out_whose_item_succeeds_on_its_retry_is_healthy(api):
    api.save("list")
    api.save("item", schedule=after("list", forEach="[1, 2]"), retry={"count": 1, "delays": ["1m"]})
    outcomes = iter([FAILED, Finished("succeeded"), Finished("succeeded")])
    api.world.outcomes["item"] = lambda attempt: next(outcomes)
    start(api, "list")
    assert states(api, "item") == ["failing"]
    api.world.wait("2m")
    assert states(api, "item") == ["healthy"]


def test_the_last_failure_outlasts_skips_and_reminders(api):
    api.save("job", schedule="* * * * *", minDelay="1d")
    api.world.outcomes["job"] = FAILED
    api.world.wait("2h")
    reminder = start(api, "job", at="2028-01-01")
    assert api.get("/v1/jobs/job")["lastFailure"]["error"] == "no route"
    assert api.get(f"/v1/runs/{reminder}")["reminder"]


def test_a_run_keeps_its_own_steps_through_a_wait_a_cancel_and_an_edit(api):
    def steps(run):
        return [(one["name"], one["status"]) for one in api.get(f"/v1/runs/{run}/steps")["items"]]

    def save(*names):
        api(
            "PUT",
            "/v1/jobs/job",
            {"steps": [{"name": n, "kind": "value", "value": 1} for n in names]},
        )

    save("a", "b", "c")
    done = start(api, "job")
    api.world.outcomes["job"] = Suspended(60_000, "{}", repeatable=False, step="b")
    waiting = start(api, "job")
    save("new", "a", "b", "c")
    assert steps(waiting) == [("a", "succeeded"), ("b", "running"), ("c", "queued")]
    api("POST", f"/v1/runs/{waiting}/cancel")
    assert steps(waiting) == [("a", "succeeded"), ("b", "cancelled"), ("c", "notRun")]
    assert steps(done) == [("a", "succeeded"), ("b", "succeeded"), ("c", "succeeded")]


def test_the_grid_has_a_cell_for_each_job_and_reads_a_large_fan_out_only_on_request(api):
    api.save("night", schedule="0 0 * * *")
    api.save("z-fetch", schedule=after("night"))
    api.save("items", schedule=after("z-fetch", forEach="$parent"))
    api.save("join", schedule={"kind": "afterAll", "parents": ["night", "items"]})
    api.world.outcomes["items"] = lambda attempt: (
        FAILED if attempt.data["item"] == "55" else Finished("succeeded")
    )
    for size in (2, 60):
        api.world.outcomes["z-fetch"] = Finished("succeeded", json.dumps([*range(size)]))
        api.world.wait("1d")
    start(api, "night", at="2028-01-01")

    grid = api.get("/v1/jobs/night/grid")
    assert grid["jobs"] == ["night", "z-fetch", "items", "join"]
    large, small = grid["items"]
    assert (small["status"], small["cells"]["items"]["counts"]) == ("succeeded", {"succeeded": 2})
    assert (large["status"], large["cells"]["items"]["status"]) == (None, "unread")
    assert api.pages("/v1/jobs/night/grid", limit=1) == [[large], [small]]

    (whole,) = api.get("/v1/jobs/night/grid", roots=f"{large['root']},nonsense")["items"]
    cell = whole["cells"]["items"]
    assert (whole["status"], cell["counts"]) == ("failed", {"succeeded": 59, "failed": 1})
    assert api.get(f"/v1/runs/{cell['run']}")["error"] == "no route"


def test_planned_runs_are_counted_by_job_and_runs_are_found_by_part_of_a_name(api):
    api.save("Often", schedule="*/5 * * * *")
    api.save("hourly", schedule="0 * * * *")
    api.save("later", schedule="15 * * * *")
    start(api, "later", at="2027-03-01T09:03Z")
    period = {"since": "2027-03-01T09:00Z", "until": "2027-03-01T09:14:59.999Z"}
    planned = api.get("/v1/timeline/planned", **period)
    assert planned == {"jobs": 3, "counts": {"Often": 3, "hourly": 1, "later": 1}}
    assert api.get("/v1/timeline/planned", **period, search="oft")["counts"] == {"Often": 3}
    api.world.wait("2h")
    assert api.get("/v1/timeline/planned", **period)["jobs"] == 0
    found = api.get("/v1/runs", **period, search="oft")["items"]
    assert [run["job"] for run in found] == ["Often"] * 3
