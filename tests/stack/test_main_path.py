"""The deployed stack, driven by the emulator's own minute tick, queue and stream."""

from importlib.metadata import version

from testbed.waiting import eventually
from tockwork.backends.aws.deploy import build, bundle
from tockwork.limits import MB
from tockwork.schedule.instants import from_iso


def test_the_minute_tick_fires_a_job_the_stream_its_child_and_min_delay_skips(stack):
    stack.apply(
        """
        fetch:
          schedule: { kind: interval, every: 15s }
          minDelay: 1h
          action: { kind: python, call: 'tasks:echo', with: { value: { rows: 3 } } }
        digest:
          schedule: { kind: afterParent, parent: fetch }
          action: { kind: shell, command: [echo, '{{ $parent.rows }}'] }
        """
    )
    # Saving a job sends its first messages. Without them, only a tick can make it run.
    stack.client("sqs").purge_queue(QueueUrl=stack.outputs["QueueUrl"])
    stack.wait_for_runs("digest")
    stack.wait_for_runs("fetch", 2)

    runs = stack.json("runs", "fetch") + stack.json("runs", "digest")
    (fetch,) = [run for run in runs if run["job"] == "fetch" and run["startedAt"]]
    (digest,) = [run for run in runs if run["job"] == "digest"]
    assert (fetch["status"], fetch["trigger"]) == ("succeeded", "schedule")
    assert from_iso(fetch["startedAt"]) >= from_iso(fetch["scheduledFor"])
    assert (digest["status"], digest["parentRun"], digest["output"]) == (
        "succeeded",
        fetch["id"],
        3,
    )
    assert ("skipped", "minDelay") in {(run["status"], run["reason"]) for run in runs}
    assert "fetch ran" in stack.cli("logs", fetch["id"]).stdout
    assert fetch["id"] in stack.logs("worker")


def test_v1_needs_a_signature_and_a_hook_only_its_token(stack):
    stack.apply(
        "hooked: {trigger: {kind: webhook}, action: {kind: value, value: '{{ $input.body }}'}}"
    )
    assert stack.unsigned("GET", "/v1/jobs").status == 403
    assert stack.unsigned("POST", "/hooks/hooked", json={}).status == 401
    assert stack.unsigned("POST", stack.json("hook", "hooked")["url"], json={"a": 1}).status == 202
    assert [run["output"] for run in stack.wait_for_runs("hooked")] == [{"a": 1}]


def test_each_role_reaches_the_secrets_and_blobs_that_it_needs(stack):
    stack.apply(
        """
        large:
          action: { kind: shell, command: 'test {{ $secrets.word }} = sesame && seq 5000' }
        after-large:
          schedule: { kind: afterParent, parent: large }
          action: { kind: value, value: '{{ $parent | length }}' }
        """
    )
    stack.cli("secret", "set", "word", input="sesame\n")
    assert "word" in stack.cli("secret", "list").stdout
    output = stack.json("run", "large", "--wait")["output"]
    assert [run["output"] for run in stack.wait_for_runs("after-large")] == [len(output)]
    stack.cli("secret", "delete", "word")


def test_cancel_stops_an_action_in_a_worker(stack, tmp_path):
    marks = tmp_path / "marks"
    action = {"kind": "python", "call": "tasks:mark", "with": {"path": str(marks), "seconds": 280}}
    stack.apply({"slow": {"action": action}})
    run = stack.json("run", "slow")
    eventually(marks.exists, what="the action to start")
    stack.cli("cancel", run["id"])
    assert [run["status"] for run in stack.wait_for_runs("slow")] == ["cancelled"]


def test_status_shows_the_stacks_signals(stack):
    status = stack.json("status", check=False)
    signals = {one["name"]: one["well"] for one in status["signals"]}
    assert status["version"] == version("tockwork")
    assert signals["queue-age"] and signals["stream-lag"] and signals["dead-letters"]


def test_the_library_has_bytecode_and_leaves_the_promised_room(stack):
    files = build.files_under(stack.emulator.folder / "built" / "Library")
    assert "python/tockwork/backends/aws/__pycache__/worker.cpython-313.pyc" in files
    assert sum(file.stat().st_size for file in files.values()) + bundle.BUNDLE_BYTES < 250 * MB
