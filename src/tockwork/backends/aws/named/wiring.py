"""Puts the launcher and the runners together from their environments."""

import asyncio
import json
import os
import shutil
import signal
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from tockwork.backends import wall_clock
from tockwork.backends.aws.clients import client
from tockwork.backends.aws.named import platforms
from tockwork.backends.aws.named.launcher import Launcher, live_log
from tockwork.backends.aws.named.mail import S3Mail
from tockwork.backends.aws.named.mailbox import PREFIX, Launch, Mailbox
from tockwork.backends.aws.named.runner import Logs, Runner
from tockwork.backends.aws.secrets import SsmSecrets
from tockwork.engine.core import Engine
from tockwork.engine.records import Run
from tockwork.jobs.workers import is_on_fargate

WORKERS_FILE = "workers.json"
"""In the shared worker's package. Only a deploy changes it, whereas any apply changes settings."""


def launcher(engine: Engine, root: Path) -> Launcher:
    """Also tells the engine which workers there are."""
    file, stack = root / WORKERS_FILE, os.environ["TOCKWORK_STACK"]
    workers = json.loads(file.read_bytes()) if file.exists() else {}
    engine.workers, engine.hands_over = workers, True

    def platform(name: str) -> platforms.Platform:
        resource = platforms.resource_name(stack, name)
        if not is_on_fargate(workers[name]):
            return platforms.Lambda(partial(client, "lambda"), resource)
        network = platforms.network_of(workers[name], os.environ.get("TOCKWORK_NETWORK", "{}"))
        cluster = platforms.cluster_name(stack)
        return platforms.Fargate(partial(client, "ecs"), cluster, resource, network)

    return Launcher(engine, _mail(), {name: platform(name) for name in workers})


def handed_over_log(run: Run) -> str:
    return live_log(_mail(), run)


def lambda_handler() -> Callable[[Any, Any], None]:
    mail = _mail(may_list=False)

    @cache
    def runner() -> Runner:
        uri = os.environ.get("TOCKWORK_CODE")
        return _runner(_unpacked(uri) if uri else Path(os.environ["LAMBDA_TASK_ROOT"]))

    def handle(event: dict[str, Any], context: Any) -> None:
        if not event:
            # A deploy's trial, which shows that S3 can be reached and the code unpacked.
            Mailbox(mail, f"{PREFIX}/trial").is_asked_to_stop()
            runner()
            return
        launch = msgspec.convert(event, Launch)
        try:
            ready = runner()
        except Exception as error:
            Mailbox(mail, launch.mailbox).report_failure(launch.number, str(error))
            raise
        loop = asyncio.get_event_loop()
        loop.run_until_complete(ready.run(launch, context.get_remaining_time_in_millis))

    return handle


def run_task() -> None:
    runner = _runner(Path(os.environ.pop("TOCKWORK_ROOT")), once=True)
    launch = msgspec.json.decode(os.environ.pop("TOCKWORK_LAUNCH"), type=Launch)
    loop = asyncio.get_event_loop()
    loop.add_signal_handler(signal.SIGTERM, runner.interrupt)
    loop.run_until_complete(runner.run(launch))


def _runner(root: Path, *, once: bool = False) -> Runner:
    from tockwork.backends.aws.wiring import executor_in

    logs = Logs()
    secrets = SsmSecrets(partial(client, "ssm"), os.environ["TOCKWORK_STACK"], wall_clock)
    executor = executor_in(root, secrets, logs)
    finish = executor.close if once else executor.flush
    return Runner(_mail(may_list=False), executor, logs, root / "jobs", finish)


def _unpacked(uri: str) -> Path:
    """The temporary folder outlives a crash of the runtime, and has room for one copy only."""
    from tockwork.backends.aws.named import bootstrap

    root = Path(tempfile.gettempdir(), Path(uri).stem)
    if not root.exists():
        unfinished = Path(tempfile.mkdtemp())
        try:
            bootstrap.fetch(uri, unfinished)
            if not root.exists():  # An emulator's instances share the folder.
                unfinished.rename(root)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
    return root


def _mail(*, may_list: bool = True) -> S3Mail:
    return S3Mail(partial(client, "s3"), os.environ["TOCKWORK_BUCKET"], may_list=may_list)
