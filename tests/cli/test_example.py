from testbed.server import Server
from testbed.waiting import eventually


def test_the_example_has_a_failure_that_a_rerun_repairs(tmp_path):
    with Server(tmp_path, "--example", paths=()) as server:
        client = server.client
        client.backfill("close-till", "2025-01-01T00:00:00", "2025-01-01T00:00:19")
        failed = eventually(lambda: server.runs("settle-cards", "failed"))[0]["id"]
        eventually(lambda: client.pipeline(failed)["status"] == "failed")
        client.rerun_failed(failed)
        eventually(lambda: client.pipeline(failed)["status"] == "succeeded")
