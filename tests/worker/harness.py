"""A real executor with real processes, driven from plain test functions."""

import asyncio
import json
import subprocess
import textwrap

from testbed.waiting import eventually
from tockwork.actions.attempt import Attempt
from tockwork.jobs.compile import compile_job
from tockwork.schedule.instants import from_iso
from tockwork.worker.executor import Executor

START = from_iso("2027-03-01T08:00:00Z")
PATIENCE = 60


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


def python(function, module="tasks", **arguments):
    return {"kind": "python", "call": f"{module}:{function}", "with": arguments}


def value(result, **extra):
    return {"kind": "value", "value": result, **extra}


def output(outcome):
    assert outcome.status == "succeeded", outcome
    return json.loads(outcome.output)


class Bench:
    """The loop stands still between calls, as Lambda's does between invocations."""

    def __init__(self, folder, loop):
        self.folder = folder
        self.loop = loop
        self.now = START
        self.secrets = {}
        self.saved = []
        self.save_log = lambda run_id, text: self.saved.append(text)
        self.executor = Executor(
            self.secrets,
            save_log=lambda run_id, text: self.save_log(run_id, text),
            now=lambda: self.now,
        )
        self._runs = 0

    def write(self, source, name="tasks.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))

    def attempt(self, *steps, timeout=PATIENCE * 1000, grace=0, job=None, folder=None, **data):
        folder = str(folder or self.folder)
        draft, _ = compile_job(
            "job", {"steps": list(steps)}, settings={}, folder=folder, backend="local", now=START
        )
        self._runs += 1
        return Attempt(
            run_id=f"run-{self._runs}",
            job=job or "job",
            attempt=2,
            trigger="manual",
            scheduled_for=START,
            started_at=START,
            first_run_id="run-0",
            parent_run=None,
            zone="UTC",
            folder=folder,
            steps=draft.spec.steps,
            timeout=timeout,
            grace=grace,
            data={name: json.dumps(item) for name, item in data.items()},
        )

    def start(self, attempt):
        return self.loop.create_task(self.executor.execute(attempt))

    def finish(self, task):
        return self.loop.run_until_complete(task)

    def run(self, *steps, **options):
        return self.finish(self.start(self.attempt(*steps, **options)))

    def call(self, body, **options):
        """Runs a function with this body."""
        module = f"body{self._runs}"
        lines = textwrap.indent(textwrap.dedent(body), "    ")
        self.write(f"import os, sys, time\ndef main(ctx):\n{lines}", f"{module}.py")
        return self.run(python("main", module), **options)

    def do(self, action):
        """Calls one of the executor's plain methods on its loop."""

        async def on_loop():
            return action()

        return self.finish(on_loop())

    def wait_until(self, condition):
        """Keeps the loop running meanwhile."""
        return eventually(
            condition, PATIENCE, sleep=lambda seconds: self.finish(asyncio.sleep(seconds))
        )

    def read(self, name):
        """Waits for a job to write this file."""
        path = self.folder / name
        return self.wait_until(lambda: path.exists() and path.read_text())
