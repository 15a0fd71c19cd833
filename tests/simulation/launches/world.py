"""The real engine, driver, launcher and runner on a virtual clock, among services that misbehave.

Runners share an event loop. The scheduler's side is called from outside it, and may stand still at
any request to S3 while everything else, other copies of itself included, goes on.
"""

import asyncio
import heapq
import json
import random
import selectors
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

from testbed.backend import START
from tests.simulation.launches.model import Execution, Story
from tockwork.actions.attempt import Finished, Suspended, step_record
from tockwork.backends.aws.named.launcher import Launcher, live_log
from tockwork.backends.aws.named.mail import Letter
from tockwork.backends.aws.named.mailbox import NOTIFIED
from tockwork.backends.aws.named.platforms import Refused, State
from tockwork.backends.aws.named.runner import Logs, Runner
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.memory.backend import MemoryBlobs
from tockwork.engine import payloads
from tockwork.engine.changes import Hint
from tockwork.engine.commands import catalog, control, tick
from tockwork.engine.core import Engine
from tockwork.engine.queries import run_views
from tockwork.errors import Conflict, Unavailable
from tockwork.jobs.compile import compile_job
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.worker.driver import Driver
from tockwork.worker.timer_queue import TimerQueue


class Death(BaseException):
    """The shared worker's instance ends in the middle of something."""


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.elapsed = 0
        loop = self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.elapsed += max(round(timeout * SECOND), timeout > 0)
                return []

        super().__init__(Selector())

    def time(self):
        return self.elapsed / SECOND


