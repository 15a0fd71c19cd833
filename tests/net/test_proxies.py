"""Requests through tinyproxy, to plain and TLS servers on loopback."""

import base64
import socket

import pytest

from testbed.loopback import reply, serving, silence
from tests.actions.harness import Run, run
from tests.net import tinyproxy
from tests.net.tinyproxy import PASSWORD, USER
from tockwork import net, notices
from tockwork.actions.step import ActionFailed
from tockwork.engine.records import Message
from tockwork.net import aws_clients, connections, dialling
from tockwork.net.addresses import locate
from tockwork.net.proxies import proxy_for
from tockwork.triggers.service import Service


@pytest.fixture(scope="module")
def shared_proxy(tmp_path_factory):
    with tinyproxy.running(tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture
def proxy(shared_proxy, monkeypatch):
    shared_proxy.forget()
    use(monkeypatch, shared_proxy.url)
    return shared_proxy


@pytest.fixture(params=["http", "https"])
def target(request, tls, monkeypatch):
    """A server, and in `asked` what a proxy hears of a request for its root."""
    monkeypatch.setattr(dialling, "tls_context", lambda: tls.client)
    secure = request.param == "https"
    with serving(tls.server if secure else None) as server:
        server.url = f"{request.param}://localhost:{server.port}/"
        server.asked = f"CONNECT localhost:{server.port}" if secure else f"POST {server.url}"
        yield server


def use(monkeypatch, url):
    monkeypatch.setenv("HTTP_PROXY", url)
    monkeypatch.setenv("HTTPS_PROXY", url)


def by_action(url):
    assert run("http", {"url": url, "json": 1})["body"] == {"ok": True}


def by_watcher(url):
    assert Service("The feed").fetch(url, form={"a": "b"}).content == b'{"ok": true}'


def by_notice(url):
    notices.send(url, Message("test", "job", 0, "UTC"), settings={}, secrets={}, stack=None)


@pytest.mark.parametrize("send", [by_action, by_watcher, by_notice])
def test_a_request_goes_through_the_proxy_and_its_password_no_further(proxy, target, send):
    send(target.url)
    [sent] = target.requests
    assert proxy.requests() == [target.asked]
    assert (sent.path, sent.headers["host"]) == ("/", f"localhost:{target.port}")
    assert sent.body and "proxy-authorization" not in sent.headers


def test_one_request_after_another(proxy, target):
    for _ in range(20):
        by_action(target.url)
    assert len(target.requests) == 20


def test_a_proxy_that_speaks_tls(proxy, target, tls, monkeypatch):
    with tinyproxy.behind_tls(proxy, tls.server) as port:
        use(monkeypatch, f"https://{USER}:{PASSWORD}@localhost:{port}")
        by_action(target.url)
        assert proxy.requests() == [target.asked]


def test_no_proxy_goes_round_it(proxy, target, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "example.com, localhost")
    by_action(target.url)
    assert proxy.requests() == []


@pytest.mark.parametrize("target", ["https"], indirect=True)
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_cancelling_closes_the_tunnel(proxy, target, tls, monkeypatch, scheme):
    target.answer = silence
    with tinyproxy.behind_tls(proxy, tls.server) as tls_port:
        port = tls_port if scheme == "https" else proxy.port
        use(monkeypatch, f"{scheme}://{USER}:{PASSWORD}@localhost:{port}")
        Run("http", {"url": target.url}).cancel_when(lambda: target.requests)
        assert target.hung_up.wait(60)


def test_the_certificate_is_checked_inside_the_tunnel(proxy, tls):
    with serving(tls.server) as server, pytest.raises(net.NetError, match="not trusted"):
        net.request("GET", f"https://localhost:{server.port}/")


def test_data_cannot_reach_a_private_host_through_the_proxy(proxy, target, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 600)
    by_action(target.url)
    with pytest.raises(ActionFailed, match="private, loopback or link-local"):
        run("http", {"url": "{{ $input }}"}, input=target.url)
    assert (len(target.requests), proxy.requests()) == (1, [target.asked])


def test_nor_can_a_redirect(proxy, target, server):
    server.answer = reply(status=302, location=target.url)
    with pytest.raises(ActionFailed, match="private, loopback or link-local"):
        run("http", {"url": server.url})
    assert target.requests == []


@pytest.fixture
def names(monkeypatch):
    """The only host names that this process can look up."""
    known, look_up = {"127.0.0.1": "127.0.0.1"}, socket.getaddrinfo

    def getaddrinfo(host, *more, **options):
        if host not in known:
            raise socket.gaierror
        return look_up(known[host], *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return known


def test_for_a_host_from_data_the_proxy_is_given_the_checked_address(
    proxy, target, names, monkeypatch
):
    names["shop.test"] = "127.0.0.1"
    monkeypatch.setattr(dialling, "is_public", lambda address: True)
    run("http", {"url": "{{ $input }}"}, input=target.url.replace("localhost", "shop.test"))
    assert proxy.requests() == [f"CONNECT 127.0.0.1:{target.port}"]
    assert target.requests[0].headers["host"] == f"shop.test:{target.port}"


def test_only_a_written_host_is_left_for_the_proxy_to_look_up(proxy, target, names):
    by_action(target.url)
    with pytest.raises(ActionFailed, match="looked up here"):
        run("http", {"url": "{{ $input }}"}, input=target.url)
    assert len(target.requests) == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("127.0.0.1:PORT", "the proxy .* answered 407"),
        ("http://ann:hunter3@127.0.0.1:PORT", "answered 40[17]"),
        ("http://ann:hunter3@127.0.0.1:CLOSED", "cannot connect to the proxy .*refused"),
        ("socks5://ann:hunter3@127.0.0.1:PORT", "_PROXY must be"),
        ("http://localhost:PORT/hunter3@127.0.0.1:PORT", "_PROXY must be"),
    ],
)
def test_a_failure_never_shows_the_password_or_goes_round_the_proxy(
    proxy, target, monkeypatch, setting, message
):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        setting = setting.replace("PORT", str(proxy.port))
        use(monkeypatch, setting.replace("CLOSED", str(closed.getsockname()[1])))
        with pytest.raises(ActionFailed, match=message) as failure:
            run("http", {"url": target.url})
    assert "hunter" not in f"{failure.value}{failure.value.output}"
    assert target.requests == []


