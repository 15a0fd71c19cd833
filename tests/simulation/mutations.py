"""Safeguards of the product, and how to take each out for a while, by rewriting its source."""

import inspect
import textwrap
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from tockwork.backends.aws import store
from tockwork.engine.commands import (
    claims,
    cursors,
    events,
    followups,
    settle,
    slot_ranges,
    tick,
    waiting,
    watching,
)
from tockwork.engine.rules import admission, children, joins, slots, transitions


class Mutation(NamedTuple):
    function: Callable
    safeguard: str
    replacement: str
    rule: str
    """The rule of the model that must object."""
    seed: int

    @contextmanager
    def applied(self):
        source = textwrap.dedent(inspect.getsource(self.function))
        assert source.count(self.safeguard) == 1, "the safeguard has moved; update its mutation"
        made = {}
        exec(source.replace(self.safeguard, self.replacement), self.function.__globals__, made)
        original = self.function.__code__
        self.function.__code__ = made[self.function.__name__].__code__
        try:
            yield
        finally:
            self.function.__code__ = original


MUTATIONS = {
    "a claim is a conditional write": Mutation(
        claims.claim,
        "if engine.commit(change):",
        "if engine.commit(change) or attempt:",
        "no_attempt_starts_twice",
        1,
    ),
    "a lost answer is told from a lost race": Mutation(
        claims.claim, "run.claim == token", "False", "only_a_lost_worker_interrupts", 35
    ),
    "an edit voids the slots planned before it": Mutation(
        cursors._slot_run,
        "job.schedule_version != hint.schedule_version",
        "False",
        "each_slot_is_accounted_for_once",
        1,
    ),
    "a slot long past is left to the tick": Mutation(
        claims.claim, "<= slots.MISSED_AFTER", "", "late_slots_follow_catch_up", 1
    ),
    "a late slot is claimed together with the cursor": Mutation(
        claims.claim,
        "now - hint.at > slots.FRESH_SLOT",
        "False",
        "each_slot_is_accounted_for_once",
        149,
    ),
    "a run is claimed only with time to finish": Mutation(
        claims.claim, "raise NoTime", "pass", "the_time_limit_ends_no_action", 177
    ),
    "a lease outlasts the timeout": Mutation(
        claims._start, " + LEASE_MARGIN", " - 30_000", "only_a_lost_worker_interrupts", 7
    ),
    "a run falls asleep only if the semaphore is unchanged": Mutation(
        waiting.for_its_job,
        "change.checks.append((semaphore.key, semaphore.version))",
        "pass",
        "no_run_sleeps_without_cause",
        31,
    ),
    "a run falls asleep only if its job is unchanged": Mutation(
        waiting.for_its_job,
        "change.checks.append((job.key, job.version))",
        "pass",
        "no_run_sleeps_without_cause",
        7,
    ),
    "a start is written to the semaphore": Mutation(
        transitions.take_semaphore,
        "change.puts.append(semaphore)",
        "pass",
        "starts_respect_the_limits",
        1,
    ),
    "a queue keeps its order": Mutation(
        admission._apply_overlap,
        "sum(other < place for other in others)",
        "0",
        "starts_respect_the_limits",
        1,
    ),
    "a retry waits out the cooldown": Mutation(
        admission._apply_min_delay,
        "if not _waits_its_turn(run):",
        "if True:",
        "refusals_have_a_cause",
        7,
    ),
    "only its own claim settles a run": Mutation(
        settle.store_outcome, " or run.claim != token", "", "outcomes_are_final", 7
    ),
    "a release wakes the wait queue": Mutation(
        transitions._make_room, "return uses_wait_queue or", "return", "nothing_is_left_to_do", 1
    ),
    "a run whose worker died is not run again": Mutation(
        settle.interrupt, "if current.repeatable:", "if True:", "no_attempt_starts_twice", 4
    ),
    "a hint that is early starts nothing": Mutation(
        transitions.enqueue,
        "max(run.ready_at, now)",
        "now",
        "attempts_start_when_due_and_recorded",
        1,
    ),
    "the cursor passes no slot without a record": Mutation(
        slots.plan,
        "pending[0].at - 1 if pending else present",
        "present",
        "each_slot_is_accounted_for_once",
        4,
    ),
    "the cursor passes no lease that is not indexed": Mutation(
        cursors.look_up, "leases.index(engine, run)", "pass", "nothing_is_left_to_do", 5
    ),
    "an edit records the slots already due": Mutation(
        cursors.record_due_slots, "len(runs)", "0", "each_slot_is_accounted_for_once", 7
    ),
    "the tick sends lost hints again": Mutation(
        tick._should_send,
        "return _resends(",
        "return False and _resends(",
        "nothing_is_left_to_do",
        0,
    ),
    "children are stored with their parent's checkpoint": Mutation(
        followups._FollowUp._commit,
        "return self.engine.commit(change)",
        "return self.engine.commit(Change(self.run)) and "
        "self.engine.commit(Change(*change.puts[1:]))",
        "children_fire_once",
        5,
    ),
    "blobs are copied before their records": Mutation(
        followups._FollowUp._commit, "self.copies.make()", "", "named_blobs_exist", 4
    ),
    "a new child ignores a parent that had finished": Mutation(
        children.existed, "parent.finished_at < edge.since", "now < now", "children_fire_once", 2
    ),
    "a join is emptied when it fires": Mutation(
        joins.arrive_latest,
        "= {}, newest",
        "= fresh, newest",
        "joins_fire_once_for_each_meeting",
        9,
    ),
    "catching up skips a slot that has run": Mutation(
        slot_ranges._next_run,
        "engine.store.get(run_key(slot_run)) is None",
        "True",
        "nothing_is_left_to_do",
        400,
    ),
    "an event leaves a receipt": Mutation(
        events._store, "if event.id is not None:", "if False:", "each_event_has_one_record", 1
    ),
    "a watcher's position moves only after its runs are stored": Mutation(
        watching.finish,
        "events.deliver(engine, job, wanted)",
        "try: events.deliver(engine, job, wanted)\n            except Exception: pass",
        "watchers_miss_nothing_after_their_baseline",
        84,
    ),
    "a transaction conflict is not a win": Mutation(
        store.DynamoStore._write,
        "if not codes & {",
        "return True\n            if not codes & {",
        "each_request_has_one_record",
        7,
    ),
}
