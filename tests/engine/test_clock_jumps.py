"""A clock that is wrong for a while, and then corrected."""

import pytest

from testbed.backend import START
from tests.api.caller import Caller
from tockwork.actions.attempt import Finished
from tockwork.engine.commands import control, expiry, recovery, tick, watching
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND
from tockwork.triggers.watching import Polled

YEAR = 365 * DAY
TENS = {"schedule": "*/10 * * * *"}


def live(backend, length):
    """Lets time pass with a tick in every minute, as a server has."""
    end = backend.now + length
    while True:
        tick.tick(backend.engine)
        backend.wait()
        trusted = expiry.trusted_time(backend.engine)
        expiry.delete(backend.engine, backend.store.expired(trusted, 100))
        if backend.now >= end:
            return
        backend.run_until(min(end, backend.now + MINUTE))


def glitch(backend, offset=YEAR, meanwhile=lambda: None, length=3 * SECOND):
    backend.now += offset
    live(backend, 0)
    meanwhile()
    live(backend, length)
    backend.now -= offset
    backend.started.clear()


def minutes(backend, job="a"):
    return [(one.started_at - START) // MINUTE for one in backend.started if one.job == job]


@pytest.mark.parametrize("offset", [YEAR, -YEAR, -START + DAY])
@pytest.mark.parametrize("policy", ["latest", "all", "none"])
def test_jobs_go_on_from_the_corrected_time_and_history_stays(backend, policy, offset):
    backend.apply({"a": TENS | {"catchUp": policy, "catchUpWindow": "1h"}})
    live(backend, 25 * MINUTE)
    glitch(backend, offset)
    live(backend, 30 * MINUTE)
    assert minutes(backend) == [30, 40, 50]
    today = backend.runs("a", until=backend.now)
    assert [(run.scheduled_for - START, run.status) for run in today] == [
        (number * 10 * MINUTE, "succeeded") for number in range(1, 6)
    ]


def test_a_slot_that_ran_under_the_wrong_clock_does_not_run_again(backend):
    backend.apply({"a": TENS})
    live(backend, 5 * MINUTE)
    glitch(backend, 30 * MINUTE)
    live(backend, 40 * MINUTE)
    assert minutes(backend) == [10, 20, 40]


def test_slots_that_passed_under_the_wrong_clock_are_caught_up(backend):
    backend.apply({"a": {"schedule": "30 8 * * *"}})
    live(backend, 0)
    glitch(backend, length=HOUR)
    live(backend, 0)
    assert [one.scheduled_for for one in backend.started] == [START + 30 * MINUTE]


def test_a_later_outage_is_caught_up_as_usual(backend):
    backend.apply({"a": {"schedule": "@hourly", "catchUp": "all"}})
    backend.outcomes["a"] = None
    live(backend, 0)
    glitch(backend)
    live(backend, 0)
    del backend.outcomes["a"]
    backend.finish()
    backend.now += 3 * HOUR + 30 * MINUTE
    live(backend, 0)
    assert [(one.scheduled_for - START) // HOUR for one in backend.started] == [1, 2, 3]


def test_a_server_that_was_first_started_under_a_wrong_clock(backend):
    backend.now += YEAR
    backend.apply({"a": TENS, "b": {"schedule": {"kind": "interval", "every": "10m"}}})
    live(backend, MINUTE)
    backend.now = START + 5 * MINUTE
    recovery.recover(backend.engine)
    live(backend, 20 * MINUTE)
    assert minutes(backend, "a") == minutes(backend, "b") == [10, 20]


def test_a_retry_and_a_cooldown_keep_their_length_and_a_reminder_its_time(backend):
    retried = {"retry": {"count": 1, "delays": ["5m"]}}
    backend.apply({"retried": retried, "cooled": TENS | {"minDelay": "15m"}, "reminded": {}})
    backend.outcomes["retried"] = Finished("failed")
    live(backend, 3 * MINUTE)
    reminder = control.run_at(backend.engine, "reminded", START + YEAR + 5 * MINUTE)
    glitch(backend, meanwhile=lambda: control.run_now(backend.engine, "retried"))
    live(backend, 20 * MINUTE)
    assert [minutes(backend, job) for job in ("retried", "cooled", "reminded")] == [[8], [20], []]
    assert backend.engine.run(reminder.id).due_at == reminder.ready_at


@pytest.mark.parametrize("overlap", ["queue", "replace"])
def test_a_waiting_run_for_a_future_slot_holds_up_no_other(backend, overlap):
    backend.apply({"a": TENS | {"overlap": overlap, "catchUp": "none", "timeout": "1h"}})
    backend.outcomes["a"] = None
    live(backend, 5 * MINUTE)
    glitch(backend, length=20 * MINUTE)
    assert [run.status for run in backend.runs("a")[-2:]] == ["running", "queued"]
    live(backend, 0)
    del backend.outcomes["a"]
    backend.finish()
    live(backend, 20 * MINUTE)
    assert minutes(backend) == [30, 40]


def test_watchers_overdue_timers_and_joins_go_on(backend):
    backend.apply("""
        watcher: {trigger: {kind: folder-watch, path: /data, every: 5m}}
        expected: {expectSuccessEvery: 15m, notify: {to: ops@example.com, on: [overdue]}}
        one: {schedule: '*/10 * * * *'}
        two: {schedule: '*/10 * * * *'}
        both: {schedule: {kind: afterAll, parents: [one, two], match: latest}}
    """)
    polls = []

    def poll(leased):
        polls.append((backend.now - START) // MINUTE)
        watching.finish(backend.engine, leased, Polled([], {}))

    backend.on_poll = poll
    live(backend, 3 * MINUTE)
    glitch(backend, meanwhile=lambda: control.run_now(backend.engine, "expected"))
    del polls[:], backend.sent[:]
    live(backend, 19 * MINUTE)
    assert polls == [3, 8, 13, 18]
    assert [(one.message.at - START) // MINUTE for one in backend.sent] == [18]
    assert minutes(backend, "both") == [10, 20]


def test_a_join_that_opened_under_the_wrong_clock_waits_as_long_as_usual(backend):
    join = {"kind": "afterAll", "parents": ["one", "two"], "match": "$parent", "within": "1h"}
    backend.apply({"one": {}, "two": {}, "both": {"schedule": join}})
    backend.outcomes["one"] = Finished("succeeded", "7")
    live(backend, 0)
    glitch(backend, meanwhile=lambda: control.run_now(backend.engine, "one"))
    live(backend, 59 * MINUTE)
    assert not backend.runs("both")
    live(backend, 2 * MINUTE)
    assert [run.status for run in backend.runs("both")] == ["skipped"]


def test_expiry_makes_up_for_a_real_outage(backend):
    backend.apply({"a": {"retention": "15d"}})
    run = control.run_now(backend.engine, "a")
    live(backend, 0)
    while backend.now < START + 15 * DAY - HOUR:
        backend.now += 10 * MINUTE
        tick.tick(backend.engine)
    backend.now += 2 * HOUR
    live(backend, 10 * MINUTE)
    assert backend.store.get(run.key)
    live(backend, 10 * MINUTE)
    assert backend.store.get(run.key) is None


def clock_signals(api):
    return [one for one in api.get("/v1/status")["signals"] if one["name"] == "clock"]


def test_status_reports_the_jump():
    api = Caller()
    live(api.world, 0)
    glitch(api.world)
    assert not api.get("/v1/status")["well"]
    live(api.world, MINUTE)
    (signal,) = clock_signals(api)
    assert not signal["well"] and "set back by 365d, to 2027-03-01T08:00:03" in signal["message"]
    live(api.world, HOUR)
    assert api.get("/v1/status")["well"] and clock_signals(api)


@pytest.mark.parametrize("by", [5 * MINUTE, 2 * HOUR])
def test_status_is_unhealthy_while_the_clock_repeats_what_has_run(by):
    api = Caller()
    api.world.apply({"a": {"schedule": "* * * * *"}})
    live(api.world, 3 * HOUR)
    api.world.now -= by
    api.world.started.clear()
    live(api.world, by - MINUTE)
    assert not api.world.started and not api.get("/v1/status")["well"]
    live(api.world, 2 * MINUTE)
    assert minutes(api.world) == [181] and api.get("/v1/status")["well"]
