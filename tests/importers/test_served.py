"""An imported crontab on a real server."""

from testbed.server import Server
from testbed.waiting import eventually
from tockwork.importers import convert


def test_reboot_entries_run_at_each_start_unless_paused(tmp_path):
    crontab = f"HOME={tmp_path}\n@reboot echo up\n@reboot true\n"
    (tmp_path / "jobs.yaml").write_text(convert(crontab).yaml)
    with Server(tmp_path) as server:
        eventually(lambda: len(server.runs(status="succeeded")) == 2)
        assert server.client.job("echo")["schedule"] == "When the server starts"
        server.client.pause("true")
        server.stop()
        server.start()
        eventually(lambda: len(server.runs("echo", "succeeded")) == 2)
        assert [(run["trigger"], run["output"]) for run in server.runs("echo")] == [
            ("start", "up")
        ] * 2
        assert len(server.runs("true")) == 1
