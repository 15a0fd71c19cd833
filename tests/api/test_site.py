import json
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from testbed.waiting import eventually
from tests.api.caller import Caller
from tests.api.serving import BEARER, TOKEN, serving
from tockwork import limits
from tockwork.api import site as site_module
from tockwork.api.messages import JSON, Response
from tockwork.backends.local import connections, hosting
from tockwork.errors import Unavailable


def echo(request):
    return Response(200, json.dumps([request.path, request.body.decode()]).encode(), JSON)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    static = tmp_path_factory.mktemp("console") / "static"
    (static / "views").mkdir(parents=True)
    (static / "index.html").write_text("<p>console")
    (static / "views" / "jobs.js").write_text("export {}")
    (static.parent / "private.txt").write_text("private")
    with serving(echo, static=static) as served:
        yield served


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        (f"Bearer {TOKEN}", 200),
        (f"bearer  {TOKEN}", 200),
        ("", 401),
        ("Bearer", 401),
        (f"Bearer {TOKEN}x", 401),
        (f"Basic {TOKEN}", 401),
        ("Bearer é", 401),
    ],
)
def test_the_api_needs_the_token(site, authorization, status):
    assert site.send("GET", "/v1/jobs", headers={"authorization": authorization}).status == status


@pytest.mark.parametrize("path", ["/", "/v1/jobs"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"host": "[::1]:9000"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.example"}, 403),
        ({"host": "localhost:9000", "origin": "http://localhost:3000"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_other_sites_are_refused(site, path, headers, status):
    assert site.send("GET", path, headers=BEARER | headers).status == status


def test_hooks_work_behind_a_tunnel_unless_they_are_off(site):
    foreign = {"host": "tunnel.example", "origin": "https://shop.example"}
    assert site.send("POST", "/hooks/a", b"{}", foreign).status == 200
    with serving(echo, hooks=False) as proxy:
        assert proxy.send("POST", "/hooks/a", b"{}", {}).status == 404


def test_the_console_is_open_and_under_a_strict_policy(site):
    page = site.send("GET", "/", headers={})
    policy = page.getheader("content-security-policy")
    assert page.data == b"<p>console"
    assert "default-src 'self'" in policy and "unsafe" not in policy
    assert site.send("GET", "/views/jobs.js").getheader("content-type").startswith("text/javas")
    for path in ("/../private.txt", "/%2e%2e/private.txt", "/views", "/%76%31/jobs"):
        assert site.send("GET", path, headers={}).status == 404


@pytest.mark.parametrize(
    ("path", "headers", "size", "status"),
    [
        ("/hooks/a", {}, limits.DATA_BYTES + 1, 413),
        ("/v1/apply", BEARER, limits.JOB_FILE_BYTES + 1, 413),
        ("/v1/apply", {}, 100, 401),
    ],
)
def test_an_error_does_not_wait_for_the_body(site, path, headers, size, status):
    assert site.send("POST", path, None, headers | {"content-length": str(size)}).status == status


@pytest.mark.parametrize(("extra", "status"), [(b"", 200), (b"x", 413)])
def test_a_chunked_body_is_capped_too(site, extra, status):
    chunks = iter([b"x" * limits.MB] * 4 + [extra])
    assert site.send("POST", "/hooks/a", chunks, {}).status == status


@pytest.mark.parametrize("connection", ["close", "keep-alive"])
@pytest.mark.parametrize(("path", "status"), [("/hooks/a", 413), ("/v1/apply", 401)])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_refusal_reaches_a_caller_who_is_still_sending(site, path, status, connection, chunked):
    chunks = [b"x" * limits.MB] * 20
    body = iter(chunks) if chunked else b"".join(chunks)
    assert site.send("POST", path, body, {"connection": connection}).status == status


UNFINISHED = b"POST /hooks/a HTTP/1.1\r\nhost: a\r\ncontent-length: 1000000\r\n\r\n"


def begin(site, start=b""):
    caller = socket.create_connection(("127.0.0.1", site.port), timeout=60)
    caller.sendall(start)
    return caller


def is_dropped(caller):
    caller.setblocking(False)
    with suppress(ConnectionError):
        try:
            while caller.recv(limits.MB):
                pass
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("start", [b"", b"GET / HT", UNFINISHED, b"GET / HTTP/1.1\r\n\r\nG"])
def test_a_caller_who_falls_silent_is_dropped(site, monkeypatch, start):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.1)
    with begin(site, start) as caller:
        eventually(lambda: is_dropped(caller))


def test_a_caller_who_trickles_is_dropped(site, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.5)
    with begin(site, UNFINISHED) as caller, pytest.raises(ConnectionError):
        eventually(lambda: not caller.send(b"x"))


def test_a_caller_who_waits_for_a_slow_answer_is_not_dropped(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 1)
    asked, later_dropped = threading.Event(), threading.Event()

    def slow(request):
        asked.set()
        later_dropped.wait(60)
        return echo(request)

    with serving(slow) as served, served.connect() as waiting:
        waiting.request("GET", "/v1/jobs", headers=BEARER)
        assert asked.wait(60)
        with begin(served) as later:
            eventually(lambda: is_dropped(later))
        later_dropped.set()
        assert waiting.getresponse().status == 200


def test_silent_connections_are_bounded_and_keep_no_caller_out(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(hosting, "MOST_CONNECTIONS", 20)
    with serving(echo) as served, ExitStack() as stack:
        silent = [stack.enter_context(begin(served)) for _ in range(60)]
        assert served.send("GET", "/v1/jobs").status == 200
        assert sum(not is_dropped(caller) for caller in silent) < 20


def test_unfinished_bodies_are_bounded_in_memory_and_spare_small_calls(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(site_module, "HELD_HOOK_BYTES", limits.MB)
    with serving(echo) as served:

        def call(size):
            return served.send("POST", "/hooks/a", b"x" * size, {}).status

        start = UNFINISHED + b"x" * 600_000
        with begin(served, start) as one, begin(served, start) as other:
            (refused, *_), _, _ = select.select([one, other], [], [], 60)
            assert refused.recv(12) == b"HTTP/1.1 503"
            assert call(100) == 200
        eventually(lambda: call(900_000) == 200)


def test_requests_run_side_by_side_and_keep_their_own_state():
    api, together = Caller(), threading.Barrier(8, timeout=60)
    names = [f"job-{number}" for number in range(8)]
    api.world.apply({name: {} for name in names})
    token = api.world.engine.token

    def meet_in_the_handler():
        together.wait()
        return token()

    api.world.engine.token = meet_in_the_handler
    with serving(api.answer) as site, ThreadPoolExecutor(8) as callers:

        def start(name):
            answer = site.send("POST", f"/v1/jobs/{name}/runs", json.dumps({"input": name}))
            return json.loads(answer.data)

        runs = list(callers.map(start, names))
    assert [(run["job"], run["input"]) for run in runs] == [(name, name) for name in names]


def test_hooks_stored_together_each_get_their_own_run():
    api = Caller()
    api.save("a", trigger={"kind": "webhook"})
    target = api("POST", "/v1/jobs/a/hook")["url"].removeprefix("https://hooks.example")
    with (
        serving(api.answer, batch=api.world.store.batch) as site,
        ThreadPoolExecutor(20) as callers,
    ):

        def call(key):
            answer = site.send("POST", target, key, {"idempotency-key": key})
            return json.loads(answer.data)["run"]

        keys = [f"key {number % 10}" for number in range(100)]
        run_ids = list(callers.map(call, keys))
    assert [api.get(f"/v1/runs/{one}")["input"]["body"] for one in run_ids] == keys
    assert len(api.world.runs()) == 10


@pytest.mark.parametrize(("error", "status"), [(Unavailable, 503), (RuntimeError, 500)])
def test_a_hook_is_not_acknowledged_unless_its_batch_became_durable(error, status):
    @contextmanager
    def full_disk():
        yield
        raise error("the disk is full")

    with serving(echo, batch=full_disk) as site:
        assert [site.send("POST", "/hooks/a").status for _ in range(2)] == [status] * 2
