"""A serverless job scheduler for AWS that also runs on a laptop."""

from importlib import import_module
from typing import TYPE_CHECKING

from tockwork.errors import (
    Conflict,
    Forbidden,
    InvalidJobs,
    NotFound,
    ScheduleError,
    TockworkError,
    TooLarge,
    Unavailable,
)

__all__ = [
    "Client",
    "Conflict",
    "Context",
    "Forbidden",
    "InvalidJobs",
    "NotFound",
    "ScheduleError",
    "TockworkError",
    "TooLarge",
    "Unavailable",
    "job",
    "next_times",
]

if TYPE_CHECKING:
    from tockwork.client import Client
    from tockwork.jobs.decorator import job
    from tockwork.schedule.preview import next_times
    from tockwork.worker.context import Context
else:
    # Every command and every Lambda function imports this package, and few need these.
    _LOADED_ON_USE = {
        "Client": "tockwork.client",
        "Context": "tockwork.worker.context",
        "job": "tockwork.jobs.decorator",
        "next_times": "tockwork.schedule.preview",
    }

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LOADED_ON_USE[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
