"""A notice in words, the same for every way of sending it."""

import hashlib
import shlex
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
_FAILURES = {"timedOut": "timed out", "interrupted": "was interrupted"}
_REMARKS = {
    "recovered": "It works again, after failing.",
    "overdue": "No run has succeeded within its expectSuccessEvery.",
    "test": "Nothing is wrong. Its real notices will arrive in the same way.",
}


class NoticeFailed(Exception):
    """The message is shown on the job: plain words, with no hook's URL and no secret."""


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
    def text(self) -> str:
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
        failure = _FAILURES.get(message.status or "") if message.occasion == "failed" else None
        return f"{message.job} {failure or _OCCASIONS[message.occasion]}"


def _one_line(text: str) -> str:
    """An error's text is untrusted, so it must not add lines or control a terminal."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
