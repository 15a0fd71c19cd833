"""Storing all that follows a settled run: its retry, or its handler, notices, children and joins.

They are stored a page at a time, each page together with the run's checkpoint, so a repeat
neither misses nor doubles any.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from tockwork import limits
from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import fan_outs, joining, keys, matching, replacing, wait_queue
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest, numbered
from tockwork.engine.queries import old_runs, pipeline_views, places, run_views
from tockwork.engine.records import FAILURES, Job, Payload, Run, SlotRange, job_key, slot_range_key
from tockwork.engine.rules import children, health, pipelines, retention, transitions
from tockwork.engine.rules.tree import FOLLOWED, Link
from tockwork.errors import TockworkError, Unavailable
from tockwork.expressions import ExpressionError, evaluate
from tockwork.expressions.aside import patiently
from tockwork.expressions.template import is_path
from tockwork.jobs.ancestry import PERIODS
from tockwork.jobs.spec import Edge
from tockwork.schedule.instants import MINUTE

_PAGE_ITEMS = 50
_PAGE_PIECES = 500
"""Entries of run data, each up to 4 KB. A join has one per parent; a transaction holds 4 MB."""
_PAGES_IN_A_ROW = 20
"""A larger fan-out goes back to the queue, and lets other work through."""


def follow_up(engine: Engine, settled: Run) -> None:
    run: Run | None = settled
    reopened_for = None
    for losses in engine.tries():
        if losses:
            run = engine.read(Run, settled.key)
        if run is None or run.due_at is None:
            return
        cause = run.retrigger or (None if run.next_attempt else run.rerun_of)
        # Not on every try: the joins that it wakes would make this one lose the next race too.
        if cause and cause != reopened_for and run.followed is None:
            if not run.retrigger:  # That comes only after the run's own follow-up.
                _finish_replacing(engine, run)
            joining.reopen_above(engine, run)
            reopened_for = cause
        if _FollowUp(engine, run).store():
            return


def _finish_replacing(engine: Engine, run: Run) -> None:
    """The request for a rerun stops what that replaces, but may have died half way."""
    job = engine.job_of(run)
    if job and job.children and (last := places.replaced_by(engine, run)):
        replacing.stop_replaced(engine, last, True, follow_up)


class _FollowUp:
    def __init__(self, engine: Engine, run: Run) -> None:
        self.engine = engine
        self.run = run
        self.now = engine.now()
        self.change = Change(run)
        self.pieces = 0
        self.copies = payloads.Copies(engine)
        self.begun_in_format_1 = old_runs.lacks_links(run)
        """Its other children must then be like the first, or a join would not pair them."""
        self.links = [] if self.begun_in_format_1 else pipeline_views.links_of(engine, run)

    def store(self) -> bool:
        """False after a lost race."""
        run = self.run
        job = self.engine.job_of(run)
        run.follow_rename(job.name if job else run.job)
        wait_queue.promote(self.engine, run, job)
        if job is None and run.followed is None:
            run.next_attempt = run.retry_at = None  # No retry will come, so its failure counts.
        pages = 0
        for position in chain(self._add_all(job), self._wake_subscribers()):
            if len(self.change) >= _PAGE_ITEMS or self.pieces >= _PAGE_PIECES:
                pages += 1
                yielding = pages == _PAGES_IN_A_ROW
                run.followed, run.due_at = position, self.now + (0 if yielding else 3 * MINUTE)
                if not self._commit():
                    return False
                if yielding:
                    return True
        run.retrigger = None
        retention.let_expire(run)
        return self._commit()

    def _commit(self) -> bool:
        self.copies.make()
        if (self.links or "links" in self.run.data) and not self.begun_in_format_1:
            links = payloads.keep_json(self.engine.blobs, f"{self.run.id}/links", self.links)
            self.run.data = self.run.data | {"links": links}
        self.pieces = 0
        change, self.change = self.change, Change(self.run)
        return self.engine.commit(change)

    def _add_all(self, job: Job | None) -> Iterator[str]:
        """Adds each follow-up in a fixed order, and gives its position in that order."""
        run = self.run
        done = run.followed or ""
        if job is None or run.status == "skipped" or run.unnoticed or done == FOLLOWED:
            return
        if run.next_attempt:
            retry = children.retry_of(run)
            retry.data = self.copies.hand(retry.id, children.given(run))
            transitions.enqueue(self.change, retry, job, self.now)
            return
        if run.followed is None and not run.retrigger:
            self._add_own(job)
            yield ""
        if run.rerun_by and run.status == "succeeded" and not done and not run.retrigger:
            return  # Its children are the rerun's to start.
        names = run.retrigger[:1] if run.retrigger else job.children
        jobs = self._jobs_named(names)
        if any(run.job not in child.spec.parents for child in jobs):
            self.engine.names().follow(run)  # Its job may have been renamed since it was read.
        joins = [] if run.retrigger or self.begun_in_format_1 else self._anchored_joins(job, jobs)
        for child in jobs:
            for edge in sorted(child.spec.edges, key=lambda edge: digest(edge.id)):
                place = f"{child.first_name} {digest(edge.id)} "
                if f"{place}~" > done and self._fires(child, edge):
                    yield from self._add_children(child, edge, place, done)
        for child, edge, routes in joins:
            # `}` sorts after every job's name, and before FOLLOWED.
            if (place := f"}}{child.first_name} {digest(edge.id)}") > done:
                join = joining.create(self.engine, run, child, edge, routes)
                self.change.puts.append(join)
                self.links.append(Link(child.name, "join", join.id))
                yield place
        if run.fan_out is None:
            yield from self._add_fan_outs(jobs, done)

    def _add_fan_outs(self, jobs: list[Job], done: str) -> Iterator[str]:
        names = {link.job for link in self.links if link.kind == "items" and link.items}
        if fanned := [job for job in jobs if not names.isdisjoint(job.names)]:
            for job, fan_out in fan_outs.expected(self.engine, self.run, fanned):
                if (place := f"}}~{job.first_name}") > done:  # After the joins.
                    self.change.puts.append(fan_out)
                    yield place

    def _jobs_named(self, names: Sequence[str]) -> list[Job]:
        """In an order that no rename changes, since the checkpoint is a position in it."""
        jobs = self.engine.read_many(Job, [job_key(name) for name in names])
        for gone in sorted(set(names) - {job.name for job in jobs}):
            jobs += filter(None, [self.engine.job_once_named(gone)])
        return sorted(jobs, key=lambda job: job.first_name)

    def _wake_subscribers(self) -> Iterator[str]:
        run = self.run
        if run.slot_range and not run.next_attempt and run.followed != FOLLOWED:
            run.awaited_by = (*{*run.awaited_by, slot_range_key(run.first_name, run.slot_range)},)
        for key in sorted(run.awaited_by):
            subscriber = self.engine.store.get(key)
            if isinstance(subscriber, SlotRange) and subscriber.id == run.slot_range:
                # Cancelling the first run of one of its pipeline runs stops a backfill.
                subscriber.cancelled |= (
                    subscriber.trigger == "backfill" and run.reason == "requested"
                )
            if all(item.key != key for item in self.change.puts):
                pipelines.wake(self.change, subscriber, self.now)
            run.awaited_by = tuple(other for other in run.awaited_by if other != key)
            yield FOLLOWED

    def _add_own(self, job: Job) -> None:
        run = self.run
        if run.occasions and job.spec.notify:
            message = children.message_about(run, job, run_views.log(self.engine, run))
            self.change.puts += health.notices(job, message, run.id, self.now)
        if run.reports_fan_out:
            fan_outs.report(self.engine, self.change, run, job)
        name = job.spec.on_failure
        for handler in self._jobs_named([name]) if name and run.status in FAILURES else ():
            tail = children.tail_of(run, handler, "failure")
            child = children.child_of(run, handler, tail)
            child.trigger, child.anchors = "failure", None
            self.links.append(children.link_to(run, handler, "handler", tail))
            self._add(child, handler, children.inheritance(run))

    def _anchored_joins(
        self, own_job: Job, jobs: list[Job]
    ) -> list[tuple[Job, Edge, dict[str, list[str]]]]:
        """The first run looks up the anchors once, so that no other has to read the graph."""
        run = self.run
        if run.lacks_root or (
            run.anchors is not None and set(own_job.names).isdisjoint(run.anchors)
        ):
            return []
        below = pipeline_views.joins_below(self.engine, jobs)
        ancestry = pipeline_views.ancestry_above(self.engine, below)
        found = [(job, edge, ancestry.anchors(edge)) for job in below for edge in job.spec.joins]
        run.anchors = tuple(sorted({anchor for _, _, anchors in found for anchor in anchors}))
        own = [(job, edge) for job, edge, anchors in found if run.job in anchors]
        own.sort(key=lambda pair: f"{pair[0].first_name} {digest(pair[1].id)}")
        return [
            (job, edge, ancestry.routes(edge, run.job))
            for job, edge in own
            if children.existed(edge, run, self.engine.now())
        ]

    def _fires(self, job: Job, edge: Edge) -> bool:
        run = self.run
        if run.retrigger:
            evaluates = edge.for_each or edge.match not in (None, "latest", *PERIODS)
            tail = children.tail_of(run, job, edge.id)
            worked = any(link.tail == tail for link in self.links)
            return bool(evaluates) and not worked and children.is_met(edge, run)
        if not (children.is_met(edge, run) and children.existed(edge, run, self.engine.now())):
            return False
        if not edge.is_join or edge.match or run.lacks_root or self.begun_in_format_1:
            return True
        # A join from format 1 whose parents start separately goes on as `match: latest`.
        return not edge.all and not pipeline_views.ancestry_above(self.engine, [job]).anchors(edge)

    def _add_children(self, job: Job, edge: Edge, place: str, done: str) -> Iterator[str]:
        run = self.run
        inherited = children.inheritance(run)
        tail = children.tail_of(
            run, job, f"{edge.id} {run.retriggers}" if run.retrigger else edge.id
        )
        try:
            if edge.is_join:
                link = matching.arrive(self.engine, self.change, run, job, edge, tail)
                self.pieces += len(edge.parents)
            elif edge.for_each is None:
                link = children.link_to(run, job, "child", tail)
                self._add(children.child_of(run, job, tail), job, inherited)
            else:
                items = self._items(job, edge.for_each, inherited)
                link = children.link_to(run, job, "items", tail, len(items))
        except Unavailable:
            raise
        except (ExpressionError, TockworkError) as error:
            if edge.is_join and run.status != "succeeded":
                return  # A run that failed has no output to take a key from.
            link, child = (
                children.link_to(run, job, "child", tail),
                children.child_of(run, job, tail),
            )
            child.error = f"{'match' if edge.is_join else 'forEach'}: {error}"
            self._add(child, job, inherited)
        if link not in self.links:
            self.links.append(link)
        if link.kind == "items":
            every = range(len(items))
            left = every[bisect(every, done, key=partial(numbered, place)) :]
            for index, child in children.items_of(run, job, tail, left):
                item = payloads.encode(items[index], "an item")
                child.data["item"] = payloads.keep(self.engine.blobs, f"{child.id}/item", item)
                self._add(child, job, inherited)
                yield numbered(place, index)
        yield f"{place}~"

    def _items(self, job: Job, expression: str, inherited: dict[str, Payload]) -> list[Any]:
        child = children.child_of(self.run, job, "0")
        data = {name: payloads.load(self.engine.blobs, one) for name, one in inherited.items()}
        scope = keys.scope_of(child, job, data)
        find = partial(evaluate, expression, scope)
        # To take a list back from a helper process is no quicker than to parse it here.
        items: Any = find() if is_path(expression) else patiently(find)
        if not isinstance(items, list):
            raise ExpressionError(f"{expression} must give a list, not {_kind_of(items)}")
        if len(items) > limits.FOR_EACH_ITEMS:
            raise ExpressionError(
                f"{len(items):,} items are more than the limit of {limits.FOR_EACH_ITEMS:,}"
            )
        payloads.check_each(items, "an item")
        return items

    def _add(self, child: Run, job: Job, data: dict[str, Payload]) -> None:
        if self.run.retrigger:
            child.repair = self.run.retrigger[1]
        if self.begun_in_format_1:
            child.root = None
        if job.spec.per:
            # From the parent's own data, since the copies are not made yet.
            child.data |= data
            keys.assign(self.engine, child, job)
        child.data |= self.copies.hand(child.id, data)
        self.pieces += len(child.data)
        transitions.trigger(self.change, child, job, self.now)
        if len(self.run.children) < children.LISTED:
            self.run.children += (child.id,)


def _kind_of(value: object) -> str:
    return {dict: "an object", str: "text", type(None): "null"}.get(type(value), repr(value))
