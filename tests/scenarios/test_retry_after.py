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


def start_polling(backend, service, timeout):
    poll = {"kind": "http", "url": f"{service.url}/api"}
    until = {"action": poll, "when": "$result.body.ok", "every": "1s", "timeout": timeout}
    backend.apply({"sync": {"action": {"kind": "value", "value": 1, "until": until}}})
    backend.client.run("sync")


def test_a_poll_waits(backend, service):
    service.answer("/api", busy(600), 200)
    start_polling(backend, service, "1h")
    backend.wait("599s")
    assert len(service.calls("/api")) == 1
    backend.wait("1m")
    assert backend.only_run("sync")["status"] == "succeeded"


def test_a_wait_past_the_end_of_polling_ends_the_run(backend, service):
    service.answer("/api", busy(600), 200)
    start_polling(backend, service, "5m")
    backend.wait("6m")
    assert (backend.only_run("sync")["status"], len(service.calls("/api"))) == ("timedOut", 1)


def test_a_notice_waits(backend, service):
    service.answer("/notice", busy(600), 200)
    service.answer("/api", 500)
    action = {"kind": "http", "url": f"{service.url}/api"}
    backend.apply({"sync": {"action": action, "notify": f"{service.url}/notice"}})
    backend.client.run("sync")
    backend.wait("599s")
    assert len(service.calls("/notice")) == 1
    backend.wait("1m")
    assert len(service.calls("/notice")) == 2
