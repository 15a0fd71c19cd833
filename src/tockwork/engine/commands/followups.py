"""Storing all that follows a settled run: its retry, or its handler, notices and children.

They are stored a page at a time, each page together with the run's checkpoint, so a repeat
neither misses nor doubles any.
"""

from collections.abc import Iterator
from typing import Any

from tockwork import limits
from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import events, slot_ranges, wait_queue
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest, numbered
from tockwork.engine.queries import run_views
from tockwork.engine.records import FAILURES, Job, Join, Payload, Run, job_key, run_key
from tockwork.engine.rules import children, health, joins, retention, transitions
from tockwork.errors import TockworkError, Unavailable
from tockwork.expressions import ExpressionError, evaluate
from tockwork.jobs.spec import Edge
from tockwork.schedule.instants import DAY, MINUTE

_PAGE_ITEMS = 50
_PAGE_PIECES = 500
"""Entries of run data, each up to 4 KB. A join has one per parent; a transaction holds 4 MB."""
_PAGES_IN_A_ROW = 20
"""A larger fan-out goes back to the queue, and lets other work through."""
_LINKED_CHILDREN = 12


def follow_up(engine: Engine, settled: Run) -> None:
    run: Run | None = settled
    for losses in engine.tries():
        if losses:
            run = engine.read(Run, settled.key)
        if run is None or run.due_at is None or _FollowUp(engine, run).store():
            return


class _FollowUp:
    def __init__(self, engine: Engine, run: Run) -> None:
        self.engine = engine
        self.run = run
        self.now = engine.now()
        self.change = Change(run)
        self.pieces = 0
        self.copies = payloads.Copies(engine)

    def store(self) -> bool:
        """False after a lost race."""
        run = self.run
        job = self.engine.job_of(run)
        if job and job.spec.uses_wait_queue:
            wait_queue.promote(self.engine, job)
        pages = 0
        for position in self._add_all(job):
            if len(self.change) >= _PAGE_ITEMS or self.pieces >= _PAGE_PIECES:
                pages += 1
                yielding = pages == _PAGES_IN_A_ROW
                run.followed, run.due_at = position, self.now + (0 if yielding else 3 * MINUTE)
                if not self._commit():
                    return False
                if yielding:
                    return True
        retention.let_expire(run)
        return self._commit()

    def _commit(self) -> bool:
        self.copies.make()
        self.pieces = 0
        change, self.change = self.change, Change(self.run)
        return self.engine.commit(change)

    def _add_all(self, job: Job | None) -> Iterator[str]:
        """Adds each follow-up in a fixed order, and gives its position in that order."""
        run = self.run
        if job and run.next_attempt:
            retry = children.retry_of(run)
            retry.data = self.copies.hand(retry.id, children.given(run))
            transitions.enqueue(self.change, retry, job, self.now)
            return
        if run.followed is None:
            slot_ranges.go_on_after(self.engine, self.change, run, self.now)
        if job is None or run.status == "skipped" or run.unnoticed:
            return
        if run.followed is None:
            self._add_own(job)
            yield ""
        done = run.followed or ""
        names = [name for name in job.children if f"{name} ~" > done]
        for child in self.engine.read_many(Job, [job_key(name) for name in names]):
            for edge in sorted(child.spec.edges, key=lambda edge: digest(edge.id)):
                place = f"{child.name} {digest(edge.id)} "
                if f"{place}~" > done and children.fires(edge, run, self.engine.now()):
                    yield from self._add_children(child, edge, place, done)

    def _add_own(self, job: Job) -> None:
        run = self.run
        if run.occasions and job.spec.notify:
            message = children.message_about(run, job, run_views.log(self.engine, run))
            self.change.puts += health.notices(job, message, run.id, self.now)
        name = job.spec.on_failure
        if name and run.status in FAILURES and (handler := self.engine.read(Job, job_key(name))):
            child = children.child_of(run, handler, "failure", trigger="failure")
            self._add(child, handler, children.inheritance(run))

    def _add_children(self, job: Job, edge: Edge, place: str, done: str) -> Iterator[str]:
        run = self.run
        inherited = children.inheritance(run)
        if edge.is_join:
            self._add_arrival(job, edge)
        elif edge.for_each is None:
            self._add(children.child_of(run, job, edge.id), job, inherited)
        else:
            try:
                items = self._items(job, edge.for_each, inherited)
            except Unavailable:
                raise
            except (ExpressionError, TockworkError) as error:
                child = children.child_of(run, job, edge.id)
                child.error = f"forEach: {error}"
                self._add(child, job, inherited)
                items = []
            for index, item in enumerate(items):
                if (position := numbered(place, index)) > done:
                    child = children.child_of(run, job, edge.id, index)
                    child.data["item"] = payloads.keep(self.engine.blobs, f"{child.id}/item", item)
                    self._add(child, job, inherited)
                    yield position
        yield f"{place}~"

    def _items(self, job: Job, expression: str, inherited: dict[str, Payload]) -> list[str]:
        child = children.child_of(self.run, job, "")
        data = {name: payloads.load(self.engine.blobs, one) for name, one in inherited.items()}
        items: Any = evaluate(expression, events.scope_of(child, job, data))
        if not isinstance(items, list):
            raise ExpressionError(f"{expression} must give a list, not {_kind_of(items)}")
        if len(items) > limits.FOR_EACH_ITEMS:
            raise ExpressionError(
                f"{len(items):,} items are more than the limit of {limits.FOR_EACH_ITEMS:,}"
            )
        return [payloads.encode(item, "an item") for item in items]

    def _add_arrival(self, job: Job, edge: Edge) -> None:
        run = self.run
        assert run.finished_at is not None
        blank = Join(job=job.name, point=digest(job.incarnation, edge.id, edge.since))
        join = self.engine.read(Join, blank.key) or blank
        met = joins.arrive(join, edge, run)
        # The join names this run, whose output it may need until `within` has passed.
        needed_until = run.finished_at + (edge.within or DAY) + retention.MIN_RETENTION
        run.expires_at = max(run.expires_at or 0, needed_until)
        join.expires_at = max(join.expires_at or 0, needed_until)
        self.change.puts.append(join)
        if met:
            parents = self.engine.read_many(Run, [run_key(arrival.run) for arrival in met.values()])
            data = children.inheritance(run, {parent.job: parent for parent in parents})
            self._add(children.child_of(run, job, edge.id), job, data)

    def _add(self, child: Run, job: Job, data: dict[str, Payload]) -> None:
        child.data |= self.copies.hand(child.id, data)
        self.pieces += len(child.data)
        transitions.trigger(self.change, child, job, self.now)
        if len(self.run.children) < _LINKED_CHILDREN:
            self.run.children += (child.id,)


def _kind_of(value: object) -> str:
    return {dict: "an object", str: "text", type(None): "null"}.get(type(value), repr(value))
