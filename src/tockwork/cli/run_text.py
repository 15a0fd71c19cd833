"""Runs, as lines for people."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tockwork.api.schemas import Outcome, Run
from tockwork.backends import wall_clock
from tockwork.cli import terminal, times
from tockwork.cli.table import Column, cut, facts, table
from tockwork.cli.target import Target
from tockwork.cli.terminal import Line, Part, Tone, Toned, counted, faint, strong
from tockwork.schedule.instants import from_iso

UNFINISHED = ("queued", "running")
TONES: dict[str, Tone] = {
    "queued": "busy",
    "running": "busy",
    "succeeded": "good",
    "failed": "bad",
    "timedOut": "bad",
    "interrupted": "bad",
    "cancelled": "odd",
    "skipped": "faint",
}
_WAITS = {
    "hold": "waiting for the release",
    "pause": "waiting for the resume",
    "debounce": "waiting for triggers to pause",
}
_RUN_TIME = r"\.[0-9]{8}T[0-9]{9}\."
_DATA_LINES = 30
_DATA_CHARACTERS = 4000


def is_run_id(name: str) -> bool:
    """Whether the text is a run's id rather than a job's name."""
    return re.search(_RUN_TIME, name) is not None


def ready_at(run_id: str) -> int:
    """The time in a run's id, by which it is listed."""
    stamp = run_id.rsplit(".", 2)[1]
    return from_iso(f"{stamp[:15]}.{stamp[15:]}Z")


def status(run: Run | Outcome) -> Toned:
    return Toned(run["status"], TONES[run["status"]])


def moment(run: Run | Outcome) -> int:
    """When the run started, will start, or was skipped."""
    return from_iso(run["at"])


def took(run: Run, now: int) -> str:
    if run["startedAt"] is None:
        return ""
    end = from_iso(run["finishedAt"]) if run["finishedAt"] else now
    return times.span(end - from_iso(run["startedAt"]))


def remark(run: Run) -> Toned:
    asking = "waiting for an answer" if run["answerBy"] else _waiting(run)
    return remark_from(
        attempt=run["attempt"],
        reason="stopping" if run["stopping"] else run["reason"] or asking,
        missed=run["missed"]["count"] if run["missed"] else 0,
        branch=run["branch"],
        step=run["step"],
        error=run["error"],
    )


def _waiting(run: Run) -> str | None:
    cause = run["waitsFor"]
    return cause and _WAITS.get(cause, f"waiting for the {cause}")


def remark_from(
    *,
    attempt: int,
    reason: str | None,
    missed: int,
    branch: str | None,
    step: str | None,
    error: str | None,
) -> Toned:
    """Whatever sets a run apart from a plain success."""
    parts = [
        attempt > 1 and f"attempt {attempt}",
        f"missed {counted(missed, 'slot')}" if missed else reason,
        branch and f"branch {branch}",
        error and (f"step {step}: {error}" if step else error),
    ]
    return Toned("; ".join(part for part in parts if part), "bad" if error else "faint")


def run_table(runs: Sequence[Run]) -> list[Line]:
    now = wall_clock()
    columns = [
        Column("RUN"),
        Column("STATUS"),
        Column("KEY", least=12),
        Column(f"TIME ({times.on_clock(now):%Z})", spare=1),
        Column("WHEN", spare=3),
        Column("TOOK", spare=2, right=True),
        Column("TRIGGER", spare=4),
        Column("DETAILS", below=True),
    ]
    rows: list[list[Part]] = [
        [
            run["id"],
            status(run),
            run["key"] or "",
            times.in_brief(moment(run), now),
            faint(times.relative(moment(run), now)),
            took(run, now),
            run["trigger"],
            _details(run, now),
        ]
        for run in runs
    ]
    return table(columns, rows)


def _details(run: Run, now: int) -> Toned:
    """A backfill's runs start one after another, so only their slots tell them apart."""
    text, tone = remark(run)
    if run["trigger"] != "backfill":
        return Toned(text, tone)
    slot = f"for {times.in_brief(from_iso(run['scheduledFor']), now)}"
    return Toned(f"{slot}; {text}" if text else slot, tone)


def run_facts(run: Run, target: Target) -> list[Line]:
    state: Line = [status(run)]
    if reason := run["reason"] or ("stopping" if run["stopping"] else _waiting(run)):
        state.append(f" ({reason})")
    if duration := took(run, wall_clock()):
        state.append(f" {'in' if run['finishedAt'] else 'for'} {duration}")
    missed = run["missed"]
    if missed:
        first, last = (times.in_full(from_iso(at)) for at in (missed["firstAt"], missed["lastAt"]))
        state.append(f": {counted(missed['count'], 'slot')}, from {first} to {last}")
    attempt = f", attempt {run['attempt']}" if run["attempt"] > 1 else ""
    lines = facts(
        [
            ("Run", strong(run["id"])),
            ("Status", state),
            ("Key", run["key"]),
            ("Trigger", run["trigger"] + attempt),
            ("Worker", run["worker"]),
            ("Scheduled", times.told(run["scheduledFor"])),
            ("Started", times.told(run["startedAt"])),
            ("Parent", run["parentRun"]),
            ("Rerun of", run["rerunOf"]),
            ("Answer by", times.told(run["answerBy"])),
            ("Answered", run["answeredBy"] and f"by {run['answeredBy']}"),
            ("Branch", run["branch"]),
            ("Step", run["step"]),
            ("Error", run["error"] and Toned(run["error"], "bad")),
            ("Retry", run["nextAttempt"]),
            ("Retry at", times.told(run["retryAt"])),
            ("Input", data(run["input"])),
            ("Output", data(run["output"])),
            ("Children", "\n".join(run["children"])),
        ]
    )
    if run["answerBy"]:
        lines.append(target.tip("Answer it", "answer", run["id"]))
    elif run["status"] == "running" or (run["status"] == "queued" and moment(run) <= wall_clock()):
        lines.append(target.tip("Follow it", "logs", "--follow", run["id"]))
    elif run["error"] and run["startedAt"]:
        lines.append(target.tip("Its log", "logs", run["id"]))
    return lines


def data(value: Any) -> Line:
    """The start of an input or an output."""
    if value is None:
        return []
    text = value.rstrip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) and len(text) > min(terminal.width(), 100) - 12:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    shown = "\n".join(cut(text[: _DATA_CHARACTERS + 1], _DATA_CHARACTERS).split("\n")[:_DATA_LINES])
    return [shown] if shown == text else [shown, faint("\n(--json gives all of it)")]
