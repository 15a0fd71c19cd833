"""The web service that the jobs use. Tests put a stand-in in the place of `request`."""

import json
import urllib.request
from typing import Any

API = "https://api.example.com"


def request(path: str, body: Any = None) -> Any:
    """A GET, or with a body a POST."""
    content = None if body is None else json.dumps(body).encode()
    call = urllib.request.Request(API + path, content, {"Content-Type": "application/json"})
    with urllib.request.urlopen(call, timeout=20) as answer:
        return json.loads(answer.read() or "null")
