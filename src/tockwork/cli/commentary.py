"""What `serve` prints while it runs."""

import json
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import click

from tockwork.api.schemas import Applied
from tockwork.backends import wall_clock
from tockwork.cli import change_text, run_text, times
from tockwork.cli.job_text import job_table
from tockwork.cli.outlet import Outlet
from tockwork.cli.table import cut
from tockwork.cli.target import Target
from tockwork.cli.terminal import (
    Line,
    Toned,
    error_lines,
    faint,
    one_line,
    render,
    strong,
    warning_lines,
    width,
)
from tockwork.engine.records import Run
from tockwork.errors import Problem, TockworkError
from tockwork.schedule.instants import SECOND

_JOBS_LISTED = 20
_REMARK_CHARACTERS = 300
_STATUS_WIDTH = max(map(len, run_text.TONES))
_CLOSING_SECONDS = 1


class Commentary:
    """The server's `Observer`. With `as_json`, standard output gets only the server's address."""

    def __init__(self, target: Target, *, as_json: bool) -> None:
        self._target, self._as_json, self._ready = target, as_json, False
        self._stdout, self._stderr = Outlet(sys.stdout), Outlet(sys.stderr)
        self._news = self._stderr if as_json else self._stdout
        self._width = width()
        self._statuses = {
            status: render([[Toned(status.ljust(_STATUS_WIDTH), tone)]], self._news.colour)[:-1]
            for status, tone in run_text.TONES.items()
        }

    def close(self) -> None:
        self._stdout.close(_CLOSING_SECONDS)
        self._stderr.close(_CLOSING_SECONDS)

    def applied(self, applied: Applied) -> None:
        self._stderr.say_all(warning_lines(Problem(**one) for one in applied["warnings"]))
        if self._ready:
            self.note("Reloaded the job files")
        if self._ready or any(one["change"] != "created" for one in applied["changes"]):
            self._news.say_all(change_text.changes(applied, dry_run=False))

    def ready(self, url: str, token: str) -> None:
        self._ready = True
        if self._as_json:
            self._stdout.write(json.dumps({"url": url}) + "\n")
        lines: list[Line] = [[Toned("Tockwork is running.", "good"), " Ctrl-C stops it."]]
        if (sys.stderr if self._as_json else sys.stdout).isatty():
            lines.append(["Console: ", strong(f"{url}/#token={token}")])
        else:
            # The token can save jobs, and so run code. It does not belong in a log file.
            lines += [[f"Console: {url}"], self._target.tip("To sign in", "console")]
        self._news.say_all([*lines, []])
        self._news.say_later(self._jobs)

    def refused(self, error: TockworkError) -> None:
        verdict = Toned("The edit was refused; the jobs stay as they were", "odd")
        self._stderr.say_all([[_clock(wall_clock() // SECOND), "  ", verdict], *error_lines(error)])

    def note(self, message: str) -> None:
        self._news.say_all([[_clock(wall_clock() // SECOND), "  ", message]])

    def settled(self, runs: Sequence[Run]) -> None:
        self._news.write("".join(map(self._line, runs)))

    def _line(self, run: Run) -> str:
        """A burst brings thousands a second, so a plain success is one format string."""
        end = run.finished_at or 0
        took = "" if run.started_at is None else times.span(end - run.started_at)
        line = f"{_clock(end // SECOND)}  {self._statuses[run.status]} {took:>7}  {run.id}"
        if run.status == "succeeded" and run.attempt == 1 and not run.branch:
            return line + "\n"
        text, tone = run_text.remark_from(
            attempt=run.attempt,
            reason=run.reason,
            missed=run.missed.count if run.missed else 0,
            branch=run.branch,
            step=run.step,
            error=run.error,
        )
        text = cut(one_line(text), _REMARK_CHARACTERS)
        retry = f" (retry {times.relative(run.retry_at, end)})" if run.retry_at else ""
        fits = len(click.unstyle(line) + text + retry) + 2 <= self._width
        gap = "  " if fits else "\n" + " " * len("00:00:00  ")
        return line + render([[gap, Toned(text, tone), faint(retry)]], self._news.colour)

    def _jobs(self) -> list[Line]:
        try:
            jobs = list(islice(self._target.client.jobs(), _JOBS_LISTED + 1))
        except TockworkError:
            return []  # The server is stopping already.
        if not jobs:
            return [["There are no jobs yet. To serve job files, name them: tockwork serve ."], []]
        more = [self._target.tip("There are more", "jobs")] if jobs[_JOBS_LISTED:] else []
        return [*job_table(jobs[:_JOBS_LISTED]), *more, []]


@lru_cache(maxsize=16)
def _clock(second: int) -> str:
    return f"{times.on_clock(second * SECOND):%H:%M:%S}"
