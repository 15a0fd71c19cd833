"""Switching jobs off and on, editing them and deleting them: none of it acts backwards."""

import pytest

from tockwork.errors import InvalidJobs


@pytest.fixture(params=["paused", "disabled"])
def switch(request, backend):
    """Turns a job off or on, by either of the two means."""

    def switch(job, on):
        if request.param == "paused":
            (backend.client.resume if on else backend.client.pause)(job)
        else:
            backend.client.save(job, backend.client.job(job)["definition"] | {"enabled": on})

    return switch


def test_a_job_that_is_off_has_no_slots_and_resumes_from_now(backend, switch):
    backend.apply("sync: {schedule: {kind: hourly}, catchUp: all}")
    backend.wait("59m")
    switch("sync", on=False)
    backend.wait("2h2m")
    assert backend.client.job("sync")["nextRuns"] == []
    backend.run("sync")
    switch("sync", on=True)
    backend.wait("1h")
    assert backend.history("sync") == ["11:01 succeeded", "12:00 succeeded"]


def test_a_job_that_is_off_skips_other_triggers_and_keeps_their_data_for_a_rerun(backend, switch):
    backend.apply(
        """
        hook:
          trigger: { kind: webhook }
          action: { kind: value, value: '{{ $input.body.n }}' }
        child:
          schedule: { kind: afterParent, parent: hook }
          action: { kind: value, value: '{{ $parent + 1 }}' }
        """
    )
    switch("hook", on=False)
    switch("child", on=False)
    assert backend.post(backend.client.hook("hook")["url"], {"n": 7})[0] == 202
    for job, output in [("hook", 7), ("child", 8)]:
        skipped = backend.only_run(job)
        assert (skipped["status"], skipped["reason"]) == ("skipped", "disabled")
        rerun = backend.client.rerun(skipped["id"])
        backend.wait()
        assert backend.client.get_run(rerun["id"])["output"] == output


def test_retries_reminders_and_backfills_wait_while_a_job_is_off(backend, switch):
    backend.apply("sync: {schedule: {kind: daily, time: 7:00}, retry: 1, action: *held}")
    backend.run("sync")
    backend.release(500)
    backend.client.run("sync", at="2027-03-01T08:30")
    backend.client.backfill("sync", "2027-02-28", "2027-02-28")
    switch("sync", on=False)
    backend.wait("1h")
    assert len(backend.executed) == 1
    switch("sync", on=True)
    backend.wait()
    assert sorted(backend.history("sync")) == ["08:00 failed", *["09:00 running"] * 3]


def test_applying_a_file_never_undoes_a_pause(backend):
    backend.apply("sync: {schedule: {kind: hourly}}")
    backend.client.pause("sync")
    backend.apply("sync: {schedule: {kind: hourly, minute: 30}, enabled: true}", prune=True)
    backend.wait("2h")
    assert (backend.client.job("sync")["paused"], backend.runs()) == (True, [])


def test_a_slot_due_before_an_edit_still_runs(backend):
    backend.apply("sync: {schedule: {kind: daily, time: 8:05}}")
    backend.outage("5m1s")
    backend.apply("sync: {schedule: []}")
    backend.wait("1m")
    assert backend.slots("sync") == ["08:05 succeeded"]


def test_a_slot_due_before_a_pause_waits_for_the_resume(backend):
    backend.apply("sync: {schedule: {kind: daily, time: 8:05}}")
    backend.outage("5m1s")
    backend.client.pause("sync")
    backend.wait("54m59s")
    assert backend.history("sync") == ["08:05 queued"]
    backend.client.resume("sync")
    backend.wait()
    assert backend.history("sync") == ["09:00 succeeded"]


def test_a_changed_point_fires_at_its_new_time_only_even_a_second_later(backend):
    backend.apply("sync: {schedule: {kind: daily, time: 8:05}}")
    backend.wait("4m30s")
    backend.apply("sync: {schedule: [{kind: daily, time: 8:04}, {kind: daily, time: '08:04:31'}]}")
    backend.wait("10m")
    assert backend.history("sync") == ["08:04:31 succeeded"]


def test_a_new_zone_moves_the_slots_that_are_still_to_come(backend):
    backend.apply("sync: {schedule: {kind: daily, time: 9:00}}")
    backend.wait("59m")
    backend.apply("sync: {schedule: {kind: daily, time: 9:00}, timezone: Atlantic/Azores}")
    backend.wait("2h")
    assert backend.history("sync") == ["10:00 succeeded"]


def test_an_edited_action_holds_for_a_slot_that_is_already_planned(backend):
    backend.apply("sync: {schedule: {kind: daily, time: 8:05}}")
    backend.wait("4m59s")
    backend.apply("sync: {schedule: {kind: daily, time: 8:05}, action: {kind: value, value: new}}")
    backend.wait("1m")
    assert backend.outputs("sync") == ["new"]


def test_applying_again_or_reordering_points_changes_nothing(backend):
    points = [{"kind": "interval", "every": "7m"}, {"kind": "hourly", "minute": 5}]
    backend.apply({"sync": {"schedule": points}})
    backend.wait("5m")
    assert backend.apply({"sync": {"schedule": points}})["changes"] == []
    backend.apply({"sync": {"schedule": points[::-1]}})
    backend.wait("5m")
    assert backend.history("sync") == ["08:05 succeeded", "08:07 succeeded"]


def test_a_new_child_follows_a_parent_in_flight_but_not_one_that_had_finished(backend):
    backend.apply("load: {action: *held}")
    backend.run("load")
    backend.release()
    backend.wait("1m")
    in_flight = backend.run("load")
    backend.apply("report: {schedule: {kind: afterParent, parent: load}}")
    backend.wait("1m")
    backend.release()
    assert backend.only_run("report")["parentRun"] == in_flight["id"]


def test_a_recreated_job_starts_clean(backend):
    job = "sync: {schedule: {kind: interval, every: 10m}, minDelay: 1h}"
    backend.apply(job)
    backend.wait("19m")
    backend.client.run("sync", at="2027-03-01T08:25")
    backend.client.pause("sync")
    backend.client.delete("sync")
    backend.apply(job)
    backend.wait("10m")
    assert backend.history("sync") == ["08:29 succeeded"]
    assert len(backend.executed) == 2


def test_a_refused_file_changes_nothing(backend):
    backend.apply("sync: {schedule: {kind: daily, time: 8:05}}")
    with pytest.raises(InvalidJobs, match="sync"):
        backend.apply("{sync: {}, report: {schedule: {kind: afterParent, parent: synk}}}")
    backend.wait("5m")
    assert [job["name"] for job in backend.client.jobs()] == ["sync"]
    assert backend.history("sync") == ["08:05 succeeded"]
