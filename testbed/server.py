"""A real `tockwork serve` process."""

import json
import signal
import subprocess
import sys

from testbed.waiting import eventually
from tockwork.client import Client


class Server:
    """Serves `folder`, or with `paths=()` nothing. `with` starts it, and kills it if need be."""

    def __init__(self, folder, *options, jobs=None, paths=(".",), program=None, state=".tockwork"):
        self.folder = folder
        self.state = folder / state
        self.output = folder / ".output"
        program = [program] if program else [sys.executable, "-m", "tockwork"]
        self.command = [*program, "serve", *paths, "--port", "0", *options]
        if jobs is not None:
            self.write_jobs(jobs)

    def write_jobs(self, jobs):
        (self.folder / "jobs.json").write_text(json.dumps({"jobs": jobs}))

    def start(self):
        with self.output.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=output, stderr=output
            )
        return self._connect()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(90)

    def runs(self, job=None, status=None):
        return list(self.client.runs(job, status=status))

    def finish(self, job, given=None):
        return self.client.wait(self.client.run(job, given)["id"], timeout=90)

    def _connect(self):
        eventually(self._is_ready, what="the server")
        self.client = Client(state=self.state)
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.output.read_text()
        address = self.state / "server.json"
        try:
            return json.loads(address.read_text())["pid"] == self.process.pid
        except FileNotFoundError:
            return False

    __enter__ = start

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
