"""A service that asks to be left alone is not called again before then."""

import pytest

from testbed.loopback import raw

HEAD = "HTTP/1.1 429 Slow\r\nConnection: close\r\nDate: Mon, 01 Mar 2027 08:00:00 GMT\r\n"


def busy(asked):
    return raw(f"{HEAD}Retry-After: {asked}\r\n\r\n".encode())


@pytest.mark.parametrize("asked", ["600", "Mon, 01 Mar 2027 08:10:00 GMT"])
def test_a_retry_waits(backend, service, asked):
    service.answer("/api", busy(asked), 200)
    action = {"kind": "http", "url": f"{service.url}/api"}
    backend.apply({"sync": {"action": action, "retry": {"count": 1, "delays": ["1s"]}}})
    backend.client.run("sync")
    backend.wait("599s")
    assert len(service.calls("/api")) == 1
    backend.wait("1m")
    assert [run["status"] for run in backend.runs("sync")] == ["failed", "succeeded"]
