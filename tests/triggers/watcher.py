"""Ways to poll a trigger: by itself, or through the engine."""

import json

import pytest

from testbed.backend import Backend, MemorySecrets
from tockwork import triggers
from tockwork.errors import InvalidJobs
from tockwork.jobs.compile import compile_job
from tockwork.schedule.instants import MINUTE, SECOND, from_iso
from tockwork.triggers.watching import PollFailed, Request
from tockwork.worker import tasks

START = from_iso("2027-03-01T12:00:00Z")


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += round(seconds * SECOND)


class BackendOnClock(Backend):
    """Shares its time with the stand-in services."""

    def __init__(self, clock):
        self.clock = clock
        super().__init__(clock.now)
        self.on_poll = lambda poll: tasks.perform(self.engine, poll, self.secrets, None)

    now = property(lambda self: self.clock.now, lambda self, now: setattr(self.clock, "now", now))


def compiled(trigger, *, job="watcher", backend="local"):
    definition = {"trigger": trigger, "action": {"kind": "value", "value": 1}}
    draft, _ = compile_job(job, definition, settings={}, folder=None, backend=backend, now=START)
    return draft.spec.trigger


def refusal(trigger, **options):
    with pytest.raises(InvalidJobs) as caught:
        compiled(trigger, **options)
    return str(caught.value)


class Watcher:
    def __init__(self, trigger, clock, *, secrets=(), zone="UTC", folder=None, limit=1000):
        self.kind = triggers.kind(trigger["kind"])
        self.listeners = {"watcher": compiled(trigger).fields}
        self.clock, self.zone, self.folder, self.limit = clock, zone, folder, limit
        self.secrets = MemorySecrets(secrets)
        self.position = self.last = None
        self.ids = set()

    def peek(self, trial=False):
        """A poll whose position is never stored, as when the worker dies."""
        position = json.loads(json.dumps(self.position))
        request = Request(
            self.listeners, position, self.clock(), self.zone, self.folder, self.secrets, self.limit
        )
        request.trial = trial
        polled = self.kind.poll(request)
        self._keeps_secrets(repr(polled))
        return polled

    def poll(self, after=MINUTE):
        """The events' inputs. No id may ever come twice, or the engine would drop its event."""
        self.clock.now += after
        self.last = self.peek()
        for event in self.last.events:
            assert event.id not in self.ids
            self.ids.add(event.id)
        self.position = json.loads(json.dumps(self.last.position))
        return [event.input for event in self.last.events]

    def started(self):
        assert self.poll(after=0) == []
        return self

    def failure(self):
        with pytest.raises(PollFailed) as caught:
            self.peek()
        self._keeps_secrets(str(caught.value))
        return caught.value

    def is_idle(self):
        before = self.position
        return self.poll() == [] and self.position == before and not self.last.more

    def _keeps_secrets(self, text):
        assert not [name for name, value in self.secrets.items() if value in text]


def pick(inputs, *names):
    return [tuple(one[name] for name in names) if names[1:] else one[names[0]] for one in inputs]