class World:
    """`rates` gives the chance of each fault by name. A run's input says what its action does:
    `seconds`, `segments` and `raises`."""

    def __init__(self, workers, jobs, seed=0, **rates):
        self.random, self.rates, self.faults = random.Random(seed), rates, Counter()
        self.loop, self.events, self.numbers = Loop(), [], count()
        self.objects, self.stories, self.lost_hints = {}, {}, {}
        self.stalled = False
        self.engine = Engine(
            SqliteStore(None, lambda items: None),
            MemoryBlobs(),
            self,
            lambda: self.now,
            token=lambda: f"{next(self.numbers):012x}",
            workers=workers,
            hands_over=True,
            handed_over_log=lambda run: live_log(Mail(self), run),
        )
        self.platforms = {name: Platform(self, one) for name, one in workers.items()}
        self.launcher = Launcher(self.engine, Mail(self, self._scheduler_faults), self.platforms)
        settings = {"workers": workers}
        options = {"settings": settings, "folder": ".", "backend": "aws", "now": START}
        catalog.apply(self.engine, [compile_job(*job, **options)[0] for job in jobs.items()])
        self.later(17 * SECOND, self._tick)

    @property
    def now(self):
        return START + self.loop.elapsed

    def happens(self, fault):
        struck = self.random.random() < self.rates.get(fault, 0)
        self.faults[fault] += struck
        return struck

    def later(self, delay, call, *arguments):
        heapq.heappush(self.events, (self.now + delay, next(self.numbers), call, arguments))

    def wait(self, duration):
        end = self.now + duration
        while self.now < end or self.events[0][0] <= end:
            if self.events[0][0] <= self.now:
                _, _, call, arguments = heapq.heappop(self.events)
                with suppress(Death):
                    call(*arguments)
            else:
                # In short steps, since a runner may cause an event at any time.
                busy = any(platform.alive for platform in self.platforms.values())
                step = min(self.events[0][0], end, self.now + 2 * SECOND if busy else end)
                self.loop.run_until_complete(asyncio.sleep((step - self.now) / SECOND))

    def close(self):
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        self.loop.run_until_complete(asyncio.sleep(0.001))
        self.loop.close()

    # What people do and see

    def run(self, job, **given):
        return control.run_now(self.engine, job, given).id

    def cancel(self, run_id):
        with suppress(Conflict):
            control.cancel(self.engine, run_id)
            self.story(run_id).cancelled = self.now

    def log(self, run_id):
        return run_views.log(self.engine, self.engine.run(run_id))

    def story(self, run_id):
        return self.stories.setdefault(run_id, Story(run_id.split(".")[0]))

    def told(self):
        for run in run_views.runs(self.engine, limit=1000).items:
            story = self.story(run.id)
            story.status, story.finished = run.status, run.finished_at
            story.output = json.loads(payloads.load(self.engine.blobs, run.data.get("output", "0")))
        return self.stories

    # The queue, and the shared worker

    def send(self, messages):
        for hint in [one for one in messages if isinstance(one, Hint)]:
            # Each loss costs a tick, so the promise of five minutes allows for only one.
            if self.lost_hints.get(hint.key, 0) < self.now and self.happens("hint lost"):
                self.lost_hints[hint.key] = self.now + 10 * MINUTE
                continue
            for _ in range(1 + self.happens("message repeated")):
                self.later(
                    max(0, hint.at - self.now) + self.random.randrange(500), self._work, hint
                )

    def notify(self, key):
        if not self.happens("notification lost"):
            body = json.dumps({"Records": [{"s3": {"object": {"key": key}}}]})
            for _ in range(1 + self.happens("message repeated")):
                late = self.happens("notification late")
                self.later(self.random.randrange(3 * MINUTE if late else 500), self._read, body)

    def _tick(self):
        self.later(MINUTE, self._tick)
        tick.tick(self.engine)

    def _work(self, hint):
        (inbox := TimerQueue()).send([hint])
        driver = Driver(self.engine, inbox, self, deadline=self.now + 14 * MINUTE)
        turn = driver.turn()
        assert not turn.errors
        for coroutine in driver.start(turn):
            with suppress(StopIteration, Unavailable):
                coroutine.send(None)

    def _read(self, body):
        with suppress(Unavailable):
            self.launcher.notified(body)

    async def execute(self, claim, begin):
        self.launcher.launch(claim)

    async def perform(self, run):
        self.launcher.look_after(run)

    def _scheduler_faults(self, key):
        run = key.split("/")[2]
        if self.lost_hints.get(run, 0) < self.now:
            for fault, error in (("scheduler dies", Death), ("S3 fails", Unavailable)):
                if self.happens(fault):
                    self.lost_hints[run] = self.now + 10 * MINUTE
                    self.lost_hints[self.engine.run(run).key] = self.now + 10 * MINUTE
                    raise error(fault)
        if not self.stalled and self.happens("scheduler stalls"):
            self.stalled = True
            self.wait(self.random.randrange(3 * MINUTE))
            self.stalled = False


