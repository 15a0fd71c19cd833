import json

import pytest

from tockwork.actions.attempt import Finished


def test_a_run_as_json(api):
    api.save("a")
    api.world.outcomes["a"] = Finished("succeeded", output='{"rows": 3}', log="héllo\n")
    queued = api("POST", "/v1/jobs/a/runs", {"input": [1]})
    assert (queued["status"], queued["startedAt"], queued["output"]) == ("queued", None, None)
    api.world.wait()
    expected = {
        "id": queued["id"],
        "job": "a",
        "status": "succeeded",
        "reason": None,
        "trigger": "manual",
        "attempt": 1,
        "scheduledFor": "2027-03-01T08:00:00.000Z",
        "startedAt": "2027-03-01T08:00:00.000Z",
        "finishedAt": "2027-03-01T08:00:00.000Z",
        "parentRun": None,
        "branch": None,
        "step": None,
        "input": [1],
        "output": {"rows": 3},
        "error": None,
        "leftOut": [],
    }
    assert api.get(f"/v1/runs/{queued['id']}").items() >= expected.items()
    assert api.get(f"/v1/runs/{queued['id']}/log") == "héllo\n"


def test_lists_leave_large_data_out(api):
    api.save("a")
    api.world.outcomes["a"] = Finished("succeeded", output=json.dumps("o" * 5000))
    run_id = api("POST", "/v1/jobs/a/runs", {"input": "small"})["id"]
    api.world.wait()
    [listed] = api.get("/v1/runs")["items"]
    assert (listed["input"], listed["output"], listed["leftOut"]) == ("small", None, ["output"])
    assert listed["sizes"] == {"input": 7, "output": 5002}
    assert api.get(f"/v1/runs/{run_id}")["output"] == "o" * 5000
    api.get(f"/v1/runs/{run_id}/data/item", expect=404)


def test_input_past_the_limit_starts_nothing(api):
    api.save("a")
    api("POST", "/v1/jobs/a/runs", {"input": "x" * 4 * 2**20}, expect=413)
    assert api.get("/v1/runs")["items"] == []


def test_runs_link_to_their_retries_and_children(api):
    api.save("a", retry=1)
    api.save("b", schedule={"kind": "afterParent", "parent": "a"})
    api.world.outcomes["a"] = lambda attempt: (
        Finished("failed") if attempt.attempt == 1 else Finished("succeeded", output="7")
    )
    first_id = api("POST", "/v1/jobs/a/runs")["id"]
    api.world.wait("2m")
    first = api.get(f"/v1/runs/{first_id}")
    second = api.get(f"/v1/runs/{first['nextAttempt']}")
    child = api.get(f"/v1/runs/{second['children'][0]}")
    assert (first["retryAt"], second["firstAttempt"]) == (second["startedAt"], first_id)
    assert child["parentRun"] == second["id"]
    assert api.get(f"/v1/runs/{child['id']}/data/parent") == 7


def test_a_reminder_is_replaced_and_cancelled_by_its_key(api):
    api.save("a", timezone="Europe/Helsinki")
    first = api("POST", "/v1/jobs/a/runs", {"at": "2027-03-05T12:00", "key": "k/1"})
    second = api("POST", "/v1/jobs/a/runs", {"at": "2027-03-06T12:00Z", "key": "k/1"})
    assert first["scheduledFor"] == "2027-03-05T10:00:00.000Z"
    assert [run["id"] for run in api.get("/v1/runs", status="queued")["items"]] == [second["id"]]
    assert api("POST", "/v1/jobs/a/cancel", {"key": "k/1"})["status"] == "cancelled"
    api("POST", "/v1/jobs/a/cancel", {"key": "k/1"}, expect=404)


@pytest.mark.parametrize("body", [{"key": "k"}, {"at": "tomorrow"}, {"at": ""}, {"inptu": 1}])
def test_a_start_that_is_not_understood_starts_nothing(api, body):
    api.save("a")
    api("POST", "/v1/jobs/a/runs", body, expect=400)
    assert api.get("/v1/runs")["items"] == []


def test_cancel_and_rerun(api):
    api.save("a")
    api.world.outcomes["a"] = None
    run_id = api("POST", "/v1/jobs/a/runs", {"input": 5})["id"]
    api.world.wait()
    assert api("POST", f"/v1/runs/{run_id}/cancel")["stopping"]
    api.world.finish("failed")
    api("POST", f"/v1/runs/{run_id}/cancel", expect=409)
    again = api("POST", f"/v1/runs/{run_id}/rerun")
    assert (again["input"], again["rerunOf"]) == (5, run_id)


@pytest.mark.parametrize("job", [{}, {"job": "a"}])
def test_history_is_paged_and_filtered(api, job):
    api.save("a", schedule="@hourly")
    api.world.outcomes["a"] = lambda attempt: Finished(
        "timedOut" if attempt.scheduled_for // 3_600_000 % 2 else "succeeded"
    )
    api.world.wait("6h")

    def hours(**query):
        pages = api.pages("/v1/runs", limit=2, **job, **query)
        return [int(run["scheduledFor"][11:13]) for page in pages for run in page]

    assert hours() == [14, 13, 12, 11, 10, 9]
    assert hours(status="failed") == [13, 11, 9]
    assert hours(status="succeeded", since="2027-03-01T11:00") == [14, 12]
    assert hours(since="2027-03-01T10:00", until="2027-03-01T11:00") == [11, 10]
    assert hours(until="2027-03-01") == hours()
    assert hours(since="2027-03-02", until="2027-03-01") == []


def test_a_run_past_its_retention_is_not_shown(api):
    api.save("a", retention="1h")
    run_id = api("POST", "/v1/jobs/a/runs")["id"]
    api.world.wait("2h")
    assert "retention" in api.get(f"/v1/runs/{run_id}", expect=404)["message"]
    api.get(f"/v1/runs/{run_id}/log", expect=404)


def test_a_backfill_covers_whole_local_days(api):
    api.save("a", schedule="0 23 * * *", timezone="America/New_York")
    days = {"from": "2027-02-01", "to": "2027-02-02"}
    plan = api("POST", "/v1/jobs/a/backfill", days | {"dryRun": True})
    assert plan["slots"] == ["2027-02-02T04:00:00.000Z", "2027-02-03T04:00:00.000Z"]
    api("POST", "/v1/jobs/a/backfill", days | {"dryrun": True}, expect=400)
    api.world.wait("1m")
    assert api.world.started == []
    api("POST", "/v1/jobs/a/backfill", days)
    api("POST", "/v1/jobs/a/backfill", days | {"from": "2027-02-02"}, expect=409)
    api.world.wait("1m")
    assert len(api.world.started) == 2
    assert api("POST", "/v1/jobs/a/backfill", days) == {"slots": [], "succeeded": 2, "running": 0}
    assert api("POST", "/v1/jobs/a/backfill", days | {"to": "soon"}, expect=400)["field"] == "to"
