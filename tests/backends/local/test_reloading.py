"""A real server follows its files."""

import json
import os
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest

from testbed.backend import drafts
from testbed.server import Server, eventually
from tockwork.backends import wall_clock
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.reloading import Reloader
from tockwork.backends.local.server import LOOK_AHEAD
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.commands import catalog
from tockwork.engine.core import Engine
from tockwork.engine.queries import job_views
from tockwork.errors import Unavailable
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


def release(folder, number, jobs):
    """Every release's files have the same size and an old time, as from a reproducible build."""
    folder.mkdir()
    (folder / "jobs.json").write_text(json.dumps({"jobs": dict.fromkeys(jobs, CALL)}))
    (folder / "tasks.py").write_text(f"def answer(ctx): return {number}")
    for file in folder.iterdir():
        os.utime(file, (1e9 + number, 1e9 + number))
    return folder


def point(link, target):
    (link.parent / ".next").symlink_to(target)
    (link.parent / ".next").replace(link)


def by_link(current, new):
    point(current, new)


def by_rename(current, new):
    if current.exists():
        current.rename(current.with_name("previous"))
    new.rename(current)


def by_volume(current, new):
    """As Kubernetes updates a mounted ConfigMap."""
    current.mkdir(exist_ok=True)
    point(current / "..data", new.rename(current / f"..{new.name}").name)
    for name in ("jobs.json", "tasks.py"):
        if not (current / name).is_symlink():
            (current / name).symlink_to(f"..data/{name}")


def by_copy(current, new):
    shutil.copytree(new, current, dirs_exist_ok=True)


@pytest.mark.parametrize("swap", [by_link, by_rename, by_volume, by_copy])
def test_a_new_release_takes_effect_however_it_is_swapped_in(tmp_path, swap):
    current = tmp_path / "current"
    swap(current, release(tmp_path / "1", 1, ["edited", "kept", "old"]))
    with Server(tmp_path, paths=["current"]) as server:
        server.client.save("edited", CALL | {"description": "mine"})
        server.client.save("mine", CALL)
        assert server.finish("kept")["output"] == 1
        swap(current, release(tmp_path / "2", 2, ["edited", "kept", "new"]))
        eventually(lambda: names(server) == ["edited", "kept", "mine", "new"])
        assert [server.finish(job)["output"] for job in names(server)] == [2] * 4


@pytest.fixture
def engine(tmp_path):
    return Engine(SqliteStore(None), FileBlobs(tmp_path), TimerQueue(), wall_clock, LOOK_AHEAD)


def start(engine, path):
    """What a server does on starting."""
    observer = Mock()
    reloader = Reloader(engine, [path], path.parent / ".state", observer)
    reloader.apply()
    return reloader, observer.applied.call_args.args[0]


def stored(engine):
    return {job.name: job.spec.description for job in job_views.all_jobs(engine)}


@pytest.mark.parametrize("given", ["current", "current/jobs.json", "1/../current", "."])
def test_a_job_that_a_release_removes_is_gone_after_a_restart(engine, tmp_path, given, monkeypatch):
    for number, jobs in enumerate(["ab", "a"], 1):
        point(tmp_path / "current", release(tmp_path / str(number), number, jobs))
        here = tmp_path / "current" if given == "." else tmp_path
        monkeypatch.chdir(here)
        monkeypatch.setenv("PWD", str(here))
        start(engine, Path(given))
        assert list(stored(engine)) == list(jobs)


def test_a_job_created_under_the_name_of_a_deleted_one_survives_a_restart(engine, tmp_path):
    folder = release(tmp_path / "1", 1, "a")
    start(engine, folder)
    catalog.delete(engine, "a")
    catalog.save(engine, drafts({"a": {"description": "mine"}})[0])
    reloader, applied = start(engine, folder)
    assert stored(engine) == {"a": "mine"}
    assert "created through the API" in applied["warnings"][0]["message"]
    (folder / "jobs.json").write_text(json.dumps({"jobs": {"a": CALL | {"description": "file"}}}))
    reloader.apply()
    assert stored(engine) == {"a": "file"}


def test_an_edited_job_that_moves_to_another_file_is_kept(engine, tmp_path):
    folder = release(tmp_path / "1", 1, "a")
    reloader, _ = start(engine, folder)
    catalog.save(engine, drafts({"a": {"description": "mine"}})[0])
    (folder / "jobs.json").rename(folder / "other.json")
    for _ in range(2):
        reloader.apply()
        assert stored(engine) == {"a": "mine"}


@pytest.mark.parametrize("error", [Unavailable("disk full"), RuntimeError("disk full")])
def test_a_reload_that_fails_is_unhealthy_and_is_tried_again(engine, tmp_path, error):
    folder = release(tmp_path / "1", 1, "a")
    reloader, _ = start(engine, folder)
    engine.store.commit = Mock(side_effect=error)
    (folder / "jobs.json").write_text(json.dumps({"jobs": {"b": CALL}}))
    reloader.watch(lambda: None)
    with closing(reloader):
        (failure,) = eventually(reloader.signals)
        assert not failure["well"] and "disk full" in failure["message"]
        del engine.store.commit
        eventually(lambda: list(stored(engine)) == ["b"] and not reloader.signals())
