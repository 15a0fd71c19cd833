"""Each action, on one large input and on many small ones: the CPU time of all processes."""

from typing import Any

from benchmarks.harness import all_cpu_seconds, python
from benchmarks.wide.installation import Costs, Site
from tockwork import actions


def _actions(site: Site, data: str) -> dict[str, dict[str, Any]]:
    """Each is given the data, and gives it back."""
    filled, is_input = f"{{{{ {data} }}}}", data == "$input"
    fields = {
        "python": python("echo"),
        "shell": {"command": 'cat "$TOCKWORK_INPUT/input.json"' if is_input else f"echo {filled}"},
        "http": {"method": "POST", "url": site.web.url, "json": filled},
        "lambda": {"function": "echo", "payload": filled},
        "aws": {
            "service": "sqs",
            "operation": "ListQueues",
            "with": {"NextToken": f"{{{{ {data} | tojson }}}}"},
        },
        "switch": {"cases": [{"when": f"{data} | length > 1", "branch": "a"}], "default": "b"},
        "value": {"value": filled},
        "wait": {"at": "2020-01-01T00:00"},
        "callback": {},
    }
    return {kind: {"kind": kind} | fields[kind] for kind in actions.KINDS}


def measure(site: Site) -> Costs:
    client, costs = site.client, {}

    def cost(job: str, given: Any, kind: str) -> float:
        site.cpu()
        before = all_cpu_seconds(site.server.process.pid)
        root = client.run(job, given)["id"]
        site.cpu()
        for run in list(client.runs(status="running")) if kind == "callback" else ():
            if run["job"].endswith(kind):
                client.answer(run["id"], given if run["id"] == root else 1)
        assert client.wait_for_pipeline(root)["status"] == "succeeded", client.pipeline(root)
        return all_cpu_seconds(site.server.process.pid) - before

    for kind, action in _actions(site, "$input").items():
        client.save(job := f"one-{kind}", {"action": action})
        cost(job, [], kind)  # Its modules are imported, and its processes started.
        costs[f"`{kind}` on a large input"] = cost(job, site.data, kind)
    for kind, action in _actions(site, "$item").items():
        client.save(job := f"list-{kind}", {"action": {"kind": "value", "value": "{{ $input }}"}})
        each = {"kind": "afterParent", "parent": job, "forEach": "$parent"}
        client.save(f"many-{kind}", {"schedule": each, "action": action})
        items = [{"id": number} for number in range(site.size // 20)]
        costs[f"`{kind}` on many items"] = cost(job, items, kind)
    return costs
