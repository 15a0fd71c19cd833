"""Triggers on a real local server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from testbed.server import Server, eventually
from tests.triggers.test_webhook import BODY, JSON, OTHER, SECRET, SIGNERS
from tockwork.backends import wall_clock


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "drop").mkdir()
    triggers = {mode: {"kind": "webhook", "verify": mode, "secret": "HOOK"} for mode in SIGNERS}
    triggers["files"] = {"kind": "folder-watch", "path": "drop", "every": "1s", "quietFor": "0s"}
    echo = {"kind": "value", "value": "{{ $input }}"}
    jobs = {name: {"trigger": trigger, "action": echo} for name, trigger in triggers.items()}
    (folder / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    return folder


@pytest.fixture(scope="module")
def client(project):
    with Server(project, paths=["jobs.json"]) as server:
        server.client.set_secret("HOOK", SECRET)
        yield server.client


@pytest.mark.parametrize("mode", SIGNERS)
def test_a_signed_delivery_sent_twenty_times_at_once_is_one_run(client, mode):
    def post(secret):
        headers = SIGNERS[mode](secret, BODY, wall_clock()) | JSON
        return urllib3.request(
            "POST", f"{client.url}/hooks/{mode}", body=BODY, headers=headers, timeout=60
        )

    assert post(OTHER).status == 401
    assert list(client.runs(mode)) == []
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(post, [SECRET] * 20))
    [run] = client.runs(mode)
    status = 200 if mode == "slack" else 202
    assert {(answer.status, answer.json()["run"]) for answer in answers} == {(status, run["id"])}
    assert client.wait(run["id"], timeout=60)["output"]["body"]["name"] == "Zoë é"


def test_a_file_beside_the_job_file_starts_a_run(client, project):
    eventually(lambda: client.job("files")["watcher"]["polledAt"])
    (project / "drop" / "a b+é.csv").write_text("x")
    [run] = eventually(lambda: list(client.runs("files")))
    assert client.wait(run["id"], timeout=60)["output"]["path"] == f"{project}/drop/a b+é.csv"
