"""Wrote `format-1-pipelines`: pipelines that are caught half-way. It needs the code of format 1,
so it runs only in a checkout of the commit adfe93b:

    PYTHONPATH=src:. python THIS-FILE NEW-FOLDER
"""

# ruff: noqa: I001 (some of these modules are no longer here)
import json
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import tests.conftest  # noqa: F401 (keeps boto3 away from any real account)
from tests.formats import sample
from tests.support.home import START, Home
from tockwork.engine import control, followups, settle
from tockwork.engine.core import Engine
from tockwork.instants import DAY, HOUR, MINUTE, to_iso
from tockwork.work import Finished, Suspended

JOBS = """
orders: {}
stock: {}
both: {schedule: {kind: afterAll, parents: [orders, stock]}}
nightly: {schedule: '0 2 * * *'}
load: {schedule: {kind: afterParent, parent: nightly}}
flaky: {retry: {count: 1, delays: [10m]}}
after-flaky: {schedule: {kind: afterParent, parent: flaky}}
paged-item: {schedule: {kind: afterParent, parent: paged, forEach: 'range(60) | list'}}
"""
DIAMOND = """
NAME: {}
NAME-fast: {schedule: {kind: afterParent, parent: NAME}}
NAME-slow: {schedule: {kind: afterParent, parent: NAME}}
NAME-join: {schedule: {kind: afterAll, parents: [NAME-fast, NAME-slow]}}
"""
FAILED = Finished("failed", error="boom")


def its_time(attempt):
    return Finished("succeeded", json.dumps(to_iso(attempt.scheduled_for)))


def asleep(minutes):
    return Suspended(minutes * MINUTE, '{"index":0}', repeatable=True)


def in_turn(*outcomes):
    """After these, it succeeds."""
    left = iter(outcomes)
    return lambda attempt: next(left, None) or its_time(attempt)


def lived_in():
    home = Home()
    engine = home.engine
    diamonds = "".join(DIAMOND.replace("NAME", name) for name in ("half", "stale", "paged"))
    jobs = home.apply(JOBS + diamonds).differences
    home.outcomes = {one.job: its_time for one in jobs} | {
        "nightly": in_turn(None, None, None, FAILED, FAILED),
        "load": in_turn(None, FAILED, FAILED),
        "history": in_turn(None, None, asleep(10)),
        "caught": in_turn(None, asleep(10)),
        "flaky": FAILED,
        "half-slow": asleep(10),
        "stale-fast": in_turn(FAILED, asleep(10)),
        "stale-slow": in_turn(None, asleep(20)),
        "paged": None,
        "paged-item": lambda attempt: FAILED if attempt.data["item"] == "20" else its_time(attempt),
    }
    # Five nights. The load fails in the second and third, and nightly in the fourth and fifth.
    home.wait("115h")
    for job in ("load", "nightly"):
        control.rerun(engine, home.runs(job)[-1].id)
    control.run_now(engine, "stale")
    home.apply("history: {schedule: '0 1 * * *'}")
    home.apply("caught: {schedule: '30 * * * *', catchUp: all}")
    home.wait()

    home.now += 5 * HOUR
    assert home.now == START + 5 * DAY
    control.backfill(engine, "history", START - 5 * DAY, START, every_slot=False, dry_run=False)
    for job in ("orders", "flaky", "half", "stale", "paged"):
        control.run_now(engine, job)
    home.wait("1m")

    # The server stops after the first page of paged's children, which then run.
    (claim,) = home.held
    paged, commit = settle.settle(engine, claim, its_time(claim.attempt)), Engine.commit

    def commit_and_stop(engine, change):
        commit(engine, change)
        raise InterruptedError

    with suppress(InterruptedError), mock.patch.object(Engine, "commit", commit_and_stop):
        followups.follow_up(engine, paged)
    with mock.patch.object(followups, "follow_up", only_others(followups.follow_up)):
        home.wait()
    return home


def only_others(follow_up):
    return lambda engine, run: run.job == "paged" or follow_up(engine, run)


if __name__ == "__main__":
    with mock.patch.object(sample, "lived_in", lived_in):
        sample.write(Path(sys.argv[1]))
