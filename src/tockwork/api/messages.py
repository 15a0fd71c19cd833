"""HTTP requests and responses, independent of uvicorn and API Gateway."""

from collections.abc import Mapping
from typing import NamedTuple

from tockwork import limits
from tockwork.api.access_schemas import Role

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
YAML = "application/yaml"

HOOKS = "/hooks/"
HEALTH = "/healthz"
METRICS = "/metrics"

IDEMPOTENCY_KEY = "idempotency-key"

VIA = "tockwork-via"
"""The header in which Tockwork's own clients name themselves, for a job's revisions."""

LAMBDA_BYTES = limits.DATA_BYTES + 256 * limits.KB
"""The largest body that, in base64, fits the 6 MB that Lambda can take or return."""


class Request(NamedTuple):
    method: str
    path: str
    """Still percent-encoded, like the query, so that an encoded `/` separates nothing."""
    query: str = ""
    headers: Mapping[str, str] = {}
    """Names are in lower case."""
    body: bytes = b""
    caller: str = "the local token"
    """Who signed in: on AWS, the IAM principal."""
    roles: tuple[Role, ...] | None = None
    """Those of the caller's token. None where IAM or a hook's own credential decides."""


class Response(NamedTuple):
    status: int
    body: bytes = b""
    media_type: str | None = None
    headers: Mapping[str, str] = {}

    def headers_to_send(self) -> dict[str, str]:
        headers = {"cache-control": "no-store", "x-content-type-options": "nosniff", **self.headers}
        return headers | {"content-type": self.media_type} if self.media_type else headers
