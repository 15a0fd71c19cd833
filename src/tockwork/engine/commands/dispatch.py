"""What a hint leads to. The table decides: a hint that is stale or repeated leads to nothing."""

from tockwork.engine.changes import Change, Hint
from tockwork.engine.commands import (
    backfills,
    catalog,
    claims,
    deleted_jobs,
    deliveries,
    fan_outs,
    followups,
    holders,
    joining,
    leases,
    limit_queues,
    matching,
    schedules,
    settle,
    slot_ranges,
    wait_queue,
    watching,
)
from tockwork.engine.commands.settle import Claim
from tockwork.engine.commands.watching import Poll
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    UNFINISHED,
    FanOut,
    Health,
    Item,
    Job,
    Join,
    Limit,
    MatchedJoin,
    Notice,
    Reconciliation,
    Run,
    SlotRange,
    Watch,
    job_key,
)
from tockwork.engine.rules import health, holds
from tockwork.expressions import TooSlow, hurried

Task = Poll | Notice | Run
"""A Run here has ended, and its children's `forEach` or `match` is too slow to wait for. Or it has
a `claim` that was handed over, and the lease is to be renewed or ended."""
Work = Claim | Task
"""Leased to the caller, who does it and stores the result."""


def dispatch(engine: Engine, hint: Hint, *, deadline: int | None = None) -> Work | None:
    """Call it no earlier than `hint.at`. Raises `claims.NoTime`, having written nothing, rather
    than lease work that might not end by `deadline`."""
    if hint.schedule_version is not None:
        return claims.claim(engine, hint, None, deadline)
    item = engine.store.get(hint.key)
    if item is None or item.due_at is None:
        return None
    if isinstance(item, Run) and item.status not in UNFINISHED:
        try:
            with hurried():
                followups.follow_up(engine, item)
        except TooSlow:
            return engine.read(Run, item.key)
        return None
    now = engine.now()
    if item.due_at > now:
        if isinstance(item, Run) and item.was_due_at:
            leases.index(engine, item)
        return None

    match item:
        case Run() if item.claim and item.handover and engine.hands_over:
            return item
        case Run() if item.claim and not item.repeatable:
            settle.interrupt(engine, item, "its worker stopped without reporting an outcome")
        case Run():
            return claims.claim(engine, hint, item, deadline)
        case Watch():
            _need(now + watching.LEASE, deadline)
            return watching.lease(engine, item)
        case Notice():
            _need(now + deliveries.LEASE, deadline)
            return deliveries.lease(engine, item)
        case SlotRange() | Join() | MatchedJoin() | FanOut() | Limit():
            _advance(engine, item)
        case Reconciliation(of="queues"):
            wait_queue.reconcile(engine, item)
        case Reconciliation(of="keys"):
            wait_queue.wake_keys(engine, item)
        case Reconciliation(of="inFlight"):
            deleted_jobs.cancel_waiting(engine, item)
        case Reconciliation(of="holders"):
            holders.reconcile(engine, item)
        case Reconciliation(of="schedules"):
            schedules.reconcile(engine, item)
        case Reconciliation(of="leases"):
            leases.reconcile(engine, item)
        case Job():
            catalog.end_grace(engine, item.name)
        case Health():
            _turn_overdue(engine, item, now)
    return None


def _turn_overdue(engine: Engine, state: Health, now: int) -> None:
    if job := engine.read(Job, job_key(state.job)):
        since, period = state.expected_since_at or 0, job.spec.expect_success_every or 0
        state.due_at = holds.postponed(engine.hold(), since, period, now)
        engine.commit(Change(state) if state.due_at else health.turn_overdue(state, job, now))


def _advance(engine: Engine, due: SlotRange | Join | MatchedJoin | FanOut | Limit) -> None:
    """These items wait for runs. Each looks at them again after a lost race."""
    item: Item | None = due
    for losses in engine.tries():
        if losses:
            item = engine.store.get(due.key)
        if item is None or item.due_at is None or item.due_at > engine.now():
            return
        match item:
            case Join():
                stored = joining.advance(engine, item)
            case MatchedJoin():
                stored = matching.give_up(engine, item)
            case Limit():
                stored = limit_queues.call_next(engine, item.name)
            case FanOut():
                stored = fan_outs.advance(engine, item)
            case SlotRange():
                advance = backfills.advance if item.trigger == "backfill" else slot_ranges.advance
                stored = advance(engine, item)
        if stored:
            return


def needs_worker(item: Item) -> bool:
    """Whether dispatching it may give Work. Anything else is bookkeeping."""
    return isinstance(item, Watch | Notice) or (isinstance(item, Run) and item.status in UNFINISHED)


def _need(until: int, deadline: int | None) -> None:
    if deadline is not None and until > deadline:
        raise claims.NoTime
