"""The write-ahead log is filled ahead, and what is committed around that survives a crash."""

import shutil
from contextlib import closing

from tockwork.backends.local.rows import fill_log
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.changes import Change
from tockwork.engine.records import Limit


def test_commits_before_and_after_the_filling_are_recovered_from_the_log(tmp_path):
    path, log = tmp_path / "db", tmp_path / "db-wal"
    before, after = Limit(name="before"), Limit(name="after")
    with closing(SqliteStore(path)) as store:
        store.commit(Change(before))
        fill_log(path)
        size = log.stat().st_size
        store.commit(Change(after))
        assert log.stat().st_size == size > 16_000_000
        shutil.copy(path, tmp_path / "crashed")
        shutil.copy(log, tmp_path / "crashed-wal")

    with closing(SqliteStore(tmp_path / "crashed")) as store:
        assert store.get_many([before.key, after.key]) == [before, after]
