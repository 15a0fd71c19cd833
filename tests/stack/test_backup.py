"""An installation moves from a laptop to a stack and back, each time during a burst."""

from testbed.server import Server
from testbed.stack import Stack
from testbed.waiting import eventually
from tockwork import Client

ITEMS = 30
JOBS = {
    "list": {"action": {"kind": "value", "value": "{{ $input }}"}},
    "each": {
        "schedule": {"kind": "afterParent", "parent": "list", "forEach": "$parent.items"},
        "concurrency": 2,
        "retry": {"count": 2, "delays": ["1s"]},
        "steps": [{"kind": "wait", "for": "1s"}, {"kind": "value", "value": "{{ $item }}"}],
    },
    "total": {
        "schedule": {"kind": "afterAll", "parents": "each"},
        "action": {
            "kind": "value",
            "value": "{{ [$parents.each | sum, $secrets.KEY | length] }}",
        },
    },
}


def succeeded(client):
    return list(client.runs("each", status="succeeded"))


def test_local_to_a_stack_and_back(emulator, tmp_path):
    # A restore needs an empty installation, which the shared stack is not.
    stack, up, down = Stack(emulator, "restored"), tmp_path / "up.gz", tmp_path / "down.gz"
    stack.cli("deploy")
    for name in ("first", "last"):
        (tmp_path / name).mkdir()
    with Server(tmp_path / "first", jobs=JOBS) as first:
        first.client.set_secret("KEY", "12345")
        root = first.finish("list", {"items": [*range(ITEMS)], "padding": "x" * 5000})
        reminder = first.client.run("list", {"items": []}, at="2999-01-01")
        eventually(lambda: succeeded(first.client), what="the burst")
        first.client.backup(up, with_secrets=True)

    stack.cli("restore", up)
    on_aws = Client(stack=stack.name)
    before = succeeded(on_aws)
    stack.cli("release")
    stack.invoke("tick")
    eventually(lambda: len(succeeded(on_aws)) > len(before), 180, what="the burst on the stack")
    stack.cli("backup", down, "--with-secrets")
    stack.cli("remove", "--delete-data", "--yes")

    Client(state=tmp_path / "last" / ".tockwork").restore(down)
    with Server(tmp_path / "last", jobs=JOBS) as last:
        between = succeeded(last.client)
        assert len(between) > len(before) and all(run in between for run in before)
        last.client.release()
        assert last.client.wait_for_pipeline(root["id"], timeout=120)["status"] == "succeeded"
        assert [run["output"] for run in last.runs("total")] == [[sum(range(ITEMS)), 5]]
        after = succeeded(last.client)
        assert len(after) == ITEMS and all(run in after for run in between)
        assert last.client.get_run(reminder["id"])["status"] == "queued"
