"""What an operator asks for: cancelling, reruns, backfills and reminders."""

import sys

import pytest

from testbed.server import eventually
from tockwork.errors import Conflict, NotFound

HOLDING = """
    import sys
    from http.client import HTTPConnection

    def hold(ctx, port, run):
        print("holding", file=sys.stderr, flush=True)
        connection = HTTPConnection("127.0.0.1", int(port))
        connection.request("GET", f"/hold/{run}")
        connection.getresponse()

    if __name__ == "__main__":
        hold(None, *sys.argv[1:])
    """


@pytest.mark.parametrize("kind", ["http", "python", "shell"])
def test_cancel_stops_a_running_action_and_is_no_failure(backend, service, kind):
    port, run_id = str(service.port), "{{ $run.id }}"
    fields = {
        "http": {"url": f"{service.url}/hold/{run_id}"},
        "python": {"call": "tasks:hold", "with": {"port": port, "run": run_id}},
        "shell": {"command": [sys.executable, "-S", "tasks.py", port, run_id]},
    }
    backend.code(HOLDING)
    backend.apply(
        {
            "slow": {"action": {"kind": kind, **fields[kind]}, "retry": 1, "onFailure": "handler"},
            "handler": {},
            "clean-up": {"schedule": {"kind": "afterParent", "parent": "slow", "on": "completed"}},
        }
    )
    run = backend.run("slow")
    backend.client.cancel(run["id"])
    backend.wait("5m")
    eventually(lambda: service.hung_up == [run["id"]])
    assert backend.history("slow") == ["08:00 cancelled requested"]
    assert (backend.history("handler"), backend.history("clean-up")) == ([], ["08:00 succeeded"])
    assert kind == "http" or backend.client.log(run["id"]).startswith("holding\n")


def test_cancelling_a_waiting_retry_ends_the_attempts(backend):
    backend.apply("{flaky: {retry: 3, onFailure: handler, action: *failing}, handler: {}}")
    failed = backend.run("flaky")
    with pytest.raises(Conflict, match=failed["nextAttempt"]):
        backend.client.cancel(failed["id"])
    backend.client.cancel(failed["nextAttempt"])
    backend.wait("1h")
    assert [run["status"] for run in backend.runs()] == ["failed", "cancelled"]


def test_a_rerun_has_todays_definition_and_that_runs_parent_and_slot(backend):
    parent = """
        load:
          schedule: { kind: daily, time: 8:05 }
          action: { kind: value, value: { rows: 3 } }
        """
    child = """
        report:
          schedule: { kind: afterParent, parent: load }
          action: { kind: value, value: ['{{ $parent.KEY }}', '{{ $run.scheduledFor }}'] }
        publish: { schedule: { kind: afterParent, parent: report } }
        """
    backend.apply(parent + child.replace("KEY", "rowz"))
    backend.wait("1h")
    failed = backend.only_run("report")
    backend.apply(parent + child.replace("KEY", "rows"))
    rerun = backend.client.rerun(failed["id"])
    backend.wait()
    rerun = backend.client.get_run(rerun["id"])
    assert rerun["output"] == [3, "2027-03-01T08:05:00.000Z"]
    assert (rerun["parentRun"], rerun["rerunOf"]) == (failed["parentRun"], failed["id"])
    assert backend.history("publish") == ["09:00 succeeded"]


def test_a_retry_and_a_rerun_get_a_large_input_again(backend, service):
    service.answer("/upload", 500)
    backend.apply(
        """
        upload:
          retry: 1
          action: { kind: http, url: '{{ $vars.api }}/upload', json: '{{ $input }}' }
        """
    )
    given = {"rows": list(range(5000))}
    first = backend.run("upload", given)
    backend.wait("1m")
    backend.client.rerun(first["id"])
    backend.wait()
    assert service.posted("/upload") == [given] * 3


