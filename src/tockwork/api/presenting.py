"""Records as the API shows them."""

from typing import Any

import msgspec

from tockwork.api import schemas
from tockwork.api.errors import problem_json
from tockwork.engine import payloads
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.queries import job_views, pipeline_views
from tockwork.engine.queries.job_views import JobState
from tockwork.engine.records import Health, Job, Notice, Payload, Run, Watch
from tockwork.engine.rules import admission
from tockwork.errors import Problem
from tockwork.jobs.export import to_yaml
from tockwork.jobs.schedule_text import describe_schedule
from tockwork.schedule.instants import to_iso

_NEXT_RUNS = 5
_RECENT_IN_DETAIL = 10
_NOT_DATA = ("log", "steps", "progress", "links", "answer")


def iso(instant: int | None) -> str | None:
    return None if instant is None else to_iso(instant)


def definition_of(job: Job) -> dict[str, Any]:
    return msgspec.json.decode(job.definition, type=dict[str, Any])


def data_of(run: Run) -> dict[str, Payload]:
    return {name: payload for name, payload in run.data.items() if name not in _NOT_DATA}


def run_json(engine: Engine, run: Run, *, room: int = 0) -> schemas.Run:
    """`room` is how many bytes may be fetched from blobs."""
    sizes = {
        name: len(payload.encode()) if isinstance(payload, str) else payload.size
        for name, payload in data_of(run).items()
    }
    shown: dict[str, msgspec.Raw] = {}
    left_out = []
    for name in ("output", "input"):
        if (payload := run.data.get(name)) is None:
            continue
        if isinstance(payload, str) or sizes[name] <= room:
            shown[name] = msgspec.Raw(payloads.load(engine.blobs, payload))
            room -= 0 if isinstance(payload, str) else sizes[name]
        else:
            left_out.append(name)
    missed = run.missed
    return {
        "id": run.id,
        "job": run.job,
        "status": run.status,
        "reason": run.reason,
        "trigger": run.trigger,
        "attempt": run.attempt,
        "key": run.shown_key,
        "waitsFor": admission.waits_for(run),
        "revision": run.revision,
        "worker": run.worker,
        "scheduledFor": to_iso(run.scheduled_for),
        "startedAt": iso(run.started_at),
        "finishedAt": iso(run.finished_at),
        "at": _moment(run),
        "root": run.root_id,
        "parentRun": run.parent_run,
        "branch": run.branch,
        "step": run.step,
        "input": shown.get("input"),
        "output": shown.get("output"),
        "error": run.error,
        "leftOut": sorted(left_out),
        "sizes": sizes,
        "missed": None
        if missed is None
        else {
            "count": missed.count,
            "firstAt": to_iso(missed.first_at),
            "lastAt": to_iso(missed.last_at),
        },
        "stopping": run.status == "running" and run.stop_reason is not None,
        "retryAt": iso(run.retry_at),
        "nextAttempt": run.next_attempt,
        "firstAttempt": run.first_run,
        "rerunOf": run.rerun_of,
        "backfill": run.backfill,
        "backfillId": run.slot_range if run.backfill else None,
        "reminder": run.trigger == "manual" and not (run.run_now or run.rerun_of or run.first_run),
        "children": list(run.children),
        "answerBy": None if run.finished_at or run.answered_by else iso(run.answer_by_at),
        "answeredBy": run.answered_by,
    }


def jobs_json(engine: Engine, jobs: list[Job], *, recent: int) -> list[schemas.Job]:
    now = engine.now()
    return [_job_json(state, now) for state in job_views.states(engine, jobs, recent=recent)]


def detail_json(engine: Engine, job: Job) -> schemas.JobDetail:
    [state] = job_views.states(engine, [job], recent=_RECENT_IN_DETAIL)
    definition, origin = definition_of(job), job.origin
    failure = (
        job_views.last_failure(engine, job) if state.health and state.health.is_failing else None
    )
    return {
        **_job_json(state, engine.now()),
        "lastFailure": run_json(engine, failure) if failure else None,
        "definition": definition,
        "yaml": to_yaml(definition),
        "revision": job.revision,
        "origin": None
        if origin is None
        else {"file": origin.file, "appliedBy": origin.applied_by, "edited": job.edited},
        "createdAt": to_iso(job.created_at),
        "updatedAt": to_iso(job.updated_at),
        "parents": sorted(job.spec.parents),
        "children": list(job.children),
        "watcher": None if state.watch is None else _watcher_json(state.watch),
        "unsentNotices": list(map(notice_json, job_views.unsent_notices(engine, job.name))),
        "warnings": [
            problem_json(
                Problem(f"its afterAll runs as match: latest, as {fault}", job.name, "schedule")
            )
            for fault in pipeline_views.join_faults(engine, job)
        ],
    }


def unhealthy_reasons(health: Health | None) -> list[schemas.Trouble]:
    if health is None:
        return []
    signs: dict[schemas.Trouble, bool] = {
        "failing": health.is_failing,
        "overdue": health.overdue,
        "watcherFailing": health.watcher_failing,
    }
    return [name for name, present in signs.items() if present]


def notice_json(notice: Notice) -> schemas.UnsentNotice:
    return {
        "job": notice.job,
        "to": notice.to,
        "occasion": notice.message.occasion,
        "at": to_iso(notice.message.at),
        "attempts": notice.attempts,
        "error": notice.error,
        "retryAt": iso(notice.due_at),
    }


def _job_json(state: JobState, now: int) -> schemas.Job:
    job, spec = state.job, state.job.spec
    recent = list(map(outcome_json, state.recent))
    return {
        "name": job.name,
        "description": spec.description,
        "tags": list(spec.tags),
        "enabled": spec.enabled,
        "paused": job.paused,
        "states": _states(state),
        "trouble": unhealthy_reasons(state.health),
        "schedule": describe_schedule(spec),
        "timezone": spec.timetable.zone,
        "trigger": spec.trigger.kind if spec.trigger else None,
        "nextRuns": list(map(to_iso, job_views.next_runs(job, now, _NEXT_RUNS))),
        "lastRun": recent[0] if recent else None,
        "recent": recent,
        "edgesDigest": digest([edge.id for edge in spec.edges], spec.on_failure, *job.children),
    }


def _states(state: JobState) -> list[schemas.State]:
    found: list[schemas.State] = [*unhealthy_reasons(state.health)]
    if not state.job.spec.enabled:
        found.append("disabled")
    if state.job.paused:
        found.append("paused")
    if not found or state.activity in ("running", "queued"):
        found.append(state.activity)
    return found


def outcome_json(run: Run) -> schemas.Outcome:
    return {
        "id": run.id,
        "status": run.status,
        "reason": run.reason,
        "scheduledFor": to_iso(run.scheduled_for),
        "startedAt": iso(run.started_at),
        "finishedAt": iso(run.finished_at),
        "at": _moment(run),
    }


def _moment(run: Run) -> str:
    return to_iso(run.started_at or run.finished_at or run.ready_at)


def _watcher_json(watch: Watch) -> schemas.Watcher:
    earlier = "" if watch.noted_at == watch.polled_at else f"Earlier, at {iso(watch.noted_at)}: "
    return {
        "polledAt": iso(watch.polled_at),
        # While a poll is under way, the due time is the end of its lease.
        "nextPollAt": None if watch.claim else iso(watch.due_at),
        "hasBaseline": watch.position is not None,
        "failures": watch.failures,
        "error": watch.error,
        "note": watch.note and earlier + watch.note,
    }
