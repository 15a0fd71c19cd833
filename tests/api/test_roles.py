"""Every route with every role: at a local server, and against the policies of the template."""

import json
import re
from fnmatch import fnmatchcase
from itertools import product

import pytest

from testbed.backend import MemorySecrets
from tests.api.caller import ACTION, Caller
from tests.api.serving import TOKEN, serving
from tockwork import Client, Forbidden, TockworkError
from tockwork.api.access_schemas import ROLES
from tockwork.api.access_tokens import AccessTokens
from tockwork.api.messages import Request, Response
from tockwork.api.public import PUBLIC
from tockwork.api.routes import ROUTES
from tockwork.backends.aws.deploy.template import load_template

PRIVATE = [route for route in ROUTES if route not in PUBLIC]

# Written out, so that opening a route takes a change here as well.
READERS_POSTS = {"POST /v1/preview", "POST /v1/convert"}
RUNNERS = {
    "POST /v1/jobs/{}/runs",
    "POST /v1/jobs/{}/cancel",
    "GET /v1/jobs/{}/schedules",
    "GET /v1/jobs/{}/schedules/{}",
    "PUT /v1/jobs/{}/schedules/{}",
    "DELETE /v1/jobs/{}/schedules/{}",
    "POST /v1/caller/run",
}
LOCAL_ONLY = {"GET /v1/tokens", "POST /v1/tokens", "DELETE /v1/tokens/{}"}


def title(route):
    return f"{route.method} {re.sub(r'{.*?}', '{}', route.path)}"


def may(role, route):
    name = title(route)
    reads = (route.method == "GET" and name not in LOCAL_ONLY) or name in READERS_POSTS
    return {"admin": True, "read": reads, "run": name in RUNNERS}[role]


def policy_allows(role):
    policy = load_template()["Resources"][f"{role.title()}Policy"]["Properties"]["PolicyDocument"]
    assert {statement["Effect"] for statement in policy["Statement"]} == {"Allow"}
    patterns = [
        resource["Fn::Sub"].partition("/$default/")[2]
        for statement in policy["Statement"]
        if statement["Action"] == "execute-api:Invoke"
        for resource in statement["Resource"]
    ]
    # As in IAM, a star also matches slashes.
    return lambda method, path: any(fnmatchcase(method + path, one) for one in patterns)


@pytest.fixture
def site(api):
    api.backend.access_tokens = tokens = AccessTokens(MemorySecrets())
    with serving(api.answer, tokens=tokens) as served:
        yield served


def client_with(site, *roles, name=None):
    made = Client(url=site.url, token=TOKEN).create_token(name or "-".join(roles), *roles)
    return Client(url=site.url, token=made["token"])


@pytest.mark.parametrize("role", ROLES)
def test_a_token_reaches_its_routes_and_no_others_and_a_refusal_changes_nothing(api, site, role):
    headers = {"authorization": f"Bearer {client_with(site, role).token}"}
    writes, commit = [], api.world.store.commit
    api.world.store.commit = lambda change: writes.append(change) or commit(change)
    for route in PRIVATE:
        api.save("a")
        api.world.secrets["a"] = "kept"
        writes.clear()
        path = re.sub(r"{.*?}", "a", route.path)
        assert site.send(route.method, path, headers={}).status == 401, title(route)
        status = site.send(route.method, path, "{}", headers).status
        assert (status != 403) == may(role, route), title(route)
        assert status not in (401, 405, 500), title(route)
        if status == 403 or role == "read":
            assert (writes, api.world.secrets["a"]) == ([], "kept"), title(route)


@pytest.mark.parametrize("role", ROLES)
def test_a_policy_allows_what_the_role_does_whatever_the_jobs_are_called(role):
    allows = policy_allows(role)
    words = {word for route in PRIVATE for word in route.segments[2:] if "{" not in word}
    for route in PRIVATE:
        if title(route) in LOCAL_ONLY:
            continue
        assert may(role, route) == (role in (*route.roles, "admin")), title(route)
        # Any revision but a number is 404.
        template, count = re.subn(r"{.*?}", "{}", route.path.replace("{revision}", "1"))
        for names in product(["a", *words], repeat=count):
            path = template.format(*names)
            assert allows(route.method, path) == may(role, route), f"{route.method} {path}"


