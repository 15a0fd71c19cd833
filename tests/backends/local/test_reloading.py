"""A real server follows its files."""

import json
from functools import partial
from unittest.mock import Mock

from testbed.server import Server, eventually
from tockwork.backends import wall_clock
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.reloading import Reloader
from tockwork.backends.local.server import LOOK_AHEAD
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.core import Engine
from tockwork.engine.queries import job_views
from tockwork.worker.timer_queue import TimerQueue

CALL = {"action": {"kind": "python", "call": "tasks:answer"}}


def names(server):
    return [job["name"] for job in server.client.jobs()]


def test_changed_jobs_and_code_take_effect_and_a_bad_edit_changes_nothing(tmp_path):
    (tmp_path / "tasks.py").write_text("def answer(ctx): return 1")
    with Server(tmp_path, jobs={"a": CALL, "b": CALL}) as server:
        assert server.finish("a")["output"] == 1
        server.client.save("mine", CALL)
        server.client.save("a", CALL | {"description": "edited"})

        (tmp_path / "tasks.py").write_text("def answer(ctx): return 2")
        eventually(lambda: "Reloaded tasks.py" in server.output.read_text())
        assert server.finish("a")["output"] == 2

        server.write_jobs({"a": CALL, "c": CALL | {"shedule": "@daily"}})
        eventually(lambda: "shedule" in server.output.read_text())
        assert names(server) == ["a", "b", "mine"]

        server.write_jobs({"a": CALL, "c": CALL})
        eventually(lambda: names(server) == ["a", "c", "mine"])
        assert server.client.job("a")["description"] == "edited"
        assert "succeeded" in server.output.read_text()


def test_a_deletion_or_another_files_version_stands_until_the_job_changes_or_is_needed(tmp_path):
    other = tmp_path / ".other.json"
    other.write_text(json.dumps({"jobs": {"b": CALL | {"description": "other"}}}))
    jobs = {"a": CALL, "b": CALL, "c": CALL}
    with Server(tmp_path, jobs=jobs) as server:
        server.client.delete("a")
        server.client.delete("c")
        server.client.apply(other)

        server.write_jobs(jobs | {"d": CALL})
        eventually(lambda: "d" in names(server))
        assert names(server) == ["b", "d"]
        assert server.client.job("b")["description"] == "other"

        changed = CALL | {"description": "new"}
        server.write_jobs({"a": changed, "b": changed, "c": CALL, "d": CALL | {"onFailure": "c"}})
        eventually(lambda: names(server) == ["a", "b", "c", "d"])
        assert server.client.job("b")["description"] == "new"


def test_a_job_removed_from_a_served_file_is_deleted_though_that_file_was_applied(tmp_path):
    with Server(tmp_path, jobs={"a": CALL, "b": CALL}) as server:
        server.client.apply(server.client.job("a")["origin"]["file"])
        server.write_jobs({"a": CALL})
        eventually(lambda: names(server) == ["a"])


def test_an_edit_made_before_the_watch_begins_is_not_lost(tmp_path):
    file, state = tmp_path / "jobs.json", tmp_path / ".state"
    state.mkdir()
    engine = Engine(SqliteStore(None), FileBlobs(state), TimerQueue(), wall_clock, LOOK_AHEAD)
    reloader = Reloader(engine, [file], state, Mock())
    file.write_text(json.dumps({"jobs": {"a": CALL}}))
    reloader.apply()
    file.write_text(json.dumps({"jobs": {"b": CALL}}))
    reloader.watch(lambda: None)
    try:
        eventually(lambda: [job.name for job in job_views.all_jobs(engine)] == ["b"])
    finally:
        reloader.close()


def test_applying_or_saving_takes_up_code_that_is_not_watched(tmp_path):
    project = tmp_path / ".unwatched"
    project.mkdir()
    (project / "jobs.json").write_text(json.dumps({"jobs": {"a": CALL}}))
    with Server(tmp_path, jobs={"served": CALL}) as server:
        apply = partial(server.client.apply, project / "jobs.json")
        for answer, save in enumerate([apply, apply, partial(server.client.save, "a", CALL)]):
            (project / "tasks.py").write_text(f"def answer(ctx): return {answer}")
            save()
            assert server.finish("a")["output"] == answer
