"""Pipeline runs as wholes: their status, their repair, cancelling them, and backfills."""

import pytest

from tockwork.errors import Conflict

LOAD = """
    night:
      schedule: { kind: daily, time: 2:00 }
      action: { kind: value, value: '{{ $run.scheduledFor | date }}' }
    orders: &extract
      schedule: { kind: afterParent, parent: night }
      concurrency: 1
      overlap: skip
      steps:
        - { kind: wait, for: 1m }
        - { kind: http, url: '{{ $vars.api }}/{{ $run.job }}/{{ $parent }}' }
        - { kind: value, value: '{{ $parent }}' }
    refunds: *extract
    join:
      schedule: { kind: afterAll, parents: [orders, refunds] }
      minDelay: 1m
      action: { kind: value, value: ['{{ $parents.orders }}', '{{ $parents.refunds }}'] }
    report: { schedule: { kind: afterParent, parent: join } }
    """
ITEMS = """
    list: { action: { kind: value, value: '{{ $input }}' } }
    each:
      schedule: { kind: afterParent, parent: list, forEach: $parent }
      notify: { to: '{{ $vars.api }}/notices' }
      steps:
        - { kind: wait, for: '{{ $item }}s' }
        - { kind: http, url: '{{ $vars.api }}/item/{{ $item }}' }
        - { kind: value, value: '{{ $item }}' }
    total:
      schedule: { kind: afterAll, parents: each }
      action: { kind: value, value: '{{ $parents.each | sum }}' }
    """


def results(backend, job):
    return [run["output"] for run in backend.runs(job, status="succeeded")]


def tree(backend, run):
    found = backend.client.pipeline(run["id"])
    lines = [("  " * node["depth"] + node["job"], node["counts"]) for node in found["tree"]]
    return found["status"], lines


def days(first, last):
    return [f"2027-02-{day}" for day in range(first, last + 1)]


def test_a_failed_extract_fails_the_pipeline_run_and_a_repair_runs_only_what_it_must(
    backend, service
):
    service.answer("/refunds/2027-03-02", 500, 200)
    backend.apply(LOAD)
    backend.wait("19h")
    root = backend.only_run("night")
    assert tree(backend, root) == (
        "failed",
        [
            ("night", {"succeeded": 1}),
            ("  orders", {"succeeded": 1}),
            ("  refunds", {"failed": 1}),
            ("  join", {"skipped": 1}),
        ],
    )

    repair = backend.client.rerun_failed(backend.only_run("orders")["id"])
    assert [run["job"] for run in repair["runs"]] == ["refunds"]
    assert tree(backend, root)[0] == "running"
    backend.wait("2m")
    assert tree(backend, root)[0] == "succeeded"
    assert results(backend, "join") == [["2027-03-02"] * 2]
    assert [len(results(backend, job)) for job in ("night", "orders", "report")] == [1, 1, 1]
    assert backend.client.rerun_failed(root["id"])["count"] == 0


def test_a_rerun_of_a_success_runs_all_below_it_again_and_waits_for_a_cooldown(backend):
    backend.apply(LOAD.replace("minDelay: 1m", "minDelay: 1h"))
    backend.wait_until("2027-03-02T02:05:00Z")
    backend.client.rerun(backend.only_run("orders")["id"])
    backend.wait("1h")
    assert backend.history("join") == ["02:01 succeeded", "03:01 succeeded"]
    assert (len(backend.runs("refunds")), len(backend.runs("report"))) == (1, 2)
    assert [one["status"] for one in backend.client.pipelines()] == ["succeeded"]


def test_a_handler_or_a_clean_up_does_not_hide_a_failure(backend):
    backend.apply(
        """
        load: { action: *failing, retry: 1, onFailure: alert }
        alert: {}
        clean-up: { schedule: { kind: afterParent, parent: load, on: completed } }
        """
    )
    root = backend.run("load")
    assert tree(backend, root)[0] == "running"
    backend.wait("5m")
    (found,) = backend.client.pipelines("alert")
    assert (found["root"], found["status"]) == (root["id"], "failed")
    assert {run["root"] for run in backend.runs()} == {root["id"]}


def test_a_skipped_child_leaves_it_incomplete_until_it_is_rerun(backend):
    backend.apply("{load: {}, report: {schedule: {kind: afterParent, parent: load}}}")
    backend.client.pause("report")
    root = backend.run("load")
    assert tree(backend, root)[0] == "incomplete"
    backend.client.resume("report")
    backend.client.rerun_failed(root["id"])
    backend.wait()
    assert tree(backend, root)[0] == "succeeded"