def test_a_backfill_runs_the_slots_without_a_success_and_children_follow(backend, service):
    service.answer("/load", 200, 500, 200)
    backend.apply(
        """
        load:
          schedule: { kind: daily, time: 9:00 }
          action: { kind: http, url: '{{ $vars.api }}/load' }
        report:
          schedule: { kind: afterParent, parent: load }
          action: { kind: value, value: "{{ $run.scheduledFor | shift('-1d') | date }}" }
        """
    )
    backend.wait("26h")
    plan = backend.client.backfill("load", "2027-02-28", "2027-03-09", dry_run=True)
    backend.wait("1m")
    assert plan == {
        "slots": ["2027-02-28T09:00:00.000Z", "2027-03-02T09:00:00.000Z"],
        "succeeded": 1,
        "running": 0,
    }
    assert len(backend.runs("load")) == 2

    assert backend.client.backfill("load", "2027-02-28", "2027-03-09") == plan
    backend.wait("1m")
    backfilled = [run for run in backend.runs("load") if run["trigger"] == "backfill"]
    assert sorted(run["scheduledFor"] for run in backfilled) == plan["slots"]
    assert sorted(backend.outputs("report")) == ["2027-02-27", "2027-02-28", "2027-03-01"]
    assert backend.client.backfill("load", "2027-02-28", "2027-03-09")["slots"] == []
    assert (
        len(backend.client.backfill("load", "2027-02-28", "2027-03-09", all_slots=True)["slots"])
        == 3
    )


def test_a_backfill_goes_one_at_a_time_through_retries_and_restarts(backend):
    backend.apply("load: {schedule: {kind: daily, time: 7:00}, retry: 1, action: *held}")
    backend.client.backfill("load", "2027-02-27", "2027-02-28")

    def in_flight():
        return [
            (run["scheduledFor"][5:10], run["attempt"]) for run in backend.runs(status="running")
        ]

    backend.wait()
    assert in_flight() == [("02-27", 1)]
    backend.release(500)
    backend.outage()
    backend.wait("1m")
    assert in_flight() == [("02-27", 2)]
    backend.release(500)
    assert in_flight() == [("02-28", 1)]


def test_a_reminder_runs_at_its_time_in_the_jobs_zone_and_a_past_time_means_now(backend):
    backend.apply("remind: {timezone: Europe/Oslo, action: {kind: value, value: '{{ $input }}'}}")
    backend.client.run("remind", "later", at="2027-03-20T09:00")
    backend.client.run("remind", "late", at="2020-01-01T00:00")
    backend.wait("20d")
    assert backend.starts("remind") == ["03-01 08:00", "03-20 08:00"]
    assert backend.outputs("remind") == ["late", "later"]


def test_a_key_replaces_or_removes_a_waiting_reminder(backend):
    backend.apply("remind: {action: {kind: value, value: '{{ $input }}'}}")
    backend.client.run("remind", "first", at="2027-03-01T08:01", key="booking-1")
    backend.client.run("remind", "moved", at="2027-03-01T08:03", key="booking-1")
    backend.client.run("remind", "other", at="2027-03-01T08:02", key="booking-2")
    backend.client.cancel_reminder("remind", "booking-2")
    backend.wait("5m")
    assert backend.history("remind") == [
        "08:01 cancelled replaced",
        "08:02 cancelled requested",
        "08:03 succeeded",
    ]
    with pytest.raises(NotFound):
        backend.client.cancel_reminder("remind", "booking-1")
    backend.client.run("remind", "again", at="2027-03-01T08:06", key="booking-1")
    backend.wait("1m")
    assert backend.outputs("remind")[2:] == ["moved", "again"]


def test_a_reminder_for_later_holds_up_no_queue(backend):
    backend.apply("remind: {concurrency: 1}")
    backend.client.run("remind", at="2027-03-01T08:01")
    backend.run("remind")
    backend.wait("1m")
    assert backend.history("remind") == ["08:00 succeeded", "08:01 succeeded"]
