import gzip
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from testbed.loopback import raw, reply, serving, silence
from testbed.waiting import eventually
from tockwork import net
from tockwork.net import connections, dialling


@pytest.fixture
def other():
    with serving() as server:
        yield server


@pytest.fixture
def long_keep_alive(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 600)


def test_an_answer_of_any_status_is_returned(server):
    server.answer = reply({"why": "ä"}, 429, Retry_After="7")
    response = net.request("POST", f"{server.url}/x?y=1", headers={"X-A": "b"}, body=b"hi")
    assert (response.status, response.ok, response.retry_after) == (429, False, 7000)
    assert response.json() == {"why": "ä"}
    [sent] = server.requests
    assert (sent.method, sent.path, sent.body, sent.headers["x-a"]) == (
        "POST",
        "/x?y=1",
        b"hi",
        "b",
    )
    assert sent.headers["host"] == f"127.0.0.1:{server.port}"


@pytest.mark.parametrize(
    "answer",
    [
        reply("päivä".encode("latin-1"), content_type="text/plain; charset=ISO-8859-1"),
        reply("päivä".encode("utf-8-sig")),
        reply("päivä".encode(), content_type="text/plain; charset=utf8mb4"),
        reply(gzip.compress("päivä".encode()), content_encoding="gzip"),
        raw("HTTP/1.0 200 OK\r\n\r\npäivä".encode()),
        raw(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\npäivä\r\n0\r\n\r\n".encode()
        ),
        raw("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\npäivä".encode()),
    ],
)
def test_text_however_it_is_sent(server, answer):
    server.answer = answer
    assert net.request("GET", server.url).text() == "päivä"


def test_connections_are_reused(server, long_keep_alive):
    for method in ("GET", "HEAD", "POST", "GET"):
        net.request(method, server.url)
    assert len({sent.client_port for sent in server.requests}) == 1


def test_a_kept_connection_that_the_server_closed_is_not_used(server, long_keep_alive):
    server.answer = raw(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    kept = connections._idle[net.request("POST", server.url).origin][-1]
    eventually(lambda: not kept.is_connected)
    assert net.request("POST", server.url).ok


def test_credentials_in_the_url_become_basic_authentication(server):
    net.request("GET", f"http://ann:p%40ss@127.0.0.1:{server.port}/")
    assert server.requests[0].headers["authorization"] == "Basic YW5uOnBAc3M="


def test_a_header_cannot_add_a_line_or_reframe_the_body(server):
    headers = {"X-A": "1\r\nX-Evil: 2\n", "Content-Length": "1"}
    net.request("POST", server.url, headers=headers, body=b"four")
    [sent] = server.requests
    assert (sent.headers["x-a"], sent.body) == ("1 X-Evil: 2", b"four")
    with pytest.raises(net.NetError, match="header's name"):
        net.request("GET", server.url, headers={"X-A: 1\r\nX-B": "2"})


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (raw(b""), "closed the connection"),
        (raw(b"nonsense\r\n"), "broken answer"),
        (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort"), "broken answer"),
        (reply(b"not gzip", content_encoding="gzip"), "compressed answer"),
        (reply(b"x" * 1001), "over 1,000 bytes"),
        (reply(gzip.compress(b"x" * 50_000), content_encoding="gzip"), "over 1,000 bytes"),
        (reply(status=302, location="file:///hunter2"), "not a web address"),
    ],
)
def test_a_failure_is_in_plain_words_and_is_not_repeated(server, answer, message):
    server.answer = answer
    url = f"http://ann:hunter2@127.0.0.1:{server.port}/hunter2?key=hunter2"
    with pytest.raises(net.NetError, match=message) as failure:
        net.request("GET", url, max_bytes=1000)
    assert "hunter2" not in str(failure.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize(("status", "refused"), [(413, True), (200, False)])
def test_an_answer_before_the_body_is_sent_counts_only_as_a_refusal(status, refused):
    def answer_early(listener):
        with listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.recv(1)
            client.sendall(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % status)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        threads.submit(answer_early, listener)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        call = threads.submit(net.request, "POST", url, body=bytes(2**25))
        if refused:
            assert call.result().status == status
        else:
            assert "closed the connection" in str(call.exception())


def test_a_closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(
            net.NetError, match=r"cannot connect to 127.0.0.1:\d+: connection refused"
        ):
            net.request("GET", f"http://127.0.0.1:{reserved.getsockname()[1]}/")


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_the_timeout_covers_a_slow_drip(server, start):
    def drip(handler):
        handler.wfile.write(start)
        while True:
            handler.wfile.write(b"x")
            time.sleep(0.02)

    server.answer = drip
    with pytest.raises(net.NetError, match="did not answer in time"):
        net.request("GET", server.url, timeout=0.3)


def test_aborting_from_another_thread(server):
    server.answer = silence
    abort = net.Abort()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(net.request, "GET", server.url, timeout=600, abort=abort)
        eventually(lambda: server.requests)
        abort()
        with pytest.raises(net.NetError, match="was stopped"):
            call.result(60)
    assert server.hung_up.wait(60)


def test_nothing_is_sent_after_an_abort(server):
    abort = net.Abort()
    abort()
    with pytest.raises(net.NetError, match="was stopped"):
        net.request("POST", server.url, abort=abort)
    assert not server.requests


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1"])
def test_the_guard_judges_the_resolved_address_even_with_a_connection_kept(
    server, host, long_keep_alive
):
    url = f"http://{host}:{server.port}/"
    assert net.request("GET", url).ok
    with pytest.raises(net.NetError, match="private, loopback or link-local"):
        net.request("GET", url, public_only=True)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "method", "body"),
    [(301, "GET", b""), (302, "GET", b""), (303, "GET", b""), (307, "POST", b"x")],
)
def test_a_redirect_within_the_origin_keeps_headers(server, status, method, body):
    server.routes["/a/old"] = reply(status=status, location="new?x=1")
    url, headers = f"{server.url}/a/old", {"X-Key": "k"}
    assert net.request("POST", url, headers=headers, body=b"x", follow_as_get=True).ok
    last = server.requests[-1]
    assert (last.method, last.path, last.body) == (method, "/a/new?x=1", body)
    assert last.headers["x-key"] == "k"


