"""A reload does work only for what has changed."""

import json
from contextlib import closing
from unittest.mock import Mock

from testbed.waiting import eventually
from tockwork.backends import wall_clock
from tockwork.backends.local import reloading
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.core import Engine
from tockwork.jobs import project
from tockwork.worker.timer_queue import TimerQueue


def engine_in(folder):
    return Engine(SqliteStore(None), FileBlobs(folder / ".blobs"), TimerQueue(), wall_clock)


def test_only_the_python_job_files_that_an_edit_can_affect_are_imported_again(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "words.py").write_text("WORD = 'old'")
        (tmp_path / name / "jobs.py").write_text(
            "import glob, tockwork, words\n"
            "with open('imports', 'a') as imports: imports.write('.')\n"
            "@tockwork.job(description=words.WORD, tags=sorted(glob.glob('*.py')))\n"
            f"def {name}(): ..."
        )
    engine, state = engine_in(tmp_path), tmp_path / ".state"
    state.mkdir()
    with closing(reloading.Reloader(engine, [tmp_path], state, Mock())) as reloader:
        reloader.apply()
        reloader.watch(lambda: None)
        (tmp_path / "a/words.py").write_text("WORD = 'new'")
        eventually(lambda: engine.job("a").spec.description == "new")
        assert (tmp_path / "b/imports").read_text() == "."
        (tmp_path / "b/found.py").touch()
        eventually(lambda: "found.py" in engine.job("b").spec.tags)


def test_data_reloads_nothing_and_an_edit_compiles_only_what_it_affects(tmp_path, monkeypatch):
    def write(name, value):
        (draft := tmp_path / ".draft").write_text(json.dumps(value))
        draft.replace(tmp_path / name)

    loads, compilations = Mock(wraps=reloading.load_project), Mock(wraps=project.compile_job)
    monkeypatch.setattr(reloading, "load_project", loads)
    monkeypatch.setattr(project, "compile_job", compilations)
    job = {"schedule": "@daily", "action": {"kind": "value", "value": 1}}
    jobs = {f"job{number}": job for number in range(20)}
    write("jobs.json", {"jobs": jobs})
    engine, observer = engine_in(tmp_path), Mock()
    with closing(reloading.Reloader(engine, [tmp_path], tmp_path / ".state", observer)) as reloader:
        reloader.apply()
        reloader.watch(lambda: None)
        write("data.json", [1, 2, 3])
        write("tasks.py", 0)
        eventually(lambda: observer.note.called)
        assert (loads.call_count, compilations.call_count) == (1, 20)

        write("jobs.json", {"jobs": jobs | {"job7": job | {"description": "edited"}}})
        eventually(lambda: engine.job("job7").spec.description == "edited")
        assert compilations.call_count == 21

        write("data.json", {"settings": {"timezone": "Asia/Tokyo"}})
        eventually(lambda: engine.job("job3").spec.timetable.zone == "Asia/Tokyo")
