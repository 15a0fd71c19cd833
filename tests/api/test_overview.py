from collections import Counter

import pytest

from testbed.rivals import take_all
from tockwork.actions.attempt import Finished
from tockwork.api import overview
from tockwork.engine.commands import deliveries, recovery, tick, watching
from tockwork.engine.queries import timeline
from tockwork.engine.records import Notice
from tockwork.schedule.instants import MINUTE, from_iso
from tockwork.triggers.watching import Polled


def unhealthy(api):
    status = api.get("/v1/status")
    assert status["well"] == (not status["reasons"])
    return [signal["name"] for signal in status["signals"] if not signal["well"]]


def test_a_scheduler_that_stops_is_unhealthy(api):
    assert unhealthy(api) == ["tick"]
    api.world.wait()
    assert unhealthy(api) == []
    api.save("a")
    api("POST", "/v1/jobs/a/runs")
    api.world.now += 10 * MINUTE
    assert unhealthy(api) == ["tick", "backlog"]
    assert "10m ago" in api.get("/v1/status")["reasons"][0]
    api.world.wait()
    api.signals.append({"name": "deadLetters", "well": False, "message": "3 dead letters."})
    assert unhealthy(api) == ["deadLetters"]


def test_a_failing_job_is_listed_but_only_an_unsent_notice_is_unhealthy(api):
    world = api.world
    api.save("a")
    world.outcomes["a"] = Finished("failed")
    api("POST", "/v1/jobs/a/runs")
    world.wait()
    assert (unhealthy(api), api.get("/v1/status")["troubledJobs"]) == ([], {"a": ["failing"]})

    perform = world.work
    world.work = lambda work: (
        deliveries.finish(world.engine, work, "no route") if type(work) is Notice else perform(work)
    )
    api.save("a", notify="ops@example.com")
    api("POST", "/v1/jobs/a/runs")
    world.wait()
    assert unhealthy(api) == ["notices"]
    assert api.get("/v1/jobs/a")["unsentNotices"][0]["error"] == "no route"

    api("DELETE", "/v1/jobs/a", expect=204)
    assert (unhealthy(api), api.get("/v1/status")["unsentNotices"]) == ([], [])
    world.wait("10s")
    api.save("a")
    assert unhealthy(api) == []


@pytest.mark.parametrize("body", ["{", '{"kind": "job"}', b'{"kind": "\xff"}'])
@pytest.mark.parametrize("partition", ["cursor#bad", "job#bad"])
def test_a_damaged_item_is_named_until_it_is_repaired(api, partition, body):
    world, each_minute = api.world, {"schedule": "* * * * *", "catchUp": "none"}
    world.apply({"bad": each_minute, "good": each_minute})
    write = "UPDATE items SET body = CAST(? AS TEXT) WHERE pk = ?"
    (whole,) = world.store._db.execute(
        "SELECT body FROM items WHERE pk = ?", [partition]
    ).fetchone()
    world.store._db.execute(write, [body, partition])
    for _ in range(3):
        world.now += MINUTE
        tick.tick(world.engine)
        hints = take_all(world)
        world.timer_queue.send([hint for hint in hints if hint.key[0] == "runs#good"])
        world.wait()
    assert [attempt.job for attempt in world.started] == ["good"] * 3
    assert f"{partition} " in api.get("/v1/status")["reasons"][0]
    world.store._db.execute(write, [whole, partition])
    world.wait("10m")
    assert unhealthy(api) == []


def test_a_damaged_run_does_not_keep_a_server_from_starting(api):
    world = api.world
    world.apply({"bad": {}, "good": {}})
    world.outcomes = {"bad": None, "good": None}
    runs = [api("POST", f"/v1/jobs/{job}/runs")["id"] for job in world.outcomes]
    world.wait()
    world.store._db.execute("UPDATE items SET body = '{' WHERE pk = 'runs#bad'")
    recovery.recover(world.engine)
    assert api.get(f"/v1/runs/{runs[1]}")["status"] == "interrupted"
    world.now += 20 * MINUTE
    tick.tick(world.engine)
    assert unhealthy(api) == ["damaged"]


@pytest.mark.parametrize("policy", ["none", "latest"])
def test_slots_that_are_missed_under_a_live_tick_are_unhealthy(api, policy):
    world = api.world
    world.apply({"a": {"schedule": "* * * * *", "catchUp": policy}})
    world.now += 30 * MINUTE
    take_all(world)
    world.wait()
    assert unhealthy(api) == []
    for _ in range(10):
        world.now += MINUTE
        tick.tick(world.engine)
        take_all(world)
    assert unhealthy(api) == ["missed"]
    world.wait("10m")
    assert unhealthy(api) == []


PIPELINES = """
alone: {}
alarm: {}
pick:
  onFailure: alarm
  action: {kind: switch, cases: [{when: 'true', branch: big}], default: small}
big: {schedule: {kind: afterParent, parent: pick, branch: big}}
both: {schedule: {kind: afterAll, parents: [pick, big]}}
other: {}
other-child: {schedule: {kind: afterParent, parent: other, on: failed}}
"""