def test_a_stack_has_no_tokens_for_any_caller():
    stack = Caller(stack="prod")
    for route in (route for route in PRIVATE if title(route) in LOCAL_ONLY):
        body = {"name": "a", "roles": ["read"]}
        refusal = stack(route.method, route.path.format(name="a"), body, expect=400)
        assert "ReadPolicyArn" in refusal["message"]


def test_only_hooks_are_outside_the_check_of_the_caller():
    assert all(route.path.startswith("/v1/") for route in PRIVATE)
    assert all(route.path.startswith("/hooks/") for route in PUBLIC)
    gateway = load_template()["Resources"]["V1Route"]["Properties"]
    assert (gateway["RouteKey"], gateway["AuthorizationType"]) == ("ANY /v1/{proxy+}", "AWS_IAM")


@pytest.mark.parametrize(
    ("given", "has"),
    [(["read"], ["read"]), (["run", "read"], ["read", "run"]), (["admin"], list(ROLES))],
)
def test_a_caller_learns_its_roles_on_both_back_ends(site, given, has):
    assert client_with(site, *given, name="ada").caller() == {"name": "ada", "roles": has}

    stack, policies = Caller(stack="prod"), list(map(policy_allows, given))

    def gateway(request):
        if not any(allows(request.method, request.path) for allows in policies):
            return Response(403, b'{"message":"Forbidden"}', "application/json")
        return stack.answer(Request(*request[:5], caller="arn:ada"))

    with serving(gateway) as served:
        assert Client(url=served.url, token=TOKEN).caller() == {"name": "arn:ada", "roles": has}


def test_a_runner_manages_reminders_and_is_told_which_role_it_lacks(api, site):
    api.save("a")
    runner = client_with(site, "run", name="shop")
    runner.run("a", at="2030-01-01", key="k")
    assert runner.cancel_reminder("a", "k")["status"] == "cancelled"
    with pytest.raises(Forbidden, match="needs the role admin; the token 'shop' has run"):
        runner.save("a", {"action": ACTION})


def test_a_revoked_token_stops_at_once_and_its_name_is_free_again(site):
    owner, first = Client(url=site.url, token=TOKEN), client_with(site, "read")
    with pytest.raises(TockworkError, match="already"):
        client_with(site, "admin", name="read")
    assert first.tags()["jobs"] == 0
    assert first.token not in json.dumps(owner.tokens())
    owner.revoke_token("read")
    assert client_with(site, "read").tags()["jobs"] == 0
    with pytest.raises(TockworkError, match="revoked"):
        first.tags()


@pytest.mark.parametrize(
    ("name", "role"), [("", "read"), ("the local token", "read"), ("a\n", "read"), ("a", "root")]
)
def test_a_bad_name_or_role_makes_no_token(site, name, role):
    owner = Client(url=site.url, token=TOKEN)
    with pytest.raises(TockworkError):
        owner.create_token(name, role)
    assert owner.tokens() == []


def test_the_variables_token_goes_only_to_the_variables_server(site, tmp_path, monkeypatch):
    site.publish(tmp_path)
    monkeypatch.setenv("TOCKWORK_TOKEN", client_with(site, "read").token)
    assert Client(state=tmp_path).caller()["name"] == "read"
    monkeypatch.setenv("TOCKWORK_URL", site.url)
    assert Client().caller()["name"] == "read"
    assert Client(state=tmp_path).caller()["name"] == "the local token"
    with pytest.raises(TockworkError, match="needs a token"):
        Client(url=f"http://localhost:{site.port}").caller()
    monkeypatch.setenv("TOCKWORK_TOKEN", "")
    with pytest.raises(TockworkError, match="token is empty"):
        Client().caller()
