"""Installs ministack and SAM under `.tools/`, each in an environment of its own."""

import fcntl
import subprocess
from pathlib import Path

from testbed.isolation import download_environment
from tockwork.backends.aws.deploy.build import PYTHON_VERSION, find_python, find_uv

CHECKOUT = Path(__file__).resolve().parents[1]
TOOLS = CHECKOUT / ".tools"

# ministack runs functions on its own Python, so that must be Lambda's version.
REQUIREMENTS = {
    "ministack": ["ministack==1.5.33", "aws-sam-translator==1.115.0", "boto3"],
    "sam": ["aws-sam-cli==1.170.0"],
}


def program(name):
    """The path of `ministack` or `sam`, installed on first use."""
    folder, wanted = TOOLS / name, " ".join(REQUIREMENTS[name])
    receipt = folder / "installed"
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (receipt.exists() and receipt.read_text() == wanted):
            python = find_python()
            assert python, f"The stack tests need Python {PYTHON_VERSION} on the PATH."
            uv = find_uv(), "--quiet"
            subprocess.run([*uv, "venv", "--clear", "--python", python, folder], check=True)
            install = "pip", "install", "--compile-bytecode", "--python", folder
            subprocess.run(
                [*uv, *install, *REQUIREMENTS[name]], check=True, env=download_environment()
            )
            receipt.write_text(wanted)
    return folder / "bin" / name
