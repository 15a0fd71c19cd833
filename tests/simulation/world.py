"""Virtual time, processes that may die, and tasks that are interleaved between any two effects.

Everything random comes from one generator, so a seed fixes the whole course of events.
"""

import heapq
import random
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from greenlet import getcurrent, greenlet

from tockwork.errors import TockworkError

LONGEST_STALL = 35_000
"""How long one step may be held up in all. The engine's leases and its plain claim assume that
this and the skew stay below 45 seconds."""


class Crash(BaseException):
    """Unwinds the tasks of a dead process, which can have no further effect."""


@dataclass
class Process:
    id: int
    skew: int = 0
    dead: bool = False


@dataclass
class Step:
    """One call into the engine. Whatever it writes was decided after it began."""

    id: int
    began: int
    began_at: int
    patience: int = LONGEST_STALL


class Task(greenlet):
    turn = 0
    """Counts its wakings, which voids the alarms that were set before."""
    entry = value = error = None

    def result(self):
        if self.error:
            raise self.error
        return self.value


class World:
    def __init__(self, seed, start):
        self.random = random.Random(seed)
        self.elapsed = 0
        self.clock_origin = start
        self.rates = {}
        self.skew = 0
        self.slowest_request = 20
        self.down = set()
        """The names of the parts that are out of order."""
        self.trace = []
        self.counts = Counter()
        self.steps_under_way = 0
        self.on_stall = lambda job: None
        self._timers = []
        self._numbers = count(1)
        self._tasks = {}
        self._coroutines = []
        self._hub = getcurrent()

    @property
    def time(self):
        return self.clock_origin + self.elapsed

    def now(self):
        """The time as the calling process sees it."""
        return self.clock_origin + self.elapsed + getcurrent().process.skew

    def between(self, low, high):
        return low + int(self.random.random() * (high - low + 1))

    def chance(self, probability):
        return self.random.random() < probability

    def some_of(self, choices):
        """A seed that keeps to a few choices meets their combinations far more often."""
        return self.random.sample(choices, self.random.choice([2, 4, len(choices)]))

    def token(self):
        return f"{self.random.getrandbits(48):012x}"

    def strikes(self, fault):
        if fault in self.rates and self.random.random() < self.rates[fault]:
            self.counts[fault] += 1
            return True
        return False

    def note(self, kind, **facts):
        facts["kind"], facts["at"] = kind, self.time
        task = getcurrent()
        if task is not self._hub:
            facts["process"] = task.process.id
            if step := task.step:
                facts["step"], facts["began"], facts["beganAt"] = step.id, step.began, step.began_at
        self.trace.append(facts)

    def after(self, delay, call):
        heapq.heappush(self._timers, (self.elapsed + delay, next(self._numbers), call, None))

    def run_for(self, duration):
        end, timers = self.elapsed + duration, self._timers
        while timers and timers[0][0] <= end:
            self.elapsed, _, call, turn = heapq.heappop(timers)
            if turn is None:
                call()
            elif call.turn == turn:
                call.turn += 1
                call.switch()
        self.elapsed = end

    def close(self):
        for task in list(self._tasks):
            task.process.dead = True
        for task in list(self._tasks):
            task.throw(Crash)
        for coroutine in self._coroutines:
            coroutine.close()

    def track(self, coroutine):
        """Its process may die before it begins, and Python would then warn of it."""
        self._coroutines.append(coroutine)
        return coroutine

    def process(self):
        skew = self.between(-self.skew, self.skew) if self.skew else 0
        self.counts["clock skew"] += bool(skew)
        return Process(next(self._numbers), skew)

    def kill(self, process):
        if not process.dead:
            process.dead = True
            self.note("crash", victim=process.id)

    def spawn(self, work, process=None):
        """Without a process, the task joins the caller's process and step."""

        def run():
            try:
                if task.process.dead:
                    raise Crash
                task.value = work()
            except (Crash, Exception) as error:
                task.error = error
                if process:
                    self.report(error)
            del self._tasks[task]
            if task.entry:
                self.wake(task.entry)

        task = Task(run, self._hub)
        task.process = process or getcurrent().process
        task.step = None if process else getcurrent().step
        self._tasks[task] = None
        self.wake(task)
        return task

    def report(self, error):
        """Refusals are part of life. Any other error, and a race that is never won, is a bug."""
        if isinstance(error, Crash):
            return
        if not isinstance(error, TockworkError) or "too many writers" in str(error):
            places = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
            self.note("bug", error=f"{error!r} in {'.'.join(places[-4:])}")

    def wake(self, task, delay=0):
        heapq.heappush(self._timers, (self.elapsed + delay, next(self._numbers), task, task.turn))

    def sleep(self, delay):
        """Until the time has passed, or the task is woken. None: only the latter."""
        task = getcurrent()
        if task.process.dead:
            raise Crash
        if delay is not None:
            self.wake(task, int(delay))
        self._hub.switch()
        if task.process.dead:
            raise Crash

    def sleep_seconds(self, seconds):
        self.sleep(round(seconds * 1000))

    def wait(self, task, timeout=None):
        """Whether the task has ended."""
        if not task.dead:
            task.entry = getcurrent()
            self.sleep(timeout)
            task.entry = None
        return task.dead

    def each(self, work, things):
        if len(things) < 2:
            return [work(thing) for thing in things]
        tasks = [self.spawn(lambda thing=thing: work(thing)) for thing in things]
        for task in tasks:
            self.wait(task)
        return [task.result() for task in tasks]

    @contextmanager
    def step(self):
        task = getcurrent()
        task.step = Step(next(self._numbers), len(self.trace), self.time)
        self.steps_under_way += 1
        try:
            yield
        except Exception as error:
            self.note("error", error=repr(error))
            raise
        finally:
            self.steps_under_way -= 1
            task.step = None

    def stall(self, longest):
        step = getcurrent().step
        delay = min(self.between(0, longest), step.patience)
        step.patience -= delay
        self.note("stall", delay=delay)
        self.sleep(delay)

    def between_effects(self, job=None, writing=False):
        """`job` is the one whose items are about to be used."""
        self.sleep(1 + self.random.random() * self.slowest_request)
        if self.strikes("stall before a write" if writing else "stall"):
            if job:
                self.on_stall(job)
            self.stall(self.random.choice([3000, 30_000]))
        if self.strikes("crash"):
            self.kill(getcurrent().process)
            raise Crash
