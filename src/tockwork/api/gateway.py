"""The API behind API Gateway (payload format 2.0), which has already checked the caller."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from typing import Any

from tockwork import limits
from tockwork.api.errors import error_response
from tockwork.api.messages import LAMBDA_BYTES, Request, Response

_PLAIN_BYTES = 512 * limits.KB
"""Larger bodies go as base64, which adds a third. JSON escaping could grow them sixfold."""


def handle(answer: Callable[[Request], Response], event: Mapping[str, Any]) -> dict[str, Any]:
    if _path_is_the_routed_one(event):
        response = answer(_request(event))
    else:
        response = error_response(404, "there is no such address; /v1/openapi.json lists them")
    if len(response.body) > LAMBDA_BYTES:
        response = error_response(
            413, "the answer is more than Lambda can return; ask for fewer items"
        )
    if event["requestContext"]["http"]["method"] == "HEAD":
        response = response._replace(body=b"")
    encoded = len(response.body) > _PLAIN_BYTES
    return {
        "statusCode": response.status,
        "headers": response.headers_to_send(),
        "body": (b64encode(response.body) if encoded else response.body).decode(),
        "isBase64Encoded": encoded,
    }


def _path_is_the_routed_one(event: Mapping[str, Any]) -> bool:
    """IAM authorised the path that the gateway routed. `rawPath` can differ from it, because the
    gateway decodes it and cuts it off at an encoded `?`."""
    template = event.get("routeKey", "").partition(" ")[2].replace("+}", "}")
    parameters = event.get("pathParameters")
    if not parameters:
        return True
    routed = template.format_map(parameters)
    return event["rawPath"] in (routed, f"{routed}/")


def _request(event: Mapping[str, Any]) -> Request:
    body = event.get("body") or ""
    signed_in = (event["requestContext"].get("authorizer") or {}).get("iam") or {}
    return Request(
        method=event["requestContext"]["http"]["method"],
        path=event["rawPath"],
        query=event.get("rawQueryString") or "",
        headers={name.lower(): value for name, value in (event.get("headers") or {}).items()},
        body=b64decode(body) if event.get("isBase64Encoded") else body.encode(),
        caller=signed_in.get("userArn") or "an IAM principal",
    )
