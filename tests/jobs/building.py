"""Short ways to compile a definition or load a project, and to see why that was refused."""

import pytest

from tockwork.errors import InvalidJobs
from tockwork.jobs.compile import compile_job
from tockwork.jobs.project import load_project
from tockwork.schedule.instants import from_iso

NOW = from_iso("2027-03-01T12:00:00Z")
ACTION = {"kind": "value", "value": 1}


def compiled(keys, *, name="job", settings=None, backend="local"):
    """The draft and warnings of a job that has an action unless `keys` say otherwise."""
    definition = keys if "steps" in keys else {"action": ACTION} | keys
    return compile_job(
        name, definition, settings=settings or {}, folder="/app", backend=backend, now=NOW
    )


def spec_of(keys, **options):
    return compiled(keys, **options)[0].spec


def project(*paths, **options):
    return load_project(paths, now=NOW, **options)


def refusal(function, *arguments, **options):
    with pytest.raises(InvalidJobs) as caught:
        function(*arguments, **options)
    return caught.value.problems


def errors(*paths, **options):
    return [str(problem) for problem in refusal(project, *paths, **options)]