def test_a_fan_out_is_one_outcome_and_its_repair_reruns_only_the_failed_items(backend, service):
    def told():
        return [notice["occasion"] for notice in service.posted("/notices")]

    service.answer("/item/2", 500, 200)
    service.answer("/item/4", 500, 200)
    backend.apply(ITEMS.replace("'{{ $vars.api }}/notices'", f"{service.url}/notices"))
    root = backend.run("list", [1, 2, 3, 4, 5, 6])
    backend.wait("1m")
    assert tree(backend, root)[1][1] == ("  each", {"succeeded": 4, "failed": 2})
    assert told() == ["failed"]
    assert backend.client.job("each")["trouble"] == ["failing"]

    assert backend.client.rerun_failed(root["id"])["count"] == 2
    backend.wait("1m")
    assert results(backend, "total") == [21]
    assert len(backend.runs("each")) == 8
    assert told() == ["failed", "recovered"]


def test_cancelling_a_pipeline_run_stops_all_of_it_and_starts_nothing(backend):
    backend.apply(
        """
        list: { action: { kind: value, value: [1, 2, 3] } }
        each:
          schedule: { kind: afterParent, parent: list, forEach: $parent }
          concurrency: 1
          action: *held
        after: { schedule: { kind: afterParent, parent: each, on: completed } }
        total: { schedule: { kind: afterAll, parents: each, on: completed } }
        """
    )
    root = backend.run("list")
    assert backend.client.cancel_pipeline(root["id"])["count"] == 3
    backend.wait("5m")
    assert {run["status"] for run in backend.runs("each")} == {"cancelled"}
    assert (backend.runs("after"), results(backend, "total")) == ([], [])
    assert tree(backend, root)[0] == "failed"


def test_a_reminder_that_is_cancelled_before_it_starts_fires_nothing(backend):
    backend.apply("{send: {}, tidy: {schedule: {kind: afterParent, parent: send, on: completed}}}")
    backend.client.cancel(backend.client.run("send", at="2027-03-02T08:00:00Z")["id"])
    backend.wait("5m")
    assert backend.runs("tidy") == []


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_backfill_joins_each_day_by_itself_and_the_next_repairs_what_failed(
    backend, service, parallel
):
    def progress():
        newest = backend.client.backfills("night")[0]
        return [newest[key] for key in ("status", "total", "succeeded", "failed", "running")]

    service.answer("/refunds/2027-02-23", 500, 200)
    backend.apply(LOAD)
    backend.client.backfill("night", "2027-02-22", "2027-02-26", parallel=parallel)
    backend.wait()
    assert progress() == ["running", 5, 0, 0, parallel]
    backend.wait("10m")
    assert progress() == ["failed", 5, 4, 1, 0]

    plan = backend.client.backfill("night", "2027-02-22", "2027-02-26")
    assert (plan["slots"], plan["succeeded"]) == (["2027-02-23T02:00:00.000Z"], 4)
    backend.wait("10m")
    assert progress() == ["succeeded", 1, 1, 0, 0]
    assert sorted(results(backend, "join")) == [[day, day] for day in days(22, 26)]
    assert [len(backend.runs(job)) for job in ("night", "orders", "refunds")] == [5, 5, 6]
    assert backend.client.backfill("night", "2027-02-22", "2027-02-26")["slots"] == []


def test_backfills_of_separate_extracts_are_joined_day_by_day(backend):
    names = ["orders", "refunds", "visits"]
    extract = {
        "schedule": {"kind": "daily", "time": "2:00"},
        "action": {"kind": "value", "value": "{{ $run.scheduledFor | date }}"},
    }
    join = {
        "schedule": {"kind": "afterAll", "parents": names, "match": "day"},
        "action": {"kind": "value", "value": "{{ $parents }}"},
    }
    backend.apply(dict.fromkeys(names, extract) | {"join": join})
    for name in names:
        backend.client.backfill(name, "2027-02-15", "2027-02-28")
        backend.wait("1m")
    joined = sorted(backend.outputs("join"), key=lambda output: output["orders"])
    assert joined == [dict.fromkeys(names, day) for day in days(15, 28)]


def test_a_backfill_leaves_a_running_slot_alone_and_is_cancelled_as_a_whole(backend):
    backend.apply(LOAD)
    backend.wait_until("2027-03-02T02:00:30Z")
    plan = backend.client.backfill("night", "2027-02-20", "2027-03-02")
    assert (len(plan["slots"]), plan["running"]) == (10, 1)
    backend.wait("2m")
    with pytest.raises(Conflict, match="still working through"):
        backend.client.backfill("night", "2027-02-25", "2027-02-26")

    backend.client.cancel_backfill("night", backend.client.backfills("night")[0]["id"])
    backend.wait("20m")
    assert backend.client.backfills("night")[0]["status"] == "cancelled"
    assert sorted(results(backend, "join")) == [["2027-02-20"] * 2, ["2027-03-02"] * 2]
    assert {one["status"] for one in backend.client.pipelines()} == {"succeeded", "failed"}