def test_an_error_page_that_quotes_the_request_loses_the_password(server, monkeypatch):
    use(monkeypatch, f"http://ann:p%40ss@127.0.0.1:{server.port}")
    server.answer = lambda one: reply(one.received.headers, 502)(one)
    page = net.request("GET", "http://shop.test/").json()
    sent = server.requests[0].headers["proxy-authorization"]
    assert (sent, page["proxy-authorization"]) == (
        f"Basic {base64.b64encode(b'ann:p@ss').decode()}",
        "Basic ***=",
    )


def test_aws_calls_go_through_it_too(proxy, server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setattr(aws_clients, "_clients", {})
    run("lambda", {"function": "rollup"})
    assert proxy.requests() == [f"POST {server.url}/2015-03-31/functions/rollup/invocations"]


@pytest.mark.parametrize(
    ("no_proxy", "url", "exempt"),
    [
        ("example.com", "https://example.com", True),
        ("example.com", "https://api.EXAMPLE.com", True),
        ("example.com", "https://badexample.com", False),
        ("a.test, .example.com", "https://api.example.com", True),
        ("*.example.com", "https://api.example.com", True),
        ("example.com:8443", "https://example.com:8443", True),
        ("example.com:8443", "https://example.com", False),
        ("a.test,*", "https://example.com", True),
        ("10.0.0.0/8", "https://10.1.2.3", True),
        ("10.0.0.0/8", "https://11.1.2.3", False),
        ("::1", "https://[::1]:8443", True),
        ("", "https://example.com", False),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, url, exempt):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (proxy_for(locate(url).origin) is None) == exempt


def test_each_scheme_has_its_own_variable_and_lower_case_wins(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:2")
    assert proxy_for(locate("https://example.com").origin).origin.port == 2
    assert proxy_for(locate("http://example.com").origin) is None
