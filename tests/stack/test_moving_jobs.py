"""Renaming a worker while it has runs."""

from testbed.stack import Stack
from testbed.waiting import eventually
from tockwork import Client

JOBS = """
settings: { workers: { WORKER: {} } }
defaults: { worker: WORKER }
jobs:
  waits:
    steps:
      - { kind: callback }
      - { kind: shell, command: 'echo $AWS_LAMBDA_FUNCTION_NAME' }
  works:
    action: { kind: shell, command: 'echo begun >&2; until [ -e {{ $input }} ]; do sleep 1; done' }
"""


def test_renaming_a_worker_loses_no_run(emulator, tmp_path):
    stack, go = Stack(emulator, "moving"), tmp_path / "go"
    (folder := tmp_path / "project").mkdir()

    def deploy(worker, **options):
        (folder / "jobs.yaml").write_text(JOBS.replace("WORKER", worker))
        return stack.cli("deploy", folder, **options)

    deploy("old")
    client = Client(stack="moving")
    waits, works = client.run("waits")["id"], client.run("works", str(go))["id"]
    eventually(lambda: "begun" in client.log(works), 120, what="a run at work")
    eventually(lambda: stack.json("show", waits)["answerBy"], 120, what="a waiting run")

    refusal = deploy("new", check=False)
    assert refusal.returncode == 1 and works in refusal.stderr and waits not in refusal.stderr
    go.touch()
    assert client.wait(works, timeout=120)["status"] == "succeeded"

    deploy("new")
    stack.cli("answer", waits)
    ended = client.wait(waits, timeout=120)
    assert (ended["output"], ended["worker"]) == ("moving-worker-new", "new")
    stack.cli("remove", "--yes", "--delete-data")
