"""The OpenAPI document, derived from the same signatures that read the requests."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from tockwork.api import schemas
from tockwork.api.messages import JSON, YAML, Request, Response
from tockwork.api.routing import Route, Written

Schema = dict[str, Any]

_PLAIN = {"text/plain": {"schema": {"type": "string"}}}
_DEFINITION = {
    JSON: {"schema": {"type": "object", "description": "A job's keys; see /v1/schema."}},
    YAML: {"schema": {"type": "object"}},
}
_ERRORS = {
    "400": "The request is not valid, and nothing changed.",
    "401": "The credentials are missing or wrong.",
    "403": "The caller may not do this.",
    "404": "There is no such job, run or secret.",
    "409": "The request does not fit the present state, such as a stale save.",
    "413": "The request is past a limit.",
    "503": "The storage cannot answer now; the request may be repeated.",
}


def document(routes: Sequence[Route], version: str) -> dict[str, Any]:
    components: dict[str, Schema] = {}

    def schema_of(shape: Any) -> Schema:
        [schema], found = msgspec.json.schema_components(
            [shape], ref_template="#/components/schemas/{name}"
        )
        components.update(found)
        return schema

    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema_of)
    error = {JSON: {"schema": schema_of(schemas.Error)}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Tockwork",
            "version": version,
            "description": "Locally, send a bearer token. On AWS, sign "
            "requests with Signature Version 4 for the service execute-api. An operation's "
            "x-roles are those that may call it.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "responses": {
                status: {"description": meaning, "content": error}
                for status, meaning in _ERRORS.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schema_of: Callable[[Any], Schema]) -> dict[str, Any]:
    summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n\n")
    errors = {status: {"$ref": f"#/components/responses/{status}"} for status in _ERRORS}
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "x-roles": [] if route.body_type is Request else [*route.roles, "admin"],
        "description": more,
        "parameters": _parameters(route),
        "responses": _answers(route.signature.return_annotation, schema_of) | errors,
    }
    body = route.body_type
    if body is Request:
        operation["requestBody"] = {"content": {JSON: {"schema": {}}, **_PLAIN}}
        operation["security"] = []
    elif body is Written or body is str:
        operation["requestBody"] = {
            "content": _PLAIN if body is str else _DEFINITION,
            "required": body is Written,
        }
    elif body:
        operation["requestBody"] = {
            "content": {JSON: {"schema": schema_of(body)}},
            "required": any(field.required for field in msgspec.structs.fields(body)),
        }
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    text = {"type": "string", "minLength": 1}
    parameters = [
        {"name": segment.strip("{}"), "in": "path", "required": True, "schema": text}
        for segment in route.segments
        if segment.startswith("{")
    ]
    if "idempotency_key" in route.signature.parameters:
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": text})
    for field in msgspec.structs.fields(route.query_type):
        schema = msgspec.json.schema(field.type)
        # A query has no null: an optional parameter is simply not given.
        schema = next(one for one in schema.get("anyOf", [schema]) if one.get("type") != "null")
        if field.default not in (None, ""):
            schema["default"] = field.default
        parameters.append({"name": field.encode_name, "in": "query", "schema": schema})
    return parameters


def _answers(shape: Any, schema_of: Callable[[Any], Schema]) -> dict[str, Any]:
    if shape is None:
        return {"204": {"description": "Done."}}
    if shape is Response:
        accepted = {JSON: {"schema": schema_of(schemas.Accepted)}}
        return {
            "200": {
                "description": "A sender's check of the address is answered, or the run is stored "
                "for a sender that needs this status.",
                "content": _PLAIN | {JSON: {"schema": {"type": "object"}}},
            },
            "202": {"description": "The run is stored.", "content": accepted},
        }
    content = _PLAIN if shape is str else {JSON: {"schema": schema_of(shape)}}
    return {"200": {"description": "Done.", "content": content}}
