"""`tockwork serve`: wires the engine, the loop, the API and the console together."""

import asyncio
import gc
import os
import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import uvloop

from tockwork.api.access_tokens import AccessTokens
from tockwork.api.backend import Backend
from tockwork.api.schemas import Signal
from tockwork.api.site import Site
from tockwork.backends import wall_clock
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.backends.local.files import FileBlobs, FileSecrets
from tockwork.backends.local.hosting import hosting
from tockwork.backends.local.listening import DEFAULT_PORT, Reach, listen
from tockwork.backends.local.loop import LOOK_AHEAD, Loop
from tockwork.backends.local.metrics import Metrics
from tockwork.backends.local.monitoring import Monitoring
from tockwork.backends.local.observer import Observer
from tockwork.backends.local.reloading import Reloader
from tockwork.backends.local.restarting import taking_over
from tockwork.backends.local.rows import fill_log
from tockwork.backends.local.state import StateFolder
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.commands import control
from tockwork.engine.core import Engine
from tockwork.engine.queries.damage import UnreadableItem
from tockwork.engine.records import Item, Run
from tockwork.errors import TockworkError
from tockwork.jobs.files import anchored
from tockwork.schedule.instants import SECOND
from tockwork.worker import tasks
from tockwork.worker.fair_queue import FairQueue

_LOOPBACK_ONLY = Reach()
DRAIN = 8 * SECOND
"""Within the ten seconds that container runtimes allow before they kill."""

_OPEN_FILES = 16_384
_STOPPING = Signal(name="stopping", well=False, message="The server is stopping: no run starts.")


def serve(
    paths: Sequence[Path],
    *,
    state: Path,
    port: int | None,
    observer: Observer,
    drain: int = DRAIN,
    reach: Reach = _LOOPBACK_ONLY,
) -> None:
    """Blocks until SIGINT or SIGTERM, or until its terminal is gone. Without a port it takes the
    usual one, or else a free one."""
    # `nohup` has SIGHUP ignored, and asks for the server to outlive its terminal.
    tied_to_terminal = _has_terminal() and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    folder = StateFolder(state)
    with ExitStack() as stack:
        stack.enter_context(folder.locked())
        if port is None and reach != _LOOPBACK_ONLY:
            port = DEFAULT_PORT  # A proxy or a container would not find it on another.
        listener = stack.enter_context(listen(port, reach.host))
        port = listener.getsockname()[1]
        url, public_url, token = reach.local_url(port), reach.public_url(port), folder.token()
        blobs, metrics = FileBlobs(folder.blobs), Metrics(wall_clock)
        store = stack.enter_context(
            closing(SqliteStore(folder.database, partial(_report, observer, metrics), blobs.sync))
        )
        fill_log(folder.database)
        queue, secrets = FairQueue(), FileSecrets(folder.secrets)
        engine = Engine(store, blobs, queue, wall_clock, LOOK_AHEAD)
        journal = stack.enter_context(closing(ClaimJournal(folder.journal)))
        lock = stack.enter_context(taking_over(engine, journal, folder.process_locks))
        journal.start()
        reloader = stack.enter_context(closing(Reloader(engine, paths, folder.path, observer)))
        reloader.apply()
        try:
            control.run_at_start(engine)
        except UnreadableItem as error:
            observer.note(f"Not every job that runs at the start could be found: {error}")
        backend = Backend(
            engine=engine,
            secrets=secrets,
            url=lambda: public_url,
            send=lambda to, message: tasks.send(engine, to, message, secrets, None),
            poll=lambda name: tasks.try_poll(engine, name, secrets),
            folder=str(_default_folder(paths)),
            access_tokens=AccessTokens(FileSecrets(folder.tokens)),
        )
        _prepare_process()

        async def run() -> None:
            events = asyncio.get_running_loop()
            signals: asyncio.Queue[None] = asyncio.Queue()
            for number in (signal.SIGINT, signal.SIGTERM):
                events.add_signal_handler(number, signals.put_nowait, None)
            loop = Loop(
                engine, store, queue, secrets, journal, note=observer.note, held_open=[lock]
            )
            stopping, failed = asyncio.Event(), asyncio.Event()
            backend.signals = lambda: [
                *loop.signals(),
                *loop.ticker.signals(),
                *reloader.signals(),
                *folder.signals(),
                *([_STOPPING] if stopping.is_set() else []),
            ]

            def hang_up() -> None:
                if not tied_to_terminal or _has_terminal():
                    reloader.ask()
                elif signals.empty() and not stopping.is_set():
                    signals.put_nowait(None)  # Once, though the shell and the system each send one.

            def fail() -> None:
                failed.set()
                signals.put_nowait(None)

            events.add_signal_handler(signal.SIGHUP, hang_up)
            backend.reload_code = partial(events.call_soon_threadsafe, loop.executor.reload_code)
            try:
                reloader.watch(backend.reload_code)
                site = Site(
                    Monitoring(backend, metrics).answer,
                    token=token,
                    tokens=backend.access_tokens,
                    hosts=reach.hosts(),
                    batch=store.batch,
                )
                with hosting(site, listener, partial(events.call_soon_threadsafe, fail)):
                    folder.publish(url, token)
                    observer.ready(url, token)
                    if reach != _LOOPBACK_ONLY:
                        observer.note(f"Webhook and callback URLs begin {public_url} (--url).")
                    await signals.get()
                    stopping.set()
                    await _drain(loop, signals, drain, observer)
            finally:
                await loop.close()
            if failed.is_set():
                # Going on would refuse every webhook, while the heartbeat said that all is well.
                raise TockworkError("the server stopped, because it could not answer requests")

        uvloop.run(run())


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


async def _drain(loop: Loop, signals: asyncio.Queue[None], drain: int, observer: Observer) -> None:
    if loop.running:
        observer.note(
            f"Stopping. Waiting up to {drain // SECOND} s for {loop.running} running; "
            "signal again to interrupt them now."
        )
    waits = [asyncio.ensure_future(wait) for wait in (loop.drain(), signals.get())]
    await asyncio.wait(waits, timeout=drain / SECOND, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()


def _report(observer: Observer, metrics: Metrics, items: list[Item]) -> None:
    finished = [one for one in items if type(one) is Run and one.finished_at]
    metrics.stored(finished)
    # A finished run is written once more if anything follows it, and is reported only then.
    if runs := [run for run in finished if not run.due_at]:
        observer.settled(runs)


def _default_folder(paths: Sequence[Path]) -> Path:
    first = anchored(paths[0] if paths else Path())
    return first if first.is_dir() else first.parent


def _prepare_process() -> None:
    # Each running action holds a few descriptors, and the usual soft limit is 256 or 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # Each SQLite call gives up the interpreter lock, and a busy request would keep it for 5 ms.
    sys.setswitchinterval(0.0005)
    gc.collect()
    gc.freeze()
    # A burst makes many short-lived objects, and next to no cycles.
    gc.set_threshold(20_000)
