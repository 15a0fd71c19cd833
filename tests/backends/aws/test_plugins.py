"""What a deploy takes of a plug-in."""

import os
import subprocess
import sys

from testbed.packages import GREETER, install, write_wheel

ADD = (
    "import sys, pathlib; from tockwork.backends.aws.deploy.plugins import add_plugins;"
    "print(add_plugins(pathlib.Path(sys.argv[1]), 'arm64', lambda line: None))"
)
LOAD = "from tockwork import triggers; print(triggers.kind('count').name)"


def python(*arguments, path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [sys.executable, "-c", *arguments]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_an_editable_install_is_copied_without_its_hidden_files_and_an_edit_is_seen(tmp_path):
    checkout = tmp_path / "checkout"
    (checkout / "greeter").mkdir(parents=True)
    for name, text in (GREETER | {"greeter/.env": "KEY=1"}).items():
        (checkout / name).write_text(text)
    listed = {"entry_points.txt": GREETER["entry_points.txt"], "greeter.pth": str(checkout)}
    path = [install(write_wheel(tmp_path, "greeter", listed), tmp_path / "site"), checkout]

    digest = python(ADD, layer := tmp_path / "layer", path=path)
    names = {file.name for file in layer.rglob("*") if file.is_file()}
    assert names == {"__init__.py", "counting.py", "METADATA", "entry_points.txt"}
    assert python(LOAD, path=[layer]) == "count"

    assert python(ADD, tmp_path / "same", path=path) == digest
    (checkout / "greeter/counting.py").write_text("# edited")
    assert python(ADD, tmp_path / "edited", path=path) != digest