class Mail:
    """`faults` is called before and after each request, and may raise."""

    def __init__(self, world, faults=lambda key: None):
        self.world, self.faults = world, faults

    def put(self, key, content):
        self.faults(key)
        self._write(key, content)
        self.faults(key)

    def create(self, key, content):
        self.faults(key)
        if created := key not in self.world.objects:
            self._write(key, content)
        self.faults(key)
        # The SDK's repetition of a request meets the request's own write.
        return created and not self.world.happens("write repeated")

    def get(self, key, most=None):
        self.faults(key)
        letter = self.world.objects.get(key)
        return letter and letter._replace(content=letter.content[:most])

    def delete(self, keys):
        for key in keys:
            self.faults(key)
            self.world.objects.pop(key, None)

    def _write(self, key, content):
        self.world.objects[key] = Letter(content, self.world.now // SECOND * SECOND)
        if key.endswith(NOTIFIED):
            self.world.notify(key)


class Platform:
    """Lambda, which says nothing about a launch, or Fargate, which has `room` for a few tasks."""

    def __init__(self, world, settings):
        self.world, self.has_tasks = world, settings.get("runsOn") == "fargate"
        self.allowance = (5 if self.has_tasks else 1) * MINUTE
        self.room, self.instances, self.denial = 3 if self.has_tasks else 1000, {}, None

    @property
    def alive(self):
        return [one for one in self.instances.values() if not one.task.done()]

    def start(self, launch):
        world = self.world
        story = world.story(launch.mailbox.split("/")[2])
        if len(self.alive) >= self.room or world.happens("no capacity"):
            world.faults["refused for capacity"] += 1
            raise Unavailable("no capacity")
        if self.denial or world.happens("launch denied"):
            story.spoilt_launches += 1
            raise Refused(self.denial or "denied")
        name = f"task-{next(world.numbers)}"
        if world.happens("launch lost"):
            story.spoilt_launches += 1
        else:
            for copy in range(1 + world.happens("launch repeated")):
                late = world.happens("launch late")
                story.spoilt_launches += late
                delay = world.random.uniform(60, 900) if late else 50 * self.has_tasks
                self.instances[name + "'" * copy] = Instance(world, story, launch, delay)
        if world.happens("answer lost"):
            raise Unavailable("no answer")
        return name if self.has_tasks else None

    def state(self, launch_id):
        instance = self.instances.get(launch_id)
        return instance and State(instance.task.done(), instance.task.cancelled(), "it exited")

    def kill(self, launch_id, reason):
        if instance := self.instances.get(launch_id):
            instance.runner.interrupt()


class Instance:
    """A runner, with an executor whose action only takes time."""

    def __init__(self, world, story, launch, delay):
        self.world, self.story, self.logs = world, story, Logs()
        self.execution, self.stopped, self.cut_off_until = None, None, 0
        self.runner = Runner(
            Mail(world, self._faults), self, self.logs, Path(), self._finish, self._blocking
        )
        self.task = world.loop.create_task(self._live(launch, delay))

    async def _live(self, launch, delay):
        await asyncio.sleep(delay)
        if self.world.happens("crash on starting"):
            self.story.spoilt_launches += 1
            raise asyncio.CancelledError
        with suppress(Unavailable):
            await self.runner.run(launch)

    async def execute(self, attempt):
        world, given = self.world, json.loads(attempt.data["input"])
        segment = int(attempt.data.get("progress", 0))
        self.execution = execution = Execution(world.now)
        self.story.executions.setdefault(segment, []).append(execution)
        for trouble in (self.die, self.cut_off, self.retire):
            if world.happens(f"runners {trouble.__name__}"):
                world.later(world.random.randrange(given["seconds"] * SECOND + 1), trouble)
        self.logs(attempt.run_id, "at work\n")
        self.logs(step_record(attempt.run_id), str(len(attempt.steps) - 1))
        self.stopped = world.loop.create_future()
        await asyncio.wait([self.stopped], timeout=given["seconds"])
        if self.stopped.done():
            await asyncio.sleep(attempt.grace / SECOND)
            return self._end("stopped", Finished(self.stopped.result()))
        if given.get("raises"):
            return self._end("raised", Finished("failed", error="it raised"))
        if segment + 1 < given.get("segments", 1):
            return self._end("returned", Suspended(30 * SECOND, str(segment + 1), repeatable=False))
        return self._end("returned", Finished("succeeded", json.dumps(attempt.run_id), log="done"))

    def stop(self, run_id, status):
        if not self.stopped.done():
            self.stopped.set_result(status)

    def die(self):
        self.execution.troubled = True
        self._end("killed", None)
        self.task.cancel()

    def cut_off(self, seconds=None):
        self.execution.troubled = True
        self.cut_off_until = self.world.now + (seconds or self.world.random.randrange(400)) * SECOND

    def retire(self):
        self.execution.troubled = True
        self.runner.interrupt()

    def _end(self, how, outcome):
        if self.execution.ended is None:
            self.execution.ended, self.execution.how = self.world.now, how
        return outcome

    def _faults(self, key):
        if self.task.cancelling() or self.world.now < self.cut_off_until:
            raise Unavailable("cut off")
        if self.world.happens("S3 fails"):
            raise Unavailable("S3 fails")

    async def _blocking(self, call, *arguments):
        return call(*arguments)

    async def _finish(self):
        pass
