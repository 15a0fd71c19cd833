"""`backup` and `restore` with a real server, and archives that must be refused."""

import gzip
import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from testbed.waiting import eventually
from tests.cli.support import ECHO, Served, cli, cli_json
from tockwork import limits

SECRET = "seven-and-seventy"
LARGEST = "é" * (limits.DATA_BYTES // 2 - 1)


@pytest.fixture(scope="module")
def archive(server, tmp_path_factory):
    server.client.set_secret("KEY", SECRET)
    server.save("echo", ECHO)
    server.finish("echo", "x" * 5000)
    server.cli("backup", path := tmp_path_factory.mktemp("archives") / "archive.gz")
    return path


def lines_of(archive):
    return [json.loads(line) for line in gzip.decompress(archive.read_bytes()).splitlines()]


def packed(lines):
    """With the right digest, so that only the content is at fault."""
    text = b"".join(json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in lines)
    trailer = {"entry": "end", "sha256": hashlib.sha256(text).hexdigest()}
    return gzip.compress(text + json.dumps(trailer).encode() + b"\n")


def test_a_burst_is_restored_with_no_server_and_goes_on_after_the_release(empty_server, tmp_path):
    source, file = empty_server, tmp_path / "burst.gz"
    source.client.set_secret("KEY", SECRET)
    source.save("list", ECHO)
    source.save(
        "each",
        {"kind": "wait", "for": "10ms"},
        schedule={"kind": "afterParent", "parent": "list", "forEach": "$parent.items"},
        concurrency=2,
        retry={"delays": ["1s"]},
    )
    length = {"kind": "value", "value": "{{ ($parents.each | length) + ($secrets.KEY | length) }}"}
    source.save("total", length, schedule={"kind": "afterAll", "parents": "each"})
    source.save("large", ECHO)
    large = source.finish("large", LARGEST)
    root = source.finish("list", {"items": [*range(100)], "padding": "x" * 5000})
    eventually(lambda: source.runs("each", "succeeded"), what="the burst")
    assert "4 jobs" in source.cli("backup", file, "--with-secrets").stdout

    (folder := tmp_path / "new").mkdir()
    assert "It is held" in cli("restore", file, "--state", folder / ".tockwork").stdout
    with Served(folder) as target:
        finished = target.runs("each", "succeeded")
        assert target.client.get_run(large["id"])["output"] == LARGEST
        target.cli("release")
        assert target.client.wait_for_pipeline(root["id"], timeout=90)["status"] == "succeeded"
        assert target.runs("total")[0]["output"] == 100 + len(SECRET)
        succeeded = target.runs("each", "succeeded")
        assert len(succeeded) == 100 and all(run in succeeded for run in finished)


def test_an_archive_is_private_and_has_no_secret_unless_asked(archive):
    assert archive.stat().st_mode & 0o777 == 0o600
    assert [one.name for one in archive.parent.iterdir()] == [archive.name]
    assert SECRET.encode() not in gzip.decompress(archive.read_bytes())


def test_a_restore_never_overwrites_and_a_stopped_server_can_be_backed_up(
    server, archive, tmp_path
):
    assert "has data" in server.cli("restore", archive, exits=1).stderr
    assert server.finish("echo", 1)["output"] == 1
    state = "--state", tmp_path / "state"
    assert "No server is running" in cli("backup", tmp_path / "again", *state, exits=1).stderr
    assert "set them again: KEY" in cli("restore", archive, *state).stderr
    assert "has data" in cli("restore", archive, *state, exits=1).stderr
    assert cli_json("backup", tmp_path / "again", *state)["runs"] == 1


def test_a_backup_replaces_only_an_archive(server, archive, tmp_path):
    (jobs := tmp_path / "jobs.yaml").write_text("jobs: {}")
    for path in (jobs, tmp_path):
        assert "is not an archive" in server.cli("backup", path, exits=1).stderr
    assert "no folder" in server.cli("backup", tmp_path / "absent" / "file", exits=1).stderr
    assert jobs.read_text() == "jobs: {}"
    (older := tmp_path / "older").write_bytes(archive.read_bytes())
    server.cli("backup", older)
    assert lines_of(older)[0]["takenAt"] > lines_of(archive)[0]["takenAt"]


def test_a_damaged_record_and_lost_data_are_named_and_the_rest_is_saved(archive, tmp_path):
    state = tmp_path / "state"
    cli("restore", archive, "--state", state)
    next(state.glob("blobs/*/output")).unlink()
    with closing(sqlite3.connect(state / "tockwork.db")) as db, db:
        db.execute("UPDATE items SET body = '{' WHERE pk = 'job#echo'")
    saved = cli_json("backup", tmp_path / "saved", "--state", state)
    assert (saved["jobs"], saved["runs"], len(saved["warnings"])) == (0, 1, 2)


def with_entry(entry):
    return lambda archive: packed([*lines_of(archive)[:-1], entry])


def with_records_changed(old, new):
    def changed(archive):
        lines = lines_of(archive)[:-1]
        return packed([json.loads(json.dumps(line).replace(old, new)) for line in lines])

    return changed


def with_a_bit_flipped(archive):
    content = bytearray(archive.read_bytes())
    content[len(content) // 2] ^= 1
    return content


def with_lines(choose):
    def chosen(archive):
        lines = gzip.decompress(archive.read_bytes()).splitlines(keepends=True)
        return gzip.compress(b"".join(choose(lines)))

    return chosen


FAULTS = {
    "empty": (lambda archive: b"", "not a Tockwork archive"),
    "another file": (lambda archive: gzip.compress(b"jobs: {}"), "not a Tockwork archive"),
    "half": (lambda archive: archive.read_bytes()[: archive.stat().st_size // 2], "damaged"),
    "last byte": (lambda archive: archive.read_bytes()[:-1], "truncated"),
    "flipped": (with_a_bit_flipped, "damaged"),
    "no end": (with_lines(lambda lines: lines[:-1]), "its end is missing"),
    "a line less": (with_lines(lambda lines: lines[:1] + lines[2:]), "digest"),
    "twice": (lambda archive: archive.read_bytes() * 2, "digest"),
    "newer": (lambda archive: packed([{"tockworkArchive": 99}]), "newer Tockwork"),
    "unknown record": (with_entry({"entry": "record", "record": '{"kind":"x"}'}), "record"),
    "above": (with_entry({"entry": "blob", "name": "../x", "offset": 0, "content": ""}), "name"),
    "absolute": (with_entry({"entry": "copy", "name": "a/b", "source": "/a/b"}), "name"),
    "named above": (with_records_changed("/output", "/../../x"), "name"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_archive_is_refused_before_anything_is_written(archive, tmp_path, fault):
    spoil, message = FAULTS[fault]
    (file := tmp_path / "faulty").write_bytes(spoil(archive))
    assert message in cli("restore", file, "--state", tmp_path / "state", exits=1).stderr
    assert list(tmp_path.iterdir()) == [file]
