"""Clock points: when each kind fires, in which zone, and what bounds it."""

import pytest

from tockwork.errors import TockworkError
from tockwork.schedule.instants import MINUTE, from_iso


def test_each_point_fires_on_its_own_even_at_the_same_instant(backend):
    backend.apply(
        """
        fetch:
          schedule:
            - { kind: hourly, minute: 30 }
            - { kind: daily, time: 9:30 }
            - { kind: cron, expression: '45 8 * * Mon-Fri' }
        """
    )
    backend.wait("2h")
    assert backend.starts("fetch") == ["03-01 08:30", "03-01 08:45", "03-01 09:30", "03-01 09:30"]
    assert len(set(backend.executed)) == 4


def test_weekly_and_monthly_points_and_a_day_that_the_month_lacks(backend):
    backend.apply(
        """
        weekly: { schedule: { kind: weekly, days: [Tue, Sat], time: 9am }, endAt: 2027-03-09 }
        last: { schedule: { kind: monthly, day: last, time: '23:00' }, retention: 90d }
        the-31st: { schedule: { kind: monthly, day: 31, time: '06:00' }, retention: 90d }
        """
    )
    backend.wait("10d")
    assert backend.starts("weekly") == ["03-02 09:00", "03-06 09:00", "03-09 09:00"]
    backend.wait("55d")
    assert backend.starts("last") == ["03-31 23:00", "04-30 23:00"]
    assert backend.starts("the-31st") == ["03-31 06:00", "04-30 06:00"]


def test_an_interval_starts_a_period_after_saving_or_at_its_from(backend):
    backend.wait("7s")
    backend.apply(
        """
        plain: { schedule: { kind: interval, every: 90s } }
        anchored: { schedule: { kind: interval, every: 2m, from: '2027-03-01T08:01' } }
        """
    )
    backend.wait("3m")
    assert backend.history("plain") == ["08:01:37 succeeded", "08:03:07 succeeded"]
    assert backend.history("anchored") == ["08:01 succeeded", "08:03 succeeded"]


def test_an_interval_of_one_second_misses_none(backend):
    backend.apply("beat: {schedule: {kind: interval, every: 1s}, endAt: '2027-03-01T08:00:12'}")
    backend.wait("1m")
    assert backend.history("beat") == [f"08:00:{second:02} succeeded" for second in range(1, 13)]


def test_no_restart_apply_slow_run_or_retry_moves_an_interval(backend):
    job = "sync: {schedule: {kind: interval, every: 10m}, retry: 1, action: *held}"
    backend.apply(job)
    backend.wait("13m")
    backend.release(500)
    backend.wait("2m")
    backend.release()
    backend.outage("1m")
    backend.apply(job)
    backend.wait("4m")
    assert backend.history("sync") == ["08:10 failed", "08:14 succeeded", "08:20 running"]


def test_once_fires_once_and_a_time_in_the_past_only_warns(backend):
    applied = backend.apply(
        """
        coming: { schedule: { kind: once, at: '2027-03-01T08:10' } }
        gone: { schedule: { kind: once, at: '2027-03-01T07:59:30' } }
        """
    )
    backend.wait("2d")
    (warning,) = applied["warnings"]
    assert warning["job"] == "gone" and "never" in warning["message"]
    assert (backend.history("coming"), backend.history("gone")) == (["08:10 succeeded"], [])
    assert backend.client.job("coming")["nextRuns"] == []


def test_jitter_is_below_its_duration_stable_for_a_job_and_announced(backend):
    job = {"schedule": {"kind": "hourly", "minute": 10}, "jitter": "10m"}
    backend.apply({"a": job, "b": job})
    announced = backend.client.job("a")["nextRuns"][:2]
    backend.wait("90m")

    def offsets(name):
        runs = backend.runs(name)
        return {from_iso(run["startedAt"]) - from_iso(run["scheduledFor"]) for run in runs}

    (a,), (b,) = offsets("a"), offsets("b")
    assert a != b and 0 <= a < 10 * MINUTE and 0 <= b < 10 * MINUTE
    assert backend.slots("a") == ["08:10 succeeded", "09:10 succeeded"]
    assert [run["startedAt"] for run in backend.runs("a")] == announced


