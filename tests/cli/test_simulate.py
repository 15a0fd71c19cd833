"""`simulate`, on the real engine."""

import pytest

from tests.cli.support import VALUE, cli, cli_json, shell, write_jobs
from tockwork import limits

DAY = ("--from", "2027-06-01", "--to", "2027-06-01")
SWITCH = {"kind": "switch", "cases": [{"when": "$parent", "branch": "big"}], "default": "small"}


def job(schedule, **keys):
    return {"schedule": schedule, "action": VALUE, **keys}


def after(parent, **keys):
    return {"kind": "afterParent", "parent": parent, **keys}


def told(runs):
    return [
        f"{(r['startedAt'] or r['scheduledFor'])[11:16]} {r['job']} {r['status']}" for r in runs
    ]


@pytest.fixture
def file(tmp_path):
    return lambda jobs, **keys: write_jobs(tmp_path / "jobs.json", jobs, **keys)


def test_nothing_is_executed(file, tmp_path):
    jobs = file({"a": job("0 9 * * *", action=shell("touch ran")), "b": job(after("a"))})
    runs = cli_json("simulate", jobs, *DAY)
    assert told(runs) == ["09:00 a succeeded", "09:00 b succeeded"]
    assert runs[1]["parentRun"] == runs[0]["id"]
    assert list(tmp_path.iterdir()) == [jobs]


def test_both_ends_count(file):
    period = ("--from", "2027-06-01T10:00Z", "--to", "2h")
    jobs = file({"a": job("@hourly"), "b": job({"kind": "interval", "every": "90m"})})
    assert told(cli_json("simulate", jobs, *period)) == [
        "10:00 a succeeded",
        "11:00 a succeeded",
        "11:30 b succeeded",
        "12:00 a succeeded",
    ]


def test_a_failing_job_retries_and_then_calls_its_handler(file):
    notify = {"to": "https://hooks.example/x"}
    jobs = {
        "a": job("0 9 * * *", retry=2, onFailure="page", notify=notify),
        "b": job(after("a")),
        "page": job([]),
    }
    assert told(cli_json("simulate", file(jobs), *DAY, "--fail", "a")) == [
        "09:00 a failed",
        "09:01 a failed",
        "09:06 a failed",
        "09:06 page succeeded",
    ]
    totals = cli("simulate", file(jobs), *DAY, "--fail", "a", "--summary").stdout.splitlines()
    assert totals[0].startswith("4 runs from Tue 2027-06-01 00:00:00 UTC")
    assert totals[1].split() == ["JOB", "RUNS", "SUCCEEDED", "FAILED", "NOTICES"]
    assert totals[2].split() == ["a", "3", "3", "1"]


def test_a_retry_after_the_period_is_left_out(file):
    jobs = file({"a": job("59 23 * * *", retry={"count": 1, "delays": ["1h"]})})
    assert told(cli_json("simulate", jobs, *DAY, "--fail", "a")) == ["23:59 a failed"]


def test_joins_and_cooldowns(file):
    jobs = {
        "a": job("0,10,30 9 * * *", minDelay="20m"),
        "b": job("0 10 * * *"),
        "both": job({"kind": "afterAll", "parents": ["a", "b"], "match": "latest"}),
    }
    assert told(cli_json("simulate", file(jobs), *DAY)) == [
        "09:00 a succeeded",
        "09:10 a skipped",
        "09:30 a succeeded",
        "10:00 b succeeded",
        "10:00 both succeeded",
    ]


def test_runs_that_take_time_overlap_and_time_out(file):
    jobs = {"a": job("0,2,4 9 * * *", overlap="skip"), "b": job(after("a", on="failed"))}
    assert told(cli_json("simulate", file(jobs), *DAY, "--takes", "a=3m")) == [
        "09:00 a succeeded",
        "09:02 a skipped",
        "09:04 a succeeded",
    ]
    slow = told(cli_json("simulate", file(jobs), *DAY, "--takes", "a=1h"))
    assert (slow[0], slow[-1]) == ("09:00 a timedOut", "09:05 b succeeded")


def test_clock_changes_are_shown_in_the_jobs_zone(file):
    jobs = file({"a": job("30 2 * * *")}, timezone="Europe/Oslo")
    period = ("--from", "2027-03-27", "--to", "2027-03-29")
    lines = cli("simulate", jobs, *period).stdout.splitlines()
    assert [line.split("  ")[0] for line in lines[1:4]] == [
        "Sat 2027-03-27 02:30:00 CET",
        "Sun 2027-03-28 03:00:00 CEST",
        "Mon 2027-03-29 02:30:00 CEST",
    ]
    assert (
        "Sun 2027-03-28 01:00:00 UTC" in cli("simulate", jobs, *period, "--timezone", "utc").stdout
    )


def test_what_cannot_be_known_is_said_and_can_be_chosen(file):
    jobs = file(
        {
            "sort": job("0 9 * * *", action=SWITCH),
            "big": job(after("sort", branch="big", forEach="$parent.rows")),
            "small": job(after("sort", branch="small", forEach="$parent.rows")),
            "hooked": {"trigger": {"kind": "webhook"}, "action": VALUE},
            "watcher": {"trigger": {"kind": "folder-watch", "path": "."}, "action": VALUE},
        }
    )
    assert [run["job"] for run in cli_json("simulate", jobs, *DAY)] == ["sort", "small"]
    assumed = cli("simulate", jobs, *DAY).stderr
    assert "sort chooses small. Try --branch sort=big" in assumed
    assert "the forEach of small has one item" in assumed
    assert "no external event comes for hooked, watcher" in assumed

    chosen = (*DAY, "--branch", "sort=big", "--items", "big=3")
    totals = cli_json("simulate", jobs, *chosen, "--summary")
    assert [one["succeeded"] for one in totals] == [1, 3, 0, 0, 0]
    assert "Try" not in cli("simulate", jobs, *chosen).stderr


@pytest.mark.parametrize(
    ("options", "exits", "message"),
    [
        (["--fail", "srot"], 1, "did you mean 'sort'"),
        (["--branch", "sort=huge"], 1, "use one of small, big"),
        (["--branch", "plain=big"], 1, "has no switch"),
        (["--items", "plain=2"], 1, "has no forEach"),
        (["--to", "2027-05-01"], 1, "later than its end"),
        (["--branch", "big"], 2, "JOB=BRANCH"),
        (["--items", "plain=many"], 2, "not a valid integer"),
        (["--takes", "plain=5"], 2, "has no unit"),
    ],
)
def test_choices_that_make_no_sense_are_refused(file, options, exits, message):
    jobs = file({"sort": job("@daily", action=SWITCH), "plain": job("@daily")})
    assert message in cli("simulate", jobs, *DAY, *options, exits=exits).stderr


def test_too_many_slots_are_refused_before_any_is_simulated(file):
    jobs = file({"a": job({"kind": "interval", "every": "1s"})})
    result = cli("simulate", jobs, "--from", "2027-01-01", "--to", "2127-01-01", exits=1)
    assert f"more than {limits.SIMULATED_RUNS:,} runs" in result.stderr


def test_children_count_towards_the_limit(file, monkeypatch):
    monkeypatch.setattr(limits, "SIMULATED_RUNS", 50)
    jobs = file({"a": job("@daily"), "b": job(after("a", forEach="$parent"))})
    assert "more than 50 runs" in cli("simulate", jobs, *DAY, "--items", "b=60", exits=1).stderr
