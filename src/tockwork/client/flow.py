"""The client's methods for run-time schedules, shared limits and the hold."""

from collections.abc import Iterator
from typing import Any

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
        timezone: str | None = None,
        input: Any = None,
    ) -> KeyedSchedule:
        """Creates or replaces the job's schedule with this key. `schedule` is clock points or
        schedule text, and `timezone` is by default the job's."""
        body = {"schedule": schedule, "timezone": timezone, "input": input}
        return self._call(KeyedSchedule, "PUT", _path(name, key), body)

    def get_schedule(self, name: str, key: str | int) -> KeyedSchedule:
        return self._call(KeyedSchedule, "GET", _path(name, key))

    def schedules(self, name: str) -> Iterator[KeyedSchedule]:
        """By key."""
        return self._pages("jobs", name, "schedules")

    def delete_schedule(self, name: str, key: str | int) -> None:
        self._send("DELETE", _path(name, key))

    def limits(self) -> list[SharedLimit]:
        return self._call(SharedLimits, "GET", ["limits"])["items"]

    def hold(self) -> Hold:
        """Nothing starts until `release`."""
        return self._call(Hold, "POST", ["hold"])

    def release(self) -> Hold:
        return self._call(Hold, "POST", ["release"])


def _path(name: str, key: str | int) -> list[str]:
    if key in ("", ".", ".."):
        raise TockworkError(f"{key!r} cannot be a key, since it would not stay in the URL.")
    return ["jobs", name, "schedules", str(key)]
