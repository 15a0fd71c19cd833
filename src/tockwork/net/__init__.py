"""The HTTP client of actions, watchers and notices.

Whoever answers is not trusted: an answer is bounded in size and in total time, and a redirect can
neither take credentials to another host nor lead from a public address to a private one. No request
is ever repeated. Errors name a URL's host and nothing else of it, because paths and queries often
hold credentials. Requests go through the proxy that the environment names.
"""

from tockwork.net.abort import Abort
from tockwork.net.addresses import NetError, check_url
from tockwork.net.exchange import HEADER_NAME, Response, request
from tockwork.net.pacing import retry_after

__all__ = ["HEADER_NAME", "Abort", "NetError", "Response", "check_url", "request", "retry_after"]
