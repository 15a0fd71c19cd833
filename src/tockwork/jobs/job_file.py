"""One job file: its keys, with its vars and defaults filled in."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from tockwork.errors import InvalidJobs, Problem
from tockwork.jobs.defaults import with_defaults
from tockwork.jobs.document import Document, duplicate_problem, too_much_expansion
from tockwork.jobs.model import JOB_KEYS
from tockwork.jobs.paths import Path, field_name, path_of
from tockwork.jobs.validation import unknown_key
from tockwork.jobs.variables import Vars
from tockwork.parsing.spelling import quoted, shown

FILE_KEYS = ("jobs", "timezone", "defaults", "vars", "stacks", "settings")
_STACK_KEYS = ("vars", "settings")
_VALUES_SEARCHED = 2000


class JobFile:
    def __init__(self, document: Document, stack: str | None) -> None:
        self.file = document.file or ""
        self.problems = list(document.problems)
        self.warnings: list[Problem] = []
        self.definitions: dict[str, Any] = {}
        self.unfilled: set[str] = set()
        """Jobs with a var that could not be filled in. Their other errors may be mere
        consequences."""
        self.handler_heirs: list[str] = []
        self._document = document
        self._stack = stack
        self._written_names: dict[str, str] = {}
        self._unfilled_defaults: set[str] = set()

        self._top = self._read_top()
        self.stacks = self._read_stacks()
        self._vars = self._read_vars()
        self.settings = self._read_settings()
        self._read_jobs(self._read_defaults())
        self.problems.extend(self._duplicates())

    def where(self, name: str) -> str:
        return f"{self.file}:{self._line_of_job(name)}"

    def _line_of_job(self, name: str) -> int | None:
        return self._document.find(("jobs", self._written_names[name]))[1]

    def place(self, problem: Problem) -> Problem:
        """Adds the file and line to a problem with one of this file's jobs, or its settings."""
        path = path_of(problem.field)
        if problem.job is None:
            override = ("stacks", self._stack or "", *path)
            path = override if self._has(override) else path
        else:
            job = ("jobs", self._written_names[problem.job])
            sources: list[Path] = [job, ("defaults",), ()]
            path = next((at for at in sources if self._has(at + path[:1])), job) + path
        value, line = self._document.find(path)
        # A problem with a whole list or mapping often quotes the one value that is at fault.
        for inner, inner_line in islice(self._document.values_in(value), _VALUES_SEARCHED):
            if problem.field and isinstance(inner, str) and _quotes_first(problem.message, inner):
                line = inner_line
                break
        return problem._replace(file=self.file, line=line)

    def _has(self, path: Path) -> bool:
        value = self._document.data
        for part in path:
            if not isinstance(value, dict):
                return isinstance(value, list)
            if part not in value:
                return False
            value = value[part]
        return True

    def _read_top(self) -> dict[str, Any]:
        data = self._document.data
        if not isinstance(data, dict) or not data:
            held = f"holds {shown(data)}" if data else "is empty"
            message = f"{held}; a job file is a mapping with the key 'jobs'"
            raise InvalidJobs([Problem(message, file=self.file, line=1)])
        for key, value in data.items():
            if key not in FILE_KEYS and key != "$schema" and not key.startswith("x-"):
                stray_job = isinstance(value, dict) and value.keys() & {"action", "steps"}
                message = unknown_key(key, FILE_KEYS)
                self._error((key,), "jobs go under the key 'jobs'" if stray_job else message)
            elif key in ("defaults", "timezone") and "jobs" not in data:
                message = "applies only to the jobs in its own file, and this file has none"
                self.warnings.append(self._problem((key,), message))
        return data

    def _read_stacks(self) -> dict[str, dict[str, Any]]:
        stacks = {}
        for name in self._mapping(self._top.get("stacks"), ("stacks",)):
            stacks[name] = self._mapping(self._top["stacks"][name], ("stacks", name))
            for key, value in stacks[name].items():
                if key not in _STACK_KEYS:
                    self._error(("stacks", name, key), unknown_key(key, _STACK_KEYS))
                elif name != self._stack:
                    self._mapping(value, ("stacks", name, key))
        return stacks

    def _layers(self, key: str) -> Iterator[tuple[Path, Any]]:
        """The file's own `vars` or `settings`, and then the stack's."""
        yield (key,), self._top.get(key)
        if self._stack in self.stacks:
            yield ("stacks", self._stack, key), self.stacks[self._stack].get(key)

    def _read_vars(self) -> Vars:
        values: dict[str, Any] = {}
        for path, layer in self._layers("vars"):
            for name, value in self._mapping(layer, path).items():
                values[name] = value
                if isinstance(value, str) and "{{" in value and "$" in value:
                    message = "a var's value is plain data, so its {{ }} will not be filled in"
                    self.warnings.append(self._problem((*path, name), message))
        elsewhere: dict[str, list[str]] = {}
        for stack, keys in self.stacks.items():
            for name in keys["vars"] if isinstance(keys.get("vars"), dict) else ():
                elsewhere.setdefault(name, []).append(stack)
        return Vars(values, elsewhere, self._document.allowance)

    def _read_settings(self) -> dict[str, Any] | None:
        settings: dict[str, Any] | None = None
        for path, layer in self._layers("settings"):
            if layer is not None:
                filled = self._fill(layer, path)
                own = {} if filled is _UNFILLED else self._mapping(filled, path)
                settings = _overridden(settings or {}, own)
        return settings

    def _read_defaults(self) -> dict[str, Any]:
        written = self._mapping(self._top.get("defaults"), ("defaults",))
        defaults = {}
        for key, value in written.items():
            if key not in JOB_KEYS:
                self._error(("defaults", key), unknown_key(key, JOB_KEYS))
            elif (filled := self._fill({key: value}, ("defaults",))) is not _UNFILLED:
                defaults.update(filled)
            else:
                self._unfilled_defaults.add(key)
        if "timezone" not in defaults:
            zone = self._fill(self._top.get("timezone"), ("timezone",))
            if zone is not _UNFILLED and zone is not None:
                defaults["timezone"] = zone
        return defaults

    def _read_jobs(self, defaults: dict[str, Any]) -> None:
        jobs = self._top.get("jobs")
        if isinstance(jobs, list) and jobs:
            self._error(
                ("jobs",), "expected a mapping from each job's name to its keys, not a list"
            )
            return
        jobs = self._mapping(jobs or None, ("jobs",))
        if len(msgspec.json.encode(defaults)) * len(jobs) > self._document.allowance:
            self._error(("defaults",), too_much_expansion(self._document.allowance))
            return
        for written_name, written in jobs.items():
            name = self._fill(written_name, ("jobs", written_name))
            name = written_name if name is _UNFILLED else str(name)
            if name in self._written_names:
                line = self._document.find(("jobs", written_name))[1]
                self.problems.append(self._duplicate_job(name, line, self._line_of_job(name)))
                continue
            self._written_names[name] = written_name
            own = self._fill({} if written is None else written, ("jobs", written_name), name)
            if own is _UNFILLED:
                self.unfilled.add(name)
                own = written
            if isinstance(own, dict):
                if not self._unfilled_defaults.issubset(own):
                    self.unfilled.add(name)
                if "onFailure" not in own and defaults.get("onFailure") is not None:
                    self.handler_heirs.append(name)
                own = with_defaults(own, defaults)
            self.definitions[name] = own

    def _fill(self, value: Any, path: Path, job: str | None = None) -> Any:
        if not self._document.mentions_vars:
            return value
        filled, faults = self._vars.fill(value, in_job=job is not None or path == ("defaults",))
        for inner, message in faults:
            problem = self._problem(path + inner, message)
            self.problems.append(
                problem._replace(job=job, field=field_name(inner)) if job else problem
            )
        if self._vars.exhausted:
            raise InvalidJobs([self._problem(path, too_much_expansion(self._document.allowance))])
        return _UNFILLED if faults else filled

    def _duplicates(self) -> Iterator[Problem]:
        for path, line, first in self._document.duplicates:
            if path[0] != "jobs" or len(path) == 1:
                yield duplicate_problem(path, line, first, self.file)
            elif len(path) == 2:
                yield self._duplicate_job(str(path[1]), line, first)
            else:
                yield duplicate_problem(path[2:], line, first, self.file)._replace(job=str(path[1]))

    def _duplicate_job(self, name: str, line: int | None, first: int | None) -> Problem:
        return Problem(f"duplicate job; it is also on line {first}", name, None, self.file, line)

    def _mapping(self, value: Any, path: Path) -> dict[str, Any]:
        if value is not None and not isinstance(value, dict):
            self._error(path, f"expected a mapping, not {shown(value)}")
        return value if isinstance(value, dict) else {}

    def _problem(self, path: Path, message: str) -> Problem:
        return Problem(message, None, field_name(path), self.file, self._document.find(path)[1])

    def _error(self, path: Path, message: str) -> None:
        self.problems.append(self._problem(path, message))


_UNFILLED = object()


def _quotes_first(message: str, value: str) -> bool:
    return "'" in message and message.startswith(quoted(value), message.index("'"))


def _overridden(settings: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """A stack may change one key of a worker or of `mail`. Mail of another kind starts afresh."""
    merged = settings | override
    for key, value in override.items():
        if isinstance(value, dict) and isinstance(base := settings.get(key), dict):
            kind = str(base.get("kind", "smtp" if "host" in base else "ses"))
            new_kind = str(value.get("kind", "smtp" if "host" in value else kind))
            if kind.strip().lower() != new_kind.strip().lower():
                base = {"from": base["from"]} if "from" in base else {}
            merged[key] = _overridden_workers(base, value) if key == "workers" else base | value
    return merged


def _overridden_workers(workers: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    return workers | {
        name: base | keys
        if isinstance(base := workers.get(name), dict) and isinstance(keys, dict)
        else keys
        for name, keys in override.items()
    }
