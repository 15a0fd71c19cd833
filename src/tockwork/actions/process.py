"""Runs one command and gathers what it prints."""

import asyncio
import codecs
import errno
import os
import signal
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tockwork import limits
from tockwork.actions.step import Command, Step

_READ_BYTES = 64 * limits.KB
_LAST_READS = 17
"""Enough to empty the largest pipe. Bounded, as a process that escaped may keep writing."""
_QUOTED_CHARACTERS = 1000
_DESCRIPTOR_RETRY_SECONDS = 0.1

T = TypeVar("T")


class Ended(NamedTuple):
    output: bytes | None
    """None if it was too much to keep."""
    failure: str | None


async def run_process(
    arguments: list[str],
    environment: dict[bytes, bytes],
    folder: str,
    temporary: dict[bytes, dict[str, bytes]],
    step: Step,
    *,
    echo: bool,
) -> Ended:
    """With `echo`, standard output goes to the log too."""
    steps = step.attempt.steps
    # After any other step there is more to do, and no time left for it.
    is_last = step.index >= len(steps) - 1 and not (steps and "until" in steps[-1])
    streams = _Streams(step.log, echo)
    try:
        stdout, stderr = await streams.open()
        command = Command(
            list(map(os.fsencode, arguments)),
            environment,
            os.fsencode(folder),
            temporary,
            step.attempt.grace / 1000,
            streams,
            beats_timer=lambda: is_last and not step.seconds_left,
        )
        status = await step.processes.run_command(command, stdout, stderr)
    except BaseException:
        # The run will have no output, so what was printed is shown in its log.
        streams.finish(show_output=True)
        raise
    streams.finish(show_output=False)
    output = None if streams.output is None else bytes(streams.output)
    return Ended(output, _failure(status, streams.errors) if status else None)


async def once_descriptors_allow(opening: Callable[[], T]) -> T:
    while True:
        try:
            return opening()
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):
                raise
        await asyncio.sleep(_DESCRIPTOR_RETRY_SECONDS)


def _two_pipes() -> list[tuple[int, int]]:
    """Both or neither, so that commands that wait for descriptors hold none."""
    first = os.pipe()
    try:
        return [first, os.pipe()]
    except OSError:
        for end in first:
            os.close(end)
        raise


class _Streams:
    """Keeps standard output, and passes what is printed to the log as it comes."""

    def __init__(self, log: Callable[[str], None], echo: bool) -> None:
        self.output: bytearray | None = bytearray()
        self.errors = ""
        """The end of standard error."""
        self._log, self._echo = log, echo
        self._unlogged = bytearray()
        self._notes: list[str] = []
        self._at_line_start = True
        decoder = codecs.getincrementaldecoder("utf-8")
        self._output_text, self._error_text = decoder("replace"), decoder("replace")
        self._loop = asyncio.get_running_loop()
        self._receivers: dict[int, Callable[[bytes], None]] = {}
        self._writing: list[int] = []
        self._closed = asyncio.Event()

    async def open(self) -> list[int]:
        """The ends that the command writes to."""
        pipes = await once_descriptors_allow(_two_pipes)
        for receiver, (reading, writing) in zip((self._keep, self._pass_on), pipes, strict=True):
            self._writing.append(writing)
            self._receivers[reading] = receiver
            os.set_blocking(reading, False)
            self._loop.add_reader(reading, self._read, reading)
        return self._writing

    def handed_over(self) -> None:
        while self._writing:
            os.close(self._writing.pop())

    async def wait_closed(self) -> None:
        await self._closed.wait()

    def drain(self) -> bool:
        for pipe in list(self._receivers):
            for _ in range(_LAST_READS):
                if not self._read(pipe):
                    break
        return not self._receivers

    def note(self, line: str) -> None:
        self._notes.append(line)

    def finish(self, *, show_output: bool) -> None:
        self.handed_over()
        self.drain()
        for pipe in list(self._receivers):
            self._close(pipe)
        self._write(self._error_text.decode(b"", final=True))
        rest = self.output if show_output and not self._echo else self._unlogged
        self._write(self._output_text.decode(rest or b"", final=True))
        for line in self._notes:
            self._write(f"{line}\n" if self._at_line_start else f"\n{line}\n")

    def _read(self, pipe: int) -> bool:
        try:
            chunk = os.read(pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if chunk:
            self._receivers[pipe](chunk)
        else:
            self._close(pipe)
        return bool(chunk)

    def _close(self, pipe: int) -> None:
        self._loop.remove_reader(pipe)
        os.close(pipe)
        del self._receivers[pipe]
        if not self._receivers:
            self._closed.set()

    def _keep(self, chunk: bytes) -> None:
        if self.output is not None:
            self.output += chunk
            if len(self.output) > limits.DATA_BYTES:
                self.output = None
        if not self._echo:
            return
        self._unlogged += chunk
        # Interleaving the two streams within a line could split a secret, and so unmask it.
        if b"\n" in chunk and self.errors[-1:] in "\r\n":
            self._log_output(self._unlogged.rindex(b"\n") + 1)
        elif len(self._unlogged) > 2 * limits.LOG_BYTES:
            # What is held back fills the log's tail, so this cut is in the part that is left out.
            self._log_output(len(self._unlogged) - limits.LOG_BYTES)

    def _log_output(self, end: int) -> None:
        self._write(self._output_text.decode(self._unlogged[:end]))
        del self._unlogged[:end]

    def _pass_on(self, chunk: bytes) -> None:
        text = self._error_text.decode(chunk)
        self._write(text)
        self.errors = (self.errors + text)[-2 * _QUOTED_CHARACTERS :]

    def _write(self, text: str) -> None:
        if text:
            self._log(text)
            self._at_line_start = text.endswith("\n")


def _failure(status: int, errors: str) -> str:
    if status < 0:
        ending = f"the command was ended by signal {-status} ({signal.strsignal(-status)})"
    else:
        ending = f"the command exited with status {status}"
    # A line is quoted whole or not at all: half of a secret would not be masked.
    line = errors.rstrip().rpartition("\n")[2]
    whole = len(errors) - errors.rfind(line) <= _QUOTED_CHARACTERS
    return f"{ending}: {line.strip()}" if line and whole else ending
