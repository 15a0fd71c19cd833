"""A child process: runs one function, one call at a time, and exits as a script does."""

import asyncio
import contextvars
import faulthandler
import io
import logging
import os
import resource
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from itertools import zip_longest
from types import FrameType
from typing import Any

import msgspec

from tockwork.errors import NotFound, TockworkError
from tockwork.worker.accepted_code import CodeChoice
from tockwork.worker.context import Context, encode_output
from tockwork.worker.process import (
    code,
    exit_status,
    imports,
    kept_objects,
    settings,
    subprocesses,
    wire,
)
from tockwork.worker.process.late_imports import LateImports
from tockwork.worker.process.prefetch import Prefetched
from tockwork.worker.process.residue import Residue, TooEarly
from tockwork.worker.process.top_levels import TopLevels

_PLAIN_RESULTS = frozenset({type(None), dict, list, str, int, float, bool})


def prepare() -> None:
    """What all children have in common, done once before they are forked."""
    settings.watch_setters()
    imports.watch_tests_of_paths()
    kept_objects.watch_loops()
    logging.root.setLevel(logging.INFO)
    faulthandler.enable()
    # Without this, libraries such as python-dotenv take the process for an interactive one.
    sys.modules["__main__"].__file__ = wire.__file__


def open_streams() -> None:
    """The inherited ones remember what they first led to, such as a file that can seek."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        pipe = io.FileIO(descriptor, "w", closefd=False)
        pipe.name = f"<{name}>"
        stream = io.TextIOWrapper(pipe, "utf-8", "backslashreplace", write_through=True)
        stream.mode = "w"  # type: ignore[misc]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    # As the last resort, the handler gives way to any that a job sets up for itself.
    logging.lastResort = logging.StreamHandler()
    logging.lastResort.setFormatter(logging.Formatter(logging.BASIC_FORMAT))


class Stopped(KeyboardInterrupt):
    """Raised in a function whose run is being stopped. What tidies up after Ctrl-C does so now."""


class Child:
    def __init__(self, channel: int, prefetched: Prefetched | None) -> None:
        os.set_inheritable(channel, False)
        self._channel, self._prefetched = channel, prefetched
        self._buffer = bytearray()
        self._asking = threading.Lock()
        self._pid = os.getpid()
        self._function: Callable[..., Any] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._calling = self._stopped = self._spoiled = False
        self._grace = 0
        self._last_parent: tuple[int | None, str] = None, ""
        self._own_waits = 0
        """Those for a parent's text. More children would not hide them, but each add its own."""

    def serve(self) -> None:
        """Returns when the process should exit."""
        signal.signal(wire.INTERRUPTION, self._stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [wire.INTERRUPTION])
        with suppress(EOFError, ConnectionError, Stopped):
            self._send(wire.Started(os.getpid()))
            self._enter()
            while not self._spoiled:
                packet = self._receive()
                if isinstance(packet, wire.Probe):
                    self._send(wire.Verdict(self._residue.needs_exit()))
                elif isinstance(packet, wire.Calls):
                    self._take(packet.calls)
        self._stopped = True
        # Or its module would be torn down later than a script's, and files closed out of order.
        self._function = None
        kept_objects.forget()

    def _enter(self) -> None:
        enter = self._receive()
        assert isinstance(enter, wire.Enter)
        self._most_noted = enter.most_noted
        # A link may be moved to another release during a run, which must not see any of that.
        self._folder = self._working_folder = os.path.realpath(enter.folder)
        top_levels = TopLevels(enter.function, fresh=enter.once)
        self._imported = imports.Import(self._folder, enter.folder, top_levels)
        self._residue = Residue(self._imported, LateImports(enter.module))
        # The run that needs the module will meet the same errors, and report them.
        with suppress(OSError):
            code.add_folder(self._folder)
            code.start_as_script(enter.module)
        self._code = CodeChoice(enter.folder, enter.module, enter.function)
        if enter.preload:
            self._code.use()
            self._residue.preloading = True
            with suppress(Exception, SystemExit, TooEarly), self._imported.recording():
                os.chdir(self._folder)
                code.find_module(enter.module, self._folder)
                self._remember()
            self._residue.preloading = False

    def _take(self, calls: list[wire.Call]) -> None:
        for call, line in zip_longest(calls, [call.journal_line for call in calls[1:]]):
            if self._is_outdated() or not self._code.use(call.signature):
                self._send(wire.Outdated())
                return
            before = resource.getrusage(resource.RUSAGE_SELF)
            done = self._call(call)
            self._finish(done, before)
            is_plain = done.reusable and not done.waited and len(done.output) <= self._most_noted
            if is_plain and line and call.journal_line and self._prefetched:
                done.goes_on = self._prefetched.go_on(call.journal_line, done.output, line)
            self._send(done)
            if not done.goes_on:
                return

    def _is_outdated(self) -> bool:
        if self._residue.is_outdated() or self._imported.changed():
            return True
        # The import may have made the folder that it moved to, and would make it again.
        moved = self._working_folder != self._folder
        return moved and settings.identify(self._working_folder) is None

    def _stop(self, _: int, frame: FrameType | None) -> None:
        code.report_position(frame)
        if self._stopped:
            return  # It is exiting already.
        self._stopped = self._spoiled = True
        subprocesses.spare(self._grace / 1000 / 2)
        if self._calling and self._residue.is_hearing(frame):
            # By hand no Python runs here, and the call that is being audited would be made.
            sys.setprofile(self._interrupt_next_call)
        else:
            self._interrupt()

    def _interrupt_next_call(self, *_: object) -> None:
        sys.setprofile(None)
        self._interrupt()

    def _interrupt(self) -> None:
        if self._calling and callable(signal.getsignal(signal.SIGTERM)):
            signal.raise_signal(signal.SIGTERM)  # The job has its own way to stop.
        else:
            raise Stopped

    def _receive(self) -> wire.ToChild:
        while (body := wire.take_frame(self._buffer)) is None:
            chunk = os.read(self._channel, wire.READ_BYTES)
            if not chunk:
                raise EOFError
            self._buffer += chunk
        packet: wire.ToChild = wire.decode_to_child(body)
        return packet

    def _send(self, packet: wire.FromChild) -> None:
        data = wire.frame(packet)
        while data:
            data = data[os.write(self._channel, data) :]

    def _call(self, call: wire.Call) -> wire.Done:
        context = Context(
            call.job,
            call.run_id,
            call.attempt,
            call.scheduled_for,
            call.data,
            self._ask_for_secret,
            None if call.parent_hash is None else partial(self._parent, call.parent_hash),
        )
        try:
            self._calling, self._grace = True, call.grace
            os.chdir(self._working_folder)
            function = self._function or self._load(call.target)
            # In a copy, so that the context variables which it sets end with the run.
            variables = contextvars.copy_context()
            result = variables.run(function, context, **msgspec.json.decode(call.arguments))
            if type(result) not in _PLAIN_RESULTS and isawaitable(result):
                result = variables.run(self._await, result)
        except SystemExit as stop:
            return wire.Done(error=code.explain_exit(stop))
        except BaseException as error:
            if self._stopped and isinstance(error, KeyboardInterrupt):
                return wire.Done(error="stopped")
            self._spoiled |= isinstance(error, MemoryError)
            return wire.Done(error=code.report(error))
        finally:
            self._calling = False
        if status := exit_status.evaluate(self._imported.top_levels.exit_expression, result):
            return wire.Done(error=code.explain_exit(SystemExit(status)))
        try:
            return wire.Done(encode_output(result))
        except TockworkError as error:
            if self._imported.top_levels.drops_result:
                print(f"The run has no output, as {error}", file=sys.stderr)
                return wire.Done(encode_output(None))
            return wire.Done(error=str(error))

    def _load(self, target: str) -> Callable[..., Any]:
        with self._imported.recording():
            function = self._function = code.with_context(code.find_function(target, self._folder))
        self._remember()
        return function

    def _remember(self) -> None:
        self._residue.remember()
        self._working_folder = os.getcwd()  # noqa: PTH109

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        # One loop for all runs, since modules keep clients that are bound to it.
        loop = self._loop = self._loop or asyncio.new_event_loop()
        with ThreadPoolExecutor() as threads:
            loop.set_default_executor(threads)
            try:
                return loop.run_until_complete(awaitable)
            finally:
                if leftovers := asyncio.all_tasks(loop):
                    for task in leftovers:
                        task.cancel()
                    loop.run_until_complete(asyncio.gather(*leftovers, return_exceptions=True))

    def _ask_for_secret(self, name: str) -> str | None:
        answer = self._ask(wire.WantSecret(str(name)), "call ctx.secret()")
        assert isinstance(answer, wire.Secret)
        if answer.refusal:
            raise NotFound(answer.refusal)
        self._prefetched = None  # Any output may now hold the secret, which only the server masks.
        return answer.value

    def _parent(self, wanted: int) -> str:
        """Only the text is kept, since a function may change what it is given."""
        if self._last_parent[0] != wanted:
            before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
            answer = self._ask(wire.WantParent(), "read ctx.parent")
            self._own_waits += resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before
            assert isinstance(answer, wire.Parent)
            self._last_parent = wanted, answer.output
        return self._last_parent[1]

    def _ask(self, question: wire.FromChild, deed: str) -> wire.ToChild:
        if os.getpid() != self._pid:
            raise RuntimeError(f"{deed} before starting another process, not inside it")
        with self._asking:
            self._send(question)
            return self._receive()

    def _finish(self, done: wire.Done, before: resource.struct_rusage) -> None:
        if os.getpid() != self._pid:
            os._exit(0)  # The function forked, and this copy returned too.
        usage = resource.getrusage(resource.RUSAGE_SELF)
        done.seconds = usage.ru_utime - before.ru_utime + usage.ru_stime - before.ru_stime
        done.waited, self._own_waits = usage.ru_nvcsw - before.ru_nvcsw > self._own_waits, 0
        # After a failure, a retry must not find the half that worked, such as uncommitted rows.
        has_failed = done.error is not None or not self._function
        self._spoiled |= has_failed or not self._residue.clear(usage.ru_maxrss)
        done.reusable, done.holds_back = not self._spoiled, self._residue.holds_back
        if self._spoiled:
            done.left = subprocesses.left_running()
