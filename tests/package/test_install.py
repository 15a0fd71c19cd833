"""Tockwork as users get it: installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from testbed.server import Server
from testbed.waiting import eventually

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files as they are now, committed or not, in a repository of their own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    call("git", "init", cwd=copy)
    call("git", "add", ".", cwd=copy)
    call(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m",
        "All",
        cwd=copy,
    )
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_tockwork_serves_the_example_and_the_console(repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(UV, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist", repository)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    environment = tmp_path / "environment"
    call(UV, "venv", "--python", sys.executable, environment)
    call(UV, "pip", "install", "--python", environment, "-c", ROOT / "constraints.txt", requirement)

    folder = tmp_path / "elsewhere"
    folder.mkdir()
    with Server(folder, "--example", paths=(), program=environment / "bin/tockwork") as server:
        eventually(lambda: any(run["parentRun"] for run in server.runs(status="succeeded")))
        assert "<title>" in urllib3.request("GET", server.client.url).data.decode()
        assert server.stop() == 0
    assert "Traceback" not in server.output.read_text()
