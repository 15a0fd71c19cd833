"""What the worker function does before its first message, against the least that any would."""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from statistics import median

from benchmarks.rows import Row
from tockwork.backends.aws.deploy.build import STACK_ROOT

FUNCTIONS = STACK_ROOT / "functions"
SCRIPTS = {
    "bare": "pass",
    "boto3": "import boto3; boto3.client('dynamodb')",
    "worker": "import worker",
}
SETTINGS = {f"TOCKWORK_{name}": "1" for name in ("STACK", "TABLE", "SHARDS", "BUCKET", "QUEUE")}


def cpu_milliseconds(script: str, bytecode: str) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return 1000 * (usage.ru_utime + usage.ru_stime)

    before = used()
    # Taking the interpreter down again is no part of a start.
    command = sys.executable, "-c", f"{script}; import os; os._exit(0)"
    environment = os.environ | SETTINGS | {"LAMBDA_TASK_ROOT": str(FUNCTIONS)}
    environment |= {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(command, check=True, cwd=FUNCTIONS, env=environment)
    return used() - before


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as bytecode:
        # The first round leaves bytecode for every module, as a deployed function has it.
        _, *rounds = (
            {name: cpu_milliseconds(script, bytecode) for name, script in SCRIPTS.items()}
            for _ in range(22)
        )
    bare, boto3, worker = (median(taken[name] for taken in rounds) for name in SCRIPTS)
    yield Row(
        "Worker's cold imports, against importing boto3 and making one client",
        (worker - bare) / (boto3 - bare),
        "x",
        f"{worker - bare:.0f} ms; {boto3 - bare:.0f} ms of CPU, both less bare Python's start",
        must=1.6,
        aim=1.3,
    )
