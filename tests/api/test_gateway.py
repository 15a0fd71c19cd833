import json
import subprocess
import sys
from base64 import b64decode, b64encode

from tockwork import limits
from tockwork.actions.attempt import Finished
from tockwork.api import gateway
from tockwork.api.messages import TEXT, Request, Response

LAMBDA_LIMIT = 6 * 2**20


def event(method, path, **more):
    return {"rawPath": path, "requestContext": {"http": {"method": method}}, **more}


def fetch(api, path):
    result = gateway.handle(api.answer, event("GET", path))
    assert result["statusCode"] == 200 and len(json.dumps(result)) < LAMBDA_LIMIT
    return json.loads(b64decode(result["body"]) if result["isBase64Encoded"] else result["body"])


def test_an_event_arrives_as_it_was_sent():
    seen = []
    sent = event(
        "POST",
        "/hooks/a%2Fb",
        rawQueryString="a=1&a=2",
        headers={"X-Thing": "1"},
        body=b64encode(b"\xff\x00").decode(),
        isBase64Encoded=True,
    )
    result = gateway.handle(lambda request: seen.append(request) or Response(204), sent)
    expected = Request("POST", "/hooks/a%2Fb", "a=1&a=2", {"x-thing": "1"}, b"\xff\x00")
    assert seen == [expected._replace(caller="an IAM principal")]
    assert (result["statusCode"], result["body"]) == (204, "")


def test_only_the_path_that_the_gateway_routed_is_served():
    def status(route, path, **parameters):
        sent = event("POST", path, routeKey=route, pathParameters=parameters)
        return gateway.handle(lambda request: Response(204), sent)["statusCode"]

    assert status("ANY /v1/{proxy+}", "/v1/jobs/a/runs", proxy="jobs/a/runs") == 204
    assert status("POST /hooks/{job}", "/hooks/a", job="a") == 204
    assert status("ANY /v1/{proxy+}", "/v1/jobs/a/pause", proxy="jobs/a/pause?/runs") == 404
    assert status("POST /hooks/{job}", "/v1/apply", job="../v1/apply") == 404


def test_the_largest_input_and_output_can_both_be_read(api):
    # Quotes are the worst case: JSON escapes them once, and Lambda's envelope would again.
    value = '"' * (limits.DATA_BYTES // 2 - 1)
    api.save("a")
    api.world.outcomes["a"] = Finished("succeeded", output=json.dumps(value))
    run_id = api("POST", "/v1/jobs/a/runs", {"input": value})["id"]
    api.world.wait()
    run = fetch(api, f"/v1/runs/{run_id}")
    assert run["sizes"] == {"input": limits.DATA_BYTES, "output": limits.DATA_BYTES}
    assert (run["output"] == value, run["leftOut"]) == (True, ["input"])
    assert fetch(api, f"/v1/runs/{run_id}/data/input") == value


def test_the_fullest_page_of_runs_fits(api):
    value, error = "x" * (limits.INLINE_BYTES - 3), "\x01" * limits.ERROR_CHARACTERS
    api.save("a")
    api.world.outcomes["a"] = Finished("failed", output=json.dumps(value), error=error)
    for _ in range(200):
        api("POST", "/v1/jobs/a/runs", {"input": value})
    api.world.wait()
    result = gateway.handle(api.answer, event("GET", "/v1/runs", rawQueryString="limit=200"))
    assert result["statusCode"] == 200 and len(json.dumps(result)) < LAMBDA_LIMIT


def test_an_answer_that_cannot_fit_is_refused_in_words():
    result = gateway.handle(lambda _: Response(200, b"x" * 5 * 2**20, TEXT), event("GET", "/"))
    assert result["statusCode"] == 413 and "fewer" in result["body"]


def test_a_cold_function_starts_without_the_compiler():
    code = "import sys, tockwork.api.app, tockwork.api.routes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "tockwork.api.jobs" in loaded and "pydantic" not in loaded
