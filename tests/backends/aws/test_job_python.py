"""Which libraries the Pythons that a job starts can import."""

import os
import subprocess
import sys

import pytest

WORKER = """
import os, sys
from pathlib import Path
from tockwork.backends.aws import job_python

job_python.activate(Path(sys.argv[1]))
os.execvpe("sh", ["sh", "-c", sys.argv[2]], os.environ | {"OWN": sys.executable})
"""


@pytest.fixture
def command(tmp_path):
    for folder in ("packages", "runtime"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "library.py").write_text(f"print({folder!r})")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)

    def command(script, **variables):
        environment = {"PATH": os.defpath, "TMPDIR": str(tmp_path), **variables}
        arguments = sys.executable, "-c", WORKER, tmp_path / "packages", script
        done = subprocess.run(
            arguments, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    return command


@pytest.mark.parametrize("python", ["python3", "python", "$OWN"])
def test_the_jobs_python_has_the_requirements_before_lambdas_libraries(command, tmp_path, python):
    on_lambda = {"LAMBDA_TASK_ROOT": "/var/task", "PYTHONPATH": str(tmp_path / "runtime")}
    assert command(f"{python} -c 'import library, tockwork, boto3'", **on_lambda) == "packages\n"


def test_another_python_has_only_its_own_libraries(command, tmp_path):
    script = "other/bin/python3 -c 'import sys; print(sys.path)'"
    by_hand = subprocess.check_output(script, shell=True, env={}, cwd=tmp_path, text=True)
    assert command(script) == by_hand
    assert command(script, LAMBDA_TASK_ROOT="/var/task", PYTHONPATH="/var/runtime") == by_hand


def test_an_images_variables_are_left_as_they_are(command):
    script = "echo $PYTHONPATH $LD_LIBRARY_PATH ${PYTHONHOME-unset}"
    assert command(script, PYTHONPATH="/app", LD_LIBRARY_PATH="/lib") == "/app /lib unset\n"
