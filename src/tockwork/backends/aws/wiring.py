"""Puts each function together from its environment. Each imports only what it uses."""

import json
import os
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aws_lambda_powertools import Logger

from tockwork.backends import wall_clock
from tockwork.backends.aws.backlogs import Monitors, split_workers
from tockwork.backends.aws.blobs import S3Blobs
from tockwork.backends.aws.bursts import BurstQueue, DirectWorkers
from tockwork.backends.aws.clients import client, reaching, side_by_side
from tockwork.backends.aws.queue import BestEffort, DroppedHints, SqsQueue, should_relay
from tockwork.backends.aws.secrets import SsmSecrets
from tockwork.backends.aws.store import DynamoStore
from tockwork.engine.core import Engine
from tockwork.engine.ports import Queue, Secrets
from tockwork.errors import Unavailable
from tockwork.net import aws_clients
from tockwork.schedule.instants import SECOND

if TYPE_CHECKING:
    from tockwork.worker.executor import Executor

Handler = Callable[[Any, Any], Any]

_SLOWEST_LOG_SECONDS = 15
"""Each save of a live log is a billed request."""


def tick_handler() -> Handler:
    from tockwork.backends.aws.tick import Ticker

    engine = _engine(queue := _queue())
    if _burst_workers():
        engine.queue = BurstQueue(engine, queue)
    return Ticker(engine, partial(_invoke, "tick", seconds=100), stack=_setting("STACK")).handle


def worker_handler() -> Handler:
    import asyncio

    from tockwork.backends.aws.memory import MemoryGuard
    from tockwork.backends.aws.named.wiring import launcher
    from tockwork.backends.aws.worker import Worker
    from tockwork.engine.payloads import save_live_log

    engine, secrets = _engine(None), _secrets()
    engine.url = partial(_setting, "URL")
    root = Path(os.environ["LAMBDA_TASK_ROOT"])
    executor = executor_in(root, secrets, partial(save_live_log, engine.blobs))
    worker = Worker(engine, executor, secrets, _setting("STACK"), root / "jobs")
    worker.run_until_complete = asyncio.get_event_loop().run_until_complete
    worker.launcher = launcher(engine, root)
    worker.burst_workers, worker.queue_workers = _direct_workers(engine), _split_workers()[0]
    worker.memory = MemoryGuard(executor, worker.burst_workers.batch)
    return worker.handle


def executor_in(root: Path, secrets: Secrets, save_log: Callable[[str, str], None]) -> "Executor":
    """Also gives this process its event loop, and the requirements that are below `root`."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from tockwork.backends.aws import job_python
    from tockwork.worker.executor import Executor

    job_python.activate(root / "packages")
    # One loop for the life of the process keeps the executor's children warm. By default it would
    # have too few threads for a whole batch to block at once.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(64))
    asyncio.set_event_loop(loop)
    return Executor(
        secrets,
        save_log=save_log,
        now=wall_clock,
        guard_commands=False,
        slowest_log=_SLOWEST_LOG_SECONDS,
    )


def reactor_handler() -> Handler:
    from tockwork.backends.aws.named.mail import S3Mail
    from tockwork.backends.aws.named.mailbox import PREFIX
    from tockwork.backends.aws.reactor import Reactor

    alarm_urls = json.loads(os.environ.get("TOCKWORK_ALARM_URLS", "[]"))
    engine, mail = _engine(_queue()), S3Mail(partial(client, "s3"), _setting("BUCKET"))
    monitors = Monitors(
        _direct_workers(engine),
        queue_workers=_split_workers()[0],
        letters=partial(mail.written_below, PREFIX),
        invoke=partial(_invoke_later, "reactor"),
        sleep=time.sleep,
    )
    return Reactor(engine, alarm_urls, monitors).handle


def api_handler() -> Handler:
    from tockwork.api import gateway
    from tockwork.api.app import Api
    from tockwork.api.backend import Backend
    from tockwork.backends.aws.api import Trials, signals
    from tockwork.backends.aws.named.wiring import handed_over_log

    trials = Trials(partial(_invoke, "worker", seconds=25))
    backend = Backend(
        engine=_engine(BestEffort(_queue())),
        # A webhook's caller does not wait long, and a changed signing secret should apply soon.
        secrets=_secrets(cached_for=5 * SECOND, patience=0),
        url=partial(_setting, "URL"),
        send=trials.send,
        poll=trials.poll,
        signals=partial(signals, client, _setting("STACK"), _setting("DEAD_LETTERS")),
        folder=".",
        stack=_setting("STACK"),
    )
    backend.engine.handed_over_log = handed_over_log
    api = Api(backend)
    return lambda event, context: gateway.handle(api.answer, event)


def _engine(queue: Queue | None) -> Engine:
    """Without a queue, its writes are marked for the reactor instead."""
    _start_logging()
    store = DynamoStore(
        client("dynamodb"),
        _setting("TABLE"),
        shards=int(_setting("SHARDS")),
        relays=lambda item: queue is None and should_relay(engine, item),
    )
    blobs = S3Blobs(partial(client, "s3"), _setting("BUCKET"))
    engine: Engine = Engine(
        store, blobs, queue or DroppedHints(), wall_clock, each=side_by_side, back_off=_back_off
    )
    return engine


def _queue() -> SqsQueue:
    return SqsQueue(
        client("sqs"), _setting("QUEUE"), now=wall_clock, sleep=time.sleep, each=side_by_side
    )


def _direct_workers(engine: Engine) -> DirectWorkers:
    invoke, batch = partial(_invoke_later, "worker"), int(os.environ.get("TOCKWORK_BATCH", "10"))
    return DirectWorkers(engine, _queue, invoke, _burst_workers(), batch, _split_workers()[1])


def _burst_workers() -> int:
    return int(os.environ.get("TOCKWORK_BURST_WORKERS", "0"))


def _split_workers() -> tuple[int, int]:
    return split_workers(int(os.environ.get("TOCKWORK_CONCURRENCY", "100")))


def _secrets(**options: Any) -> SsmSecrets:
    return SsmSecrets(partial(client, "ssm"), _setting("STACK"), wall_clock, **options)


def _start_logging() -> None:
    # It formats every logger below `tockwork`. CloudWatch knows the time and the function, and
    # bills by the byte.
    logger = Logger(service="tockwork", location=None, timestamp=None, xray_trace_id=None)
    logger.remove_keys(["service"])


def _invoke(function: str, event: dict[str, Any], *, seconds: float) -> Any:
    with reaching("Lambda"):
        answer = aws_clients.client("lambda", once=True, read_timeout=seconds).invoke(
            FunctionName=f"{_setting('STACK')}-{function}", Payload=json.dumps(event)
        )
        result = json.loads(answer["Payload"].read() or "null")
    if "FunctionError" in answer:
        raise Unavailable(f"the {function} function failed: {result.get('errorMessage')}")
    return result


def _invoke_later(function: str, event: dict[str, Any]) -> None:
    with reaching("Lambda"):
        client("lambda").invoke(
            FunctionName=f"{_setting('STACK')}-{function}",
            InvocationType="Event",
            Payload=json.dumps(event),
        )


def _setting(name: str) -> str:
    return os.environ[f"TOCKWORK_{name}"]


def _back_off(losses: int) -> None:
    """The first loss is usually a duplicate, which only needs to read what won."""
    if losses > 1:
        time.sleep(random.uniform(0, min(0.01 * losses, 0.2)))
