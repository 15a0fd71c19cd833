"""The Python that jobs find on a stack."""

import os
import site
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path


def activate(requirements: Path) -> None:
    """Makes `python3` and `sys.executable` a virtual environment that imports `requirements`, and
    then what this process can. PYTHONPATH would force those on every other Python too."""
    sys.path.insert(0, str(requirements))
    # Hidden, so that it survives a job that makes room with `rm -rf /tmp/*`.
    folder = Path(tempfile.mkdtemp(prefix=".tockwork-python-"))
    venv.create(folder, symlinks=True)
    lines = [path for path in sys.path if path]
    # What an image has installed may need its own .pth files.
    lines += [f"import site; site.addsitedir({path!r})" for path in site.getsitepackages()]
    packages = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    Path(packages, "tockwork.pth").write_text("\n".join(lines))
    sys.executable = str(folder / "bin" / "python3")
    os.environ["PATH"] = os.pathsep.join([str(folder / "bin"), *os.get_exec_path()])
    if "LAMBDA_TASK_ROOT" in os.environ:
        # Lambda's names the libraries of its runtime. An image's is its author's choice.
        os.environ.pop("PYTHONPATH", None)
