"""Starts ministack, on its own Python, with four changes.

It unpacks each layer only once. By itself it unpacks the library's 100 MB for every instance of
every function, which makes a cold start take seconds and the clearing up afterwards minutes.

It keeps the modes in a function's zip file, as Lambda does. By itself it drops them, so that no
script can be executed.

It runs an ECS task, which without Docker it would only record, as a local process. The "image" is
a bare Python, in a folder named after the task's id, whose file `pid` has the process's id. Its
`apt-get` only notes its arguments, in the file `installed`.

It checks a request to a table's stream against the stream's ARN, as AWS does. By itself it finds
no resource in such a request, so only a policy for `*` would allow it.
"""

import contextvars
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import zipfile
from pathlib import Path

from ministack.app import main
from ministack.core import iam_actions, lambda_runtime
from ministack.services import dynamodb_streams, ecs

unpacking = threading.Lock()


def extract_all(archive, path):
    for entry in archive.infolist():
        extracted = Path(archive.extract(entry, path))
        if mode := entry.external_attr >> 16 & 0o777:
            extracted.chmod(mode)


def extract_or_link(archive, path):
    if not Path(path).name.startswith("layer_"):
        extract_all(archive, path)
        return
    contents = str([(entry.filename, entry.CRC) for entry in archive.infolist()])
    shared = Path(tempfile.gettempdir(), hashlib.sha256(contents.encode()).hexdigest())
    with unpacking:
        if not shared.exists():
            extract_all(archive, shared)
    for part in shared.iterdir():
        Path(path, part.name).symlink_to(part)


processes = {}
stop_reasons = {}


def run_task(request):
    answer = ecs._run_task(request)
    for described in json.loads(answer[2]).get("tasks", []):
        start(ecs._tasks[described["taskArn"]], request["overrides"]["containerOverrides"][0])
    return answer


def start(task, overrides):
    arn = task["taskArn"]
    definition = ecs._task_defs[task["taskDefinitionArn"].rpartition("/")[2]]
    (container,) = definition["containerDefinitions"]
    (folder := Path("tasks", arn.rpartition("/")[2]).absolute()).mkdir(parents=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (apt := folder / "bin" / "apt-get").write_text(f'#!/bin/sh\necho "$@" >> {folder}/installed\n')
    apt.chmod(0o755)
    function = arn.replace(":ecs:", ":lambda:").partition(":task/")[0] + ":function:task"
    environment = {
        "PATH": os.pathsep.join([str(folder / "bin"), "/bin"]),
        "TMPDIR": (disk := tempfile.mkdtemp()),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"],
        **lambda_runtime.execution_credentials(
            {"FunctionArn": function, "Role": definition["taskRoleArn"]}
        ),
        **{
            one["name"]: one["value"] for one in container["environment"] + overrides["environment"]
        },
    }
    command = container["entryPoint"] + container["command"]
    process = processes[arn] = subprocess.Popen(command, env=environment, cwd=folder)
    (folder / "pid").write_text(str(process.pid))

    def await_end():
        status = process.wait()
        reason = stop_reasons.get(arn, "Essential container in task exited")
        code = "UserInitiated" if arn in stop_reasons else "EssentialContainerExited"
        ecs._mark_task_stopped(arn, task, reason, code, status if status >= 0 else 128 - status)
        shutil.rmtree(disk, ignore_errors=True)

    threading.Thread(target=contextvars.copy_context().run, args=[await_end], daemon=True).start()


def stop_task(request):
    process = processes.get(arn := request["task"])
    if process is None or process.poll() is not None:
        return ecs._stop_task(request)
    stop_reasons[arn] = request.get("reason", "")
    process.terminate()
    return ecs.json_response({"task": ecs._sanitize(ecs._tasks[arn])})


resource_arn = iam_actions.extract_resource_arn


def resource_or_stream_arn(service, method, path, headers, body, *rest):
    if service != "dynamodbstreams":
        return resource_arn(service, method, path, headers, body, *rest)
    request = json.loads(body or "{}")
    iterator = dynamodb_streams._decode_iterator(request.get("ShardIterator", "")) or {}
    return request.get("StreamArn") or iterator.get("arn") or "*"


if __name__ == "__main__":
    iam_actions.extract_resource_arn = resource_or_stream_arn
    ecs._ACTION_MAP.update(RunTask=run_task, StopTask=stop_task)
    zipfile.ZipFile.extractall = extract_or_link
    main()
