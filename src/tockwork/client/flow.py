"""The client's methods for run-time schedules, shared limits and the hold."""

from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo

from tockwork.api.flow_schemas import Hold, KeyedSchedule, SharedLimit, SharedLimits
from tockwork.client.calls import Calls
from tockwork.errors import TockworkError


class FlowCalls(Calls):
    def put_schedule(
        self,
        name: str,
        key: str | int,
        schedule: Any,
        *,
        timezone: str | ZoneInfo | None = None,
        input: Any = None,
    ) -> KeyedSchedule:
        """Creates or replaces the job's schedule with this key. `schedule` is clock points or
        schedule text, and `timezone` is by default the job's."""
        body = {"schedule": schedule, "timezone": timezone and str(timezone), "input": input}
        return self._call(KeyedSchedule, "PUT", _path(name), body, key=_text(key))

    def get_schedule(self, name: str, key: str | int) -> KeyedSchedule:
        return self._call(KeyedSchedule, "GET", _path(name), key=_text(key))

    def schedules(self, name: str) -> Iterator[KeyedSchedule]:
        """By key."""
        return self._pages("jobs", name, "schedules")

    def delete_schedule(self, name: str, key: str | int) -> None:
        self._send("DELETE", _path(name), key=_text(key))

    def limits(self) -> list[SharedLimit]:
        return self._call(SharedLimits, "GET", ["limits"])["items"]

    def hold(self) -> Hold:
        """Nothing starts until `release`."""
        return self._call(Hold, "POST", ["hold"])

    def release(self) -> Hold:
        return self._call(Hold, "POST", ["release"])


def _path(name: str) -> list[str]:
    """The key goes in the query, since not every text survives in a path."""
    return ["jobs", name, "schedules", "-"]


def _text(key: str | int) -> str:
    if key is None or key == "":
        raise TockworkError("A schedule needs a key.")
    return str(key)
