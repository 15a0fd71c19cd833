"""Jobs and their health, as lines for people."""

from collections.abc import Sequence

from tockwork.api.schemas import Job, Trouble, UnsentNotice
from tockwork.backends import wall_clock
from tockwork.cli import run_text, times
from tockwork.cli.table import Column, table
from tockwork.cli.terminal import Line, Part, Toned, counted, faint, strong
from tockwork.schedule.instants import from_iso

_PROBLEMS = {"failing": "failing", "overdue": "overdue", "watcherFailing": "polls failing"}


def problems(found: Sequence[Trouble]) -> str:
    return ", ".join(_PROBLEMS[reason] for reason in found)


def state(job: Job) -> Toned:
    """A job that is healthy or idle is called active."""
    words = [_PROBLEMS.get(one, one) for one in job["states"] if one not in ("healthy", "idle")]
    if not words:
        return Toned("active", "plain")
    is_off = job["paused"] or not job["enabled"]
    return Toned(", ".join(words), "bad" if job["trouble"] else "odd" if is_off else "busy")


def job_table(jobs: Sequence[Job]) -> list[Line]:
    now = wall_clock()

    def row(job: Job) -> list[Part]:
        last = job["lastRun"]
        coming = from_iso(job["nextRuns"][0]) if job["nextRuns"] else None
        return [
            strong(job["name"]),
            state(job),
            job["schedule"],
            run_text.status(last) if last else "",
            faint(times.relative(run_text.moment(last), now)) if last else "",
            "" if coming is None else times.relative(coming, now),
            "" if coming is None else faint(times.in_brief(coming, now)),
            faint(", ".join(job["tags"])),
        ]

    columns = [
        Column("JOB"),
        Column("STATE"),
        Column("SCHEDULE", least=28, spare=1),
        Column("LAST RUN"),
        Column("WHEN", spare=3),
        Column("NEXT RUN", spare=2),
        Column(f"AT ({times.on_clock(now):%Z})", spare=4),
        Column("TAGS", least=20, spare=5),
    ]
    return table(columns, list(map(row, jobs)))


def unsent(notice: UnsentNotice) -> str:
    retry = notice["retryAt"] and times.relative(from_iso(notice["retryAt"]), wall_clock())
    return (
        f"{notice['occasion']!r} to {notice['to']}: {notice['error']} "
        f"({counted(notice['attempts'], 'attempt')}, {f'next {retry}' if retry else 'given up'})"
    )
