"""A notice in words, the same for every way of sending it."""

import hashlib
import re
import shlex
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from tockwork.engine.records import Message
from tockwork.schedule.zones import local_time

_OCCASIONS = {
    "failed": "failed",
    "recovered": "recovered",
    "succeeded": "succeeded",
    "overdue": "is overdue",
    "output": "printed something",
    "waiting": "is waiting for an answer",
    "test": "sent a test notice",
}
_FAILURES = {"failed": "failed", "timedOut": "timed out", "interrupted": "was interrupted"}
_REMARKS = {
    "recovered": "It works again, after failing.",
    "overdue": "No run has succeeded within its expectSuccessEvery.",
    "test": "Nothing is wrong. Its real notices will arrive in the same way.",
}
_TERMINAL_CODE = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[ -/]+[0-~]|[0-?])"
)
_LINE_BREAK = re.compile(r"\r*\n|[\r\v\f\x85\u2028\u2029]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Includes the marks that reorder text on screen."""
_CUT = "…"


class NoticeFailed(Exception):
    """The message is shown on the job: plain words, with no hook's URL and no secret."""

    def __init__(self, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Letter:
    message: Message
    stack: str | None

    @property
    def id(self) -> str:
        """The same each time that sending is tried, so a receiver can drop a repeat."""
        return hashlib.sha256(msgspec.json.encode((self.message, self.stack))).hexdigest()[:32]

    @property
    def subject(self) -> str:
        sender = f"Tockwork {self.stack}" if self.stack else "Tockwork"
        return _one_line(f"[{sender}] {self._headline}")

    @property
    def command(self) -> str:
        """The command that shows the details."""
        message = self.message
        words = ["logs", message.run] if message.run else ["show", message.job]
        return shlex.join(["tockwork", *words, *(["--stack", self.stack] if self.stack else [])])

    @property
    def log(self) -> str | None:
        """What the run printed, with its lines and spacing but nothing that steers a terminal."""
        text = _LINE_BREAK.sub("\n", _TERMINAL_CODE.sub("", self.message.log or ""))
        return _CONTROL.sub("", text).rstrip() or None

    @property
    def text(self) -> str:
        log = self.log
        return self._with_log(log) if log else self._facts

    def text_within(self, limit: int, size: Callable[[str], int] = len) -> str:
        """The text, with as much of the log's end as a channel has room for."""
        log, whole = self.log, self.text
        if not log or size(whole) <= limit:
            return whole
        start = bisect_left(
            range(len(log)), True, key=lambda at: size(self._with_log(_CUT + log[at:])) <= limit
        )
        return self._with_log(_CUT + log[start:]) if log[start:] else self._facts

    def _with_log(self, log: str) -> str:
        # The log is untrusted, so it comes last, where it cannot pass for the notice's own words.
        return f"{self._facts}\n\nIt printed:\n\n{log}"

    @property
    def _facts(self) -> str:
        message = self.message
        time = f"{local_time(message.at, message.zone):%Y-%m-%d %H:%M:%S} ({message.zone})"
        facts = {"Time": time, "Run": message.run, "Step": message.step, "Error": message.error}
        opening = f"Job {self._headline}. {_REMARKS.get(message.occasion, '')}"
        lines = [
            opening,
            "",
            *(f"{label}: {fact}" for label, fact in facts.items() if fact),
            "",
            f"To see the {'run' if message.run else 'job'}: {self.command}",
        ]
        if message.url:
            lines += [f"To answer: {message.url}"]
        return "\n".join(map(_one_line, lines))

    @property
    def _headline(self) -> str:
        message = self.message
        may_have_failed = message.occasion in ("failed", "output")
        failure = _FAILURES.get(message.status or "") if may_have_failed else None
        return f"{message.job} {failure or _OCCASIONS[message.occasion]}"


def _one_line(text: str) -> str:
    """An error's text is untrusted, so it must not add lines or control a terminal."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
