"""The command, in this process and as a process, and a real server for it to talk to."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from click.testing import CliRunner

from testbed.server import Server
from tockwork.cli.main import tockwork

COMMAND = [sys.executable, "-m", "tockwork"]
VALUE = {"kind": "value", "value": 1}
ECHO = {"kind": "value", "value": "{{ $input }}"}


def cli(*arguments, exits=0, input=None, **env):
    words = list(map(str, arguments))
    result = CliRunner().invoke(
        tockwork, words, input=input, env={"COLUMNS": None, **env}, catch_exceptions=False
    )
    assert result.exit_code == exits, result.output
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def on_terminal(*arguments, typed=None, **env):
    """All that the command shows on a terminal. `typed` answers its first question."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm", "NO_COLOR": "", "COLUMNS": "80", **env},
        start_new_session=True,
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while chunk := os.read(ours, 65536):
            shown += chunk
            if typed and shown.endswith(b": "):
                os.write(ours, typed.encode())
                typed = None
    os.close(ours)
    process.wait()
    return shown.decode()


def write_jobs(path, jobs, **keys):
    path.write_text(json.dumps({**keys, "jobs": jobs}, indent=1))
    return path


def shell(command):
    return {"kind": "shell", "command": command}


class Served(Server):
    """Keeps the server's two outputs apart, and sends commands to it."""

    def __init__(self, folder, *arguments, stdout=None):
        super().__init__(folder, *arguments, paths=())
        self._stdout = stdout

    def __enter__(self):
        with (self.folder / ".stdout").open("w") as out, self.output.open("w") as err:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=self._stdout or out, stderr=err
            )
        return self._connect()

    def cli(self, *arguments, **options):
        return cli(*arguments, "--state", self.state, **options)

    def json(self, *arguments, **options):
        return cli_json(*arguments, "--state", self.state, **options)

    def save(self, name, action=VALUE, **keys):
        self.client.save(name, {**keys, "action": action})
        return name

    @property
    def stdout(self):
        return (self.folder / ".stdout").read_text()

    @property
    def stderr(self):
        return self.output.read_text()