def test_the_graph_has_labelled_edges_and_live_nodes(api):
    api.world.apply(PIPELINES)
    api.world.outcomes["pick"] = None
    api("POST", "/v1/jobs/pick/runs")
    api.world.wait()
    graph = api.get("/v1/graph")
    assert {tuple(edge.values())[:5] for edge in graph["edges"]} == {
        ("pick", "alarm", "handler", "failed", None),
        ("pick", "big", "afterParent", "succeeded", "big"),
        ("pick", "both", "afterAll", "succeeded", None),
        ("big", "both", "afterAll", "succeeded", None),
        ("other", "other-child", "afterParent", "failed", None),
    }
    assert graph["nodes"][-1]["lastRun"]["status"] == "running"

    def names(**query):
        return {node["name"] for node in api.get("/v1/graph", **query)["nodes"]}

    assert names(all="true") - names() == {"alone"}
    assert names(job="big") == {"pick", "big", "both", "alarm"}


def test_a_cut_graph_has_no_loose_edges(api, monkeypatch):
    monkeypatch.setattr(overview, "MOST_NODES", 2)
    api.world.apply(PIPELINES)
    graph = api.get("/v1/graph", all="true")
    ends = {edge[end] for edge in graph["edges"] for end in ("source", "target")}
    assert graph["truncated"] and ends == {node["name"] for node in graph["nodes"]}


@pytest.mark.parametrize("minutes", [7, 60])
def test_the_timeline_plans_what_then_happens(api, minutes):
    api.world.apply("""
        dense: {schedule: '* * * * *', jitter: 50s}
        twin-a: {schedule: '*/20 * * * *'}
        twin-b: {schedule: '*/20 * * * *'}
        grid: {schedule: {kind: interval, every: 25m}}
        off: {schedule: '@hourly', enabled: false}
        reminded: {}
    """)
    api("POST", "/v1/jobs/reminded/runs", {"at": "2027-03-01T09:10Z"})
    api.world.wait("5m")
    seen = api.get("/v1/timeline", hours=2, bucketMinutes=minutes)
    before = len(api.world.started)
    api.world.run_until(from_iso(seen["end"]) - 1)
    happened = Counter(
        (attempt.job, (attempt.started_at - from_iso(seen["start"])) // (minutes * MINUTE))
        for attempt in api.world.started[before:]
    )
    planned = {
        (row["job"], bucket): count
        for row in seen["rows"]
        for bucket, count in enumerate(row["planned"])
        if count
    }
    assert planned == happened and seen["plannedComplete"]
    assert (seen["jobs"], sum(seen["total"]["planned"])) == (5, happened.total())


def test_the_timeline_counts_the_past_from_keys_alone(api):
    api.world.apply({"busy": {"schedule": "*/10 * * * *"}, "broken": {"schedule": "@hourly"}})
    api.world.outcomes["broken"] = Finished("failed")
    api.world.wait("3h")
    reads = api.count_reads()
    seen = api.get("/v1/timeline", hours=2, bucketMinutes=60, rows=1)
    assert seen["start"] == seen["completeFrom"] == "2027-03-01T09:00:00.000Z"
    assert (seen["total"]["runs"], seen["total"]["failed"]) == ([7, 7, 2, 0, 0], [1, 1, 1, 0, 0])
    assert [row["job"] for row in seen["rows"]] == ["broken"]
    assert not [key for key in reads if key[0].startswith("runs#")]
    assert [row["job"] for row in api.get("/v1/timeline", search="BUS")["rows"]] == ["busy"]


def test_the_timeline_says_where_it_stopped_counting(api, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_KEYS", 200)
    monkeypatch.setattr(timeline, "MOST_STEPS", 1)
    api.world.apply({"a": {"schedule": "* * * * *"}, "b": {"schedule": "@daily"}})
    api.world.wait("5h")
    seen = api.get("/v1/timeline")
    assert seen["completeFrom"] == "2027-03-01T09:41:00.001Z" and not seen["plannedComplete"]
    api.get("/v1/timeline", hours=168, bucketMinutes=1, expect=413)


def test_a_watchers_note_says_when_its_cause_is_gone(api):
    notes = ["Row 3 waits.", None]
    api.world.on_poll = lambda poll: watching.finish(
        api.world.engine, poll, Polled([], {}, note=notes.pop(0))
    )
    api.world.apply("files: {trigger: {kind: folder-watch, path: /data, every: 1h}}")
    shown = []
    for _ in range(2):
        api.world.wait("45m")
        shown.append(api.get("/v1/jobs/files")["watcher"]["note"])
    assert shown == ["Row 3 waits.", "Earlier, at 2027-03-01T08:00:00.000Z: Row 3 waits."]
