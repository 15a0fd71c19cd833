"""A worker's tasks other than runs: polling a watched source, and sending a notice. They block."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from tockwork import limits, net, triggers
from tockwork.engine.commands import deliveries, followups, watching
from tockwork.engine.commands.dispatch import Task
from tockwork.engine.core import Engine
from tockwork.engine.ports import Secrets
from tockwork.engine.queries import installation, job_views
from tockwork.engine.records import Job, Message, Notice, Run
from tockwork.parsing.registry import UnusableKind
from tockwork.triggers.watching import Polled, PollFailed, Request
from tockwork.worker.job_secrets import JobSecrets

logger = logging.getLogger(__name__)


def perform(engine: Engine, task: Task, secrets: Secrets, stack: str | None) -> None:
    if isinstance(task, Notice):
        deliveries.finish(engine, task, *_send(engine, task.to, task.message, secrets, stack))
    elif isinstance(task, Run):
        followups.follow_up(engine, task)
    else:
        watching.finish(engine, task, poll(task.jobs, task.position, engine.now(), secrets))


def try_poll(engine: Engine, job: str, secrets: Secrets) -> Polled | PollFailed:
    """What the job's next poll would find. Moves nothing, here or at the source."""
    return poll(*job_views.watched(engine, job), engine.now(), secrets, trial=True)


def poll(
    jobs: Sequence[Job], position: Any, now: int, secrets: Secrets, *, trial: bool = False
) -> Polled | PollFailed:
    first = jobs[0]
    request = Request(
        listeners={job.name: deepcopy(watching.trigger_of(job).fields) for job in jobs},
        position=position,
        now=now,
        zone=first.spec.timetable.zone,
        folder=first.spec.folder,
        secrets=JobSecrets(secrets),
        limit=limits.EVENTS_PER_POLL,
        trial=trial,
    )
    try:
        kind = triggers.kind(watching.trigger_of(first).kind)
        assert isinstance(kind, triggers.PolledKind)
        return kind.poll(request)
    except PollFailed as failure:
        return failure
    except UnusableKind as error:
        return PollFailed(str(error))
    except Exception as error:
        # Only the type: an unforeseen error's text may quote a credential.
        logger.error("a poll failed: %s", type(error).__name__, extra={"job": first.name})
        return PollFailed(f"the poll failed unexpectedly ({type(error).__name__})")


def send(
    engine: Engine, to: str, message: Message, secrets: Secrets, stack: str | None
) -> str | None:
    """Gives the reason if the notice could not be sent."""
    return _send(engine, to, message, secrets, stack)[0]


def _send(
    engine: Engine, to: str, message: Message, secrets: Secrets, stack: str | None
) -> tuple[str | None, int]:
    """The reason for a failure, and how long the receiver asked to be left alone."""
    from tockwork import notices

    settings = installation.settings(engine)
    try:
        notices.send(to, message, settings=settings, secrets=JobSecrets(secrets), stack=stack)
    except notices.NoticeFailed as failure:
        return str(failure), failure.retry_after
    except Exception as error:
        return f"sending failed unexpectedly ({type(error).__name__})", 0
    return None, 0


def call_heartbeat(engine: Engine) -> None:
    """Tells the `heartbeat` URL, if there is one, that the scheduler is scheduling."""
    if url := installation.settings(engine).get("heartbeat"):
        if reason := installation.why_not_scheduling(engine):
            logger.error("the heartbeat is withheld: %s", reason)
            return
        try:
            answer = net.request("GET", url, timeout=10)
        except net.NetError as error:
            logger.warning("the heartbeat failed: %s", error)
        else:
            if not answer.ok:
                logger.warning("the heartbeat was answered with %s", answer.status)
