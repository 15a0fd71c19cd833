"""A decimal that no float can hold keeps its digits, by whichever way it comes in."""

import json

import pytest
import urllib3

from testbed.waiting import eventually
from tests.cli.support import ECHO

SENT = '{"long": 12345678901234567.89, "odd": 9999999999999999.9, "usual": 0.30000000000000004}'
KEPT = {"long": "12345678901234567.89", "odd": "9999999999999999.9", "usual": 0.1 + 0.2}


def test_in_the_input_option(server):
    run = server.json("run", server.save("sums", ECHO), "--input", SENT, "--wait")
    assert run["output"] == KEPT


@pytest.mark.parametrize("kind", ["json", "x-www-form-urlencoded"])
def test_in_a_webhooks_body(server, kind):
    job = server.save(f"paid-{kind}", ECHO, trigger={"kind": "webhook"})
    url = server.json("hook", job)["url"]

    urllib3.request("POST", url, body=SENT, headers={"Content-Type": f"application/{kind}"})

    [run] = eventually(lambda: server.runs(job, "succeeded"))
    assert server.client.get_run(run["id"])["output"]["body"] == KEPT


def test_in_a_request_to_the_api(server):
    job = server.save("posted", ECHO)
    address = json.loads(next(server.folder.rglob("server.json")).read_text())

    urllib3.request(
        "POST",
        f"{address['url']}/v1/jobs/{job}/runs",
        body=f'{{"input": {SENT}}}',
        headers={"Authorization": f"Bearer {address['token']}"},
    )

    [run] = eventually(lambda: server.runs(job, "succeeded"))
    assert server.client.get_run(run["id"])["output"] == KEPT