def test_a_redirect_to_another_origin_carries_no_headers_even_back_to_the_first(server, other):
    server.routes["/"] = reply(status=302, location=other.url)
    other.answer = reply(status=302, location=f"{server.url}/back")
    net.request("GET", f"http://a:b@127.0.0.1:{server.port}/", headers={"X-Key": "k"})
    for sent in (other.requests[0], server.requests[1]):
        assert sent.headers.keys() == {"host", "user-agent", "accept", "accept-encoding"}


def test_a_redirect_cannot_choose_a_private_host(server, other):
    server.answer = reply(status=302, location=f"http://localhost:{other.port}/")
    with pytest.raises(net.NetError, match="private, loopback or link-local"):
        net.request("GET", server.url)
    assert not other.requests


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [
        (" 6 ", 6),
        ("2.0", 2),
        ("6, 6", 6),
        ("Mon, 01 Mar 2027 08:01:30 GMT", 90),
        ("Monday, 01-Mar-27 08:01:30 GMT", 90),
        ("Mon Mar  1 08:01:30 2027", 90),
        ("Mon, 01 Mar 2027 09:01:30 +0100", 90),
        ("Mon, 01 Mar 2027 07:00:00 GMT", 0),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 31 * 86400),
        pytest.param("9" * 400, 31 * 86400, id="huge"),
        ("Mon, 01 Mar 99999999999 07:00:00 GMT", 0),
        ("-5", 0),
        ("soon", 0),
    ],
)
def test_retry_after_goes_by_the_servers_clock(asked, seconds):
    headers = {"retry-after": asked, "date": "Mon, 01 Mar 2027 08:00:00 GMT"}
    assert net.retry_after(headers) == seconds * 1000


def test_retry_after_goes_by_ours_if_the_server_gives_no_time(monkeypatch):
    monkeypatch.setattr("tockwork.net.pacing.time", SimpleNamespace(time=lambda: 58.5))
    assert net.retry_after({"retry-after": "Thu, 01 Jan 1970 00:01:00 GMT"}) == 1500


def test_a_silent_connection_is_probed_before_a_nat_drops_it(server, long_keep_alive):
    sock = connections._idle[net.request("GET", server.url).origin][-1].socket
    assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60


def test_redirects_are_counted(server):
    server.answer = reply(status=302, location="/again")
    assert net.request("GET", server.url, redirects=0).status == 302
    with pytest.raises(net.NetError, match="more than 5 times"):
        net.request("GET", server.url)
    assert len(server.requests) == 1 + 6


def test_https_needs_a_trusted_certificate_for_that_name(tls, monkeypatch, long_keep_alive):
    with serving(tls.server) as server:
        url = f"https://localhost:{server.port}/"
        with pytest.raises(net.NetError, match=r"not trusted: self.signed"):
            net.request("GET", url)
        monkeypatch.setattr(dialling, "tls_context", lambda: tls.client)
        assert [net.request("GET", url).json() for _ in range(2)] == [{"ok": True}] * 2
        assert len({sent.client_port for sent in server.requests}) == 1
        with pytest.raises(net.NetError, match="not trusted: IP address mismatch"):
            net.request("GET", f"https://127.0.0.1:{server.port}/")


def test_a_host_cannot_add_a_line():
    with pytest.raises(ValueError, match="host or port is not valid"):
        net.check_url("http://localhost\r\nx/")
