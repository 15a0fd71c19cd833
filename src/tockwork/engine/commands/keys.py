"""Giving a run its key: the value of its job's `per`, or else its run-time schedule's key."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from tockwork import limits
from tockwork.engine import payloads
from tockwork.engine.core import Engine
from tockwork.engine.records import Item, Job, Run, wait_queue_of
from tockwork.engine.rules import transitions
from tockwork.engine.rules.admission import takes_turns
from tockwork.errors import NotFound
from tockwork.expressions import ExpressionError, Scope, evaluate, run_facts
from tockwork.expressions.aside import patiently
from tockwork.expressions.syntax import parse
from tockwork.expressions.values import as_text


def assign(engine: Engine, run: Run, job: Job, known: Mapping[str, str] = {}) -> None:
    """Call it before a run is enqueued, so that it keeps its order among its key's runs. A run
    that is stored without gets its key when it is claimed. `known` is data that is at hand."""
    if run.error or not transitions.lacks_key(run, job):
        return
    if job.spec.per is None:
        run.per = run.schedule
        return
    names = parse(job.spec.per).names
    try:
        data = {
            name: known.get(name) or payloads.load(engine.blobs, one)
            for name, one in run.data.items()
            if name.partition(".")[0] in names
        }
        key = key_from(job.spec.per, scope_of(run, job, data))
        if len(key) > limits.KEY_CHARACTERS:
            raise ExpressionError(
                f"{job.spec.per} is longer than {limits.KEY_CHARACTERS:,} characters"
            )
        run.per = key
    except (ExpressionError, NotFound) as error:
        run.error = f"per: {error}"


def first_without_key(engine: Engine, job: Job) -> Item | None:
    """The oldest entry in the wait queue of the job as a whole."""
    entries = engine.store.partition(wait_queue_of(job.first_name, job.incarnation), limit=1)
    return entries[0] if entries else None


def may_pass_an_older_run(engine: Engine, run: Run, job: Job) -> bool:
    """One that waited when the job was given `per` may turn out to have the same key."""
    if not job.active or (run.holds_semaphore and not run.has_grant):
        return False
    keeps_order = job.spec.overlap == "queue" or takes_turns(run, job)
    first = first_without_key(engine, job) if keeps_order and run.per is not None else None
    return first is not None and first.key[1] < run.key[1]


def key_from(expression: str, scope: Scope) -> str:
    """17, 17.0 and "17" are one key. Raises ExpressionError."""
    key: Any = patiently(partial(evaluate, expression, scope))
    if key is None or key == "":
        raise ExpressionError(f"{expression} is {'null' if key is None else 'empty'}")
    if isinstance(key, dict | list):
        return msgspec.json.encode(key, order="sorted").decode()
    return as_text(int(key) if isinstance(key, float) and key.is_integer() else key)


def scope_of(run: Run, job: Job, data: Mapping[str, str]) -> Scope:
    """For an expression that is evaluated before the run starts: `when`, `forEach` or `per`."""
    facts = run_facts(
        run_id=run.id,
        job=run.job,
        attempt=run.attempt,
        trigger=run.trigger,
        scheduled_for=run.scheduled_for,
        started_at=run.ready_at,
        parent_run=run.parent_run,
        root=run.root_id,
        key=run.shown_key,
    )
    return Scope(data, run=facts, zone=job.spec.timetable.zone)
