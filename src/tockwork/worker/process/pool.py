"""Warm children for Python actions: as few as keep the processors busy, and more while they wait.

A child serves one function of one folder, so nothing that it or its imports set up reaches another.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from tockwork.worker.machine import Machine
from tockwork.worker.masking import SHORTEST_CREDENTIAL, own_credentials
from tockwork.worker.process import prefetch, wire
from tockwork.worker.process.handles import KILL_PATIENCE, ForkServerProcess
from tockwork.worker.process.members import Caller, Function, Member, Request

MOST_CHILDREN = 512
SHORT_RUNNING_CHILDREN = 16
"""How many of a function's children may be idle or on short calls. More would not go faster."""
LONG_QUEUE = 16
"""Only a burst of short calls is claimed so far ahead. If they turn out to be heavy, they wait."""
REVIEW_EVERY = 0.01
"""Seconds. A call that spans two reviews is a long one, and makes room for another child."""
IDLE_SECONDS = 10.0
LAST_IDLE_SECONDS = 300.0
LAST_CHILDREN = 16
"""So many functions keep one child for longer, so that frequent jobs find their code loaded."""
KEPT_PER_FUNCTION = 4
"""Children that are each kept for one frequent job, which other jobs' bursts then cannot delay."""
EXIT_PATIENCE = 10.0
"""Seconds that an idle child has to join its threads and run its `atexit` functions, unless its
job's grace is longer."""
HOLD_SECONDS = 5.0
"""How long after a run the exit functions of its process may wait. They may have its work to
deliver, but to call them after each run would take a new process for each."""

_WARM_EVERY, _WARMING_SECONDS = 0.1, 1.5
_REMEMBERED_JOBS = 1000
_SHORT_OF_MEMORY = 0.7


