"""The engine on a virtual clock, with jobs written as YAML and outcomes chosen by the test."""

import json

from tockwork.actions.attempt import Finished
from tockwork.backends.memory.backend import MemoryBackend
from tockwork.engine import payloads
from tockwork.engine.commands import catalog, deliveries, followups, settle
from tockwork.engine.commands.settle import Claim
from tockwork.engine.queries import installation, run_views
from tockwork.engine.records import Notice, Run
from tockwork.jobs.compile import compile_job
from tockwork.jobs.export import from_yaml
from tockwork.schedule.durations import parse_duration
from tockwork.schedule.instants import from_iso

START = from_iso("2027-03-01T08:00:00Z")


class MemorySecrets(dict):
    def set(self, name, value):
        self[name] = value

    def delete(self, name):
        return self.pop(name, None) is not None

    def names(self):
        return sorted(self)


def drafts(jobs, now=START, folder=None, settings=None):
    """`jobs` is YAML, or a dictionary, of definitions by name. An action is optional."""
    made = []
    for name, job in (from_yaml(jobs) if isinstance(jobs, str) else jobs).items():
        filler = {} if "steps" in job else {"action": {"kind": "value", "value": name}}
        draft, _ = compile_job(
            name, filler | job, settings=settings or {}, folder=folder, backend="local", now=now
        )
        made.append(draft)
    return made


class Backend(MemoryBackend):
    """Every attempt succeeds at once, unless `outcomes[job]` says otherwise: an Outcome, a function
    of the attempt that gives one, or None to hold it in `held` until `finish`. Notices are
    collected in `sent`; polls go to `on_poll`."""

    def __init__(self, now=START):
        super().__init__(now, self)
        self.secrets = MemorySecrets()
        self.outcomes = {}
        self.started = []
        self.held = []
        self.sent = []
        self.on_poll = self.held.append

    def apply(self, jobs, folder=None, **options):
        made = drafts(jobs, self.now, folder, installation.settings(self.engine))
        return catalog.apply(self.engine, made, **options)

    def wait(self, duration="0s"):
        self.run_until(self.now + parse_duration(duration))

    def finish(self, status="succeeded", position=0, **details):
        run = settle.settle(self.engine, self.held.pop(position), Finished(status, **details))
        self.wait()
        return run

    def runs(self, job=None, **filters):
        """Oldest first."""
        return run_views.runs(self.engine, name=job, limit=20_000, **filters).items[::-1]

    def data(self, run, name):
        return json.loads(payloads.load(self.engine.blobs, run.data.get(name, "null")))

    def work(self, work):
        """For work that a test has dispatched by hand."""
        if isinstance(work, Notice):
            self.sent.append(work)
            deliveries.finish(self.engine, work, None)
        elif isinstance(work, Run):
            followups.follow_up(self.engine, work)
        elif not isinstance(work, Claim):
            self.on_poll(work)
        elif outcome := self._outcome(work):
            settle.settle(self.engine, work, outcome)

    async def execute(self, claim, begin):
        return self._outcome(claim)

    async def perform(self, task):
        self.work(task)

    def _outcome(self, claim):
        self.started.append(claim.attempt)
        outcome = self.outcomes.get(claim.run.job, Finished("succeeded"))
        outcome = outcome(claim.attempt) if callable(outcome) else outcome
        if outcome is None:
            self.held.append(claim)
        return outcome