def test_a_backfill_does_not_change_todays_health(backend, service):
    service.answer("/orders/2027-03-02", 500)
    service.answer("/refunds/2027-02-20", 500)
    backend.apply(LOAD)
    backend.wait("19h")
    backend.client.backfill("night", "2027-02-20", "2027-02-20")
    backend.wait("5m")
    trouble = {job: backend.client.job(job)["trouble"] for job in ("orders", "refunds")}
    assert trouble == {"orders": ["failing"], "refunds": []}


CHAIN = """
    source: { action: { kind: http, url: '{{ $vars.api }}/version' } }
    extract:
      schedule: { kind: afterParent, parent: source }
      steps:
        - { kind: wait, for: '{{ $parent.body.takes }}' }
        - { kind: value, value: '{{ $parent.body.name }}' }
    load:
      schedule: { kind: afterAll, parents: [source, extract] }
      action: { kind: value, value: '{{ $parents.extract }}' }
    """


def test_a_rerun_stops_the_branch_that_it_replaces(backend, service):
    service.answer("/version", {"name": "bad", "takes": "9m"}, {"name": "good", "takes": "1m"})
    backend.apply(CHAIN)
    root = backend.run("source")
    backend.wait("1m")
    backend.client.rerun(root["id"])
    backend.wait("20m")
    assert backend.history("extract") == ["08:00 cancelled replaced", "08:01 succeeded"]
    assert (backend.outputs("load"), tree(backend, root)[0]) == (["good"], "succeeded")
    with pytest.raises(Conflict, match="a rerun further up has replaced"):
        backend.client.rerun(backend.runs("extract")[0]["id"])


def test_a_join_stops_its_last_run_before_it_fires_again(backend):
    backend.apply(
        """
        start: {}
        arm: { schedule: { kind: afterParent, parent: start } }
        join: { schedule: { kind: afterAll, parents: [start, arm] }, action: *held }
        publish: { schedule: { kind: afterParent, parent: join, on: completed } }
        """
    )
    root = backend.run("start")
    backend.wait("1m")
    backend.client.rerun(backend.only_run("arm")["id"])
    backend.wait("1m")
    backend.release()
    assert [run["reason"] for run in backend.runs("join")] == ["replaced", None]
    assert (backend.outputs("publish"), tree(backend, root)[0]) == (["done"], "succeeded")


def test_a_rerun_replaces_the_retry_that_was_waiting(backend, service):
    service.answer("/load", 500, 200)
    backend.apply("load: {retry: 1, action: {kind: http, url: '{{ $vars.api }}/load'}}")
    backend.client.rerun(backend.run("load")["id"])
    backend.wait("5m")
    assert len(service.calls("/load")) == 2


def test_a_slot_that_failed_under_all_is_repaired_by_the_next_backfill(backend, service):
    service.answer("/orders/2027-02-20", 200, 500, 200)
    backend.apply(LOAD)
    for all_slots in (False, True, False):
        plan = backend.client.backfill("night", "2027-02-20", "2027-02-20", all_slots=all_slots)
        assert len(plan["slots"]) == 1
        backend.wait("5m")
    assert [one["status"] for one in backend.client.pipelines()] == ["succeeded"] * 2


LATE = """
    order: {}
    approval: {}
    signed:
      schedule: { kind: afterParent, parent: approval }
      action: { kind: http, url: '{{ $vars.api }}/signed' }
    audit:
      schedule: { kind: afterParent, parent: approval }
      action: { kind: http, url: '{{ $vars.api }}/audit' }
    ship:
      schedule: { kind: afterAll, parents: [order, signed], match: week, within: 1d, on: completed }
    """


@pytest.mark.parametrize("broken", ["audit", "signed"])
def test_one_repair_mends_a_failure_and_fires_a_late_key_once(backend, service, broken):
    service.answer(f"/{broken}", 500, 200)
    backend.apply(LATE)
    backend.run("order")
    backend.wait("25h")
    late = backend.run("approval")
    assert results(backend, "ship") == []
    backend.client.rerun_failed(late["id"])
    backend.wait()
    assert results(backend, "ship") == ["done"]
    assert backend.client.pipeline(late["id"])["status"] == "succeeded"


def test_an_item_below_a_join_can_be_rerun_until_the_join_fires_again(backend):
    backend.apply(ITEMS + "last: { schedule: { kind: afterParent, parent: total } }")
    backend.client.run("list", [1, 2])
    backend.wait("1m")
    old = backend.client.rerun(backend.only_run("last")["id"])
    backend.wait("1s")
    backend.client.rerun(backend.runs("each")[0]["id"])
    backend.wait("1m")
    for replaced in (old, backend.runs("total")[0]):
        with pytest.raises(Conflict, match="a rerun further up"):
            backend.client.rerun(replaced["id"])
    for job in ("last", "total"):
        assert backend.client.rerun(backend.runs(job)[-1]["id"])["status"] == "queued"
