import pytest
from msgspec.structs import replace

from tockwork import notices
from tockwork.engine.records import Message
from tockwork.jobs.settings import check_settings
from tockwork.schedule.instants import from_iso

FAILURE = Message(
    "failed",
    "rollup",
    from_iso("2027-03-01T08:00:00Z"),
    "Europe/Helsinki",
    "rollup.42",
    "failed",
    "load",
    "ValueError: no rows",
)


@pytest.fixture
def send():
    def send(to, *, mail=None, secrets=None, stack=None, **changes):
        settings = check_settings({"mail": mail} if mail else {})
        message = replace(FAILURE, **changes)
        notices.send(to, message, settings=settings, secrets=secrets or {}, stack=stack)

    return send
