"""The job file being written, and the warnings that go with it."""

import re
from collections import Counter
from textwrap import indent
from typing import Any, NamedTuple

from tockwork.errors import InvalidJobs, TockworkError
from tockwork.jobs.compile import compile_job
from tockwork.jobs.export import to_yaml
from tockwork.jobs.variables import protect
from tockwork.parsing.spelling import listed

_LONGEST_NAME = 80
_LONGEST_QUOTE = 1000
_NAMED = 10


class NoEquivalent(TockworkError):
    """The entry cannot become a job."""


class Source(NamedTuple):
    line: int | None
    text: str


class Output:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.timezone: str | None = None
        """For the top of the file."""
        self._blocks: list[str] = []
        self._gap = ""
        self._names: set[str] = set()
        self._uses: Counter[str] = Counter()
        self._vars: dict[str, str] = {}
        self._shared: dict[str, list[str]] = {}
        self._refused = False

    def add(self, name: str, job: dict[str, Any]) -> str:
        """Gives the name that the job got. Raises NoEquivalent if it would not be accepted."""
        name = self._free_name(name)
        try:
            compile_job(name, job, settings={}, folder=".", backend="local", now=0)
        except InvalidJobs as refusal:
            reasons = [str(problem._replace(job=None)) for problem in refusal.problems]
            raise NoEquivalent("; ".join(reasons)) from None
        self._names.add(name)
        text = to_yaml({name: protect(job, self._vars, in_job=True)})
        self._write(re.sub(r"(?m)^\.\.\.\n\Z", "", text))
        # A blank line after a `|+` block would become part of its text.
        self._gap = "" if re.search(r"\|\d?\+\n", text) else "\n"
        return name

    def comment(self, text: str) -> None:
        self._write(f"# {_visible(text)}".rstrip() + "\n")

    def warn(self, source: Source, message: str) -> None:
        place = f"line {source.line}, " if source.line else ""
        cut = "..." if source.text[_LONGEST_QUOTE:] else ""
        self.warnings.append(_visible(f"{place}`{source.text[:_LONGEST_QUOTE]}{cut}`: {message}"))

    def warn_once(self, job: str, message: str) -> None:
        """For what holds alike for many jobs."""
        self._shared.setdefault(message, []).append(job)

    def refuse(self, source: Source, reason: object, original: str | None = None) -> None:
        """Keeps the entry as a comment, so that it is not lost with the warning."""
        self._refused = True
        self.warn(source, f"not imported: {reason}")
        self.comment(f"Not imported: {original or source.text}")

    def finish(self) -> str:
        if not self._names:
            if self._refused:
                raise TockworkError(
                    "\n".join(["nothing could be imported", *self.warnings[:_NAMED]])
                )
            self.warnings.append("the file has no entries")
            return "jobs: {}\n" + "".join(self._blocks)
        for message, jobs in self._shared.items():
            more = [f"{len(jobs) - _NAMED} more"] if jobs[_NAMED:] else []
            everyone = len(jobs) == len(self._names) > 1
            self.warnings.append(
                f"{'every job' if everyone else listed(jobs[:_NAMED] + more)}: {message}"
            )
        keys = {"timezone": self.timezone, "vars": self._vars}
        head = "".join(to_yaml({key: value}) for key, value in keys.items() if value)
        return f"{head}jobs:\n{''.join(self._blocks)}"

    def _write(self, text: str) -> None:
        self._blocks.append(self._gap + indent(text, "  ", lambda line: line != "\n"))
        self._gap = ""

    def _free_name(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_.-]+", "-", wanted)[:_LONGEST_NAME].strip("_.-") or "job"
        name = stem
        while name in self._names:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem] + 1}"
        return name


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
