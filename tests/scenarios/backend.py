"""What the two back ends have in common: a user's handles, and a clock that the test moves.

Jobs go in as a file, through the client and the API's routes, and their actions really run. Nothing
happens except inside `wait`, where the clock stands still while an action works. An action that
should take time is `*held`: it stays in flight, whatever the clock does, until `release`.
"""

import asyncio
import json
import textwrap
import time
from urllib.parse import urlsplit

from tockwork.jobs.project import load_project
from tockwork.schedule.durations import parse_duration
from tockwork.schedule.instants import from_iso
from tockwork.schedule.zones import local_time

START = "2027-03-01T08:00:00Z"
"""A Monday."""

_PREAMBLE = """
vars:
  api: API
  held: &held { kind: http, url: '{{ $vars.api }}/hold/{{ $run.id }}' }
  failing: &failing { kind: value, value: '{{ $input.absent }}' }
defaults:
  action: { kind: value, value: done }
  timeout: 14m
"""
_PATIENCE_SECONDS = 120


class Backend:
    """A back end adds `kind`, `client`, `executor`, `send` and `stored`, and drives its part of
    `wait` with `_step`, `_is_busy`, `_next_event`, `_come_back` and `_clock_jumped`."""

    def __init__(self, folder, service=None):
        self.folder = folder / "project"
        self.folder.mkdir()
        self.service = service
        self.now = from_iso(START)
        self.delivers_twice = False
        self.executed = []
        """The run id of each time that the runner was called."""
        self._loop = asyncio.new_event_loop()
        self._executing = {}

    # What a user does

    def apply(self, jobs, *, prune=False, **file_keys):
        """`jobs` is YAML, or a dictionary, of definitions by name. An action is optional."""
        text = textwrap.dedent(jobs) if isinstance(jobs, str) else json.dumps(jobs)
        head = _PREAMBLE.replace("API", self.service.url if self.service else "null")
        keys = "".join(f"{key}: {json.dumps(value)}\n" for key, value in file_keys.items())
        (self.folder / "jobs.yaml").write_text(f"{head}{keys}jobs:\n{textwrap.indent(text, '  ')}")
        return self.apply_files(prune=prune)

    def apply_files(self, prune=False):
        project = load_project(
            [self.folder / "jobs.yaml"],
            now=self.now,
            backend=self.kind,
            installed_settings=self.client.settings(),
            check_graph=False,
        )
        return self.client.apply_project(project, prune=prune)

    def code(self, source):
        (self.folder / "tasks.py").write_text(textwrap.dedent(source))

    def run(self, job, given=None):
        """Run now. Gives the run once it and all that follows at once have come to rest."""
        run = self.client.run(job, given)
        self.wait()
        return self.client.get_run(run["id"])

    def post(self, url, body, headers=None):
        """Calls a webhook as an outsider does, and gives the status and the answer."""
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        target = urlsplit(url)._replace(scheme="", netloc="").geturl()
        headers = {"Content-Type": "application/json"} | (headers or {})
        status, kind, content = self.send("POST", target, headers, body)
        self.wait()
        return status, json.loads(content) if "json" in kind else content.decode()

    # What a user sees

    def runs(self, job=None, **filters):
        """Oldest first."""
        return list(self.client.runs(job, **filters))[::-1]

    def only_run(self, job):
        (run,) = self.runs(job)
        return self.client.get_run(run["id"])

    def outputs(self, job):
        return [run["output"] for run in self.runs(job)]

    def history(self, job):
        """Such as `08:05 succeeded` or `08:06:30 skipped minDelay`, by start or else by slot."""
        return [_line(run["startedAt"] or run["scheduledFor"], run) for run in self.runs(job)]

    def slots(self, job):
        """As `history`, but always by slot."""
        return [_line(run["scheduledFor"], run) for run in self.runs(job)]

    def starts(self, job, zone="UTC"):
        """Such as `03-28 04:00+03`."""
        started = [from_iso(run["startedAt"]) for run in self.runs(job) if run["startedAt"]]
        return [f"{local_time(at, zone):%m-%d %H:%M%z}"[:-2].removesuffix("+00") for at in started]

    # What happens meanwhile

    def wait(self, duration="0s"):
        """Does all that falls due, each at its own time."""
        end = self.now + parse_duration(duration)
        while True:
            self._let_actions_work()
            if not self._step():
                if self.now >= end:
                    return
                self.now = min(end, self._next_event())

    def wait_until(self, instant):
        self.wait(f"{from_iso(instant) - self.now}ms")

    def release(self, answer=200, position=0):
        """Lets the oldest held action end, or fail with a status."""
        self.service.release(self._held()[position], answer)
        self.wait()

    def outage(self, duration="0s"):
        """Every process dies, and nothing runs again for so long."""
        for task in self._executing.values():
            task.cancel()
        self._let_actions_work()
        self.now += parse_duration(duration)
        self._come_back()

    def set_clock_back(self, duration):
        self.now -= parse_duration(duration)
        self._clock_jumped()

    def close(self):
        for task in self._executing.values():
            task.cancel()
        self._let_actions_work()
        self._loop.run_until_complete(self.executor.close())
        self._loop.close()

    async def _execute(self, attempt, *begin):
        self.executed.append(attempt.run_id)
        self._executing[attempt.run_id] = asyncio.current_task()
        try:
            return await self.executor.execute(attempt, *begin)
        finally:
            del self._executing[attempt.run_id]
            if self.service:
                self.service.held.pop(attempt.run_id, None)

    def _held(self):
        held = self.service.held if self.service else ()
        return [
            run for run, task in self._executing.items() if run in held and not task.cancelling()
        ]

    def _let_actions_work(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._is_busy():
            assert time.monotonic() < deadline, f"still at work: {list(self._executing)}"
            self._loop.run_until_complete(asyncio.sleep(0.002))


def _line(instant, run):
    clock = instant[11:19].removesuffix(":00")
    return " ".join(filter(None, [clock, run["status"], run["reason"]]))
