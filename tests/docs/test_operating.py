"""The manual's container command, reverse proxy and alert rules, on a real server."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml

from testbed.server import Server
from testbed.waiting import eventually
from tests.cli.support import cli, cli_json
from tests.docs.test_docs import ROOT, blocks
from tockwork.cli.commands.scheduler import serve

PAGE = ROOT / "docs" / "operating.md"
OUTSIDE = "https://jobs.example.com"
JOBS = {
    "nightly": {"action": {"kind": "value", "value": 1}},
    "hook": {"trigger": {"kind": "webhook"}, "action": {"kind": "value", "value": 1}},
    "ask": {
        "steps": [
            {"kind": "shell", "command": "printf %s {{ $run.callbackUrl }} > url"},
            {"kind": "callback"},
        ]
    },
}


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"There is no {name} on PATH. Run scripts/install-system-packages {name}."
    return found


def promtool(*arguments, given=None):
    done = subprocess.run(
        [program("promtool"), *arguments], input=given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    options = "--host", "127.0.0.1", "--url", OUTSIDE
    with Server(tmp_path_factory.mktemp("operating"), *options, jobs=JOBS) as running:
        yield running


def token_for(server, name, role):
    return cli_json("token", "create", name, "--role", role, "--state", server.state)["token"]


def send(address, method, target, **headers):
    headers = {"host": "jobs.example.com", **headers}
    with closing(HTTPConnection(address.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, target, None, headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


@contextmanager
def nginx(folder, upstream):
    """The manual's configuration on a loopback port, without its certificate."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    [site] = blocks(PAGE, "nginx")
    site = re.sub(r" *ssl_.*\n", "", site).replace("443 ssl", f"127.0.0.1:{port}")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    temporary = "".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder / 'pid'}; error_log stderr; events {{}}"
        f"http {{ {temporary} {site.replace('http://127.0.0.1:8625', upstream)} }}"
    )
    with subprocess.Popen([program("nginx"), "-c", folder / "nginx.conf"]) as process:
        try:
            eventually((folder / "pid").exists, what="nginx")
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def test_the_api_webhooks_and_callbacks_work_through_the_proxy(server, tmp_path):
    bearer = {"authorization": f"Bearer {token_for(server, 'shop', 'run')}"}
    asking = server.client.run("ask")["id"]
    eventually(lambda: server.client.get_run(asking)["answerBy"])
    urls = server.client.hook("hook")["url"], Path(server.folder, "url").read_text()
    assert all(url.startswith(f"{OUTSIDE}/hooks/") for url in urls)
    runs = "POST", "/v1/jobs/nightly/runs"
    with nginx(tmp_path, server.client.url) as proxy:
        assert [send(proxy, "POST", url.removeprefix(OUTSIDE))[0] for url in urls] == [202, 200]
        assert send(proxy, *runs, origin=OUTSIDE, **bearer)[0] == 200
        assert send(proxy, *runs, origin="https://other.example", **bearer)[0] == 403
        assert send(proxy, *runs, host="other.example", **bearer)[0] == 403
        assert send(proxy, "GET", "/healthz", host="other.example") == (200, "up\n")
        assert [send(proxy, "GET", "/metrics", **given)[0] for given in ({}, bearer)] == [401, 403]
    assert server.client.wait(asking, timeout=90)["status"] == "succeeded"


def test_promtool_accepts_the_metrics_and_the_rules_which_name_real_metrics(server, tmp_path):
    server.finish("nightly")
    bearer = f"Bearer {token_for(server, 'prometheus', 'read')}"
    status, scraped = send(server.client.url, "GET", "/metrics", authorization=bearer)
    assert status == 200
    promtool("check", "metrics", given=scraped)
    scrape, rules = [one for one in blocks(PAGE, "yaml") if not one.startswith("jobs:")][:2]
    for name in set(re.findall(r"tockwork_\w+", rules)):
        assert re.search(rf"^{name}[ {{]|[{{,]{name}=", scraped, re.M), name
    (tmp_path / "scrape.yml").write_text(scrape)
    promtool("check", "config", "--syntax-only", tmp_path / "scrape.yml")

    (tmp_path / "rules.yml").write_text(rules)
    series = {
        "tockwork_healthy": "1x100 0x100",
        'tockwork_runs_total{tockwork_job="nightly",status="timedOut"}': "0x190 1x10",
        'tockwork_job_last_success_timestamp_seconds{tockwork_job="nightly"}': "-86400x200",
    }
    firing = 'count(ALERTS{alertstate="firing"}) or vector(0)'
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": firing, "eval_time": at, "exp_samples": [{"labels": "{}", "value": count}]}
            for at, count in (("90m", 0), ("200m", 3))
        ],
    }
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": ["rules.yml"], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_the_containers_command_is_one_that_serve_takes():
    [entry] = re.findall(r"^ENTRYPOINT (.*)", blocks(PAGE, "dockerfile")[0], re.M)
    given = serve.make_context("serve", json.loads(entry)[2:]).params
    assert (given["host"], given["paths"]) == ("0.0.0.0", (Path("/jobs"),))


def test_a_token_signs_changes_outlasts_a_restart_and_is_stored_nowhere(server):
    token = token_for(server, "ada", "admin")
    server.stop()
    server.start()
    ada = {"TOCKWORK_URL": server.client.url, "TOCKWORK_TOKEN": token}
    cli("schedule", "nightly", "-", input="0 3 * * *", **ada)
    assert "as revision 3" in cli("rollback", "nightly", "--to", 1, **ada).stdout
    assert "already has" in cli("rollback", "nightly", "--to", 1, **ada).stdout
    shown = cli("revisions", "nightly", **ada).stdout
    assert "3   rolled back to 1 by ada, through the command line (current)" in shown
    assert "1   created by the server, through serve of " in shown
    assert "0 3 * * *" in cli("revisions", "nightly", "--show", 2, **ada).stdout
    assert "ada" in cli("token", "list", **ada).stdout
    files = [path for path in server.folder.rglob("*") if path.is_file()]
    assert not any(token.encode() in path.read_bytes() for path in files)
    cli("token", "revoke", "ada", "--state", server.state)
    assert "revoked" in cli("jobs", exits=1, **ada).stderr
