"""Taking over from servers that were killed, whose actions may still be tidying up.

Each server locks a file of its own. The processes that start its actions inherit the lock, and so
hold it until those have ended, even if the server is killed.
"""

import fcntl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.engine.commands import recovery
from tockwork.engine.core import Engine
from tockwork.engine.records import Run
from tockwork.errors import Unavailable


@contextmanager
def taking_over(engine: Engine, journal: ClaimJournal, locks: Path) -> Iterator[int]:
    """Gives this server's lock. Earlier runs keep their places until their processes have ended,
    so that neither a retry nor the next run begins beside a clean-up. Other work starts at once."""
    locks.mkdir(exist_ok=True)
    held = [path for path in locks.iterdir() if not _remove_once_free(path, fcntl.LOCK_NB)]
    with engine.store.batch():
        recovery.release_claims(engine, journal.left_unbegun())
        recovery.store_outcomes(engine, journal.left_ended())
        runs = recovery.recover(engine, are_stopping=bool(held))
    if runs:
        threading.Thread(target=_await_end, args=(engine, runs, held), daemon=True).start()
    with tempfile.NamedTemporaryFile(dir=locks, delete=False) as own:
        fcntl.flock(own, fcntl.LOCK_EX)
        yield own.fileno()


def _await_end(engine: Engine, runs: list[Run], held: list[Path]) -> None:
    # After a fault, each is still interrupted when its lease ends.
    with suppress(OSError, Unavailable):
        for path in held:
            _remove_once_free(path)
        with engine.store.batch():
            for run in runs:
                recovery.interrupt(engine, run)


def _remove_once_free(path: Path, flags: int = 0) -> bool:
    with path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | flags)
        except BlockingIOError:
            return False
        path.unlink()
    return True
