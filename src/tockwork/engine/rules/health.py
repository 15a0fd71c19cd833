"""When a job counts as failing, overdue or recovered, and who is told."""

from typing import Literal

from tockwork.engine.changes import Change
from tockwork.engine.ids import digest, stamp
from tockwork.engine.records import FAILURES, Health, Job, Message, Notice, Run
from tockwork.schedule.instants import SECOND


def of_this_incarnation(stored: Health | None, job: Job) -> Health:
    """Gives a blank item in place of one that a deleted job of the same name left behind."""
    if stored and stored.incarnation == job.incarnation:
        return stored
    return Health(
        version=stored.version if stored else 0, job=job.name, incarnation=job.incarnation
    )


def note_outcome(change: Change, run: Run, job: Job, health: Health | None, now: int) -> None:
    """Notes a last attempt. The item is written only when it has news, so that the runs of a busy
    job do not contend for it."""
    if health and health.incarnation != job.incarnation:
        # Either the item belongs to a deleted job, or `job` is stale. The check catches the latter.
        change.checks.append((job.key, job.version))
        health = of_this_incarnation(health, job)
    notify = job.spec.notify
    patience = notify.after if notify else 1
    occasion: Literal["failed", "recovered", "succeeded"] | None = None
    if run.status in FAILURES:
        health = health or Health(job=job.name, incarnation=job.incarnation)
        if health.failures < patience:
            health.failures += 1
            change.puts.append(health)
        if health.failures >= patience:
            occasion = "failed"
    elif run.status == "succeeded":
        occasion = "succeeded"
        if health:
            if (
                notify
                and "recovered" in notify.on
                and (health.failures >= patience or health.overdue)
            ):
                occasion = "recovered"
            since = health.expected_since_at
            if health.failures or health.overdue or (since is not None and now - since >= SECOND):
                health.failures = 0
                expect_from(health, job, now)
                change.puts.append(health)
    if notify and occasion in notify.on:
        assert occasion is not None
        run.occasions = (occasion,)
    elif notify and "output" in notify.on and "log" in run.data:
        run.occasions = ("output",)


def expect_from(health: Health, job: Job, since: int) -> None:
    """Restarts the wait for a success. A job that is switched off is not expected to succeed."""
    period = job.spec.expect_success_every
    health.overdue = False
    if period is None or not job.active:
        health.expected_since_at = health.due_at = None
    else:
        health.expected_since_at, health.due_at = since, since + period


def turn_overdue(health: Health, job: Job, now: int) -> Change:
    last = health.expected_since_at
    health.overdue, health.due_at = True, None
    message = Message("overdue", job.name, now, job.spec.timetable.zone)
    return Change(health, *notices(job, message, f"overdue {last}", now))


def note_watcher(health: Health, job: Job, error: str | None, now: int) -> Change:
    health.watcher_failing = error is not None
    zone = job.spec.timetable.zone
    message = Message("failed" if error else "recovered", job.name, now, zone, error=error)
    if job.spec.trigger:
        message.step = f"{job.spec.trigger.kind} poll"
    return Change(health, *notices(job, message, f"watcher {health.version}", now))


def notices(job: Job, message: Message, cause: str, now: int) -> list[Notice]:
    notify = job.spec.notify
    if not notify or message.occasion not in notify.on:
        return []
    return [
        Notice(
            job=job.name,
            id=f"{stamp(message.at)}.{digest(job.incarnation, cause, position)}",
            to=to,
            message=message,
            due_at=now,
        )
        for position, to in enumerate(notify.to)
    ]
