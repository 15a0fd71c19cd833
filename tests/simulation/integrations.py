"""What lies beyond the engine: actions, watched sources, and the recipients of notices."""

import json
from collections import defaultdict

from greenlet import getcurrent

from tockwork.actions.attempt import Finished, Suspended
from tockwork.limits import INLINE_BYTES
from tockwork.notices import NoticeFailed
from tockwork.schedule.instants import SECOND
from tockwork.triggers.watching import Event, Polled, PollFailed

_EVENTS_PER_POLL = 40


class Integrations:
    def __init__(self, world):
        self.world = world
        self.failure_rate = world.random.choice([0.05, 0.2, 0.5])
        self.slow_rate = world.random.choice([0.02, 0.1, 0.4])
        self.large_rate = world.random.choice([0, 0.05, 0.4])
        self.long_lists = int(world.chance(0.15))
        self.sources = defaultdict(list)
        self._executing = {}
        self._stopped = set()

    def payload(self, **facts):
        if self.world.chance(self.large_rate):
            facts["padding"] = "x" * INLINE_BYTES
        return facts

    async def execute(self, attempt):
        world, run = self.world, attempt.run_id
        progress = json.loads(attempt.data.get("progress", '{"segment": 0, "poll": false}'))
        world.note(
            "start", run=run, segment=progress["segment"], poll=progress["poll"], data=attempt.data
        )
        longest = attempt.timeout * 5 // 4 if world.chance(self.slow_rate) else SECOND
        duration = min(world.between(0, longest), attempt.timeout)
        self._executing[run] = getcurrent()
        try:
            world.sleep(duration)
        finally:
            self._executing.pop(run, None)
        if run in self._stopped:
            outcome = Finished("cancelled")
        elif duration == attempt.timeout:
            outcome = Finished("timedOut", error="too slow")
        else:
            outcome = self._outcome(attempt, progress)
        status, output = getattr(outcome, "status", None), getattr(outcome, "output", None)
        world.note("finish", run=run, status=status, output=output)
        return outcome

    def stop(self, run, status):
        if task := self._executing.pop(run, None):
            self._stopped.add(run)
            self.world.wake(task)

    def _outcome(self, attempt, progress):
        world, action = self.world, attempt.steps[0]
        if (
            "until" in action
            and (progress["poll"] or not progress["segment"])
            and world.chance(0.8)
        ):
            # Either it polls again, or the wait is over and the remaining steps follow.
            poll = not progress["segment"] or world.chance(0.4)
            following = json.dumps(self.payload(segment=progress["segment"] + 1, poll=poll))
            return Suspended(action["until"]["every"] * poll, following, repeatable=poll)
        if world.chance(self.failure_rate):
            return Finished("failed", error="it broke", log="a line")
        length = world.between(0, 3)
        if self.long_lists and world.chance(0.1):
            self.long_lists, length = 0, world.between(50, 70)
        output = self.payload(run=attempt.run_id, list=list(range(length)))
        branch = world.random.choice("ab") if action["kind"] == "switch" else None
        return Finished("succeeded", json.dumps(output), branch=branch)

    def emit(self, source):
        events = self.sources[source]
        event = self.payload(event=f"{source} {len(events)}", wanted=self.world.chance(0.8))
        events.append(event)
        self.world.note("emit", source=source, event=event["event"])

    def poll(self, jobs, position, now, secrets):
        self.world.between_effects()
        if self.world.strikes("failed poll"):
            return PollFailed("the source is down")
        events = self.sources[jobs[0].spec.trigger.fields["secret"]]
        start = len(events) if position is None else position["seen"]
        new = events[start : start + _EVENTS_PER_POLL]
        seen = start + len(new)
        found = [Event(event["event"], event) for event in new]
        return Polled(found, self.payload(seen=seen), more=seen < len(events))

    def send(self, to, message, **options):
        self.world.between_effects()
        if self.world.strikes("failed notice"):
            raise NoticeFailed("the recipient is down")
        self.world.note("sent", to=to, job=message.job, occasion=message.occasion, of=message.at)
