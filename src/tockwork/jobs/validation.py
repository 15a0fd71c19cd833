"""Runs pydantic, and turns what it finds into problems that a user can act on."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from tockwork.errors import InvalidJobs, Problem
from tockwork.expressions import check_expression
from tockwork.expressions.syntax import parse
from tockwork.jobs.paths import Path, field_name
from tockwork.parsing.fields import Check, Parse
from tockwork.parsing.spelling import nearest, shown, suggestion_or_choices

T = TypeVar("T")

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}
_KEYS_WORTH_LISTING = 12


class Model(BaseModel):
    """A part of a job file, whose keys are in camel case."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a whole number, not {shown(value)}")
    return value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value.strip() if type(value) is str else value


Whole = Annotated[int, Parse(_no_boolean)]
Word = Annotated[str, Parse(_as_text, str | int)]
"""Text that YAML may have read as a number, such as a tag of 2027."""


def bare_expression(written: Any) -> Any:
    """Without its braces, so that both spellings are the same point or trigger."""
    if isinstance(written, bool):
        return str(written).lower()
    if isinstance(written, list):
        raise ValueError("expected an expression, not a list; put the list in quotes")
    if not isinstance(written, str):
        return written
    check_expression(written)
    text = written.strip()
    return text[2:-2].strip() if text.startswith("{{") else text


def check_no_secrets(source: str) -> None:
    if "secrets" in parse(source).names:
        raise ValueError("$secrets is not available here, only in actions")


Expression = Annotated[str, Parse(bare_expression, str | bool)]
"""One expression, with or without its braces, as in `when`, `failWhen` and `forEach`."""
ExpressionWithoutSecrets = Annotated[Expression, Check(check_no_secrets)]
"""The engine evaluates these, and it has no access to secrets."""


def one_or_many(item: Any) -> Parse:
    """Lets a list of one be written without its brackets."""
    return Parse(lambda value: value if isinstance(value, list) else [value], list[item] | item)


@cache
def adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


class Findings:
    """Collects the errors and warnings about one job, so that all are reported at once."""

    def __init__(self, job: str | None = None) -> None:
        self.job = job
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, path: Path, message: str) -> None:
        self.errors.append(Problem(message, self.job, field_name(path)))

    def warn(self, path: Path, message: str) -> None:
        self.warnings.append(Problem(message, self.job, field_name(path)))

    def raise_errors(self) -> None:
        if self.errors:
            raise InvalidJobs(self.errors)

    def validate(
        self, shape: type[T], value: Any, path: Path = (), beside: Sequence[str] = ()
    ) -> T | None:
        """`beside` are keys that were taken out of `value`, which a typo may have meant."""
        try:
            valid: T = adapter(shape).validate_python(value, extra="forbid")  # type: ignore[arg-type]
        except ValidationError as error:
            for inner, message in _explain(shape, value, error.errors(), beside):
                self.error(path + inner, message)
            return None
        return valid

    def kind(self, value: Any, kinds: Collection[str], path: Path) -> str | None:
        """The proper spelling of a mapping's `kind`."""
        if not isinstance(value, dict):
            self.error(path, f"expected a mapping with a 'kind', not {shown(value)}")
            return None
        written = value.get("kind")
        if isinstance(written, str) and written in kinds:
            return written
        if written is None:
            if slip := nearest("kind", value.keys() - {"kind"}):
                self.error((*path, slip), "unknown key; did you mean 'kind'?")
            else:
                self.error((*path, "kind"), f"is required; use one of {', '.join(kinds)}")
            return None
        for kind in kinds:
            if kind.lower() == str(written).strip().lower():
                return kind
        advice = suggestion_or_choices(str(written), kinds)
        self.error((*path, "kind"), f"unknown kind {shown(written)}{advice}")
        return None


def unknown_key(key: str, known: Sequence[str]) -> str:
    if match := nearest(key, known):
        return f"unknown key; did you mean '{match}'?"
    if 0 < len(known) <= _KEYS_WORTH_LISTING:
        return f"unknown key; the keys here are {', '.join(known)}"
    return "unknown key"


def _explain(
    shape: Any, value: Any, errors: list[ErrorDetails], beside: Sequence[str]
) -> Iterator[tuple[Path, str]]:
    """One message for each value at fault, though pydantic gives one for each arm of a union."""
    by_path: dict[Path, list[ErrorDetails]] = {}
    for error in errors:
        by_path.setdefault(_written_path(value, error), []).append(error)
    enclosing = {path[:length] for path in by_path for length in range(len(path))}
    misspelled = {
        (*path[:-1], nearest(str(path[-1]), _keys_at(shape, path[:-1])))
        for path, found in by_path.items()
        if found[0]["type"] == "extra_forbidden"
    }
    for path, found in by_path.items():
        telling = [error for error in found if error["type"] not in _EXPECTED]
        if not telling:
            if path not in enclosing:
                yield path, _wrong_type(found)
        elif telling[0]["type"] == "extra_forbidden":
            known = [*_keys_at(shape, path[:-1]), *(beside if len(path) == 1 else ())]
            yield path, unknown_key(str(path[-1]), known)
        elif telling[0]["type"] != "missing" or path not in misspelled:
            yield path, _message(telling[0])


def _written_path(value: Any, error: ErrorDetails) -> Path:
    """pydantic's location, less the names of union arms and the lists that were implied."""
    path: list[str | int] = []
    for part in error["loc"]:
        if (isinstance(value, dict) and part in value) or (
            isinstance(value, list) and isinstance(part, int) and part < len(value)
        ):
            path.append(part)
            value = value[part]  # type: ignore[index]
    return (*path, error["loc"][-1]) if error["type"] == "missing" else tuple(path)


def _wrong_type(errors: list[ErrorDetails]) -> str:
    expected = dict.fromkeys(_EXPECTED[error["type"]] for error in errors)
    written = errors[0]["input"]
    advice = "; put it in quotes" if "text" in expected and isinstance(written, int | float) else ""
    return f"expected {' or '.join(expected)}, not {shown(written)}{advice}"


def _message(error: ErrorDetails) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "missing":
            return "is required"
        case "value_error":
            return str(getattr(context["error"], "message", context["error"]))
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            advice = suggestion_or_choices(str(error["input"]), choices)
            return f"unknown value {shown(error['input'])}{advice}"
        case "too_short" | "string_too_short" if context["min_length"] == 1:
            return "must not be empty"
        case "too_long":
            unit = "characters" if isinstance(error["input"], str) else "items"
            return (
                f"has {context['actual_length']:,} {unit}; the limit is {context['max_length']:,}"
            )
    return error["msg"].removeprefix("Input ").removeprefix("String ").removeprefix("Value ")


@cache
def _json_schema(shape: Any) -> dict[str, Any]:
    return adapter(shape).json_schema()


@lru_cache(maxsize=256)
def _keys_at(shape: Any, path: Path) -> list[str]:
    """The keys that the mapping at `path` may have."""
    root = _json_schema(shape)

    def arms(schema: Any) -> Iterator[dict[str, Any]]:
        if isinstance(schema, dict):
            yield schema
            if "$ref" in schema:
                yield from arms(root["$defs"][schema["$ref"].rpartition("/")[2]])
            for arm in (*schema.get("anyOf", ()), schema.get("items")):
                yield from arms(arm)

    here = list(arms(root))
    for key in (part for part in path if isinstance(part, str)):
        inner = (
            one.get("properties", {}).get(key, one.get("additionalProperties")) for one in here
        )
        here = [arm for schema in inner for arm in arms(schema)]
    return list(dict.fromkeys(key for schema in here for key in schema.get("properties", ())))
