"""Executes attempts as a worker does, except that Python functions run in the caller's thread.

So a test's patches, its database transaction, its debugger and its coverage all reach them.
"""

import asyncio
import threading
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from inspect import isawaitable
from queue import SimpleQueue
from typing import Any, TypeVar

import msgspec

from tockwork.actions.attempt import Attempt, Outcome
from tockwork.backends.memory.project_modules import ProjectModules, forget_edited
from tockwork.errors import NotFound, TockworkError
from tockwork.worker.context import Context, encode_output
from tockwork.worker.executor import Executor
from tockwork.worker.process import code, wire
from tockwork.worker.process.members import Caller
from tockwork.worker.process.pool import Pool

T = TypeVar("T")

STAND_IN = "tockwork:stand_in"
"""As a `call`, it means the stand-in of the job."""


class GivenSecrets:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)

    def get(self, name: str) -> str | None:
        return self._values.get(name)

    def set(self, name: str, value: str) -> None:
        self._values[name] = value

    def delete(self, name: str) -> bool:
        return self._values.pop(name, None) is not None

    def names(self) -> list[str]:
        return sorted(self._values)


class InProcess:
    """The event loop has a thread of its own, since a test or a function may run another."""

    def __init__(
        self,
        secrets: Mapping[str, str],
        stand_ins: Mapping[str, Callable[..., Any]],
        now: Callable[[], int],
    ) -> None:
        forget_edited()
        self._stand_ins, self._modules = stand_ins, ProjectModules()
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._functions_loop = asyncio.new_event_loop()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._executor = _Executor(GivenSecrets(secrets), now, self._ask)
        self._thread.start()

    def execute(self, attempt: Attempt) -> Outcome:
        return self._wait(self._executor.execute(attempt))

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._executor.close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._functions_loop.close()
        self._modules.close()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        future.add_done_callback(lambda _: self._calls.put(lambda: None))
        while not future.done():
            self._calls.get()()
        return future.result()

    def _ask(self, folder: str, call: wire.Call, caller: Caller) -> Future[wire.Done]:
        answer: Future[wire.Done] = Future()

        def perform() -> None:
            if answer.set_running_or_notify_cancel():
                answer.set_result(self._call(folder, call, caller))

        self._calls.put(perform)
        return answer

    def _call(self, folder: str, call: wire.Call, caller: Caller) -> wire.Done:
        parent = None if call.parent_hash is None else caller.parent
        facts = call.job, call.run_id, call.attempt, call.scheduled_for
        context = Context(*facts, call.data, caller.secret, parent)
        try:
            with self._modules.entered(folder):
                if call.target == STAND_IN:
                    function = self._stand_ins[call.job]
                else:
                    function = code.find_function(call.target, folder)
                result = code.with_context(function)(context, **msgspec.json.decode(call.arguments))
                if isawaitable(result):
                    result = _finish(result, self._functions_loop)
        except SystemExit as stop:
            return wire.Done(error=code.explain_exit(stop))
        except (Exception, asyncio.CancelledError) as error:
            traceback.print_exception(error)
            named = not isinstance(error, NotFound)
            cause = filter(None, (type(error).__name__ if named else "", str(error)))
            return wire.Done(error=": ".join(cause))
        try:
            return wire.Done(encode_output(result))
        except TockworkError as error:
            return wire.Done(error=str(error))


def _finish(result: Awaitable[T], loop: asyncio.AbstractEventLoop) -> T:
    def run() -> T:
        try:
            return loop.run_until_complete(result)
        finally:
            if leftovers := asyncio.all_tasks(loop):
                for task in leftovers:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(leftovers))

    if asyncio._get_running_loop() is None:
        return run()
    # The test is async, and a thread has room for one loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


Ask = Callable[[str, wire.Call, Caller], Future[wire.Done]]


class _Executor(Executor):
    def __init__(self, secrets: GivenSecrets, now: Callable[[], int], ask: Ask) -> None:
        super().__init__(secrets, save_log=lambda *_: None, now=now)
        self._services.pool = _Pool(self, ask)


class _Pool(Pool):
    def __init__(self, executor: Executor, ask: Ask) -> None:
        super().__init__(executor.machine, None)
        self._ask = ask

    async def call(
        self, folder: str | None, call: wire.Call, caller: Caller, *_: Any, **__: Any
    ) -> wire.Done:
        caller.start_clock()
        return await asyncio.wrap_future(self._ask(folder or ".", call, caller))
