import os
import shutil

import pytest

from tests.triggers.watcher import Watcher, compiled, pick, refusal
from tockwork.schedule.instants import HOUR, SECOND
from tockwork.triggers import folder as kind


@pytest.fixture
def drop(tmp_path):
    (tmp_path / "drop").mkdir()
    return tmp_path / "drop"


@pytest.fixture
def watch(drop, clock):
    def watch(limit=1000, **fields):
        trigger = {"kind": "folder-watch", "path": "drop", **fields}
        return Watcher(trigger, clock, folder=str(drop.parent), limit=limit).started()

    return watch


def write(path, text="x", modified=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if modified:
        os.utime(path, (modified, modified))


def settled(watcher):
    assert watcher.poll() == []
    return watcher.poll()


def test_a_new_file_fires_once_and_again_when_it_changes(drop, watch):
    write(drop / "old.csv")
    watcher = watch()
    write(drop / "in" / "a b+é.csv", "12345", modified=1_800_000_000)
    assert settled(watcher) == [
        {
            "change": "created",
            "path": f"{drop}/in/a b+é.csv",
            "relativePath": "in/a b+é.csv",
            "name": "a b+é.csv",
            "size": 5,
            "modifiedAt": "2027-01-15T08:00:00.000Z",
        }
    ]
    assert watcher.is_idle()
    write(drop / "in" / "a b+é.csv", "54321")
    assert pick(settled(watcher), "change") == ["updated"]


def test_a_half_written_file_waits_however_old_it_claims_to_be(drop, watch):
    watcher = watch()
    for size in (1, 2, 3):
        write(drop / "big.csv", "x" * size, modified=1000)
        assert watcher.poll(after=HOUR) == []
    assert watcher.poll(after=4 * SECOND) == []
    assert pick(watcher.poll(after=SECOND), "change", "size") == [("created", 3)]


def test_a_trial_shows_a_new_file_at_once(drop, watch):
    watcher = watch()
    write(drop / "a")
    assert [event.input["name"] for event in watcher.peek(trial=True).events] == ["a"]


def test_quiet_for_lengthens_the_wait(drop, watch):
    watcher = watch(quietFor="2m")
    write(drop / "a")
    assert [len(watcher.poll()) for _ in range(4)] == [0, 0, 1, 0]


def test_a_rename_fires_under_the_new_name_only(drop, watch):
    watcher = watch()
    for name in ("a.csv.part", ".a.csv.Xy3", "~$a.xlsx", "a.crdownload", "a.txt~", ".git/index"):
        write(drop / name)
    assert watcher.is_idle()
    (drop / "a.csv.part").rename(drop / "a.csv")
    assert pick(settled(watcher), "name") == ["a.csv"]
    (drop / "a.csv").rename(drop / "b.csv")
    assert pick(settled(watcher), "name") == ["b.csv"]
    (drop / "b.csv").rename(drop / "a.csv")
    assert pick(settled(watcher), "name") == ["a.csv"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.csv", "B.CSV a.csv in/c.csv in/deep/d.csv"),
        ("**/*.csv", "B.CSV a.csv in/c.csv in/deep/d.csv"),
        ("./*.csv", "B.CSV a.csv"),
        ("in/*.csv", "in/c.csv"),
        ("in/**", "in/c.csv in/deep/d.csv"),
        ("[!a-c].{csv,t?t}", "e.txt in/deep/d.csv"),
        ("*.tmp", "f.tmp"),
    ],
)
def test_patterns(drop, watch, pattern, expected):
    watcher = watch(pattern=pattern)
    for name in ("a.csv", "B.CSV", "in/c.csv", "in/deep/d.csv", "e.txt", "f.tmp", "a_csv"):
        write(drop / name)
    assert sorted(pick(settled(watcher), "relativePath")) == expected.split()


def test_a_backlog_comes_oldest_first(drop, watch):
    watcher = watch(limit=2)
    for age, name in enumerate("abcde"):
        write(drop / name, modified=1000 - age)
    assert watcher.poll() == []
    polls = [(pick(watcher.poll(after=wait), "name"), watcher.last.more) for wait in (HOUR, 0, 0)]
    assert polls == [(["e", "d"], True), (["c", "b"], True), (["a"], False)]
    assert watcher.is_idle()


def test_a_missing_or_unmounted_folder_is_not_an_empty_one(drop, watch):
    write(drop / "a")
    watcher = watch()
    drop.rename(drop.with_name("away"))
    assert str(watcher.failure()) == f"The folder {drop} cannot be read: No such file or directory."
    drop.mkdir()
    watcher.position["device"] += 1
    assert "not to be mounted" in str(watcher.failure())
    drop.with_name("away").rename(drop)
    assert settled(watcher) == []


