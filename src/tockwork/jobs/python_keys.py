"""Turns the arguments of `@tockwork.job` into the definition that a YAML file would have."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import Enum
from typing import Any

from tockwork import actions, limits
from tockwork.jobs.decorator import Keys
from tockwork.jobs.paths import Path
from tockwork.parsing.spelling import suggestion
from tockwork.schedule.durations import format_duration

_KEYS = ["schedule", *Keys.__annotations__]
_OF_A_PARENT = ("on", "branch", "forEach")
_OF_A_JOIN = ("on", "match", "within")
AFTER_KEYS = tuple(dict.fromkeys((*_OF_A_PARENT, *_OF_A_JOIN)))
"""They are fields of the point that `after` makes."""
CALL_KEYS = ("with", "fresh")
"""They are fields of the action that calls the function."""

_HOLDS_FIELDS = re.compile(r"(?!with$)\w*|(action|steps)/until(/action)?")
"""Where a mapping's keys are Tockwork's. Anywhere else they are the user's data."""
_HOLDS_JOBS = re.compile(r"after|onFailure|schedule/parents?")


class Translation:
    """`job_of` gives the name of a function's job, or raises ValueError."""

    def __init__(
        self, keys: Mapping[str, Any], call: str, job_of: Callable[[Callable[..., Any]], str]
    ) -> None:
        self._job_of = job_of
        self.faults: list[tuple[Path, str]] = []
        for key in [key for key in keys if key not in _KEYS]:
            self._fault((key,), f"unknown key{suggestion(key, _KEYS)}")
        given = {key: one for key, one in keys.items() if key in _KEYS and one is not None}
        given.pop("name", None)
        if "schedule" in given:
            given["schedule"] = _with_points(given["schedule"])
        self.definition: dict[str, Any] = self._plain(given, ())
        self._add_after()
        self._add_call(call)

    def _add_after(self) -> None:
        definition = self.definition
        fields = {key: definition.pop(key) for key in AFTER_KEYS if key in definition}
        if "after" not in definition:
            for key in fields:
                self._fault((key,), "needs `after`")
            return
        after = definition.pop("after")
        if isinstance(after, list):
            point, allowed = {"kind": "afterAll", "parents": after}, _OF_A_JOIN
            needed = "one job in `after`, not a list"
        else:
            point, allowed = {"kind": "afterParent", "parent": after}, _OF_A_PARENT
            needed = "a list of jobs in `after`"
        for key in fields.keys() - allowed:
            self._fault((key,), f"needs {needed}")
        others = definition.get("schedule", [])
        others = others if isinstance(others, list) else [others]
        definition["schedule"] = [*others, point | fields] if others else point | fields

    def _add_call(self, call: str) -> None:
        definition = self.definition
        further = definition.pop("action", {})
        action = {"kind": actions.PYTHON, "call": call}
        if not isinstance(further, dict) or further.keys() & action.keys():
            message = "the function is the action; this takes its further fields, such as `until`"
            self._fault(("action",), message)
        else:
            action |= further | {key: definition.pop(key) for key in CALL_KEYS if key in definition}
        if "steps" not in definition:
            definition["action"] = action
        elif isinstance(definition["steps"], list):
            definition["steps"].append(action)

    def _plain(self, value: Any, path: Path) -> Any:
        if len(path) > limits.NESTING:
            raise RecursionError
        if isinstance(value, Enum):
            return self._plain(value.value, path)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return "".join(value)
        if isinstance(value, Mapping):
            return self._mapping(value, path)
        if isinstance(value, Sequence | Set) and not isinstance(value, bytes | bytearray):
            # A set's order differs from one process to the next, which would look like an edit.
            items = [self._plain(item, (*path, index)) for index, item in enumerate(value)]
            return sorted(items, key=repr) if isinstance(value, Set) else items
        try:
            if callable(value) and _HOLDS_JOBS.fullmatch(_field(path)):
                return self._job_of(value)
            return _scalar(value)
        except ValueError as error:
            self._fault(path, str(error))
            return None

    def _mapping(self, value: Mapping[Any, Any], path: Path) -> dict[str, Any]:
        spelled = in_camel_case if _HOLDS_FIELDS.fullmatch(_field(path)) else str
        mapping = {}
        for key, item in value.items():
            if not isinstance(key, str):
                self._fault(path, f"a key must be text, not {key!r}")
            elif (name := spelled(self._plain(key, path))) in mapping:
                self._fault((*path, name), "is given twice")
            else:
                mapping[name] = self._plain(item, (*path, name))
        return mapping

    def _fault(self, path: Path, message: str) -> None:
        self.faults.append((path, message))


def in_camel_case(key: str) -> str:
    """A trailing underscore goes too, as in `except_`."""
    first, *rest = key.split("_")
    return first + "".join(map(str.capitalize, rest))


def _field(path: Path) -> str:
    return "/".join(part for part in path if isinstance(part, str))


def _with_points(schedule: Any) -> Any:
    if isinstance(schedule, list | tuple):
        return list(map(_with_points, schedule))
    if isinstance(schedule, timedelta):
        return {"kind": "interval", "every": schedule}
    return {"kind": "once", "at": schedule} if isinstance(schedule, datetime) else schedule


def _scalar(value: Any) -> Any:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, timedelta):
        if value < timedelta():
            raise ValueError("a duration cannot be negative")
        return format_duration(math.ceil(value / timedelta(milliseconds=1)))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, tzinfo):
        return "UTC" if value is UTC else str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    shown = repr(value) if isinstance(value, float) else f"a {type(value).__name__}"
    raise ValueError(f"a definition is stored as JSON, which cannot hold {shown}")
