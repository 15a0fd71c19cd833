"""Runs one command and gathers what it prints."""

import asyncio
import codecs
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tockwork import limits
from tockwork.actions.step import ActionFailed, Command, Step

_READ_BYTES = 64 * limits.KB
_LAST_READS = 16
"""Enough to empty the largest pipe. Bounded, as a process that escaped may keep writing."""
_QUOTED_CHARACTERS = 1000


class Ended(NamedTuple):
    output: bytes
    failure: str | None


async def run_process(
    arguments: list[str], environment: dict[str, str], folder: Path, step: Step, *, echo: bool
) -> Ended:
    """With `echo`, standard output goes to the log too."""
    command = Command(
        list(map(os.fsencode, arguments)),
        {os.fsencode(name): os.fsencode(value) for name, value in environment.items()},
        os.fsencode(folder.absolute()),
    )
    streams = _Streams(step.log, echo, on_flood=lambda: running.cancel())
    running = asyncio.create_task(step.processes.run_command(command, *streams.writing))
    status = 0
    try:
        status = await running
    except BaseException as error:
        if not (streams.flooded and isinstance(error, asyncio.CancelledError)):
            streams.finish()
            # The run will have no output, so what was printed is shown in its log.
            streams.log_output(len(streams.output))
            raise
    streams.finish()
    if streams.flooded:
        raise ActionFailed(
            f"the command printed over {limits.DATA_BYTES // limits.MB} MB and was stopped; "
            "send what is not its result to a file, or to the log with >&2"
        )
    return Ended(bytes(streams.output), _failure(status, streams.errors) if status else None)


def _pipe(opened: ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    for end in ends:
        opened.callback(os.close, end)
    return ends


class _Streams:
    """Keeps standard output, and passes what is printed to the log as it comes."""

    def __init__(
        self, log: Callable[[str], None], echo: bool, on_flood: Callable[[], object]
    ) -> None:
        self.output = bytearray()
        self.errors = ""
        """The end of standard error."""
        self._log, self._echo = log, echo
        self._logged = 0
        """How much of `output` is in the log."""
        self._on_flood = on_flood
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._loop = asyncio.get_running_loop()
        with ExitStack() as opened:
            (output, stdout), (errors, stderr) = _pipe(opened), _pipe(opened)
            self._pipes = opened.pop_all()
        self.writing = stdout, stderr
        self._receivers = {output: self._keep, errors: self._pass_on}
        for pipe in self._receivers:
            os.set_blocking(pipe, False)
            self._loop.add_reader(pipe, self._read, pipe)

    @property
    def flooded(self) -> bool:
        return len(self.output) > limits.DATA_BYTES

    def finish(self) -> None:
        for pipe in self._receivers:
            for _ in range(_LAST_READS):
                if not self._read(pipe):
                    break
            self._loop.remove_reader(pipe)
        self._pipes.close()
        # Cut at the limit, its last line might end inside a secret.
        if self._echo and not self.flooded:
            self.log_output(len(self.output))

    def _read(self, pipe: int) -> bool:
        try:
            self._receivers[pipe](os.read(pipe, _READ_BYTES))
        except BlockingIOError:
            return False
        return True

    def _keep(self, chunk: bytes) -> None:
        if not self.flooded:
            self.output += chunk
            # Interleaving the two streams within a line could split a secret, and so unmask it.
            if self._echo and b"\n" in chunk and self.errors[-1:] in "\r\n":
                self.log_output(self.output.rindex(b"\n") + 1)
            if self.flooded:
                self._on_flood()

    def log_output(self, end: int) -> None:
        if end > self._logged:
            self._log(self.output[self._logged : end].decode(errors="replace"))
            self._logged = end

    def _pass_on(self, chunk: bytes) -> None:
        text = self._decoder.decode(chunk)
        self._log(text)
        self.errors = (self.errors + text)[-2 * _QUOTED_CHARACTERS :]


def _failure(status: int, errors: str) -> str:
    if status < 0:
        ending = f"the command was ended by signal {-status} ({signal.strsignal(-status)})"
    else:
        ending = f"the command exited with status {status}"
    # A line is quoted whole or not at all: half of a secret would not be masked.
    line = errors.rstrip().rpartition("\n")[2]
    whole = len(errors) - errors.rfind(line) <= _QUOTED_CHARACTERS
    return f"{ending}: {line.strip()}" if line and whole else ending
