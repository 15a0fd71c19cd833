"""Running a `shell` action's command so that nothing of it is left afterwards."""

import errno
import os
import signal
import socket
import subprocess
from contextlib import suppress
from typing import NoReturn

import msgspec

from tockwork.actions.step import ActionFailed, Command

Report = int | str
"""From a supervisor: the command's exit status, or why it could not start."""


def supervise(channel: int, stdout: int, stderr: int) -> NoReturn:
    """Runs the command and adopts its orphans, which the fork server kills afterwards.

    The command stays in its process group, so that the fork server reaches it on any system.
    """
    # A script may signal its own group, as `trap 'kill 0' EXIT` does. Handlers end at an exec.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    with socket.socket(fileno=channel) as server, server.makefile("rb") as incoming:
        command = msgspec.msgpack.decode(incoming.read(), type=Command)
        try:
            report: Report = _wait_for(_start(command, stdout, stderr, own_session=False))
        except ActionFailed as failure:
            report = str(failure)[:1000]
        server.sendall(msgspec.msgpack.encode(report))
    os._exit(0)


def _wait_for(process: subprocess.Popen[bytes]) -> int:
    while (ended := os.wait())[0] != process.pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def status_in(report: bytes, cause: str) -> int:
    """`cause` is how the supervisor ended, which matters only if it could not report."""
    found: Report = f"the command was lost: {cause}"
    with suppress(msgspec.DecodeError):
        found = msgspec.msgpack.decode(report)
    if isinstance(found, str):
        raise ActionFailed(found)
    return found


def _start(
    command: Command, stdout: int, stderr: int, *, own_session: bool
) -> subprocess.Popen[bytes]:
    arguments, environment, folder = command[:3]
    try:
        return subprocess.Popen(
            arguments,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=own_session,
        )
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise ActionFailed(
                "the command's words or environment are too long for the system; "
                "read large data from $TOCKWORK_INPUT, or use it in a script"
            ) from None
        what = f"enter {os.fsdecode(folder)}"
        what = what if error.filename == folder else f"run {os.fsdecode(arguments[0])}"
        raise ActionFailed(f"cannot {what}: {error.strerror}") from None