def test_a_subfolder_that_cannot_be_read_keeps_its_files(drop, watch, monkeypatch):
    write(drop / "locked" / "a")
    watcher, scan = watch(), os.scandir
    write(drop / "b")

    def refuse_locked(path):
        if "/locked/" in path:
            raise PermissionError
        return scan(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse_locked)
        assert pick(settled(watcher), "name") == ["b"]
    assert "'locked/'" in watcher.last.note
    assert settled(watcher) == []


def test_odd_entries_hold_up_nothing(drop, watch):
    watcher = watch()
    (drop / "loop").symlink_to(drop)
    (drop / "dangling").symlink_to("nowhere")
    os.mkfifo(drop / "pipe")
    write(drop / os.fsdecode(b"latin-\xe9"))
    write(drop / "line\nbreak")
    assert pick(settled(watcher), "name") == ["line\nbreak"]
    assert "latin-" in watcher.last.note.encode().decode()


def test_a_hundred_thousand_files(drop, watch, monkeypatch):
    for group in range(100):
        write(first := drop / str(group) / "0")
        for number in range(1, 1000):
            os.link(first, f"{first.parent}/{number}")
    watcher = watch()
    write(drop / "new")
    assert pick(settled(watcher), "name") == ["new"]
    monkeypatch.setattr(kind, "FILES", 1000)
    assert "More than 1,000 files" in str(watcher.failure())
    shutil.rmtree(drop)


def test_s3(s3, clock):
    def put(key, body=b"x"):
        s3.put_object(Bucket="drop", Key=key, Body=body)

    put("in/old.csv")
    trigger = {"kind": "folder-watch", "path": "s3://drop/in", "pattern": "*.csv"}
    watcher = Watcher(trigger, clock).started()
    for key in ("in/a b+é%20.csv", "in/folder.csv/", "in/a.txt", "inside.csv"):
        put(key)
    upload = {"Bucket": "drop", "Key": "in/big.csv"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    part = s3.upload_part(**upload, PartNumber=1, Body=b"half")
    assert pick(watcher.poll(), "path", "bucket", "key", "name") == [
        ("s3://drop/in/a b+é%20.csv", "drop", "in/a b+é%20.csv", "a b+é%20.csv")
    ]
    assert watcher.is_idle()
    parts = {"Parts": [{"ETag": part["ETag"], "PartNumber": 1}]}
    s3.complete_multipart_upload(**upload, MultipartUpload=parts)
    assert pick(watcher.poll(), "change", "name", "size") == [("created", "big.csv", 4)]
    put("in/old.csv", b"y")
    assert pick(watcher.poll(), "change", "name") == [("updated", "old.csv")]


def test_s3_is_listed_past_its_first_page(s3, clock, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    watcher = Watcher({"kind": "folder-watch", "path": "s3://drop"}, clock).started()
    for name in "abcde":
        s3.put_object(Bucket="drop", Key=name)
    assert s3.list_objects_v2(Bucket="drop")["IsTruncated"]
    assert pick(watcher.poll(), "key") == list("abcde")


def test_a_missing_bucket_fails(s3, clock):
    watcher = Watcher({"kind": "folder-watch", "path": "s3://other/in/"}, clock)
    assert "s3://other cannot be listed: ListObjectsV2: NoSuchBucket" in str(watcher.failure())


def test_fields():
    trigger = {"kind": "folder-watch", "path": "drop"}
    assert "s3://bucket/prefix" in refusal(trigger, backend="aws")
    assert "s3://bucket/prefix" in refusal(trigger | {"path": "gs://drop"})
    assert "wildcards in `pattern`" in refusal(trigger | {"path": "drop/*.csv"})
    assert "not a pattern" in refusal(trigger | {"pattern": "[z-a]"})
    assert compiled(trigger).source == compiled(trigger | {"quietFor": "1m"}).source
    assert compiled(trigger).source != compiled(trigger | {"pattern": "*.csv"}).source
    assert compiled(trigger).source != compiled(trigger, job="other").source


def test_a_link_to_a_folder_is_named_in_a_note(drop, watch):
    (drop / "again").symlink_to(drop)
    assert watch(pattern="*.csv").last.note == "Left out 'again', which is a link to a folder."


@pytest.mark.parametrize(("copied", "fired"), [("old.csv", ["new.csv"]), ("unrelated.csv", [])])
def test_after_the_job_has_moved_new_files_fire(drop, watch, tmp_path, copied, fired):
    write(drop / "old.csv", modified=1_700_000_000)
    watcher = watch()
    for name in (copied, "new.csv"):
        write(tmp_path / "restored" / "drop" / name)
    watcher.folder = str(tmp_path / "restored")
    assert [event["name"] for event in settled(watcher)] == fired
