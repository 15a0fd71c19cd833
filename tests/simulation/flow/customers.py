"""An application that serves customers, and operators who hold, rename and edit meanwhile."""

import json
from types import SimpleNamespace

from tests.simulation.flow.definitions import CUSTOMERS, FAMILIES, NAMES, Author
from tests.simulation.people import People
from tockwork.api import schedules as api
from tockwork.engine.commands import catalog, control, events, holds, reruns, schedules
from tockwork.engine.commands.requests import Request
from tockwork.engine.records import HOLD_KEY
from tockwork.jobs.compile import compile_job
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.triggers.watching import Event


class Customers(People):
    names = NAMES

    def __init__(self, world, integrations, backend):
        super().__init__(world, integrations, backend)
        self.author = Author(world)
        self.settings = {"limits": self.author.limits()}
        habits = [self.edit, self.edit, self.pause, self.delete, self.cancel, self.rerun]
        habits += [self.backfill, self.hold, self.rename, self.change_limits, self.remind]
        habits += [self.put_schedule, self.delete_schedule]
        self._habits = [*world.some_of(habits), *world.some_of(habits)]

    def set_up(self):
        world = self.world
        self._save_settings()
        jobs = {f"{family}0": self.author.job() for family in FAMILIES[: world.between(1, 3)]}
        if world.chance(0.3):
            jobs["d0"] = self.author.child("a0")
        self.apply(jobs)
        world.run_for(20 * SECOND)
        assert self.stored_jobs().keys() == jobs.keys(), "the jobs were refused"
        for _ in range(world.between(0, 2)):
            self.put_schedule(world.random.choice(list(jobs)), jobs)

    def act(self, name=None):
        world, jobs = self.world, self.definitions()
        if self.at_work and jobs:
            name = name if name in jobs else world.random.choice(list(jobs))
            (self.burst if world.chance(0.3) else world.random.choice(self._habits))(name, jobs)

    def apply(self, jobs):
        options = {"settings": self.settings, "folder": None, "backend": "aws"}
        now = self.world.time
        drafts = [compile_job(name, job, now=now, **options)[0] for name, job in jobs.items()]
        self._ask("apply", lambda engine: catalog.apply(engine, drafts).remaining)

    def edit(self, name, jobs):
        self.apply({name: self.author.edit(jobs[name])})

    def rename(self, name, jobs):
        if free := [one for one in NAMES if one[0] == name[0] and one not in jobs]:
            new = self.world.random.choice(free)
            edge = {"schedule": [{"kind": "afterParent", "parent": new}]}
            children = {one: jobs[one] | edge for one in jobs if (name[0], one[0]) == ("a", "d")}
            self.apply({new: jobs[name] | {"renamedFrom": name}} | children)

    def change_limits(self, name, jobs):
        self.settings = {"limits": self.author.limits()}
        self._save_settings()

    def hold(self, name, jobs):
        self._ask("hold", lambda engine: holds.hold(engine).since_at)
        self._later(self.release)

    def release(self):
        self._ask("release", lambda engine: holds.release(engine).since_at)

    def burst(self, name, jobs):
        """Mostly from one customer, who must not hold up the others."""
        world, delay = self.world, 0
        loudest, gap = world.random.choice(CUSTOMERS), world.random.choice([50, 7 * SECOND])
        for _ in range(world.random.choice([1, 2, 4, 7])):
            customer = loudest if world.chance(0.7) else world.random.choice(CUSTOMERS)
            given = self.integrations.payload(tag=world.token(), customer=customer)
            send = self._post if "trigger" in jobs[name] and world.chance(0.5) else self._start
            delay += world.between(0, gap)
            world.after(delay, lambda send=send, given=given: self._repeat(send, name, given))

    def remind(self, name, jobs):
        world = self.world
        given = {"tag": world.token(), "customer": world.random.choice(CUSTOMERS)}
        at, request = world.time + world.between(0, MINUTE), Request(given["tag"], "")

        def send(name, given):
            def call(engine):
                return control.run_at(engine, name, at, given, "k", request=request).id

            self._ask("remind", call, input=given)

        self._repeat(send, name, given)

    def rerun(self, name, jobs):
        table, request = self.backend.table, Request(self.world.token(), "")
        runs = [table.plain((f"runs#{name}", one)) for one in table.partitions[f"runs#{name}"]]
        if ended := [run["id"] for run in runs if run and "finishedAt" in run][-4:]:
            run = self.world.random.choice(ended)

            def send(name, given):
                self._ask("rerun", lambda e: reruns.rerun(e, run, request).id, key=request.key)

            self._repeat(send, name, None)

    def put_schedule(self, name, jobs):
        key = self.world.random.choice(CUSTOMERS)
        body = api.Wanted(schedule=[self.author.point()], input={"customer": key})

        def call(engine):
            return api.put_schedule(SimpleNamespace(engine=engine), name, key, body)["key"]

        self._ask("put schedule", call)

    def delete_schedule(self, name, jobs, key=None):
        key = key or self.world.random.choice(CUSTOMERS)
        self._ask("delete schedule", lambda engine: schedules.delete(engine, name, key))

    def wind_down(self):
        table, asked = self.backend.table, super().wind_down()
        if "sinceAt" in (table.plain(HOLD_KEY) or {}):
            self.release()
            return True
        names = {job["life"]: name for name, job in self.stored_jobs().items()}
        for cursor in [table.plain(key) for key in table.due if key[0].startswith("schedule#")]:
            if cursor["life"] in names:
                self.delete_schedule(names[cursor["life"]], None, cursor["schedule"]["key"])
                asked = True
        return asked

    def definitions(self):
        stored = {name: json.loads(job["definition"]) for name, job in self.stored_jobs().items()}
        return {
            name: {"schedule": []} | {key: job[key] for key in job if key != "renamedFrom"}
            for name, job in stored.items()
        }

    def _save_settings(self):
        values = self.settings
        self._ask("settings", lambda engine: catalog.save_settings(engine, values))

    def _repeat(self, send, name, given):
        """A caller who got no answer asks again, under the name that the job has by then."""

        def again():
            for present in [one for one in self.stored_jobs() if one[0] == name[0]][:1]:
                send(present, given)

        send(name, given)
        if self.world.chance(0.3):
            self._later(again)

    def _start(self, name, given):
        now, request = given["tag"] < "4", Request(given["tag"], "")

        def call(engine):
            return control.run_now(engine, name, given, debounced=not now, request=request).id

        self._ask("start", call, input=given, now=now)

    def _post(self, name, given):
        def call(engine):
            job = engine.job(name)
            return job.spec.trigger and events.receive(engine, job, Event(given["tag"], given))

        self._ask("webhook", call, input=given)


class Editors(Customers):
    """They change keys and limits just after a burst, while its slow runs are in flight."""

    def set_up(self):
        super().set_up()
        self.integrations.slow_rate = 0.7

    def burst(self, name, jobs):
        super().burst(name, jobs)
        self.world.after(self.world.between(0, 10 * SECOND), lambda: self._toggle(name))

    def _toggle(self, name):
        jobs = self.definitions()
        if self.at_work and name in jobs:
            self.apply({name: self.author.toggled(jobs[name])})
            if self.world.chance(0.3):
                self.change_limits(name, jobs)
            super().burst(name, jobs)
