"""The JSON Schema of a job file, which gives editors completion and early warnings.

To renew the copy in the docs: python -m tockwork.jobs.schema > docs/job-file.schema.json
"""

import json
from collections.abc import Mapping
from typing import Any

from tockwork import actions, triggers
from tockwork.jobs import model, points
from tockwork.jobs.kinds import StepKeys, shared_keys
from tockwork.jobs.settings import Settings
from tockwork.jobs.validation import adapter

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_NULL: Schema = {"type": "null"}


def job_file_schema() -> Schema:
    job = _of(model.Job)
    job["properties"] = {key: _or(one, _NULL) for key, one in job["properties"].items()}
    entry = {"anyOf": [_ref("point"), _TEXT | {"description": "Schedule text."}]}
    for key, schema in {
        "schedule": _or(entry, {"type": "array", "items": entry}),
        "trigger": _or_var(_ref("trigger")),
        "action": _or_var(_ref("step")),
        "steps": _or_var({"type": "array", "items": _ref("step"), "minItems": 1}),
    }.items():
        job["properties"][key] = job["properties"][key] | _or(schema, _NULL)

    step_keys = _of(StepKeys)["properties"]
    until = next(arm for arm in step_keys["until"]["anyOf"] if "properties" in arm)
    until["properties"]["action"] |= _ref("action")
    action_kinds = {
        kind.name: _of(kind.fields) for kind in filter(None, map(actions.KINDS.find, actions.KINDS))
    }
    trigger_kinds = {
        kind.name: _with_keys(_of(kind.fields), _of(shared_keys(kind))["properties"])
        for kind in filter(None, map(triggers.KINDS.find, triggers.KINDS))
    }
    step_refs = {key: _ref(key) for key in step_keys}
    settings = _without_required(_of(Settings))
    variables = {"type": "object", "description": "Values for {{ $vars.NAME }}."}
    stack = _mapping({"vars": variables, "settings": _ref("settings")})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tockwork job file",
        **_mapping(
            {
                "$schema": _TEXT,
                "timezone": _TEXT | {"description": "The zone of this file's jobs."},
                "defaults": _ref("job"),
                "vars": variables,
                "stacks": {"type": "object", "additionalProperties": _or(stack, _NULL)},
                "settings": _ref("settings"),
                "jobs": {
                    "type": ["object", "null"],
                    "additionalProperties": _or(_ref("job"), _NULL),
                },
            }
        ),
        "patternProperties": {"^x-": {}},
        "definitions": {
            "job": job,
            "point": _by_kind({name: _of(shape) for name, shape in points.KINDS.items()}),
            "trigger": _by_kind(trigger_kinds),
            "step": _by_kind({n: _with_keys(one, step_refs) for n, one in action_kinds.items()}),
            "action": _by_kind(action_kinds),
            **step_keys,
            "settings": settings,
            "var": _TEXT | {"pattern": r"\$vars"},
        },
    }


def schema_text() -> str:
    return json.dumps(job_file_schema(), indent=1) + "\n"


def _of(shape: Any) -> Schema:
    """pydantic's schema, standing alone, with unknown keys refused and vars allowed."""
    root = adapter(shape).json_schema()

    def convert(schema: Schema) -> Schema:
        if "$ref" in schema:
            own = {key: value for key, value in schema.items() if key != "$ref"}
            return convert(root["$defs"][schema["$ref"].rpartition("/")[2]] | own)
        result = {k: v for k, v in schema.items() if k not in ("title", "$defs") and v is not None}
        if "properties" in schema:
            inner = schema["properties"]
            result |= _mapping({key: _or_var(convert(one)) for key, one in inner.items()})
        elif isinstance(schema.get("additionalProperties"), dict):
            result["additionalProperties"] = _or_var(convert(schema["additionalProperties"]))
        if "items" in schema:
            result["items"] = _or_var(convert(schema["items"]))
        if "anyOf" in schema:
            result["anyOf"] = [arm for one in schema["anyOf"] for arm in _arms(convert(one))]
        return result

    return convert(root)


def _by_kind(kinds: Mapping[str, Schema]) -> Schema:
    return {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": _or_var({"enum": list(kinds)})},
        "allOf": [
            {
                "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
                "then": _with_keys(schema, {"kind": {}}),
            }
            for kind, schema in kinds.items()
        ],
    }


def _without_required(schema: Any) -> Any:
    """A stack's settings give only the keys that differ from the file's."""
    if isinstance(schema, dict):
        return {key: _without_required(one) for key, one in schema.items() if key != "required"}
    return list(map(_without_required, schema)) if isinstance(schema, list) else schema


def _mapping(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _with_keys(schema: Schema, properties: Schema) -> Schema:
    return schema | {"properties": schema["properties"] | properties}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _arms(schema: Schema) -> list[Schema]:
    return list(schema["anyOf"]) if schema.keys() == {"anyOf"} else [schema]


def _or(schema: Schema, other: Schema) -> Schema:
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    arms = _arms({key: value for key, value in schema.items() if key not in notes})
    if other in arms or {} in arms:
        return schema
    return notes | {"anyOf": [*arms, other]}


def _or_var(schema: Schema) -> Schema:
    takes_any_text = any(
        arm.get("type") == "string" and "enum" not in arm for arm in schema.get("anyOf", [schema])
    )
    return schema if takes_any_text else _or(schema, _ref("var"))


if __name__ == "__main__":
    print(schema_text(), end="")
