"""Holding the whole installation for maintenance, and releasing it."""

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.records import HOLD_QUEUE, Hold, Reconciliation

_WINDOWS_REMEMBERED = 100


def hold(engine: Engine, by: str | None = None) -> Hold:
    """Nothing starts from now on. What is running goes on to its end, or to its next wait."""
    for _ in engine.tries():
        state = engine.hold() or Hold()
        if state.since_at is not None:
            break
        state.since_at, state.by = engine.now(), by
        if engine.commit(Change(state)):
            break
    return state


def release(engine: Engine) -> Hold:
    for _ in engine.tries():
        state, now = engine.hold() or Hold(), engine.now()
        if state.since_at is None:
            break
        state.past = (*state.past, (min(state.since_at, now), now))[-_WINDOWS_REMEMBERED:]
        state.since_at = state.by = None
        waking = Reconciliation(
            job="", incarnation="", id=engine.token(), partitions=(HOLD_QUEUE,), due_at=now
        )
        if engine.commit(Change(state, waking)):
            break
    return state