def test_a_pause_between_a_slot_and_its_jittered_start_drops_nothing(backend):
    backend.apply({"a": {"schedule": {"kind": "hourly", "minute": 10}, "jitter": "10m"}})
    start = backend.client.job("a")["nextRuns"][0]
    backend.wait("10m1s")
    backend.client.pause("a")
    backend.wait("1s")
    backend.client.resume("a")
    assert backend.client.job("a")["nextRuns"][0] == start
    backend.wait("20m")
    assert [run["startedAt"] for run in backend.runs("a")] == [start]


def test_start_and_end_bound_clock_points_and_nothing_else(backend):
    backend.apply(
        """
        load: {}
        promo:
          schedule: [{ kind: hourly }, { kind: afterParent, parent: load }]
          startAt: '2027-03-01T10:00'
          endAt: '2027-03-01T11:00'
        """
    )
    backend.run("load")
    backend.wait("1d")
    assert backend.starts("promo") == ["03-01 08:00", "03-01 10:00", "03-01 11:00"]


def test_except_removes_local_dates_and_holidays(backend):
    backend.wait_until("2027-03-24T12:00:00Z")
    backend.apply(
        """
        payroll:
          timezone: Europe/Helsinki
          schedule: { kind: daily, time: '00:30' }
          except: { dates: [2027-03-27], holidays: FI }
        standup:
          schedule: { kind: weekly, days: Tue-Thu, time: '09:00' }
          startAt: 2027-03-29
          except: { holidays: US-CA }
        """
    )
    backend.wait("6d")  # Over Good Friday, Easter Sunday and Easter Monday.
    assert backend.starts("payroll", "Europe/Helsinki") == ["03-25 00:30+02", "03-30 00:30+03"]
    assert backend.client.job("standup")["nextRuns"][0][5:10] == "04-01"  # March 31 is one there.


def test_fixed_times_in_a_gap_fire_once_at_its_end(backend):
    backend.wait_until("2027-03-28T00:00:00Z")
    backend.apply(
        """
        daily: { schedule: { kind: daily, time: '03:30' } }
        several: { schedule: '10,40 3 * * *' }
        hourly: { schedule: { kind: hourly, minute: 30 } }
        """,
        timezone="Europe/Helsinki",
    )
    backend.wait("2h")
    assert backend.starts("daily", "Europe/Helsinki") == ["03-28 04:00+03"]
    assert backend.starts("several", "Europe/Helsinki") == ["03-28 04:00+03"]
    assert backend.starts("hourly", "Europe/Helsinki") == ["03-28 02:30+02", "03-28 04:30+03"]


def test_in_a_repeated_hour_only_a_fixed_time_fires_once(backend):
    backend.wait_until("2027-10-31T00:00:00Z")
    backend.apply(
        """
        daily: { schedule: { kind: daily, time: '03:30' } }
        starred: { schedule: '*/40 3 * * *' }
        day-long: { schedule: { kind: interval, every: 1d } }
        """,
        timezone="Europe/Helsinki",
    )
    backend.wait("1d")
    assert backend.starts("daily", "Europe/Helsinki") == ["10-31 03:30+03"]
    assert backend.starts("starred") == ["10-31 00:40", "10-31 01:00", "10-31 01:40"]
    assert backend.starts("day-long", "Europe/Helsinki") == ["11-01 02:00+02"]


def test_the_nearest_zone_wins(backend):
    backend.apply("installation: {schedule: '0 12 * * *'}", settings={"timezone": "Europe/Oslo"})
    backend.apply(
        """
        file: { schedule: '0 12 * * *' }
        own: { schedule: '0 12 * * *', timezone: europe/moscow }
        line: { schedule: "TZ=Europe/London\\n0 12 * * *", timezone: Europe/Moscow }
        """,
        timezone="Europe/Helsinki",
    )
    backend.wait("5h")
    assert [run["job"] for run in backend.runs()] == ["own", "file", "installation", "line"]
    assert [run["startedAt"][11:13] for run in backend.runs()] == ["09", "10", "11", "12"]


def test_schedule_text_replaces_clock_points_and_keeps_parents(backend):
    backend.apply(
        """
        load: {}
        rollup: { schedule: [{ kind: hourly, minute: 5 }, { kind: afterParent, parent: load }] }
        """
    )
    text = "TZ=Europe/Oslo\n20 9 * * Mon-Fri  # after the load\n"
    backend.client.set_schedule("rollup", text)
    with pytest.raises(TockworkError, match="hour"):
        backend.client.set_schedule("rollup", "0 25 * * *")
    backend.wait("30m")
    backend.run("load")
    assert backend.client.schedule("rollup") == text
    assert backend.starts("rollup") == ["03-01 08:20", "03-01 08:30"]
