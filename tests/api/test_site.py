import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.api.caller import Caller
from tests.api.serving import BEARER, TOKEN, serving
from tockwork import limits
from tockwork.api.messages import JSON, Response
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


def test_a_hook_is_not_acknowledged_unless_its_batch_became_durable():
    @contextmanager
    def full_disk():
        yield
        raise Unavailable("the disk is full")

    with serving(echo, batch=full_disk) as site:
        assert [site.send("POST", "/hooks/a").status for _ in range(2)] == [503, 503]
