"""What must hold of runs on named workers, whatever becomes of their launches.

It imports nothing from Tockwork, and sees only what a user and the jobs themselves could.
"""

from dataclasses import dataclass, field
from math import inf

MINUTE = 60_000
TRIES = 4


@dataclass
class Execution:
    began: int
    ended: int | None = None
    how: str | None = None
    """returned, raised, stopped or killed"""
    troubled: bool = False
    """Its runner was killed, asked to end, or cut off from S3."""


@dataclass
class Story:
    """One attempt: its record, and what really happened."""

    job: str
    status: str = "queued"
    output: object = None
    finished: int | None = None
    cancelled: int | None = None
    spoilt_launches: int = 0
    """Lost, very late, denied or crashed. Those refused for capacity are not among them."""
    executions: dict[int, list[Execution]] = field(default_factory=dict)
    """By segment."""


def violations(stories, segments, caps):
    """`segments` says how many each job has, and `caps` how many of some jobs may run at once."""
    for run, story in stories.items():
        yield from (f"{run}: {fault}" for fault in _of_run(run, story, segments[story.job]))
    for jobs, cap in caps.items():
        spans = [one for s in stories.values() if s.job in jobs for one in _executions(s)]
        for one in spans:
            if sum(other.began <= one.began < (other.ended or inf) for other in spans) > cap:
                yield f"{jobs}: more than {cap} at once, at {one.began}"


def _executions(story):
    return [one for some in story.executions.values() for one in some]


def _of_run(run, story, segments):
    if any(len(some) > 1 for some in story.executions.values()):
        yield "ran twice"
    if story.finished is None:
        yield f"is still {story.status}"
        return
    every = _executions(story)
    last = every[-1] if every else None
    if any(one.ended is None or one.ended > story.finished for one in every):
        yield "went on after it was recorded as ended"
    done = len(story.executions) == segments and last.how == "returned"

    match story.status:
        case "succeeded" if not (done and story.output == run):
            yield "succeeded without its own result"
        case "cancelled" if story.cancelled is None:
            yield "was cancelled by nobody"
        case "interrupted" if not (story.spoilt_launches or (last and last.troubled)):
            yield "was interrupted though its worker was well"
        case "interrupted" if last and last.how == "killed":
            if story.finished - last.ended > 5 * MINUTE:
                yield "took over five minutes to be given up"
        case "failed" if not (last and last.how == "raised") and story.spoilt_launches < TRIES:
            yield "failed though it could have been launched"
        case "skipped" | "timedOut":
            yield f"is {story.status}"
    if done and not last.troubled and story.status != "succeeded":
        yield f"lost its result, and is {story.status}"
    if story.cancelled and any(one.ended > story.cancelled + 5 * MINUTE for one in every):
        yield "went on long after it was cancelled"
