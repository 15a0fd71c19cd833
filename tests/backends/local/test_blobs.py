"""Copies of a blob share a file, which lasts exactly as long as one of them does."""

import random
from pathlib import Path

import pytest

from tockwork.backends.local.files import FileBlobs
from tockwork.errors import NotFound


def shared(root):
    return list(root.glob("+copies/shared-*"))


def test_a_fan_outs_copies_take_one_file_which_goes_with_the_last(tmp_path):
    blobs = FileBlobs(tmp_path)
    blobs.put("list/output", b"all")
    for number in range(1000):
        blobs.copy("list/output", f"item-{number}/parent")
    blobs.sync()
    assert len(list(tmp_path.rglob("*"))) < 10

    blobs = FileBlobs(tmp_path)
    for folder in ("list", *(f"item-{number}" for number in range(1, 1000))):
        blobs.delete_folder(folder)
    assert (blobs.get("item-0/parent"), blobs.get("item-1/parent")) == (b"all", None)
    blobs.delete_folder("item-0")
    assert not shared(tmp_path)


def test_a_file_whose_copies_a_crash_lost_is_removed(tmp_path):
    blobs = FileBlobs(tmp_path)
    blobs.put("list/output", b"all")
    blobs.copy("list/output", "item/parent")
    assert shared(tmp_path)
    assert FileBlobs(tmp_path).get("list/output") == b"all"
    assert not shared(tmp_path)


def test_copies_need_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    blobs = FileBlobs(tmp_path)
    blobs.put("list/output", b"all")
    blobs.copy("list/output", "item/parent")
    blobs.delete_folder("list")
    assert blobs.get("item/parent") == b"all"


def test_no_name_leads_to_the_shared_files(tmp_path):
    with pytest.raises(NotFound):
        FileBlobs(tmp_path).delete_folder("+copies")


@pytest.mark.parametrize("seed", range(5))
def test_any_series_of_changes_leaves_what_a_dictionary_would(tmp_path, seed):
    chance, blobs, model = random.Random(seed), FileBlobs(tmp_path), {}
    names = [f"{folder}/{name}" for folder in ("a", "a.b", "c") for name in "xy"]
    for step in range(400):
        name, source = chance.choices(names, k=2)
        match chance.choice(["put", "put", *["copy"] * 6, "delete", "folder", "sync", "restart"]):
            case "put":
                model[name] = str(step).encode()
                blobs.put(name, model[name])
            case "copy" if source in model:
                model[name] = model[source]
                blobs.copy(source, name)
            case "copy":
                with pytest.raises(NotFound):
                    blobs.copy(source, name)
            case "delete":
                model.pop(name, None)
                blobs.delete(name)
            case "folder":
                folder = name.partition("/")[0]
                model = {key: one for key, one in model.items() if key.partition("/")[0] != folder}
                blobs.delete_folder(folder)
            case end:
                blobs.sync()
                assert {path.read_bytes() for path in shared(tmp_path)} <= {*model.values()}
                blobs = FileBlobs(tmp_path) if end == "restart" else blobs
        assert [blobs.get(one) for one in names] == [model.get(one) for one in names]
