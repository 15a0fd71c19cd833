"""The HTTP client of actions, watchers and notices.

Whoever answers is not trusted: an answer is bounded in size and in total time, and a redirect can
neither take credentials to another host nor lead from a public address to a private one. No request
is ever repeated. Errors name a URL's host and nothing else of it, because paths and queries often
hold credentials. Requests go through the proxy that the environment names.
"""

from tockwork.net.addresses import NetError, check_url
from tockwork.net.exchange import HEADER_NAME, Response, fetch, request
from tockwork.net.pacing import retry_after
from tockwork.net.waiting import OnLoop

__all__ = [
    "HEADER_NAME",
    "NetError",
    "OnLoop",
    "Response",
    "check_url",
    "fetch",
    "request",
    "retry_after",
]
