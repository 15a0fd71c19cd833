import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from testbed.backend import MemorySecrets
from tests.api.caller import Caller
from tests.api.serving import BEARER, serving
from tockwork.actions.attempt import Finished
from tockwork.api.access_tokens import AccessTokens
from tockwork.api.routes import ROUTES
from tockwork.engine.commands import control
from tockwork.triggers.watching import Event, Polled

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
JOBS = """
clock: {schedule: '@hourly', retry: 1, notify: ops@example.com, tags: [a], onFailure: child}
child: {schedule: {kind: afterParent, parent: clock}}
hook: {trigger: {kind: webhook}}
asking: {action: {kind: callback}}
watcher: {trigger: {kind: folder-watch, path: 's3://bucket/in'}}
"""


def populated():
    api = Caller()
    api.world.apply(JOBS)
    api.world.outcomes["clock"] = Finished("failed", output="[1]", error="no", log="text")
    api.world.wait("2h")
    api("POST", "/v1/jobs/clock/backfill", {"from": "2027-01-01", "to": "2027-01-01"})
    api.backend.access_tokens = AccessTokens(MemorySecrets())
    api.polled = Polled([Event("1", {})], {})
    api.world.secrets["output"] = "value"
    return api


@pytest.fixture(scope="module")
def site():
    current = {}
    with serving(lambda request: current["api"].answer(request)) as served:
        yield served, current


@pytest.fixture(scope="module")
def schema():
    return schemathesis.openapi.from_dict(Caller().get("/v1/openapi.json"))


def test_the_document_is_valid(schema):
    schema.validate()
    assert len(list(schema.get_all_operations())) == len(ROUTES)


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.handler.__name__)
def test_generated_requests_get_documented_answers(site, schema, route):
    served, current = site
    api = current["api"] = populated()
    operation = schema[route.path][route.method]
    # Generated names would only ever meet a 404.
    known = {
        "job": ["clock", "child", "hook", "watcher"],
        "run": [run.id for run in api.world.runs()],
        "name": ["output"],
        "backup": [api("POST", "/v1/backups")["id"]] if "{backup}" in route.path else [],
        "archive": ["digest"],
        "revision": ["1"],
        "key": ["customer"],
        "backfill": [one["id"] for one in api.get("/v1/jobs/clock/backfills")["items"]],
    }
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @seed(1)
    @settings(
        max_examples=20,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of(modes), st.data())
    def check(case, data):
        for name, generated in (case.path_parameters or {}).items():
            case.path_parameters[name] = data.draw(st.sampled_from([*known[name], generated]))
        case.call_and_validate(base_url=served.url, headers=BEARER, checks=CHECKS)

    check()


def test_no_get_writes_anything():
    api = populated()
    written, run = [], api.world.runs("clock")[0].id
    api.world.outcomes["asking"] = None
    asking = control.run_now(api.world.engine, "asking").id
    api.world.wait()
    token = api.world.engine.run(asking).callback_token
    api("PUT", "/v1/jobs/hook/schedules/customer", {"schedule": "@daily"})
    api.world.store.commit = written.append
    secrets = dict(api.world.secrets)
    for route in ROUTES:
        if route.method == "GET" and route.path.startswith("/hooks/"):
            assert "Approve" in api.get(route.path.format(run=asking), token=token)
        elif route.method == "GET":
            api.get(
                route.path.format(job="hook", run=run, name="output", revision=1, key="customer")
            )
    assert (written, api.world.secrets) == ([], secrets)
