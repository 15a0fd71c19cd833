"""Operators and callers, who ask for things at random and at the worst of moments."""

import json

from tests.simulation.definitions import NAMES, Author
from tockwork.engine.commands import backfills, catalog, control, events, reruns
from tockwork.engine.ids import id_of
from tockwork.errors import InvalidJobs
from tockwork.jobs.compile import compile_job
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.triggers.watching import Event


class People:
    names = NAMES

    def __init__(self, world, integrations, backend):
        self.world, self.integrations, self.backend = world, integrations, backend
        self.author = Author(world)
        self.at_work = True
        habits = [self.edit, self.edit, self.pause, self.pause, self.run_now, self.remind]
        habits += [self.cancel, self.delete, self.withdraw, self.rerun, self.backfill, self.reapply]
        self._habits = world.some_of([*habits, self.edit, self.run_now])

    def stored_jobs(self):
        rows = [self.backend.table.plain((f"job#{name}", "job")) for name in self.names]
        return {row["name"]: row for row in rows if row}

    def definitions(self):
        return {name: json.loads(job["definition"]) for name, job in self.stored_jobs().items()}

    def set_up(self):
        jobs = {}
        for name in NAMES[: self.world.between(2, len(NAMES))]:
            jobs[name] = self.author.job(name, jobs)
        for name, job in jobs.items():
            self.author.add_failure_handling(job, name, jobs)
        self.apply(jobs)

    def act(self, name=None):
        if not self.at_work:
            return
        name = name or self.world.random.choice(NAMES)
        jobs = self.definitions()
        if name in jobs:
            called = "trigger" in jobs[name] and self.world.chance(0.5)
            (self.signal if called else self.world.random.choice(self._habits))(name, jobs)
        elif name in NAMES and self.world.chance(0.3):
            self.apply({name: self.author.job(name, jobs)})

    def apply(self, jobs):
        options = {"settings": {}, "folder": None, "backend": "aws", "now": self.world.time}
        try:
            drafts = [compile_job(name, job, **options)[0] for name, job in jobs.items()]
        except InvalidJobs:
            self.world.counts["refused definition"] += 1
            return
        self._ask("apply", lambda engine: catalog.apply(engine, drafts).remaining)

    def edit(self, name, jobs):
        self.apply({name: self.author.edit(jobs[name], name, jobs)})

    def reapply(self, name, jobs):
        self.apply(jobs)

    def delete(self, name, jobs):
        self._ask("delete", lambda engine: catalog.delete(engine, name), job=name)
        again = {name: jobs[name]}
        self._later(lambda: name in self.stored_jobs() or self.apply(again))

    def pause(self, name, jobs):
        self._ask("pause", lambda engine: catalog.set_paused(engine, name, True).paused, job=name)
        self._later(lambda: self.resume(name))

    def resume(self, name):
        self._ask("resume", lambda engine: catalog.set_paused(engine, name, False).paused, job=name)

    def run_now(self, name, jobs):
        given = self.integrations.payload(tag=self.world.token())
        self._ask("run now", lambda engine: control.run_now(engine, name, given).id, input=given)

    def remind(self, name, jobs):
        world = self.world
        given = self.integrations.payload(tag=world.token())
        at, key = world.time + world.between(-MINUTE, 8 * MINUTE), world.random.choice([None, "k"])

        def call(engine):
            return control.run_at(engine, name, at, given, key).id

        for _ in range(world.random.choice([1, 1, 2])):
            self._ask("remind", call, input=given, time=at, key=key)

    def withdraw(self, name, jobs):
        self._ask("withdraw", lambda engine: control.cancel_reminder(engine, name, "k").id)

    def cancel(self, name, jobs):
        if keys := [key for key in self.backend.table.due if key[0] == f"runs#{name}"]:
            run = id_of(self.world.random.choice(keys))
            self._ask("cancel", lambda engine: control.cancel(engine, run).status, run=run)

    def rerun(self, name, jobs):
        if orders := list(self.backend.table.partitions[f"runs#{name}"]):
            run = f"{name}.{self.world.random.choice(orders)}"
            self._ask("rerun", lambda engine: reruns.rerun(engine, run).id, run=run)

    def backfill(self, name, jobs):
        first = self.world.time - self.world.between(0, 20 * MINUTE)
        last, every = first + 3 * MINUTE, self.world.chance(0.5)

        def call(engine):
            return backfills.start(engine, name, first, last, every_slot=every).slots

        self._ask("backfill", call, job=name, all=every)

    def signal(self, name, jobs):
        """Something happens at a job's source, or its webhook is called, maybe more than once."""
        world = self.world
        source = jobs[name]["trigger"].get("secret")
        for _ in range(45 if world.chance(0.02) else world.between(1, 4)):
            if source:
                self.integrations.emit(source)
            else:
                self._post(
                    name, self.integrations.payload(event=world.token(), wanted=world.chance(0.8))
                )

    def wind_down(self):
        """Switches the jobs on and takes their clock points away. False once all that is done."""
        asked = False
        jobs = self.definitions()
        handlers = [None, *(name for name, job in jobs.items() if "trigger" not in job)]
        for name, stored in self.stored_jobs().items():
            job = jobs[name]
            # Saving a job may have raced with deleting its handler, or giving that a trigger.
            unhandled = job.get("onFailure") not in handlers and job.pop("onFailure")
            edges = [point for point in job["schedule"] if point["kind"].startswith("after")]
            if stored.get("paused"):
                self.resume(name)
            elif unhandled or edges != job["schedule"] or not job.get("enabled", True):
                self.apply({name: job | {"schedule": edges, "enabled": True}})
            else:
                continue
            asked = True
        return asked

    def _post(self, name, given):
        def call(engine):
            job = engine.job(name)
            return job.spec.trigger and events.receive(engine, job, Event(given["event"], given))

        self._ask("webhook", call, input=given)
        if self.world.chance(0.3):
            self._later(lambda: self._post(name, given))

    def _later(self, call):
        longest = self.world.random.choice([100, 5 * SECOND, 4 * MINUTE])
        self.world.after(self.world.between(0, longest), lambda: self.at_work and call())

    def _ask(self, what, call, **facts):
        def request(engine):
            self.world.note("request", what=what, **facts)
            self.world.note("answer", value=call(engine))
            self.world.counts[what] += 1

        self.backend.request(request)