def most_children(machine: Machine) -> int:
    """Each takes two descriptors, and together they may have a quarter of all."""
    return min(MOST_CHILDREN, machine.descriptors // 8)


class Pool:
    def __init__(
        self,
        machine: Machine,
        on_served: Callable[[], None] | None,
        held_open: Sequence[int] = (),
        journal: int | None = None,
    ) -> None:
        if machine.descriptors // 4 < 3 * most_children(machine):
            journal = None  # Prefetching takes a third descriptor for each child.
        self.fork_server = ForkServerProcess(held_open, journal)
        # The server would have to mask a longer output, so no child may note one.
        self.most_noted = SHORTEST_CREDENTIAL - 1 if own_credentials() else prefetch.MOST_OUTPUT
        self._machine, self._on_served = machine, on_served
        self._functions: dict[tuple[str | None, str, bool], Function] = {}
        self._backlogged: dict[Function, None] = {}
        self._children: set[Member] = set()
        self._prefetching: set[Member] = set()
        self._exiting: set[asyncio.Future[None]] = set()
        self._to_warm: dict[tuple[str | None, str], tuple[int, float]] = {}
        """How many children each function should have, and when to give up."""
        self._warm_timer: asyncio.TimerHandle | None = None
        self._review_timer: asyncio.TimerHandle | None = None
        self._shrink_timer: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        queued = sum(len(function.queue) for function in self._backlogged)
        return queued + sum(len(child.prefetched) for child in self._prefetching)

    @property
    def is_flooded(self) -> bool:
        return any(function.is_flooded for function in self._backlogged)

    def burst_backlog(self, folder: str | None, name: str) -> int | None:
        """How many calls wait for the function's children. None unless they compute little."""
        function = self._functions.get((folder, name, False))
        if function is None or not function.computes_little:
            return None
        if function.at_work > 2 * SHORT_RUNNING_CHILDREN and not self._has_room(function):
            return None  # Those that have not ended may be of another sort.
        sent = (child.prefetched for child in self._prefetching if child.function is function)
        return len(function.queue) + sum(map(len, sent))

    def prefetches(self, folder: str | None, name: str) -> bool:
        function = self._functions.get((folder, name, False))
        can = self.fork_server.journal is not None
        return can and function is not None and function.streak.worth_prefetching > LONG_QUEUE

    async def call(
        self, folder: str | None, call: wire.Call, caller: Caller, *, fresh: bool, grace: float
    ) -> wire.Done:
        """Cancelling raises an exception in the function. After `grace` seconds it is killed,
        with all that it started."""
        function = self._function(folder, call.target, fresh)
        request = Request(call, caller)
        kept = function.kept.pop(call.job, None)
        if kept is None or not self._hand_over(request, kept):
            function.queue.append(request)
            if function not in self._backlogged:
                # One at a time, the first calls of a batch would each wake a child of their own.
                gathers = function.at_work and function.streak.worth_prefetching
                self.serve_soon(function) if gathers else self._serve(function)
            elif len(function.queue) == prefetch.MOST_CALLS and function.idle:
                self._serve(function)  # A child can work while the next calls gather.
            request.waited = request.child is None
        try:
            return await request.done
        except asyncio.CancelledError:
            if request.child:
                await request.child.catch_up()
            if (child := request.child) is None:
                caller.write(b"The function was never called: every process was busy.\n")
                if request in function.queue:
                    self._dequeue(function, request)
                    function.short_calls = 0  # Or it would be claimed ahead again at once.
            elif child.request is request:
                self._remove(child)
                await child.stop(grace)
            raise

    def pid_of(self, caller: Caller) -> int | None:
        return next((pid for one, pid in self.at_work() if one is caller), None)

    def at_work(self) -> Iterator[tuple[Caller, int]]:
        """The callers whose calls have a process, with its id."""
        for child in self._children:
            if child.request and child.pid:
                yield child.request.caller, child.pid

    def warm(self, folder: str | None, names: Iterable[str], runs: int) -> None:
        for name in names:
            function = self._function(folder, name, fresh=False)
            for child in (*function.idle[-runs:], *function.kept.values()):
                child.idle_since = time.monotonic()
            if function.size < (wanted := min(runs, SHORT_RUNNING_CHILDREN)):
                self._to_warm[folder, name] = wanted, time.monotonic() + _WARMING_SECONDS
        if self._to_warm and self._warm_timer is None:
            self._warm_some()

    def withdraw_prefetched(self) -> list[Caller]:
        """Gives the callers for whom that comes too late."""
        for child in list(self._prefetching):
            child.withdraw()
        return [request.caller for child in self._prefetching for request in child.prefetched]

    def outdate(self) -> None:
        """No later call goes to a child that exists now."""
        self.withdraw_prefetched()
        for child in list(self._children):
            child.outdated = True
            if child.request is None:
                self._retire(child)
        self._serve_all()

    def kill_idle(self) -> bool:
        """For when memory is about to run out. False if there is none."""
        idle = [child for child in self._children if child.request is None]
        for child in idle:
            self._retire(child)
            if not child.has_held_for(0):  # Its exit functions may have a run's work to deliver.
                child.process.kill()
        return bool(idle)

    async def flush(self) -> None:
        """Retires each idle child that may have something left to send or write, and waits.
        Kills what functions have left running."""
        for child in list(self._children):
            if child.request is None and await child.needs_exit(EXIT_PATIENCE):
                self._retire(child)
        await self._await_exits()
        self.fork_server.order(wire.Order.KILL_LEFTOVERS, 0)

    async def close(self) -> None:
        self._to_warm.clear()
        for child in list(self._children):
            self._retire(child)
        await self._await_exits()
        for timer in (self._review_timer, self._shrink_timer, self._warm_timer):
            if timer is not None:
                timer.cancel()
        self._review_timer = self._shrink_timer = self._warm_timer = None
        await self.fork_server.close()

    def release(self, child: Member) -> None:
        function, job = child.function, child.job
        if child.outdated or child not in self._children:
            return self.replace(child)
        child.idle_since = time.monotonic()
        if child.has_held_for(HOLD_SECONDS):
            return self._renew(child)
        if job in function.jobs and not function.queue and len(function.kept) < KEPT_PER_FUNCTION:
            if function.kept.setdefault(job, child) is child:
                return self._count_as_short(child, False)
        elif job:
            if len(function.jobs) >= _REMEMBERED_JOBS:
                function.jobs.clear()
            function.jobs.add(job)
        if not child.short_running:
            self._count_as_short(child, True)
        function.idle.append(child)
        return self._serve(function)

    def replace(self, child: Member) -> None:
        self._retire(child)
        self._serve(child.function)

    def serve_soon(self, function: Function) -> None:
        self._backlogged[function] = None
        asyncio.get_running_loop().call_soon(self._serve, function)

    def caught_up(self, child: Member) -> None:
        """It has no prefetched call left."""
        self._prefetching.discard(child)
        self._note_served(child.function)

    def _renew(self, child: Member) -> None:
        self.replace(child)
        if child.runs > 1:  # It is in demand, and the next run should not wait for the import.
            self.warm(child.function.key, [child.function.name], 1)

    def _function(self, folder: str | None, name: str, fresh: bool) -> Function:
        key = folder, name, fresh
        return self._functions.get(key) or self._functions.setdefault(key, Function(*key))

    def _serve_all(self) -> None:
        for function in list(self._backlogged):
            self._serve(function)

    def _serve(self, function: Function) -> None:
        function.is_flooded |= len(function.queue) > LONG_QUEUE
        while function.queue:
            request = function.queue[0]
            if request.done.cancelled():
                self._dequeue(function, request)
                continue
            try:
                child = function.idle.pop() if function.idle else self._grow(function)
            except OSError as error:
                child = None  # Out of descriptors, say. One of the others will come free.
                if not self._children:
                    self._dequeue(function, request)
                    request.done.set_result(wire.Done(error=f"could not start a process: {error}"))
                    continue
            if child is None:
                self._backlogged[function] = None
                self._review_later()
                return
            can_prefetch = child.runs and child.process.can_prefetch and not child.secrets
            followers = function.followers() if can_prefetch else []
            if self._hand_over(request, child, followers):
                self._dequeue(function, request)
                for _ in followers:
                    function.queue.popleft()
        function.is_flooded = False
        self._backlogged.pop(function, None)

    def _hand_over(
        self, request: Request, child: Member, followers: Sequence[Request] = ()
    ) -> bool:
        allowed = request.caller.allowed_secrets
        if child.runs and child.allowed_secrets != allowed:
            self._retire(child)  # Its globals may hold a secret that this caller must not read.
            return False
        request.caller.begin()
        if not child.process.call([one.call for one in (request, *followers)]):
            self._retire(child)
            return False
        child.allowed_secrets = allowed
        child.begin(request)
        if followers:
            for one in followers:
                one.child = child
            child.prefetched += followers
            self._prefetching.add(child)
            self._review_later()
        return True

    def _dequeue(self, function: Function, request: Request) -> None:
        function.queue.remove(request)
        if request.waited:
            self._note_served(function)

    def _note_served(self, function: Function) -> None:
        if function.queue or self._on_served is None:
            return
        if not any(child.function is function for child in self._prefetching):
            self._on_served()

    def _grow(self, function: Function) -> Member | None:
        if function.short_running >= SHORT_RUNNING_CHILDREN:
            return None
        machine, waiting = self._machine, len(function.queue)
        enough = min(max(machine.most_computing, waiting // 4), SHORT_RUNNING_CHILDREN)
        if waiting > LONG_QUEUE and function.computes_little:
            enough = SHORT_RUNNING_CHILDREN if function.waits else machine.most_computing
        if function.short_running >= enough:
            return None
        may_wait = function.is_flooded and function.size - len(function.kept) >= enough
        if may_wait and not self._has_room(function):
            return None
        idle = [child for child in self._children if child.request is None]
        if not self._is_crowded():
            idle = [child for child in idle if len(child.function.idle) > 1]
            idle = [child for child in idle if child.job and child in child.function.idle]
            idle = [] if machine.dedicated else idle
        if idle:
            self._retire(min(idle, key=lambda child: child.idle_since))
        return self._fork(function) if len(self._children) < most_children(machine) else None

    def _has_room(self, function: Function) -> bool:
        machine = self._machine
        machine.survey()
        if self._is_crowded():
            return False
        if machine.computing < machine.most_computing:
            return True
        # Children that have just been forked or woken want a processor too, but only briefly.
        return (
            function.computes_little
            and function.waits
            and machine.computing < 2 * SHORT_RUNNING_CHILDREN
            and machine.still_computing < 2 * machine.most_computing
        )

    def _is_crowded(self) -> bool:
        machine = self._machine
        full = len(self._children) >= most_children(machine)
        return full or machine.memory_taken > _SHORT_OF_MEMORY

    def _fork(self, function: Function, *, preload: bool = False) -> Member:
        child = Member(self, function, preload)
        self._children.add(child)
        function.short_running += 1
        function.size += 1
        if self._shrink_timer is None:
            self._shrink_later()
        return child

    def _retire(self, child: Member) -> None:
        if child not in self._children:
            return
        self._remove(child)
        if not child.gone.done():
            child.process.let_exit()
            patience = max(EXIT_PATIENCE, child.process.grace / 1000)
            timer = asyncio.get_running_loop().call_later(patience, child.process.kill)
            self._exiting.add(child.gone)
            child.gone.add_done_callback(self._exiting.discard)
            child.gone.add_done_callback(lambda _: timer.cancel())

    async def _await_exits(self) -> None:
        if self._exiting:
            await asyncio.wait(self._exiting, timeout=EXIT_PATIENCE + KILL_PATIENCE)

    def _remove(self, child: Member) -> None:
        self._children.remove(child)
        child.function.size -= 1
        self._count_as_short(child, False)
        function = child.function
        if child in function.idle:
            function.idle.remove(child)
        elif function.kept.get(child.job) is child:
            del function.kept[child.job]

    def _count_as_short(self, child: Member, short_running: bool) -> None:
        child.function.short_running += short_running - child.short_running
        child.short_running = short_running

    def _review_later(self) -> None:
        if self._review_timer is None:
            self._review_timer = asyncio.get_running_loop().call_later(REVIEW_EVERY, self._review)

    def _review(self) -> None:
        """Marks long calls. It counts reviews, not time, so a stalled server does not mark all."""
        self._review_timer = None
        for child in self._children:
            if child.request is not None and child.started:
                if child.reviewed:
                    self._count_as_short(child, False)
                    child.withdraw()
                child.reviewed = True
        if self._prefetching:
            self._review_later()
        self._serve_all()

    def _warm_some(self) -> None:
        """A few at a time, as an import may turn out to take much time or memory."""
        machine, now = self._machine, time.monotonic()
        machine.survey()
        starting = sum(not child.started for child in self._children)
        room = machine.most_computing - machine.computing - starting
        for key, (wanted, until) in list(self._to_warm.items()):
            function = self._function(*key, fresh=False)
            with suppress(OSError):  # Runs will report it, if it lasts.
                while room > 0 and function.size < wanted and not self._is_crowded():
                    function.idle.append(self._fork(function, preload=True))
                    room -= 1
            if function.size >= wanted or now > until:
                del self._to_warm[key]
        self._warm_timer = None
        if self._to_warm:
            self._warm_timer = asyncio.get_running_loop().call_later(_WARM_EVERY, self._warm_some)

    def _shrink_later(self) -> None:
        self._shrink_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS / 10, self._shrink)

    def _shrink(self) -> None:
        self._shrink_timer = None
        if self._machine.memory_taken > _SHORT_OF_MEMORY:
            self._machine.survey()
        crowded = self._machine.memory_taken > _SHORT_OF_MEMORY
        now, lasting = time.monotonic(), set[Function]()
        idle = [child for child in self._children if child.request is None]
        for child in sorted(idle, key=lambda child: -child.idle_since):
            patience = IDLE_SECONDS
            if crowded:
                patience = IDLE_SECONDS / (10 if child in child.function.idle else 2)
            elif self._machine.dedicated:
                patience = math.inf  # The next batch may come after any time.
            elif child.function not in lasting and len(lasting) < LAST_CHILDREN:
                lasting.add(child.function)
                patience = LAST_IDLE_SECONDS
            if now - child.idle_since > patience:
                self._retire(child)
            elif child.has_held_for(HOLD_SECONDS):
                self._renew(child)
        self._functions = {
            key: one for key, one in self._functions.items() if one.size or one.queue
        }
        if self._children and self._shrink_timer is None:
            self._shrink_later()
