"""The Python in the manual passes a strict type check, and does what the pages say."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from testbed.backend import START
from testbed.packages import install, write_wheel
from tockwork.jobs.project import load_project

ROOT = Path(__file__).parents[2]

MISTAKES = """
import tockwork
from jobs import square

@tockwork.job("@daily", retyr=2)
def a() -> None: ...

@tockwork.job(timeout=30)
def b() -> None: ...

@tockwork.job(overlap="never")
def c() -> None: ...

call = square("text")
"""


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def python(*arguments, cwd):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)


@pytest.fixture
def folder(tmp_path):
    for block in blocks("docs/python-job-files.md") + blocks("docs/plugins.md"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / named[1]).write_text(block)
    return tmp_path


def test_the_tests_of_a_pipeline_pass(folder):
    done = python("-m", "pytest", "-q", cwd=folder)
    assert "2 passed" in done.stdout, done.stdout


def test_the_tests_of_the_saas_example_pass(tmp_path):
    done = python("-m", "pytest", "-q", cwd=shutil.copytree(ROOT / "examples/saas", tmp_path / "a"))
    assert "3 passed" in done.stdout, done.stdout


def test_mypy_accepts_the_job_files_and_the_plug_in_and_finds_mistakes(folder):
    (folder / "mistakes.py").write_text(MISTAKES)
    # The project's own cache spares checking Tockwork and its libraries again.
    done = python("-m", "mypy", "--strict", *folder.glob("*.py"), cwd=ROOT)
    faulted = re.findall(rf"{folder.name}/(\w+\.py:\d+): error", done.stdout)
    assert sorted(set(faulted)) == sorted(f"mistakes.py:{n}" for n in (5, 8, 11, 14)), done.stdout


def test_the_plug_in_works(folder):
    project = tomllib.loads(*blocks("docs/plugins.md", "toml"))["project"]
    entries = "".join(
        f"[{group}]\n{name} = {target}\n"
        for group, named in project["entry-points"].items()
        for name, target in named.items()
    )
    install(write_wheel(folder, "tockwork_disks", {"entry_points.txt": entries}), folder)
    job = {
        "trigger": {"kind": "disk-watch", "path": "/", "below": 1},
        "action": {"kind": "disk-free", "path": "{{ $input }}"},
    }
    (folder / "disks.json").write_text(json.dumps({"jobs": {"a": job}}))
    program = (
        "import tockwork.testing as t; print(t.run_pipeline('disks.json', 'a', '/').output('a'))"
    )
    done = python("-c", program, cwd=folder)
    assert done.stdout.strip().isdigit(), done.stderr


@pytest.mark.parametrize("page", ["README.md", "docs/quickstart.md"])
def test_the_first_example_declares_two_jobs(page, tmp_path):
    (tmp_path / "jobs.py").write_text(blocks(page)[0])
    assert list(load_project([tmp_path], now=START).specs) == ["fetch", "total"]
