"""The examples, the starter project and the JSON Schema."""

import json
import re
import shutil
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from tests.jobs.building import ACTION, NOW, project
from tockwork.errors import Conflict
from tockwork.jobs import points
from tockwork.jobs.document import Document
from tockwork.jobs.job_file import FILE_KEYS
from tockwork.jobs.model import Job, keys_of
from tockwork.jobs.schema import job_file_schema
from tockwork.jobs.settings import Mail, Settings, Vpc, Worker
from tockwork.jobs.starter import EXAMPLE, write_starter
from tockwork.schedule.instants import SECOND
from tockwork.schedule.preview import coming_starts

ROOT = Path(__file__).parents[2]
FOLDERS = [EXAMPLE, EXAMPLE.with_name("starter"), *sorted((ROOT / "examples").glob("*/"))]
REFERENCE = (ROOT / "docs/job-file.md").read_text("utf-8")


@pytest.fixture(scope="module")
def schema():
    return Draft7Validator(job_file_schema())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_copy_is_valid_in_both_backends_and_has_the_code_it_calls(folder, tmp_path, schema):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (file,) = copy.glob("*.yaml")
    schema.validate(Document(file.read_text()).data)
    for backend in ("local", "aws"):
        loaded = project(copy, backend=backend)
        assert len(loaded.drafts) > 1
        assert loaded.warnings == []
    for step in (step for spec in loaded.specs.values() for step in spec.steps if "call" in step):
        module, function = step["call"].split(":")
        assert f"def {function}(" in (copy / f"{module}.py").read_text()


def test_the_example_works_offline_and_starts_within_seconds():
    specs = project(EXAMPLE).specs.values()
    assert {step["kind"] for spec in specs for step in spec.steps} <= {"python", "switch", "value"}
    assert (
        min(at for one in specs for at in coming_starts(one.timetable, NOW, 1)) <= NOW + 5 * SECOND
    )


def test_the_starter_is_a_project_with_two_stacks(tmp_path):
    folder = tmp_path / "new" / "project"
    assert sorted(write_starter(folder)) == sorted(folder.iterdir())
    assert project(folder).definitions != project(folder, stack="prod").definitions


def test_the_starter_never_overwrites(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    assert tmp_path / "requirements.txt" not in write_starter(tmp_path)
    (tmp_path / "jobs.yaml").unlink()
    (tmp_path / "tasks.py").write_text("mine")
    with pytest.raises(Conflict, match=r"already has tasks\.py"):
        write_starter(tmp_path)
    assert not (tmp_path / "jobs.yaml").exists()
    assert {(tmp_path / name).read_text() for name in ("requirements.txt", "tasks.py")} == {"mine"}


def test_the_published_schema_is_current(schema):
    Draft7Validator.check_schema(schema.schema)
    published = json.loads((ROOT / "docs/job-file.schema.json").read_text())
    renew = "python -m tockwork.jobs.schema > docs/job-file.schema.json"
    assert published == schema.schema, renew


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ({"retry": 2, "notify": "a@b.fi", "tags": "x", "minDelay": None}, True),
        ({"retry": {"count": "{{ $vars.n }}"}, "enabled": "{{ $vars.live }}"}, True),
        ({"schedule": ["@daily", {"kind": "afterParent", "parent": "a", "on": "failed"}]}, True),
        ({"trigger": {"kind": "folder-watch", "path": "in", "every": "5s"}}, True),
        ({"retyr": 2}, False),
        ({"timeout": 30}, False),
        ({"overlap": "never"}, False),
        ({"schedule": {"kind": "daily"}}, False),
        ({"schedule": [{"kind": "daily", "time": "9:00", "minute": 5}]}, False),
        ({"trigger": {"kind": "webhook", "every": "5s"}}, False),
        ({"action": {"kind": "http", "uri": "https://example.com"}}, False),
        ({"action": ACTION | {"until": {"when": "true", "action": {"kind": "nope"}}}}, False),
    ],
)
def test_the_schema_tells_right_from_wrong(schema, keys, valid):
    assert schema.is_valid({"jobs": {"a": {"action": ACTION} | keys}}) is valid


def test_the_reference_names_every_key():
    models = [Job, Settings, Mail, Worker, Vpc, *points.KINDS.values()]
    keys = {*FILE_KEYS, *points.KINDS, *(key for model in models for key in keys_of(model))}
    assert keys - set(re.findall(r"[`.](\w+)(?=[`.:])", REFERENCE)) == set()


def test_the_references_files_are_valid_for_each_of_their_stacks(write, schema):
    blocks = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.S)
    files = [block for block in blocks if re.search("^jobs:", block, re.M)]
    assert files
    for text in files:
        schema.validate(Document(text).data)
        for stack in project(write(text)).stacks:
            assert project("jobs.yaml", stack=stack, backend="aws").warnings == []
