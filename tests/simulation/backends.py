"""The two back ends, put together from the product's own parts around the simulated services."""

import logging
import socket
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from greenlet import getcurrent

from tests.simulation import services
from tests.simulation.services import Bucket, Channel, Sqs, Table
from tests.simulation.world import Crash
from tests.worker.machines import ample_machine
from tockwork import notices
from tockwork.backends.aws import backlogs, bursts, reactor, store, worker
from tockwork.backends.aws import tick as aws_tick
from tockwork.backends.aws.queue import BestEffort, DroppedHints, SqsQueue, should_relay
from tockwork.backends.aws.tick import Ticker
from tockwork.backends.local.worker import LocalWorker
from tockwork.engine.commands import recovery, tick
from tockwork.engine.core import Engine
from tockwork.engine.rules import transitions
from tockwork.errors import Unavailable
from tockwork.schedule.instants import MINUTE, NEVER, SECOND
from tockwork.worker import tasks
from tockwork.worker.fair_queue import FairQueue


def complete(coroutine):
    """Tasks are switched beneath a coroutine, so it never has to suspend."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("a coroutine waited on a real event loop")


@contextmanager
def confined(world, integrations):
    """Puts the world in the place of the event loop, the network and the sources of chance."""

    async def wait(tasks, timeout):
        return (tasks, []) if world.wait(tasks[0], timeout * SECOND) else ([], tasks)

    async def gather(*coroutines):
        return world.each(complete, list(map(world.track, coroutines)))

    class Errors(logging.Handler):
        def emit(self, record):
            if record.exc_info:
                world.report(record.exc_info[1])

    def ignore(*args, **named):
        return SimpleNamespace(add_metric=lambda *args: None, flush_metrics=lambda: None)

    def ensure_future(coroutine):
        return world.spawn(partial(complete, world.track(coroutine)))

    def no_network(host, *args, **named):
        world.note("bug", error=f"{host} was looked up, so a stand-in has been bypassed")
        raise socket.gaierror

    versions = count()
    stand_ins = {
        worker: {
            "asyncio": SimpleNamespace(ensure_future=ensure_future, wait=wait, gather=gather),
            "EphemeralMetrics": ignore,
        },
        store: {
            "to_attributes": services.to_attributes,
            "from_attributes": services.from_attributes,
            "new_versions": lambda many, replaced: [next(versions) + 1 for _ in range(many)],
            "random": world.random,
        },
        transitions: {"_NAMED_HOLDERS": 1},  # So that small limits have unnamed holders too.
        reactor: {"from_attributes": services.from_attributes},
        bursts: {"random": world.random},
        backlogs: {"random": world.random},
        aws_tick: {"EphemeralMetrics": ignore},
        tasks: {"poll": integrations.poll},
        notices: {"send": integrations.send},
        socket: {"getaddrinfo": no_network},
        logging.getLogger("tockwork"): {"handlers": [Errors()], "propagate": False},
    }
    with ExitStack() as stack:
        for target, attributes in stand_ins.items():
            stack.enter_context(patch.multiple(target, **attributes))
        stack.callback(world.close)
        yield


class Backend:
    def __init__(self, world, integrations):
        self.world, self.integrations = world, integrations
        self.table, self.bucket = Table(world), Bucket(world)
        self.shards = world.random.choice([1, 1, 1, 2])

    def make_engine(self, queue):
        world = self.world
        table = store.DynamoStore(
            self.table,
            "table",
            shards=self.shards,
            relays=lambda item: queue is None and should_relay(engine, item),
            sleep=world.sleep_seconds,
        )
        engine = Engine(
            table,
            self.bucket,
            queue or DroppedHints(),
            world.now,
            each=world.each,
            back_off=lambda losses: world.sleep(world.between(0, min(10 * losses, 200))),
            token=world.token,
        )
        return engine

    def start(self):
        self._minute()

    def _minute(self):
        """A tick that would find nothing is left out, so that a year passes quickly."""
        world = self.world
        if world.down >= {"tick", "api"}:
            self.on_repair = self._minute
            return
        world.after(MINUTE, self._minute)
        if min(self.table.due.values(), default=NEVER) < world.time + 4 * MINUTE:
            self.tick()

    def repair(self):
        self.on_repair()
        self.on_repair = lambda: None

    def on_repair(self):
        pass

    def in_step(self, call, *args, **named):
        with self.world.step():
            return call(*args, **named)


class Aws(Backend):
    def __init__(self, world, integrations):
        super().__init__(world, integrations)
        self.messages = Channel(world, "message", self._work, retry_after=930 * SECOND, tries=5)
        self.stream = Channel(world, "stream record", self._react, retry_after=SECOND, tries=4)
        self.table.on_record = self.stream.send
        self.sqs = Sqs(world, self.messages)
        queue = SqsQueue(
            self.sqs, "queue", now=world.now, sleep=world.sleep_seconds, each=world.each
        )
        self._api = self.make_engine(BestEffort(queue))
        self._reactor = reactor.Reactor(self.make_engine(queue))
        self.ticker = Ticker(self.make_engine(queue), self._share)
        if world.chance(1 / 3):  # So that a few jobs are enough to spread a tick.
            self.ticker.pages_per_share, self.ticker.page_size = 1, 3
        self._invocations = {}

        async def blocking(call, /, *args, **named):
            return self.in_step(call, *args, **named)

        async def sleep(seconds):
            world.sleep_seconds(seconds)

        self._worker = worker.Worker(
            self.make_engine(None), integrations, None, "stack", Path(), blocking, sleep, 15
        )
        self._worker.run_until_complete = complete

    def allow_direct_workers(self, invoke, *, concurrency, burst_workers, batch):
        """`invoke(function, event)` is Lambda's. Without burst workers, the worker has no way to
        Lambda or SQS, as in a VPC."""
        queue, (most, spare) = self.ticker.engine.queue, backlogs.split_workers(concurrency)
        engine, to_worker = self.make_engine(queue), partial(invoke, self.work)
        workers = bursts.DirectWorkers(
            engine, lambda: queue, to_worker, burst_workers, batch, spare
        )
        self._reactor.monitors = backlogs.Monitors(
            workers, most, dict, partial(invoke, self.monitor), self.world.sleep_seconds
        )
        self._worker.queue_workers = most
        if burst_workers:
            self.ticker.engine.queue = bursts.BurstQueue(engine, queue)
            self._worker.burst_workers = workers

    def request(self, call):
        if "api" not in self.world.down:
            self._invoke(lambda context: self.in_step(call, self._api), 2 * MINUTE)

    def tick(self):
        def invoke():
            if "tick" not in world.down:
                self._invoke(lambda context: self._tick({}), 2 * MINUTE)

        world = self.world
        if not world.strikes("lost tick"):
            for _ in range(1 + world.strikes("duplicated tick")):
                world.after(world.between(0, 2 * MINUTE) * world.strikes("late tick"), invoke)

    def crash(self):
        for task in list(self._invocations):
            self.world.kill(task.process)

    def repair(self):
        super().repair()
        self.messages.resume()
        self.stream.resume()

    def _tick(self, event):
        self.in_step(self.ticker.handle, event)

    def _share(self, event):
        task = self._invoke(lambda context: self._tick(event), 2 * MINUTE)
        self.world.wait(task)
        if task.error:
            raise Unavailable("the tick function failed")

    def _work(self, bodies, done):
        self.work({"Records": bodies}, done)

    def work(self, event, done):
        def handle(context):
            bodies = (one["body"] if isinstance(one, dict) else one for one in event["Records"])
            records = [{"messageId": number, "body": body} for number, body in enumerate(bodies)]
            answer = self._worker.handle(event | {"Records": records}, context)
            return [failure["itemIdentifier"] for failure in answer["batchItemFailures"]]

        short = self.world.strikes("little time left")
        self._invoke(
            handle,
            self.world.between(0, 3 * MINUTE) if short else 15 * MINUTE,
            lambda failed: done(range(len(event["Records"])) if failed is None else failed),
        )

    def monitor(self, event, done):
        handle = partial(self.in_step, self._reactor.handle, event)
        self._invoke(handle, 2 * MINUTE, done)

    def _react(self, records, done):
        self._invoke(
            lambda context: self.in_step(self._reactor.handle, {"Records": records}, context) or [],
            2 * MINUTE,
            lambda failed: done(range(len(records)) if failed is None else failed),
        )

    def _invoke(self, handler, timeout, done=lambda answer: None):
        """`done` gets the answer, or None if the invocation failed."""
        world, process = self.world, self.world.process()
        end = world.elapsed + timeout

        def invocation():
            answer = None
            try:
                left = SimpleNamespace(get_remaining_time_in_millis=lambda: end - world.elapsed)
                answer = handler(left)
            finally:
                del self._invocations[task]
                done(answer)

        def time_out():
            if not task.dead and not process.dead:
                world.note("timeout", victim=process.id)
                world.kill(process)

        task = world.spawn(invocation, process)
        self._invocations[task] = None
        world.after(timeout, time_out)
        return task


class Local(Backend):
    """One process with its hints in memory, which recovers at once when it is started again."""

    def start(self):
        self._server = self.world.process()
        self._serving, self._begun, self._ended = False, set(), {}
        self.world.kill(self._server)
        super().start()

    def request(self, call):
        if self._serving and not self._server.dead:
            self._spawn(self.in_step, call, self._engine)

    def tick(self, afresh=False):
        if self._serving and not self._server.dead:
            self._spawn(self.in_step, tick.tick, self._engine, afresh=afresh)

    def crash(self):
        self.world.kill(self._server)

    def jump(self, change):
        """The real loop does each step in one transaction, which no jump can come into."""
        world = self.world
        if world.steps_under_way:
            return world.after(100, lambda: self.jump(change))
        world.counts["clock set back" if change < 0 else "clock set forward"] += 1
        world.note("jump", by=change)
        world.clock_origin += change
        self.tick(afresh=True)
        return self._wake()

    def _minute(self):
        if self._server.dead and "api" not in self.world.down:
            self.world.counts["restart"] += 1
            self._server, self._serving = self.world.process(), False
            self._engine = self.make_engine(FairQueue())
            self._engine.store.bills_indexes = False  # It stands in for SQLite.
            self._spawn(self._recover)
        super()._minute()

    def _spawn(self, call, *args, **named):
        self.world.spawn(lambda: call(*args, **named), self._server)

    def _recover(self):
        claims = {item.get("claim") for item in map(self.table.plain, self.table.due)}
        try:
            # The claim journal does not survive a reboot.
            if self.world.chance(0.7):
                self.in_step(recovery.release_claims, self._engine, claims - self._begun - {None})
                self.in_step(recovery.store_outcomes, self._engine, self._ended)
            self.in_step(recovery.recover, self._engine)
        except Unavailable:
            return self.crash()
        self._serving = True
        self.tick(afresh=True)
        return self._serve(self._engine.queue)

    def _serve(self, queue):
        """In the place of the server's event loop, around its real worker."""
        world, server, asleep = self.world, getcurrent(), False

        def wake():
            if asleep:
                world.wake(server)

        executor = SimpleNamespace(
            execute=self._execute,
            stop=self.integrations.stop,
            machine=ample_machine(),
            starting=int,
            prefetches=lambda *_: False,
            burst_backlog=lambda *_: 0,
        )
        journal = SimpleNamespace(
            usable=True,
            enter=self._enter,
            note_outcome=lambda token, *ended: self._ended.update({token: ended}),
            forget_outcomes=self._ended.clear,
        )
        worker = LocalWorker(self._engine, queue, executor, None, journal, wake)
        worker.perform, driver = self._perform, worker.driver
        queue.on_earlier = self._wake = wake
        while True:
            turn = self.in_step(driver.turn)
            for execution in driver.start(turn):
                self._spawn(complete, world.track(execution))
            first = queue.first()
            if turn.errors:
                world.sleep(SECOND)
            elif driver.has_outcomes or queue.cancellations:
                world.sleep(0)
            else:
                asleep = True
                world.sleep(first and max(0, first.at - world.time))
                asleep = False

    def _wake(self):
        pass

    def _enter(self, tokens):
        return [partial(self._begun.add, token) for token in tokens]

    async def _execute(self, attempt, begin):
        if self.world.strikes("kill before an action"):
            self.crash()
            raise Crash
        begin()
        return await self.integrations.execute(attempt)

    async def _perform(self, task):
        self.in_step(tasks.perform, self._engine, task, None, None)
