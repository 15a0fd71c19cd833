"""Pipelines that format 1 left half-way, or finished. `pipelines_sample.py` tells their story."""

import json
from collections import Counter

import pytest

from testbed.backend import START
from tockwork.actions.attempt import Finished
from tockwork.errors import InvalidJobs
from tockwork.schedule.instants import DAY, MINUTE, to_iso

UPGRADED_AT = START + 5 * DAY + 2 * MINUTE
BEFORE = "03-06T08:00"
"""When the runs that were caught half-way were started."""
VALUE = {"action": {"kind": "value", "value": 1}}


def its_time(attempt):
    return Finished("succeeded", json.dumps(to_iso(attempt.scheduled_for)))


@pytest.fixture
def backend(restart):
    backend = restart("format-1-pipelines", UPGRADED_AT)
    backend.outcomes = {job["name"]: its_time for job in backend.client.jobs(recent=0)}
    return backend


def started(backend, job):
    """The slots of what has run since the upgrade."""
    return [to_iso(one.scheduled_for)[5:16] for one in backend.started if one.job == job]


def joined(backend, job):
    return [
        [json.loads(text)[5:16] for name, text in sorted(one.data.items()) if "parents." in name]
        for one in backend.started
        if one.job == job
    ]


def run(backend, job):
    backend.wait("1m")
    first = backend.client.run(job)
    backend.wait()
    return first


def test_what_was_half_done_is_finished_once(backend):
    client = backend.client
    (backfill,) = client.backfills("history")
    assert (backfill["status"], backfill["running"], backfill["total"]) == ("running", 1, 3)
    assert backfill["firstAt"] == "2027-02-27T01:00:00.000Z"
    assert client.pipeline(backend.runs("half")[0].id)["status"] == "running"
    backend.wait("7m")
    assert {one.job for one in backend.started} == {"paged-item", "paged-slow", "paged-join"}
    backend.wait("15m")

    for diamond in ("half", "stale", "paged"):
        assert [one.status for one in backend.runs(f"{diamond}-join")] == ["succeeded"]
        assert joined(backend, f"{diamond}-join") == [[BEFORE, BEFORE]]
    assert [backend.data(one, "item") for one in backend.runs("paged-item")] == list(range(60))
    assert len(started(backend, "paged-item")) == 12
    assert started(backend, "history") == ["02-27T01:00", "02-28T01:00", "03-01T01:00"]
    assert started(backend, "caught") == [f"03-06T0{hour}:30" for hour in (4, 5, 6, 7)]
    assert started(backend, "flaky") == started(backend, "after-flaky") == [BEFORE]
    (woken,) = (one for one in backend.started if one.job == "half-slow")
    assert woken.data["progress"] == '{"index":0}'
    (backfill,) = client.backfills("history")
    assert (backfill["status"], backfill["succeeded"], backfill["total"]) == ("succeeded", 3, 3)

    paged = client.pipeline(backend.runs("paged-item")[0].id)
    assert (paged["job"], paged["status"]) == ("paged", "failed")
    assert [(one["job"], one["counts"]) for one in paged["tree"] if one["fanOut"]] == [
        ("paged-item", {"succeeded": 59, "failed": 1})
    ]
    backend.started.clear()
    client.rerun_failed(paged["root"])
    backend.wait()
    assert [(one.job, one.data["item"]) for one in backend.started] == [("paged-item", "20")]
    assert client.pipeline(paged["root"])["status"] == "succeeded"


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_stored_diamond_joins_new_runs_by_their_ancestor(backend, saved_again):
    client = backend.client
    job = client.job("half-join")
    assert job["warnings"] == []
    if saved_again:
        client.save("half-join", job["definition"])
    # Format 1 would pair this run's slow arm with the fast arm that has been waiting.
    backend.outcomes["half-fast"] = Finished("failed", error="boom")
    broken = run(backend, "half")
    backend.outcomes["half-fast"] = its_time
    run(backend, "half")
    backend.wait("7m")
    assert joined(backend, "half-join") == [["03-06T08:04"] * 2, [BEFORE] * 2]
    client.rerun_failed(broken["id"])
    backend.wait()
    assert joined(backend, "half-join")[2:] == [["03-06T08:03"] * 2]


@pytest.mark.parametrize("given_a_match", [False, True])
def test_a_join_of_separate_starts_keeps_its_arrival_and_asks_for_a_match(backend, given_a_match):
    client = backend.client
    job = client.job("both")
    (warning,) = job["warnings"]
    assert "runs as match: latest" in warning["message"]
    client.save("unrelated", VALUE)
    client.save("orders", VALUE)
    client.save("below", VALUE | {"schedule": {"kind": "afterParent", "parent": "both"}})
    with pytest.raises(InvalidJobs, match="start separately"):
        client.save("both", job["definition"])
    if given_a_match:
        job["definition"]["schedule"]["match"] = "latest"
        assert client.save("both", job["definition"])["warnings"] == []
    for parent in ("stock", "stock", "orders"):
        run(backend, parent)
    assert joined(backend, "both") == [[BEFORE, "03-06T08:03"], ["03-06T08:05", "03-06T08:04"]]


def test_a_backfill_repairs_only_what_failed_and_was_not_rerun(backend):
    client = backend.client
    loads = {one["scheduledFor"][5:10]: one["status"] for one in client.pipelines("load")}
    assert loads == {
        "03-02": "succeeded",
        "03-03": "failed",
        "03-04": "succeeded",
        "03-06": "succeeded",
    }
    plan = client.backfill("nightly", "2027-03-01", "2027-03-06")
    assert plan["succeeded"] == 3
    backend.wait()
    assert started(backend, "nightly") == ["03-01T02:00", "03-05T02:00"]
    assert started(backend, "load") == ["03-01T02:00", "03-03T02:00", "03-05T02:00"]
    assert client.backfill("nightly", "2027-03-01", "2027-03-06")["slots"] == []
    # The failure of the last night, which format 1 reran as a run of its own, is still listed.
    assert Counter(one["status"] for one in client.pipelines("nightly")) == {
        "succeeded": 6,
        "failed": 1,
    }


def test_reruns_and_cancelling_reach_old_runs(backend):
    client = backend.client
    client.rerun(backend.runs("load")[1].id)
    client.rerun(backend.runs("nightly")[0].id)
    client.rerun(backend.runs("stale")[0].id)
    cancelled = client.cancel_pipeline(backend.runs("half-fast")[0].id)
    assert [one["job"] for one in cancelled["runs"]] == ["half-slow"]
    client.cancel_backfill("history", client.backfills("history")[0]["id"])
    backend.wait("9m")
    assert sorted(started(backend, "load")) == ["03-02T02:00", "03-03T02:00"]
    assert client.pipeline(backend.runs("nightly")[1].id)["status"] == "succeeded"
    assert joined(backend, "stale-join") == [["03-06T03:00"] * 2]
    assert started(backend, "history") == started(backend, "half-join") == []


def test_repairing_an_old_diamond_joins_it_and_disturbs_no_other(backend):
    backend.wait("9m")
    first = backend.runs("stale")[0].id
    assert backend.client.pipeline(first)["status"] == "failed"
    backend.client.rerun_failed(first)
    backend.wait("10m")
    assert joined(backend, "stale-join") == [["03-06T03:00"] * 2, [BEFORE] * 2]
    assert len(started(backend, "stale-slow")) == 1
    repaired = backend.client.pipeline(first)
    assert (repaired["status"], repaired["counts"]["stale-join"]) == ("succeeded", {"succeeded": 1})
