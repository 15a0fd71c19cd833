"""When a job counts as failing, overdue or recovered, and who is told."""

from tockwork.engine.changes import Change
from tockwork.engine.ids import digest, stamp
from tockwork.engine.records import FAILURES, Health, Job, Message, Notice, Run
from tockwork.jobs.spec import Occasion
from tockwork.schedule.instants import SECOND

_FAN_OUTS_REMEMBERED = 20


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
    health = _checked(change, job, health)
    occasion = None
    if _counts_in_order(run) and (run.status == "succeeded" or run.status in FAILURES):
        health = health or _blank(job)
        if run.ready_at > health.newest_at or health.newest_at > now:
            health.newest_at = run.ready_at
            _write(change, health)
    if run.status in FAILURES:
        health = health or _blank(job)
        occasion = _note_failure(change, run, job, health)
    elif run.status == "succeeded" and run.fan_out:
        run.reports_fan_out = success_is_news(run, job, health)
    elif run.status == "succeeded":
        occasion = note_success(change, run, job, health, now)
    notify = job.spec.notify
    if notify and occasion and occasion in notify.on:
        run.occasions = (occasion,)
    elif notify and "output" in notify.on and "log" in run.data:
        run.occasions = ("output",)


def note_retry(change: Change, run: Run, job: Job, health: Health | None) -> None:
    """The job shows as failing until a success, though nobody is told of this attempt."""
    if run.backfill:
        return
    health = _checked(change, job, health) or _blank(job)
    if _sets_state(run, health) and not health.is_failing:
        health.attempt_failed = True
        _write(change, health)


def _counts_in_order(run: Run) -> bool:
    """People answer in any order, so runs that wait for them count in the order of the history.
    To know that order for all runs would cost every success a write."""
    return run.callback_token is not None and not run.backfill and not run.fan_out


def _sets_state(run: Run, health: Health) -> bool:
    """Neither a backfill nor a run that a newer one has overtaken says how the job is today."""
    return not run.backfill and not (_counts_in_order(run) and run.ready_at < health.newest_at)


def _write(change: Change, health: Health) -> None:
    if all(item is not health for item in change.puts):
        change.puts.append(health)


def _blank(job: Job) -> Health:
    return of_this_incarnation(None, job)


def _checked(change: Change, job: Job, health: Health | None) -> Health | None:
    if health and health.incarnation != job.incarnation:
        # Either the item belongs to a deleted job, or `job` is stale. The check catches the latter.
        change.checks.append((job.key, job.version))
    return health and of_this_incarnation(health, job)


def note_success(change: Change, run: Run, job: Job, health: Health | None, now: int) -> Occasion:
    """For a lone run, or for the last of a fan-out in which all have succeeded."""
    if health is None:
        return "succeeded"
    repaired = run.fan_out in health.failed_fan_outs
    if repaired:
        health.failed_fan_outs = tuple(one for one in health.failed_fan_outs if one != run.fan_out)
    notify, since = job.spec.notify, health.expected_since_at
    was_told = health.failures >= (notify.after if notify else 1) or health.overdue
    news = health.is_failing or health.overdue or (since is not None and now - since >= SECOND)
    # An overtaken success still ends the wait for one, unless that would hide a newer failure.
    counts = _sets_state(run, health) or not (run.backfill or health.is_failing)
    if news and counts:
        health.failures, health.attempt_failed = 0, False
        expect_from(health, job, max(now, since or 0))  # A slow write may follow a later success.
    if repaired or (news and counts):
        _write(change, health)
    recovered = was_told and counts and notify and "recovered" in notify.on
    return "recovered" if recovered else "succeeded"


def _note_failure(change: Change, run: Run, job: Job, health: Health) -> Occasion | None:
    if run.fan_out in health.failed_fan_outs:
        return None
    patience = job.spec.notify.after if job.spec.notify else 1
    if run.fan_out:
        health.failed_fan_outs = (*health.failed_fan_outs, run.fan_out)[-_FAN_OUTS_REMEMBERED:]
    sets_state = _sets_state(run, health)
    counts = health.failures < patience and sets_state
    health.failures += counts
    if counts or run.fan_out:
        _write(change, health)
    return "failed" if (health.failures if sets_state else 1) >= patience else None


def success_is_news(run: Run, job: Job, health: Health | None) -> bool:
    if job.spec.notify and "succeeded" in job.spec.notify.on:
        return True
    if health is None or run.backfill:
        return False
    return health.is_failing or health.overdue or health.expected_since_at is not None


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
