"""Calls a stack's API, signed with the user's AWS credentials."""

import random
import time
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from tockwork.backends.aws.account import Stack, explained
from tockwork.errors import Forbidden, Unavailable

_TIMEOUT_SECONDS = 35
"""Longer than API Gateway's own."""
_WAITS_SECONDS = (0.5, 1, 2, 4)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    data: bytes


class StackTransport:
    def __init__(self, stack: str) -> None:
        with explained():
            self._stack = Stack(stack)
            self.url = self._stack.outputs()["ApiUrl"]
        # An emulator, named by AWS_ENDPOINT_URL, serves every API at one address, by `Host`.
        endpoint = self._stack.cloudformation.meta.endpoint_url
        self.address = self.url if is_aws(endpoint) else endpoint.rstrip("/")
        self._http = URLLib3Session(
            verify=self._stack.ca_bundle or True,  # type: ignore[arg-type]  # The stubs allow no path.
            timeout=_TIMEOUT_SECONDS,
            proxies=get_environ_proxies(self.address),
        )

    def request(
        self,
        method: str,
        target: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Response:
        """`target` is the path and query, percent-encoded."""
        answer = self._send(method, target, headers or {}, body)
        for wait in _WAITS_SECONDS:
            # 503 is the gateway's answer when Lambda has no room, but also when it gave up waiting.
            if not (answer.status == 429 or (answer.status == 503 and method == "GET")):
                break
            time.sleep(random.uniform(wait / 2, wait))
            answer = self._send(method, target, headers or {}, body)
        if answer.status == 403:
            raise Forbidden(
                f"Your AWS identity may not {method} {target.partition('?')[0]} on "
                f"{self._stack.name}, or its credentials have expired. Ask for the policy in the "
                "stack's output ReadPolicyArn, RunPolicyArn or AdminPolicyArn."
            )
        if answer.status in (429, 503, 504) and b'"error"' not in answer.data:
            raise Unavailable(
                f"{self._stack.name} is too busy to answer. Try again, and if it lasts, look at "
                "the account's Lambda concurrency quota."
            )
        return answer

    def _send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        path, _, query = target.partition("?")
        # A signature covers the query in one spelling only: no `+`, and every `:` encoded.
        query = urlencode(parse_qsl(query, keep_blank_values=True), quote_via=quote)
        request = AWSRequest(
            method,
            self.address + path + (f"?{query}" if query else ""),
            {**headers, "Host": urlsplit(self.url).netloc},
            body,
        )
        with explained():
            credentials = self._stack.session.get_credentials()
            assert credentials, "the stack's outputs were read with them"
            signer = SigV4Auth(
                credentials.get_frozen_credentials(), "execute-api", self._stack.region
            )
            signer.add_auth(request)
            answer = self._http.send(request.prepare())
        return Response(answer.status_code, answer.headers, answer.content)


def is_aws(endpoint: str) -> bool:
    host = urlsplit(endpoint).hostname or ""
    return host.endswith((".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"))
