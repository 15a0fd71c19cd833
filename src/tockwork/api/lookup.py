"""Finds the jobs, runs and instants that a request names."""

from tockwork.api.backend import Backend
from tockwork.engine.queries import installation, job_views, run_views
from tockwork.engine.records import Job, Run
from tockwork.errors import NotFound, ScheduleError
from tockwork.parsing.spelling import quoted, suggestion
from tockwork.schedule.moments import parse_instant

_NAMES_COMPARED = 2000


def job_named(backend: Backend, name: str) -> Job:
    if job := job_views.find_job(backend.engine, name):
        return job
    known = job_views.job_names(backend.engine, limit=_NAMES_COMPARED)
    raise NotFound(f"there is no job named {quoted(name)}{suggestion(name, known)}")


def shown_run(backend: Backend, run_id: str) -> Run:
    run = backend.engine.run(run_id)
    if not run_views.is_shown(run, backend.engine.now()):
        raise NotFound(f"the run {run_id} is older than its job's retention")
    return backend.engine.names().follow(run)


def zone_of(backend: Backend, job: Job | None) -> str:
    if job:
        return job.spec.timetable.zone
    return str(installation.settings(backend.engine).get("timezone", "UTC"))


def instant(field: str, text: str, zone: str, *, end_of_day: bool = False) -> int:
    try:
        return parse_instant(text, zone, end_of_day=end_of_day)
    except ScheduleError as error:
        raise ScheduleError(field, error.message) from None
