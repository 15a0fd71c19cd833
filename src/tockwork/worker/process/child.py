"""A child process: runs one folder's functions, one at a time, and tidies up after each."""

import asyncio
import faulthandler
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from inspect import isawaitable
from types import FrameType
from typing import Any, NoReturn

import msgspec

from tockwork.errors import TockworkError
from tockwork.worker.context import Context, encode_output
from tockwork.worker.process import code, wire

_PLAIN_RESULTS = frozenset({type(None), dict, list, str, int, float, bool})


def prepare() -> None:
    """What all children have in common, done once before they are forked."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # As the last resort, the handler gives way to any that a job sets up for itself.
    logging.lastResort = logging.StreamHandler()
    logging.lastResort.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    logging.root.setLevel(logging.INFO)
    faulthandler.enable()


def serve(channel: int) -> NoReturn:
    os.set_inheritable(channel, False)
    signal.signal(wire.INTERRUPTION, _exit_saying_where)
    Child(channel).serve()


def _exit_saying_where(_: int, frame: FrameType | None) -> NoReturn:
    try:
        code.report_position(frame)
    finally:
        os._exit(1)


class Child:
    def __init__(self, channel: int) -> None:
        self._channel = channel
        self._buffer = bytearray()
        self._asking = threading.Lock()
        self._pid = os.getpid()
        self._folder = ""
        self._functions: dict[str, Callable[..., Any]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._spoiled = False
        self._remember()

    def serve(self) -> NoReturn:
        while True:
            packet = self._receive()
            if isinstance(packet, wire.Call):
                self._finish(self._call(packet))
            elif isinstance(packet, wire.Preload):
                self._finish(self._preload(packet.modules))
            elif isinstance(packet, wire.Enter):
                self._folder = packet.folder
                code.add_folder(packet.folder)

    def _receive(self) -> wire.ToChild:
        while (body := wire.take_frame(self._buffer)) is None:
            chunk = os.read(self._channel, wire.READ_BYTES)
            if not chunk:
                os._exit(0)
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
            call.input,
            self._ask_for_parent if call.parent_on_request else call.parent,
            self._ask_for_secret,
            call.joined,
        )
        try:
            os.chdir(self._folder)
            function = self._functions.get(call.target) or self._load(call.target)
            result = function(context, **msgspec.json.decode(call.arguments))
            if type(result) not in _PLAIN_RESULTS and isawaitable(result):
                result = self._await(result)
        except SystemExit as stop:
            return wire.Done(error=code.explain_exit(stop))
        except BaseException as error:
            self._spoiled |= isinstance(error, MemoryError)
            return wire.Done(error=code.report(error))
        try:
            return wire.Done(encode_output(result))
        except TockworkError as error:
            return wire.Done(error=str(error))

    def _load(self, target: str) -> Callable[..., Any]:
        self._send(wire.Loading(True))
        function = self._functions[target] = code.find_function(target, self._folder)
        self._remember()
        self._send(wire.Loading(False))
        return function

    def _preload(self, modules: list[str]) -> wire.Done:
        for module in modules:
            # The run that needs the module will meet the same error, and report it.
            with suppress(Exception, SystemExit):
                os.chdir(self._folder)
                code.find_module(module, self._folder)
                self._remember()
        return wire.Done()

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
        return answer.value

    def _ask_for_parent(self) -> str:
        answer = self._ask(wire.WantParent(), "read ctx.parent")
        assert isinstance(answer, wire.Parent)
        return answer.output

    def _ask(self, question: wire.FromChild, deed: str) -> wire.ToChild:
        if os.getpid() != self._pid:
            raise RuntimeError(f"{deed} before starting another process, not inside it")
        with self._asking:
            self._send(question)
            return self._receive()

    def _remember(self) -> None:
        """What importing a module set up, such as variables from a `.env` file, is kept."""
        self._environment = dict(_raw_environment())
        self._umask = os.umask(0o077)
        os.umask(self._umask)
        self._threads = threading.active_count()
        self._streams = sys.stdout, sys.stderr

    def _finish(self, done: wire.Done) -> None:
        if os.getpid() != self._pid:
            os._exit(0)  # The function forked, and this copy returned too.
        if _raw_environment() != self._environment:
            os.environb.clear()
            os.environb.update(self._environment)
            time.tzset()
        os.umask(self._umask)
        signal.alarm(0)
        try:
            sys.stdout.flush()
        except (ValueError, OSError, AttributeError):
            self._spoiled = True
        # Whatever is left running would write to the next run's log, or bring that run down.
        done.reusable = not (
            self._spoiled
            or (sys.stdout, sys.stderr) != self._streams
            or sys.stderr.closed
            or threading.active_count() > self._threads
            or _has_children()
        )
        self._send(done)


def _raw_environment() -> dict[bytes, bytes]:
    """Comparing `os.environ` itself would take longer than all the rest of a short run."""
    return os.environb._data  # type: ignore[attr-defined, no-any-return]


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
