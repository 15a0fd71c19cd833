"""Fills in `{{ $vars.x }}` when a file is loaded, and leaves every other expression for the run.

A var's value stays data: where the result will be read as a template, a shell command or a query,
it is written so that it reads back as the same characters.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from tockwork.expressions import ExpressionError, Scope, evaluate
from tockwork.expressions.syntax import STRING, escaped, parse, scan
from tockwork.expressions.times import FILTERS as TIME_FILTERS
from tockwork.expressions.values import as_text
from tockwork.jobs.paths import Path
from tockwork.parsing.spelling import suggestion

_ACTION = r"(action|steps/\d+)(/until/action)?"
_EXPRESSION_FIELD = re.compile(
    rf"trigger/when|schedule(/\d+)?/forEach|{_ACTION}/(cases/\d+/when|until/(when|failWhen))"
)
_MATCH = re.compile(r"schedule(/\d+)?/match")
_TEMPLATE_FIELD = re.compile(rf"{_ACTION}/(?!(kind|name|until/(every|timeout))$).*", re.S)
_COMMAND_LINE = re.compile(rf"{_ACTION}/command(/\d+)?")
_URL = re.compile(rf"{_ACTION}/url")

_KEY = r"\.([\w-]*\w)|\[\s*'([^'\\]*)'\s*\]|\[\s*\"([^\"\\]*)\"\s*\]"
_NEXT_KEY = re.compile(_KEY)
_REFERENCE = re.compile(rf"{STRING}|(?P<reference>\$vars\b(?:{_KEY})*)", re.S)
_MAY_BE_MISSING = re.compile(r"\s*(\|\s*(default|d)\b|is\s+(not\s+)?(un)?defined\b)")
_NEEDS_THE_JOBS_ZONE = re.compile(rf"\|\s*({'|'.join(TIME_FILTERS)})\b")


class _Kept(NamedTuple):
    """An expression that the run will fill in."""

    source: str


class _Known(NamedTuple):
    value: Any


class Vars:
    def __init__(
        self, values: dict[str, Any], stacks_with: Mapping[str, list[str]], allowance: int
    ) -> None:
        self._values = values
        self._stacks_with = stacks_with
        self._room = allowance
        self._in_job = False
        self._faults: list[tuple[Path, str]] = []

    @property
    def exhausted(self) -> bool:
        """Whether the values filled in have outgrown the allowance."""
        return self._room < 0

    def fill(self, value: Any, *, in_job: bool) -> tuple[Any, list[tuple[Path, str]]]:
        """The value filled in, and where and why that failed. A job has fields that are read
        again when it runs; other parts of a file do not."""
        self._in_job, self._faults = in_job, []
        if b"$vars" not in msgspec.json.encode(value):
            return value, []
        return self._fill(value, ()), self._faults

    def _fill(self, value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [self._fill(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            filled = {}
            for key, item in value.items():
                if (name := as_text(self._fill(key, (*path, key)))) in filled:
                    self._faults.append(((*path, key), "duplicate key, once vars are filled in"))
                filled[name] = self._fill(item, (*path, key))
            return filled
        if isinstance(value, str) and "$vars" in value and not self.exhausted:
            try:
                return self._fill_text(value, path)
            except ExpressionError as error:
                self._faults.append((path, str(error)))
        return value

    def _fill_text(self, text: str, path: Path) -> Any:
        field = _field(path) if self._in_job else ""
        # `match` is a period, which a var may give, unless it reads the parent's run.
        is_key = _MATCH.fullmatch(field) and ("$parent" in text or "$run" in text)
        if is_key or _EXPRESSION_FIELD.fullmatch(field):
            return self._with_literals(text)
        is_template = bool(_TEMPLATE_FIELD.fullmatch(field))
        parts = [
            part if isinstance(part, str) else self._resolve(part, is_template)
            for part in scan(text, _Kept)
        ]
        match parts:
            case [_Known(value)]:
                return _as_data(value, path) if self._in_job else value
        if not is_template:
            return "".join(map(_plain_text, parts))
        return _template(list(_guarded(parts, field)))

    def _resolve(self, expression: _Kept, is_template: bool) -> _Kept | _Known:
        whole = _REFERENCE.fullmatch(expression.source.strip())
        if whole and whole["reference"]:
            value, rest = self._look_up(whole["reference"], optional=False)
            if not rest:
                return _Known(value)
        source = self._with_literals(expression.source)
        if source == expression.source:
            return expression
        if names := parse(source).names:
            if is_template:
                return _Kept(source)
            raise ExpressionError(f"only $vars can be used here, not ${min(names)}")
        if is_template and _NEEDS_THE_JOBS_ZONE.search(source):
            return _Kept(source)
        return _Known(self._paid(evaluate(source, Scope({}, run={}, zone="UTC"))))

    def _with_literals(self, source: str) -> str:
        def literal(match: re.Match[str]) -> str:
            if not match["reference"]:
                return match[0]
            optional = bool(_MAY_BE_MISSING.match(source, match.end()))
            value, rest = self._look_up(match["reference"], optional=optional)
            return _literal(value) + rest

        return _REFERENCE.sub(literal, source)

    def _look_up(self, reference: str, *, optional: bool) -> tuple[Any, str]:
        """Follows the reference as far as mappings go; gives the value and the rest of it."""
        value: Any = self._values
        position = len("$vars")
        while isinstance(value, dict) and (step := _NEXT_KEY.match(reference, position)):
            key = step[step.lastindex or 0]
            end = step.end()
            if key not in value and step[1] and (minus := re.search(r"-\d+\Z", key)):
                key, end = key[: minus.start()], end - len(minus[0])
            if key in value:
                value, position = value[key], end
            elif optional:
                return {}, f"[{_literal(key)}]"
            else:
                raise ExpressionError(self._missing(reference[: step.end()], key, value))
        return self._paid(value), reference[position:]

    def _missing(self, reference: str, key: str, within: dict[str, Any]) -> str:
        if within is self._values and (stacks := self._stacks_with.get(key)):
            return (
                f"{reference} is set only under stacks ({', '.join(stacks)}); "
                "choose one with --stack, or give it a value under 'vars' too"
            )
        return f"{reference} is not in this file's vars{suggestion(key, within)}"

    def _paid(self, value: Any) -> Any:
        self._room -= len(msgspec.json.encode(value))
        if self.exhausted:
            raise ExpressionError("too much has been filled in")
        return value


def protect(value: Any, texts: dict[str, str], *, in_job: bool, path: Path = ()) -> Any:
    """The reverse of filling in: text that merely mentions a var is moved into `texts`, to become
    a var itself, so that loading it gives the same text."""
    if isinstance(value, list):
        return [protect(v, texts, in_job=in_job, path=(*path, i)) for i, v in enumerate(value)]
    if isinstance(value, dict):
        return {k: protect(v, texts, in_job=in_job, path=(*path, k)) for k, v in value.items()}
    field = _field(path) if in_job else ""
    if not isinstance(value, str) or "$vars" not in value or "{{" not in value:
        return value
    if _TEMPLATE_FIELD.fullmatch(field) or _EXPRESSION_FIELD.fullmatch(field):
        return value
    name = f"text{len(texts) + 1}"
    texts[name] = value
    return f"{{{{ $vars.{name} }}}}"


def _field(path: Path) -> str:
    return "/".join(map(str, path))


def _plain_text(part: str | _Kept | _Known) -> str:
    if isinstance(part, _Kept):
        return f"{{{{{part.source}}}}}"
    return part if isinstance(part, str) else as_text(part.value)


def _guarded(parts: list[str | _Kept | _Known], field: str) -> Iterator[str | _Kept]:
    """Leaves a value to the action to quote, where its characters could be taken for syntax."""
    in_command, in_url = _COMMAND_LINE.fullmatch(field), _URL.fullmatch(field)
    in_query = False
    for part in parts:
        if isinstance(part, _Known):
            text = as_text(part.value)
            risky = (in_command and shlex.quote(text) != text) or (
                in_query and quote(text, safe="") != text
            )
            yield _Kept(f" {_literal(text)} ") if risky else text
        else:
            in_query = in_query or bool(in_url and isinstance(part, str) and "?" in part)
            yield part


def _template(parts: list[str | _Kept]) -> str:
    written, run = [], []
    for part in parts:
        if isinstance(part, str):
            run.append(part)
        else:
            written += [escaped("".join(run), before_expression=True), _plain_text(part)]
            run = []
    return "".join(written) + escaped("".join(run))


def _as_data(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_as_data(item, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {_as_data(k, (*path, k)): _as_data(v, (*path, k)) for k, v in value.items()}
    if isinstance(value, str) and "{{" in value:
        field = _field(path)
        if _TEMPLATE_FIELD.fullmatch(field) and not _EXPRESSION_FIELD.fullmatch(field):
            return escaped(value)
    return value


def _literal(value: Any) -> str:
    """The value, written as an expression."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())} }}"
    if value is None:
        return "none"
    text = msgspec.json.encode(value).decode()
    return f"({text})" if text.startswith("-") else text
