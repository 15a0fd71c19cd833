"""Evaluates what is too slow for a hurried block, in a few helper processes.

Threads would not do: one long step, such as a sort, holds Python's lock against the event loop,
and even short ones make it wait for that lock after each of its calls to the store.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from tockwork.expressions import hurry
from tockwork.expressions.budget import Budget
from tockwork.expressions.errors import ExpressionError
from tockwork.expressions.hurry import TooSlow, hurried
from tockwork.expressions.scope import Scope
from tockwork.expressions.template import names_in, remember

T = TypeVar("T")
Secret = Callable[[str], str | None]

HELPERS = 4
HELPERS_FOR_ONE_JOB = 2
IDLE_SECONDS = 30.0

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class _Order(NamedTuple):
    slow: TooSlow
    secret: Secret | None
    on_turn: Callable[[], object]
    done: Future[None]


def patiently(work: Callable[[], T]) -> T:
    """Calls `work`, which must be safe to repeat and must keep to the same scopes. It blocks while
    slow evaluations are done aside. Inside a hurried block, TooSlow is left to that block."""
    if hurry.current.get():
        return work()
    while True:
        try:
            with hurried():
                return work()
        except TooSlow as slow:
            submit(slow).result()


def submit(
    slow: TooSlow, *, secret: Secret | None = None, on_turn: Callable[[], object] = lambda: None
) -> Future[None]:
    """The future is done once the scope remembers the result, or the ExpressionError. Another
    thread calls `on_turn` when the waiting is over, and `secret` in place of the scope's own."""
    # The traceback would keep the half-made values alive for as long as the order waits.
    order = _Order(slow.with_traceback(None), secret or slow.scope.secret, on_turn, Future())
    _turns.add(slow.scope.job, order)
    return order.done


class _Turns:
    """Jobs take turns, and none has all the helpers. Each helper is driven by one thread."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, deque[_Order]] = {}
        self._at_work = Counter[str]()
        self._threads = 0

    def add(self, job: str, order: _Order) -> None:
        with self._changed:
            self._waiting.setdefault(job, deque()).append(order)
            wanted = sum(
                min(HELPERS_FOR_ONE_JOB, self._at_work[name] + len(self._waiting.get(name, ())))
                for name in {*self._waiting, *self._at_work}
            )
            if self._threads < min(HELPERS, wanted):
                threading.Thread(target=self._work, name="expressions", daemon=True).start()
                self._threads += 1
            self._changed.notify_all()

    def _next_jobs(self) -> list[str]:
        return [job for job in self._waiting if self._at_work[job] < HELPERS_FOR_ONE_JOB]

    def _take(self) -> tuple[str, _Order] | None:
        with self._changed:
            if not (jobs := self._changed.wait_for(self._next_jobs, IDLE_SECONDS)):
                self._threads -= 1
                return None
            job = min(jobs, key=self._at_work.__getitem__)
            orders = self._waiting.pop(job)
            order = orders.popleft()
            if orders:
                self._waiting[job] = orders
            self._at_work[job] += 1
            return job, order

    def _work(self) -> None:
        helper = _Helper()
        while self._serve_one(helper):
            pass
        helper.stop()

    def _serve_one(self, helper: "_Helper") -> bool:
        if not (taken := self._take()):
            return False
        job, order = taken
        wanted, failure = order.done.set_running_or_notify_cancel(), None
        try:
            if wanted:
                remember(order.slow, helper.evaluate(order))
        except Exception as error:
            helper.stop()
            failure = error
        # Before the caller goes on, so that its next order finds this helper free.
        with self._changed:
            self._at_work -= Counter([job])
        if failure:
            order.done.set_exception(failure)
        elif wanted:
            order.done.set_result(None)
        return True


_turns = _Turns()


class _Helper:
    """A process that is started on demand, and ends when its input is closed."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def evaluate(self, order: _Order) -> Any:
        slow = order.slow
        try:
            part = slow.scope.part(names_in(slow.function, slow.template))
            request = pickle.dumps((slow.function, slow.template, part))
            # Evaluating has no side effects, and the helper may have been killed while idle.
            with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                return self._ask(request, order)
            self.stop()
            return self._ask(request, order)
        except RecursionError:
            return ExpressionError("the data is nested too deeply")
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self.stop()
            return ExpressionError(f"the process that evaluates slow expressions failed: {error}")

    def _ask(self, request: bytes, order: _Order) -> Any:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C lets runs finish, so it must not reach this.
            )
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        while True:
            requests.write(request)
            requests.flush()
            kind, content = pickle.load(answers)
            if kind == "result":
                return content
            if kind == "begun":
                order.on_turn()
                request = b""
            else:
                request = pickle.dumps(order.secret(content) if order.secret else None)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


def serve() -> None:
    """The helper's side."""

    def say(kind: str, content: Any = None) -> None:
        sys.stdout.buffer.write(pickle.dumps((kind, content)))
        sys.stdout.buffer.flush()

    def secret(name: str) -> str | None:
        say("secret", name)
        value: str | None = pickle.load(sys.stdin.buffer)
        return value

    def answer(function: Callable[..., Any], template: Any, scope: Scope) -> None:
        say("begun")
        scope.secret = secret if scope.secret else None
        try:
            say("result", function(template, scope, Budget()))
        except ExpressionError as error:
            say("result", error)
        except RecursionError:
            say("result", ExpressionError("the data is nested too deeply"))

    os.nice(5)
    with suppress(EOFError, BrokenPipeError):
        while True:
            answer(*pickle.load(sys.stdin.buffer))
    os._exit(0)  # An ordinary exit would complain of the output that nobody is left to read.
